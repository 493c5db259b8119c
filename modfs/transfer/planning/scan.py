"""Listing a tree as a stream of `Listing`s. Names are relative to its root."""

from __future__ import annotations

import contextlib
import errno
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from modfs.plugin import Entry, os_error, temporary_owner
from modfs.storage.spill import batched
from modfs.toolkit.paths import parent_prefix
from modfs.transfer.control import Pace
from modfs.transfer.filters import Filter
from modfs.transfer.planning.crawl import Crawl
from modfs.transfer.planning.links import LinkRules
from modfs.transfer.route import is_flat, is_native, overlap_width
from modfs.transfer.tasks import BEHIND_A_LINK, Place

if TYPE_CHECKING:
    from modfs.host.mount import Mount

BATCH = 500
SPLIT_AFTER = 5_000
"""A flat listing that is longer goes on as one for each subdirectory, if it has few enough."""
_MOST_SPLITS = 256
_LISTINGS_AT_ONCE = 16


class Passed(NamedTuple):
    """A name that is not copied: excluded, skipped for a `reason`, or failed."""

    name: str
    reason: str = ""
    error: Exception | None = None


class Listing(NamedTuple):
    """Some of one directory's files. A directory may come several times, or only be implied."""

    directory: str
    own: Entry | None = None
    """The directory itself, at most once."""
    files: Sequence[Entry] = ()
    """Files, and links that stay links."""
    passed: Sequence[Passed] = ()
    marked: bool = False
    """Whether a flat store needs a marker for it."""


class _Folder(NamedTuple):
    entry: Entry
    crossed: tuple[Place, ...] = ()


class _Prefix(NamedTuple):
    path: str
    seen: frozenset[str] = frozenset()
    """What the listing of a directory above has given already."""


def is_temporary(name: str) -> bool:
    return name.endswith(".tmp") and temporary_owner(name.rpartition("/")[2]) is not None


def _holds_anything(listing: Listing) -> bool:
    return bool(listing.files) or listing.own is not None


def _behind_a_link(entry: Entry) -> Entry:
    return entry._replace(link=BEHIND_A_LINK)


