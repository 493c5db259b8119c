"""The rules for where a source goes: into a directory, or to a name of its own."""

from __future__ import annotations

import contextlib
import errno
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

from modfs.host.location import Location
from modfs.host.mount import Mount
from modfs.host.threads import map_ordered
from modfs.plugin import Entry, os_error
from modfs.storage.spill import SpillMap
from modfs.toolkit.paths import folded, last_name, lineage, parent_prefix
from modfs.transfer.control import Pace, RefusalError
from modfs.transfer.options import URI
from modfs.transfer.route import Pairing, naming, place_of
from modfs.transfer.settings import Settings

_SHARE = 2500
_INTO_ITSELF = "A directory cannot move into itself"


@contextlib.contextmanager
def naming_rename(source: Location, target: Location) -> Iterator[None]:
    """Give the errors of a rename their URI: the target's, if it was in the way."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.EINVAL and target.path.startswith(source.prefix):
            error.strerror = _INTO_ITSELF
        in_the_way = error.errno in (errno.EISDIR, errno.ENOTEMPTY, errno.EEXIST)
        (target if in_the_way else source).explain(error)
        raise


def look(location: Location) -> Entry | None:
    with naming(location), contextlib.suppress(FileNotFoundError):
        return location.mount.filesystem.stat(location.path)
    return None


def root_of(target: Location) -> Entry | None:
    """Give a tree's target if it is a real directory, and raise if it is a file."""
    if target.mount.is_flat:
        return None
    return look(target._replace(path=target.prefix))


def refuse_files_above(target: Location, path: str, clear: set[tuple[Mount, str]]) -> None:
    """Raise if a flat store has a file where `path` needs a directory. `clear` were looked at."""
    for prefix in lineage(path):
        if (target.mount, prefix) not in clear and prefix[-2:] not in ("/", "//"):
            clear.add((target.mount, prefix))
            with naming(target), contextlib.suppress(FileNotFoundError, PermissionError):
                if not target.mount.native["stat"](prefix[:-1]).is_dir:
                    raise os_error(errno.ENOTDIR, f"The file {prefix[:-1]!r} is in the way")


def stays_a_link(settings: Settings, entry: Entry, target: Location) -> bool:
    return (
        entry.link is not None and settings.links == "keep" and "make_link" in target.mount.native
    )


