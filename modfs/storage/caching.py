"""Bringing whole files and trees into the cache, for `local_path` and `modfs cache fill`."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Callable, Iterator

from modfs.errors import SourceChangedError, os_error
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import Entry, Reader
from modfs.storage import verify, walk
from modfs.toolkit.caching import Cache

SCHEME = "cache"
FILES_AT_ONCE = 8
_ATTEMPTS = 4
_MOST_LINKS = 8


def through_cache(host: Host, location: Location) -> tuple[Location, Cache | None]:
    """Give the same place behind the cache, or as it is if another package serves that scheme."""
    if not isinstance(backend := location.mount.backend, Cache):
        scheme, authority = location.mount.scheme, location.mount.authority
        if not issubclass(host.backend_class(SCHEME), Cache):
            return location, None
        location = location._replace(mount=host.locate(f"{SCHEME}+{scheme}://{authority}/").mount)
        backend = location.mount.backend
    assert isinstance(backend, Cache)
    return location, backend


def files_below(top: Location, links: int = 0) -> Iterator[tuple[str, Entry]]:
    """Give each file and directory with its relative name, going through links as reading does."""
    for entry in walk.descendants(top):
        name = walk.relative_name(entry, top.prefix)
        yield name, entry
        if entry.is_dir and entry.link is not None:
            if links == _MOST_LINKS or _leads_upwards(top, entry):
                raise top.child(name).explain(os_error(errno.ELOOP))
            for inner, found in files_below(top.child(name), links + 1):
                yield f"{name}/{inner}", found


def _leads_upwards(top: Location, link: Entry) -> bool:
    locate = top.mount.filesystem.locate
    parent = link.path.rstrip("/").rpartition("/")[0]
    return f"{locate(parent + '/')[1].rstrip('/')}/".startswith(
        f"{locate(link.path)[1].rstrip('/')}/"
    )


def fill(
    location: Location,
    cache: Cache,
    then: Callable[[Reader], bool] = lambda reader: True,
    on_bytes: Callable[[int], object] = lambda count: None,
) -> bool:
    """Make a file whole in the cache, and call `then` while it must stay. Say if both worked."""
    try:
        for _ in range(_ATTEMPTS):
            with (
                contextlib.suppress(SourceChangedError),
                verify.opened(location.mount, location.path) as reader,
            ):
                if not cache.holds(reader) and cache.can_hold(reader):
                    _read_through(location, cache, reader, on_bytes)
                if cache.holds(reader):
                    return then(reader)
                if not cache.can_hold(reader):
                    return False
    except OSError as error:
        raise location.explain(error) from None
    return False


def _read_through(
    location: Location, cache: Cache, reader: Reader, on_bytes: Callable[[int], object]
) -> None:
    with contextlib.closing(verify.chunks(location.mount, reader)) as chunks:
        for data in chunks:
            on_bytes(len(data))
            if not cache.can_hold(reader):
                return
