"""The source of a transfer, as a stream of `Listing`s. Names are relative to its root."""

from __future__ import annotations

import errno
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modfs.plugin import Entry, os_error
from modfs.storage import crawl
from modfs.storage.crawl import Crawl, Found, Shortcut
from modfs.storage.finding import Limits
from modfs.toolkit.paths import is_temporary, lineage, parent_prefix
from modfs.transfer.filters import Filter
from modfs.transfer.lists import Picker
from modfs.transfer.model import BEHIND_A_LINK, Place
from modfs.transfer.plan.links import LinkRules
from modfs.transfer.route import Transfer

LISTINGS_AT_ONCE = 16
IRREGULAR = "not a regular file"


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
    """The directories of the links that led here."""


class Scan:
    """Starts at once on a store with latency. Only a root that gives nothing raises."""

    def __init__(
        self, transfer: Transfer, chosen: Filter | None, links: LinkRules, shortcut: Shortcut = None
    ) -> None:
        self._source = transfer.source
        self._mount = transfer.route.source
        self._root = transfer.root
        self._cut = len(self._root.path)
        self._filter = chosen
        self._links = links
        self._begun: dict[str, bool] = {}
        """For each directory that is being listed, whether it has held anything to copy."""
        self._picker = None
        if chosen is not None and chosen.names is not None:
            shortcut = self._picker = Picker(
                chosen.names, self._mount, self._root.path, is_source=True
            )
        self._crawl = Crawl(
            self._mount, threads=LISTINGS_AT_ONCE, deep=True, prunes=bool(chosen), shortcut=shortcut
        )
        self._crawl.enter(self._root.path, _Folder(self._root))

    def close(self) -> None:
        self._crawl.close()

    def __iter__(self) -> Iterator[list[Listing]]:
        """While nothing is ready, give empty lists."""
        batch: list[Listing] = []
        size = 0
        for found in self._crawl:
            if found is not None:
                batch += self._listings(found)
                size += 1 + len(found.entries)
            while self._picker is not None and self._picker.failures:
                name, error = self._picker.failures.popleft()
                batch.append(Listing("", passed=[Passed(name, error=error)]))
            if found is None or size >= crawl.BATCH:
                yield batch
                batch, size = [], 0
        yield batch

    def _listings(self, found: Found) -> list[Listing]:
        folder: _Folder = found.note
        top = folder.entry.path
        is_first, is_root = top not in self._begun, top == self._root.path
        is_filled = self._begun.pop(top, False)
        if found.error is not None:
            return self._unlistable(top, found.error, is_first)
        if self._mount.is_flat:
            listing = self._sort_out_flat(found)
            is_filled |= bool(listing.files or (listing.own and listing.directory))
            is_filled |= any(entry.is_dir for entry in found.entries)
        else:
            listing, has_folders = self._sort_out(found, folder)
            is_filled |= bool(listing.files) or has_folders
        if self._filter is not None and self._filter.limits is not None:
            listing = self._within(self._filter.limits, listing)
        if not found.is_last:
            self._begun[top] = is_filled
        listings = [listing]
        own = self._wanted(folder.entry) if is_root or not self._mount.is_flat else None
        if own is not None and is_first and (listing.own is None or listing.directory):
            listings.insert(0, Listing(top[self._cut :], own))
        if own is not None and found.is_last and not is_filled:
            listings.append(Listing(top[self._cut :], marked=True))
        return listings

    def _within(self, limits: Limits, listing: Listing) -> Listing:
        files, passed = [], list(listing.passed)
        for entry in listing.files:
            try:
                if limits.admit(entry):
                    files.append(entry)
                else:
                    passed.append(Passed(entry.path[self._cut :]))
            except OSError as error:
                passed.append(Passed(entry.path[self._cut :], error=error))
        return listing._replace(files=files, passed=passed)

    def _unlistable(self, path: str, error: Exception, is_first: bool) -> list[Listing]:
        if is_first and path == self._root.path:
            raise self._source.explain(error)
        # A prefix that was emptied since it was seen has simply gone.
        if is_first and self._mount.is_flat and isinstance(error, FileNotFoundError):
            return []
        name = path[self._cut :]
        return [Listing(parent_prefix(name), passed=[Passed(name, error=error)])]

    def _wanted(self, directory: Entry) -> Entry | None:
        name = directory.path[self._cut :]
        wanted = not name or self._filter is None or self._filter.wants_directory(name)
        return directory if wanted else None

    def _sort_out(self, found: Found, folder: _Folder) -> tuple[Listing, bool]:
        """Enter the subdirectories, and say too whether there were any."""
        files, passed, folders = [], [], []
        cut, chosen, links = self._cut, self._filter, self._links
        for entry in found.entries:
            is_link = entry.link is not None
            if is_link and (links.keeps or links.skips):
                entry = entry._replace(path=entry.path.removesuffix("/"), is_dir=False, size=0)
            name = entry.path[cut:]
            if ".tmp" in name and is_temporary(name):
                continue
            if chosen is not None and chosen.excludes(name):
                passed.append(Passed(name))
            elif is_link and links.skips:
                passed.append(Passed(name, "a symbolic link"))
            elif is_link and not links.keeps:
                try:
                    crossed = links.follow(entry, found.prefix, folder.crossed)
                except OSError as error:
                    passed.append(Passed(name, error=error))
                else:
                    folders += [_Folder(entry, crossed)] * entry.is_dir
                    files += [entry] * (not entry.is_dir)
            elif entry.is_dir:
                folders.append(_Folder(entry, folder.crossed))
            elif entry.special and not is_link:
                passed.append(Passed(name, IRREGULAR))
            else:
                files.append(entry)
        listing = Listing(found.prefix[cut:], None, files, passed)
        return self._descend(listing, folders, is_linked=bool(folder.crossed)), bool(folders)

    def _descend(self, listing: Listing, folders: list[_Folder], *, is_linked: bool) -> Listing:
        if is_linked:
            folders = [_Folder(it._replace(link=BEHIND_A_LINK), way) for it, way in folders]
            files = [entry._replace(link=BEHIND_A_LINK) for entry in listing.files]
            listing = listing._replace(files=files)
        for inner in folders:
            self._crawl.enter(inner.entry.path, inner)
        return listing

    def _sort_out_flat(self, found: Found) -> Listing:
        cut, chosen, marker = self._cut, self._filter, found.marker
        directory = found.prefix[cut:]
        if ".tmp/" in directory and any(map(is_temporary, lineage(directory))):
            return Listing("")
        if chosen is not None and chosen.excludes_directory(directory):
            while chosen.excludes_directory(above := parent_prefix(directory)):
                directory = above
            return Listing(above, passed=[Passed(directory)])
        own, files, passed = marker and self._wanted(marker), [], []
        if marker is not None and marker.size > 0 and "mkdir" not in self._mount.native:
            reason = "The object holds data, but its name ends in / as only a directory's can"
            own, passed = None, [Passed(directory, error=os_error(errno.EISDIR, reason))]
        for entry in found.entries:
            name = entry.path[cut:]
            if chosen is not None and chosen.excludes(name):
                passed.append(Passed(name))
            elif entry.is_dir:
                self._crawl.enter(entry.path, _Folder(entry))
            elif entry.special:
                passed.append(Passed(name, IRREGULAR))
            elif not is_temporary(name):
                files.append(entry._replace(link=None) if entry.link else entry)
        return Listing(directory, own, files, passed, own is not None)