class Scan:
    """Starts at once on a store with latency. Only a root that gives nothing raises."""

    def __init__(
        self,
        mount: Mount,
        root: Entry,
        pace: Pace,
        chosen: Filter | None = None,
        links: LinkRules | None = None,
    ) -> None:
        """Without `links`, give temporary and special files too, and raise every error."""
        self._mount = mount
        self._root = root
        self._cut = len(root.path)
        self._filter = chosen
        self._links = links
        width = 0 if mount.low_latency else overlap_width(mount, _LISTINGS_AT_ONCE)
        self._splits = width > 1 and is_native(mount, "list_page")
        self._crawl: Crawl[_Prefix, Listing] | Crawl[_Folder, Listing]
        if is_flat(mount):
            self._crawl = Crawl(self._visit_prefix, _Prefix(root.path), width, pace)
        else:
            self._crawl = Crawl(self._visit_folder, _Folder(root), width, pace)

    def __iter__(self) -> Iterator[list[Listing]]:
        return self._crawl.batches(lambda it: 1 + len(it.files) + len(it.passed), BATCH)

    def close(self) -> None:
        self._crawl.close()

    def _unlistable(self, path: str, error: Exception, gave_any: bool) -> list[Listing]:
        if self._links is None or (path == self._root.path and not gave_any):
            raise error
        name = path[self._cut :]
        return [Listing(parent_prefix(name), passed=[Passed(name, error=error)])]

    def _wanted(self, directory: Entry) -> Entry | None:
        name = directory.path[self._cut :]
        wanted = not name or self._filter is None or self._filter.wants_directory(name)
        return directory if wanted else None

    # Real directories

    def _visit_folder(self, folder: _Folder) -> Iterator[list[Listing] | _Folder]:
        path, linked = folder.entry.path, bool(folder.crossed)
        name, own = path[self._cut :], self._wanted(folder.entry)
        gave_any = filled = False
        try:
            for entries in batched(self._mount.filesystem.list_dir(path), BATCH):
                files, passed, folders = self._sort_out(entries, folder)
                if linked:
                    files = [_behind_a_link(entry) for entry in files]
                    folders = [_Folder(_behind_a_link(entry), way) for entry, way in folders]
                yield [Listing(name, None if gave_any else own, files, passed)]
                yield from folders
                gave_any, filled = True, filled or bool(files or folders)
        except Exception as error:
            yield self._unlistable(path, error, gave_any)
            return
        if own is not None and not filled:
            yield [Listing(name, None if gave_any else own, marked=True)]

    def _sort_out(
        self, entries: list[Entry], folder: _Folder
    ) -> tuple[list[Entry], list[Passed], list[_Folder]]:
        files, passed, folders = [], [], []
        cut, chosen, links = self._cut, self._filter, self._links
        assert links is not None
        for entry in entries:
            is_link = entry.link is not None
            if is_link and (links.keeps or links.skips):
                entry = entry._replace(path=entry.path.removesuffix("/"), is_dir=False, size=0)
            name = entry.path[cut:]
            if name[-4:] == ".tmp" and is_temporary(name):
                continue
            if chosen is not None and chosen.excludes(name):
                passed.append(Passed(name))
            elif is_link and links.skips:
                passed.append(Passed(name, "a symbolic link"))
            elif is_link and not links.keeps:
                try:
                    crossed = links.follow(entry, folder.entry.path, folder.crossed)
                except OSError as error:
                    passed.append(Passed(name, error=error))
                else:
                    folders += [_Folder(entry, crossed)] * entry.is_dir
                    files += [entry] * (not entry.is_dir)
            elif entry.is_dir:
                folders.append(_Folder(entry, folder.crossed))
            elif entry.special and not is_link:
                passed.append(Passed(name, "not a regular file"))
            else:
                files.append(entry)
        return files, passed, folders

    # Prefixes

    def _visit_prefix(self, prefix: _Prefix) -> Iterator[list[Listing] | _Prefix]:
        is_root = prefix.path == self._root.path
        gave_any = filled = False
        try:
            for item in self._list_prefix(prefix):
                if is_root and not gave_any:
                    yield [Listing("", self._root)]
                found = self._grouped(item) if isinstance(item, list) else item
                gave_any = True
                filled = filled or isinstance(found, _Prefix) or any(map(_holds_anything, found))
                yield found
        except Exception as error:
            # A subdirectory that was emptied since it was seen has simply gone.
            if is_root or gave_any or not isinstance(error, FileNotFoundError):
                yield self._unlistable(prefix.path, error, gave_any)
            return
        if is_root and not filled:
            yield [Listing("", None if gave_any else self._root, marked=True)]

    def _list_prefix(self, prefix: _Prefix) -> Iterator[list[Entry] | _Prefix]:
        path, seen = prefix
        if path != self._root.path and path not in seen:
            # A listing leaves out its own marker.
            with contextlib.suppress(FileNotFoundError):
                if not (marker := self._mount.native["stat"](path)).size:
                    yield [marker._replace(path=path, is_dir=True)]
        given: list[str] | None = [] if self._splits else None
        enough = SPLIT_AFTER if self._filter is None else min(SPLIT_AFTER, 1000)
        for entries in batched(self._mount.filesystem.list_tree(path), BATCH):
            yield [entry for entry in entries if entry.path not in seen] if seen else entries
            if given is not None:
                given += [entry.path for entry in entries]
                if len(given) >= enough and len(entries) == BATCH:
                    if (rest := self._split(path, seen, given)) is not None:
                        yield from rest
                        return
                    given = None

    def _split(
        self, path: str, seen: frozenset[str], given: list[str]
    ) -> list[list[Entry] | _Prefix] | None:
        complete: set[str] = set()
        if "sorted_pages" in self._mount.features and given == sorted(given):
            tops = [known[: known.find("/", len(path)) + 1] for known in given]
            complete = set(tops) - {tops[-1], ""}
            # A request for each of many small directories would cost more than the pages do.
            if self._filter is None and len(complete) > 2 * len(given) // BATCH:
                return None
        seen = seen.union(given)
        children = list(itertools.islice(self._mount.filesystem.list_dir(path), 1000))
        directories = [entry.path for entry in children if entry.is_dir]
        if len(children) == 1000 or not 0 < len(directories) <= _MOST_SPLITS:
            return None
        shares: dict[str, set[str]] = {name: set() for name in directories if name not in complete}
        for known in seen:
            shares.get(known[: known.find("/", len(path)) + 1], set()).add(known)
        rest: list[list[Entry] | _Prefix] = [
            [entry for entry in children if not entry.is_dir and entry.path not in seen]
        ]
        for directory, share in shares.items():
            name = directory[self._cut :]
            if self._filter is not None and self._filter.excludes_directory(name):
                rest.append([Entry(directory, is_dir=True)])
            else:
                rest.append(_Prefix(directory, frozenset(share)))
        return rest

    def _grouped(self, entries: list[Entry]) -> list[Listing]:
        cut, chosen, listings = self._cut, self._filter, []
        for path, group in itertools.groupby(entries, lambda it: it.path[: it.path.rfind("/") + 1]):
            directory = path[cut:]
            if chosen is not None and chosen.excludes_directory(directory):
                while chosen.excludes_directory(above := parent_prefix(directory)):
                    directory = above
                listings.append(Listing(above, passed=[Passed(directory)]))
                continue
            own, files, passed = None, [], []
            for entry in group:
                if self._links is None and not entry.is_dir:
                    files.append(entry)
                elif (verdict := self._passed(entry)) is not None:
                    passed.append(verdict)
                elif entry.is_dir:
                    own = self._wanted(entry)
                elif not is_temporary(entry.path):
                    files.append(entry._replace(link=None) if entry.link else entry)
            listings.append(Listing(directory, own, files, passed, own is not None))
        return listings

    def _passed(self, entry: Entry) -> Passed | None:
        name = entry.path[self._cut :]
        if entry.is_dir:
            if entry.size <= 0 or self._links is None or is_native(self._mount, "mkdir"):
                return None
            reason = "The object holds data, but its name ends in / as only a directory's can"
            return Passed(name, error=os_error(errno.EISDIR, reason))
        if self._filter is not None and self._filter.excludes(name):
            return Passed(name)
        return Passed(name, "not a regular file") if entry.special else None