def in_shares(
    uris: Sequence[URI], locate: Callable[[URI], Location], target: Location
) -> Iterator[list[Location]]:
    """Give very many sources a share at a time, if no share can get in the way of another."""
    count = max(len(uris) // _SHARE, 1)
    if count > 1 and not _are_independent(map(locate, uris), target):
        count = 1
    for index in range(count):
        share = uris[index * len(uris) // count : (index + 1) * len(uris) // count]
        yield [locate(uri) for uri in share]


def _are_independent(sources: Iterable[Location], target: Location) -> bool:
    with contextlib.closing(SpillMap[bool]()) as names, naming(target):
        inside = place_of(target.mount, target.prefix)
        is_inside = functools.lru_cache(64)(lambda *it: inside.holds(place_of(*it)))
        for source in sources:
            name = folded(last_name(source.path))
            if name in ("", ".", "..") or names.get(name) or not source.mount.can("list_dir"):
                return False
            if is_inside(source.mount, parent_prefix(source.path)):
                return False
            names.put(name, True)
    return True


def find_sources(
    sources: Sequence[Location],
    target: Location,
    settings: Settings,
    pace: Pace,
    *,
    recursive: bool,
    moves: bool,
) -> list[tuple[Location, Entry | OSError]]:
    """Of several sources, one that is missing fails alone."""

    def describe(source: Location) -> Entry | OSError:
        pace.check()
        try:
            return _source_entry(settings, source, target, recursive, moves)
        except OSError as error:
            if len(sources) == 1 or isinstance(error, IsADirectoryError):
                raise source.explain(error) from error.__cause__
            return source.explain(error)

    width = min(max((source.mount.overlap for source in sources), default=1), len(sources))
    return list(zip(sources, map_ordered(describe, sources, width), strict=True))


def pair_up(sources: Sequence[tuple[Location, Entry | OSError]], target: Location) -> list[Pairing]:
    found = [(source, entry) for source, entry in sources if isinstance(entry, Entry)]
    if not found:
        return []
    into, old = _is_spelled_as_directory(target), None
    if not into and not any(entry.is_dir for _, entry in found):
        # A plain write must not need the right to look.
        with contextlib.suppress(PermissionError):
            old = look(target)
        into = old is not None and old.is_dir
    if len(sources) > 1 and not into:
        raise RefusalError(f"Several sources go into a directory; write {target.shown}/")
    if not into:
        ((source, entry),) = found
        return [Pairing(source, entry, target, True, root_of(target) if entry.is_dir else old)]
    root_of(target)
    pairings = [_pair_into(source, entry, target) for source, entry in found]
    _refuse_shared_targets(pairings, target)
    return pairings


def pair_for_sync(source: Location, target: Location) -> Pairing:
    root = Entry(source.prefix, is_dir=True)
    if not source.mount.is_flat:  # A flat store's listing will tell as much.
        with naming(source):
            root = source.mount.filesystem.stat(source.prefix)
    return Pairing(source, root, target, named=True, old=root_of(target))


def pair_for_rename(source: Location, target: Location) -> Pairing | None:
    """Fail as `os.replace` does. Give None if there is nothing to do."""
    with naming(source):
        entry = _source_entry(Settings(), source, target, True, True)
        ours = place_of(source.mount, entry.path)
    with naming(target):
        bare = target._replace(path=target.path.removesuffix("/"))
        if not entry.is_dir and bare.path != target.path:
            raise os_error(errno.EISDIR)
        old = look(bare)
        theirs = place_of(target.mount, target.prefix if entry.is_dir else target.path)
        is_same = ours == theirs and source.mount.view == target.mount.view
        if is_same and entry.link is None and (old is None or old.link is None):
            return None
        is_directory = old is not None and old.is_dir and old.link is None
        if old is not None and entry.is_dir != is_directory:
            raise os_error(errno.EISDIR if is_directory else errno.ENOTDIR)
        if entry.is_dir and ours.holds(theirs):
            raise os_error(errno.EINVAL, _INTO_ITSELF)
        if is_directory and next(target.mount.filesystem.list_tree(target.path), None):
            raise os_error(errno.ENOTEMPTY)
    return Pairing(source, entry, target, True, None if target.mount.is_flat else old)


def _source_entry(
    settings: Settings, source: Location, target: Location, recursive: bool, moves: bool
) -> Entry:
    if recursive and source.path[-1:] in ("", "/"):
        source.mount.require("list_dir")  # Or a web server's index page would pass for the tree.
    entry = source.mount.filesystem.stat(source.path)
    if moves and stays_a_link(settings, entry, target):
        return entry._replace(path=entry.path.removesuffix("/"), is_dir=False, size=0)
    if entry.is_dir and not recursive:
        raise os_error(errno.EISDIR)
    if entry.special and entry.link is not None and entry.size >= 0:
        raise os_error(errno.ENOENT, "The link leads nowhere")
    if entry.special and moves:
        raise os_error(errno.EINVAL, "A pipe or a device cannot be moved; copy it")
    return entry


def _is_spelled_as_directory(target: Location) -> bool:
    if target.path[-1:] in ("", "/"):
        return True
    return not target.mount.is_flat and target.path.rpartition("/")[2] in (".", "..")


def _pair_into(source: Location, entry: Entry, directory: Location) -> Pairing:
    target = directory
    name = _name_of(source, entry)
    if name not in ("", ".", ".."):  # As with `cp -r . there/`, which copies the contents.
        target = directory.child(name)
    elif not entry.is_dir:
        raise RefusalError(f"{source.shown} has no name of its own; give the copy one")
    if target.mount.is_flat:
        return Pairing(source, entry, target, False, None)
    old = look(target)
    if old is not None and target is not directory:
        problem = None
        if entry.is_dir and (old.link is not None or not old.is_dir):
            kind = "link" if old.link is not None else "file"
            problem = os_error(errno.ENOTDIR, f"A {kind} is in the way of the directory")
        elif old.special and old.link is None:
            problem = os_error(errno.EEXIST, "A pipe or a device is in the way")
        if problem is not None:
            raise target.explain(problem)
    return Pairing(source, entry, target, False, old)


def _name_of(source: Location, entry: Entry) -> str:
    if entry.is_dir and not source.mount.is_flat and source.uri.rstrip("/").endswith("/."):
        return "."
    if source.uri.rstrip("/") == ".":
        return "."
    path = entry.path
    if not (source.mount.can("list_dir") or source.mount.can("write")):
        # A store that can only be read by address has URLs, whose query may hold a secret.
        from urllib.parse import unquote

        name = unquote(path.partition("?")[0].partition("#")[0].rpartition("/")[2])
        return "" if "/" in name or "\0" in name else name
    return last_name(path)


def _refuse_shared_targets(pairings: Sequence[Pairing], directory: Location) -> None:
    if len(pairings) < 2:
        return
    folds = directory.mount.filesystem.folds_names(directory.prefix)
    taken: dict[str, Pairing] = {}
    for pairing in pairings:
        path = pairing.target.path
        rival = taken.setdefault(folded(path) if folds else path, pairing)
        if rival is pairing and pairing.target is directory:
            rival = pairings[pairing is pairings[0]]
        if rival is not pairing:
            raise RefusalError(
                f"{rival.source.shown} and {pairing.source.shown} would both go to "
                f"{pairing.target.shown}; copy them separately"
            )
