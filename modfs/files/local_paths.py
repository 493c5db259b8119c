"""`local_path`: a real path to a file or directory of any store, for code that takes no other."""

from __future__ import annotations

import contextlib
import errno
import os
import pathlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import TypeVar, cast

from modfs.errors import os_error
from modfs.files import revising
from modfs.host import forks, threads
from modfs.host import uri as uris
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.host.mount import Mount
from modfs.plugin import Entry, Wrapper
from modfs.storage import caching, walk
from modfs.toolkit.caching import Cache, Lease

_T = TypeVar("_T")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


@contextlib.contextmanager
def borrowed(host: Host, location: Location) -> Iterator[pathlib.Path]:
    """Give the content under its own name, to read."""
    if location.mount.scheme == uris.LOCAL_SCHEME:
        is_directory(location, must_exist=True)
        yield pathlib.Path("/" + uris.system_text(location.path))
        return
    generation, ending = forks.generation, contextlib.ExitStack()
    try:
        yield _fetch_somewhere(host, location, ending)
    finally:
        if generation == forks.generation:
            ending.close()


def _fetch_somewhere(host: Host, location: Location, ending: contextlib.ExitStack) -> pathlib.Path:
    cached, cache = caching.through_cache(host, location)
    lease = None
    with contextlib.suppress(OSError):
        lease = cache.lease() if cache and not _may_decrypt(location.mount) else None
    if lease is not None:
        ending.callback(lease.close)
        try:
            return _fetch(host, cached, cache, lease, lease.path)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            ending.close()
    folder = tempfile.mkdtemp(prefix="modfs-")
    ending.callback(shutil.rmtree, folder, ignore_errors=True)
    return _fetch(host, location, None, None, folder)


def _may_decrypt(mount: Mount) -> bool:
    """What such a wrapper gives must not outlast the block, unless the URI asks for the cache."""
    if mount.base is None or isinstance(mount.backend, Cache):
        return False
    return cast(Wrapper, mount.backend).keeps == {"names"} or _may_decrypt(mount.base)


def _fetch(
    host: Host, top: Location, cache: Cache | None, lease: Lease | None, folder: str
) -> pathlib.Path:
    def bring(location: Location, target: pathlib.Path) -> None:
        if (
            cache
            and lease
            and caching.fill(location, cache, lambda it: lease.link(it, str(target)))
        ):
            return
        with target.open("xb") as file:
            revising.download(host, location.uri, file)

    path = pathlib.Path(folder, name_of(top))
    # Asking first would cost a warm file a second request.
    if top.path[-1:] not in ("", "/"):
        try:
            bring(top, path)
            return path
        except IsADirectoryError:
            path.unlink(missing_ok=True)
    for _ in copy_tree(top, path, bring):
        pass
    return path


def copy_tree(
    top: Location,
    folder: pathlib.Path,
    bring: Callable[[Location, pathlib.Path], _T],
    on_directory: Callable[[str, Entry], object] = lambda name, entry: None,
) -> Iterator[tuple[str, _T]]:
    """Make a tree's directories, and call `bring` for each file. Give its name and the result."""

    def files() -> Iterator[str]:
        folder.mkdir()
        for name, entry in caching.files_below(top):
            if not {"", ".", ".."}.isdisjoint(name.split("/")) or "\0" in name:
                raise top.child(name).explain(
                    os_error(errno.EINVAL, "No local file can be so named")
                )
            if entry.special:
                raise top.child(name).explain(os_error(errno.ESPIPE, "It is not a regular file"))
            if entry.is_dir:
                (folder / name).mkdir()
                on_directory(name, entry)
            else:
                yield name

    def brought(name: str) -> tuple[str, _T]:
        return name, bring(top.child(name), folder / name)

    return threads.map_ordered(brought, files(), top.mount.width(caching.FILES_AT_ONCE))


def is_directory(location: Location, must_exist: bool) -> bool:
    entry = walk.look(location)
    if entry is None and must_exist:
        raise location.explain(os_error(errno.ENOENT))
    return entry is not None and entry.is_dir


def name_of(location: Location) -> str:
    path = location.path if location.mount.can("list_dir") else location.path.partition("?")[0]
    name = path.rstrip("/").rpartition("/")[2] or location.mount.authority.rpartition("@")[2]
    return "_" if name in ("", os.curdir, os.pardir) else name
