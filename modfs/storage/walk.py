"""Calls that span a directory tree, giving entries as users see them."""

from __future__ import annotations

import errno
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from modfs.errors import SourceChangedError, os_error
from modfs.host import forks
from modfs.host import uri as uris
from modfs.host.derived.namespace import DELETE_BATCH
from modfs.host.location import Location
from modfs.plugin import UNKNOWN_SIZE, Entry, temporary_owner
from modfs.toolkit.paths import parent_prefix

if TYPE_CHECKING:
    from modfs.host.host import Host

Level = tuple[str, list[str], list[str]]

ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def is_temporary(entry: Entry) -> bool:
    return (
        entry.path.endswith(".tmp") and temporary_owner(entry.path.rpartition("/")[2]) is not None
    )


def look(location: Location) -> Entry | None:
    """Give the entry, or None if there is none."""
    try:
        return location.mount.filesystem.stat(location.path)
    except OSError as error:
        if location.explain(error).errno in ABSENT:
            return None
        raise


def relative_name(entry: Entry, prefix: str) -> str:
    """Give an entry's path below `prefix`. Only an empty directory name keeps its slash."""
    relative = entry.path[len(prefix) :]
    if entry.is_dir and relative != "/" and not relative.endswith("//"):
        return relative[:-1]
    return relative


def for_user(directory: Location, entry: Entry) -> Entry:
    uri = uris.join(directory.uri, relative_name(entry, directory.prefix))
    return Entry(uri, 0 if entry.size == UNKNOWN_SIZE else entry.size, *entry[2:])


def children(directory: Location, name_start: str = "") -> Iterator[Entry]:
    try:
        for entry in directory.mount.filesystem.list_dir(directory.path, name_start):
            if not is_temporary(entry):
                yield entry
    except OSError as error:
        directory.explain(error)
        raise


def descendants(top: Location) -> Iterator[Entry]:
    """Give every file and directory below `top`, each directory before what it holds."""
    if "real_directories" in top.mount.features and "list_dir" in top.mount.native:
        return _walk_down(top)
    return _with_implied_directories(top)


def _walk_down(top: Location) -> Iterator[Entry]:
    pending = [top]
    while pending:
        for entry in children(pending.pop()):
            if entry.is_dir and entry.link is None:
                pending.append(top.at(entry.path))
            yield entry


def _with_implied_directories(top: Location) -> Iterator[Entry]:
    filesystem = top.mount.filesystem
    real = "real_directories" in top.mount.features
    seen = {top.prefix}
    try:
        for entry in filesystem.list_tree(top.path):
            directory = entry.path if entry.is_dir else entry.path[: entry.path.rfind("/") + 1]
            implied = []
            while directory not in seen:
                seen.add(directory)
                implied.append(directory)
                directory = parent_prefix(directory)
            for directory in reversed(implied):
                yield filesystem.stat(directory) if real else Entry(directory, is_dir=True)
            if not entry.is_dir and not is_temporary(entry):
                yield entry
    except OSError as error:
        top.explain(error)
        raise


def scandir(host: Host, directory: Location, recursive: bool) -> Iterator[Entry]:
    entries = _across_forks(host, directory, descendants if recursive else children)
    first = list(itertools.islice(entries, 1))  # A wrong URI fails here, not in the caller's loop.
    return (for_user(directory, entry) for entry in itertools.chain(first, entries))


def _across_forks(
    host: Host, directory: Location, listing: Callable[[Location], Iterator[Entry]]
) -> Iterator[Entry]:
    """A child leaves the parent's cursor alone: it lists again, and passes over what was given."""
    generation, entries = forks.generation, listing(directory)
    count = fingerprint = 0
    while (entry := next(entries, None)) is not None:
        count, fingerprint = count + 1, fingerprint + hash(entry.path)
        yield entry
        while generation != forks.generation:
            forks.abandon(entries)
            generation, entries = forks.generation, listing(host.relocate(directory))
            if sum(hash(it.path) for it in itertools.islice(entries, count)) != fingerprint:
                reason = "The directory changed, so a forked child cannot continue its listing"
                raise directory.explain(SourceChangedError(reason))


