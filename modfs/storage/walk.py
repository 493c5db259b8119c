"""Calls that span a directory tree, giving entries as users see them."""

from __future__ import annotations

import errno
import itertools
from collections.abc import Callable, Iterator

from modfs.errors import SourceChangedError
from modfs.host import forks
from modfs.host import uri as uris
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import UNKNOWN_SIZE, Entry
from modfs.storage.crawl import Crawl
from modfs.toolkit.paths import is_temporary, lineage

Level = tuple[str, list[str], list[str]]
OnError = Callable[[OSError], object] | None

ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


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
            if not is_temporary(entry.path):
                yield entry
    except OSError as error:
        directory.explain(error)
        raise


def descendants(top: Location, onerror: OnError = None) -> Iterator[Entry]:
    """Give every file and directory below `top`, each directory before what it holds.

    `onerror` takes the errors of the directories inside.
    """
    crawl, seen = Crawl(top.mount, deep=True), {top.prefix}
    crawl.enter(top.prefix)
    for found in filter(None, crawl):
        if found.error is not None:
            is_top = found.prefix == top.prefix
            error = (top if is_top else top.at(found.prefix)).explain(found.error)
            if is_top or onerror is None or not isinstance(error, OSError):
                raise error
            onerror(error)
        if any(map(is_temporary, lineage(found.prefix[len(top.prefix) :]))):
            continue
        if top.mount.is_flat and found.prefix not in seen:
            for prefix in lineage(found.prefix):
                if len(prefix) > len(top.prefix) and prefix not in seen:
                    seen.add(prefix)
                    yield Entry(prefix, is_dir=True)
        for entry in found.entries:
            if not is_temporary(entry.path):
                if entry.is_dir and entry.link is None:
                    crawl.enter(entry.path)
                yield entry


def scandir(
    host: Host, directory: Location, recursive: bool, onerror: OnError = None
) -> Iterator[Entry]:
    listing = (lambda top: descendants(top, onerror)) if recursive else children
    entries = _across_forks(host, directory, listing)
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
    onerror: OnError,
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