def walk(
    host: Host,
    top: Location,
    topdown: bool,
    onerror: Callable[[OSError], object] | None,
    followlinks: bool,
) -> Iterator[Level]:
    pending: list[Location | list[Level]] = [top]
    while pending:
        directory = pending.pop()
        if isinstance(directory, list):
            yield from directory
            continue
        try:
            entries = list(children(host.relocate(directory)))
        except OSError as error:
            if onerror is None:
                raise
            onerror(error)
            continue
        prefix = directory.prefix
        folders = sorted(relative_name(entry, prefix) for entry in entries if entry.is_dir)
        files = sorted(relative_name(entry, prefix) for entry in entries if not entry.is_dir)
        links = {relative_name(entry, prefix) for entry in entries if entry.link is not None}
        if topdown:
            yield directory.uri, folders, files
        else:
            pending.append([(directory.uri, folders, files)])
        entered = (name for name in reversed(folders) if followlinks or name not in links)
        pending.extend(map(directory.child, entered))


def rmtree(top: Location) -> None:
    """Remove all that can be removed, then raise the first failure."""
    mount = top.mount
    mount.require("delete")
    if "real_directories" in mount.features:
        _refuse_dangerous_top(top)
        failures = _remove_real(top)
    else:
        listed = (entry.path for entry in mount.filesystem.list_tree(top.path))
        failures = _remove_prefix(top, listed)
    first = next(failures, None)
    others = sum(1 for _ in failures)
    if first is not None:
        if others:
            first.strerror = f"{first.strerror} (and {others} more could not be removed)"
        raise first


def _refuse_dangerous_top(top: Location) -> None:
    name = top.path.removesuffix("/")
    if top.uri.rstrip("/").rpartition("/")[2] in (".", "..") or name.endswith("/.."):
        raise os_error(errno.EINVAL, "Refusing to remove '.' or '..': name the directory itself")
    if not name and top.mount.scheme == uris.LOCAL_SCHEME:
        raise os_error(errno.EBUSY, "Refusing to remove the root directory")
    if top.mount.filesystem.stat(name).link is not None:
        raise os_error(errno.ENOTDIR, "This is a link: remove it as a file, or name its target")


def _remove_files(top: Location, paths: Iterable[str]) -> Iterator[OSError]:
    remaining = iter(paths)
    while batch := list(itertools.islice(remaining, DELETE_BATCH)):
        for path, error in top.mount.filesystem.delete_many(batch).items():
            yield top.at(path).explain(error)


def _remove_prefix(top: Location, listed: Iterable[str]) -> Iterator[OSError]:
    markers = {top.prefix} - {""}

    def files() -> Iterator[str]:
        for path in listed:
            if path.endswith("/"):
                markers.add(path)
            else:
                yield path

    yield from _remove_files(top, files())
    deepest_first = sorted(markers, reverse=True)
    if "rmdir" in top.mount.native:
        for marker in deepest_first:
            yield from _remove_files(top, [marker])
    else:
        yield from _remove_files(top, deepest_first)


def _remove_real(top: Location) -> Iterator[OSError]:
    filesystem = top.mount.filesystem
    directories = [top.prefix]

    def files(prefix: str) -> Iterator[str]:
        for entry in filesystem.list_dir(prefix):
            if entry.is_dir and entry.link is None:
                directories.append(entry.path)
            else:
                yield entry.path

    failed = False
    for prefix in directories:
        try:
            for error in _remove_files(top, files(prefix)):
                failed = True
                yield error
        except OSError as error:
            if prefix == top.prefix:
                raise
            if not isinstance(error, FileNotFoundError):
                failed = True
                yield top.at(prefix).explain(error)
    for prefix in filter(None, reversed(directories)):
        try:
            filesystem.rmdir(prefix)
        except OSError as error:
            if error.errno != errno.ENOENT and not (failed and error.errno == errno.ENOTEMPTY):
                failed = True
                yield top.at(prefix).explain(error)
