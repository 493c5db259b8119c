"""Removing many names: files in batches, then directories from the deepest up."""

from __future__ import annotations

import contextlib
import errno
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from modfs.errors import os_error
from modfs.host.derived.namespace import DELETE_BATCH
from modfs.host.location import Location
from modfs.host.mount import Mount
from modfs.plugin import Entry
from modfs.storage.crawl import Crawl
from modfs.storage.spill import Spool, batched

IN_USE = (errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY)
"""What a directory answers that holds something, or is a mount point."""
_MOST_PASSES = 8
_NAMES_IN_A_ROW = 100


class Directories:
    """Prefixes to remove, in any number and order."""

    def __init__(self) -> None:
        self._by_depth: defaultdict[int, Spool[str]] = defaultdict(Spool)

    def __bool__(self) -> bool:
        return bool(self._by_depth)

    def add(self, prefix: str) -> None:
        self._by_depth[prefix.count("/")].append(prefix)

    def levels(self) -> Iterator[Iterator[str]]:
        """Take them, the deepest first. Those of one level can go at the same time."""
        for depth in sorted(self._by_depth, reverse=True):
            with contextlib.closing(self._by_depth.pop(depth)) as level:
                yield level.drain()

    def close(self) -> None:
        for level in self._by_depth.values():
            level.close()


def names_in_one_task(mount: Mount) -> int:
    """Fewer where the store takes no batch, and they go one after another."""
    return DELETE_BATCH if "delete_many" in mount.native else _NAMES_IN_A_ROW


def remove_names(mount: Mount, paths: Sequence[str]) -> dict[str, OSError]:
    """Remove files, links and empty directories, and give the error of each that remains."""
    real = [] if mount.is_flat else [path for path in paths if path.endswith("/")]
    others = [path for path in paths if not path.endswith("/")] if real else paths
    errors = dict(mount.filesystem.delete_many(others)) if others else {}
    for prefix in real:
        try:
            mount.filesystem.rmdir(prefix)
        except FileNotFoundError:
            pass
        except OSError as error:
            errors[prefix] = error
    return errors


def refuse_machine_root(top: Location) -> None:
    """Raise if a directory is a machine's `/`, under whatever scheme and spelling."""
    mount, prefix = top.mount.ground(top.prefix)
    if "machine_root" in mount.features:
        name = prefix.removesuffix("/")
        if not name.strip("/") or not mount.filesystem.locate(name)[1].strip("/"):
            raise top.explain(os_error(errno.EBUSY, "Refusing to empty the root directory"))


def rmtree(top: Location) -> None:
    """Remove all that can be removed, then raise the first failure."""
    top.mount.require("delete")
    refuse_dangerous_top(top)
    failures = _remove_tree(top)
    first = next(failures, None)
    others = sum(1 for _ in failures)
    if first is not None:
        if others:
            first.strerror = f"{first.strerror} (and {others} more could not be removed)"
        raise first


def refuse_dangerous_top(top: Location) -> None:
    if not top.mount.is_flat:
        _refuse_indirect_name(top)
    refuse_machine_root(top)


def _refuse_indirect_name(top: Location) -> None:
    name = top.path.removesuffix("/")
    if top.uri.rstrip("/").rpartition("/")[2] in (".", "..") or name.endswith("/.."):
        raise os_error(errno.EINVAL, "Refusing to remove '.' or '..': name the directory itself")
    if top.mount.filesystem.stat(name).link is not None:
        raise os_error(errno.ENOTDIR, "This is a link: remove it as a file, or name its target")


def _remove_tree(top: Location) -> Iterator[OSError]:
    for _ in range(_MOST_PASSES):
        failed = False
        for path, error in _remove_listed(top):
            if not (failed and error.errno == errno.ENOTEMPTY):
                failed = True
                yield top.at(path).explain(error)
        # Some stores hide `a/b` for as long as there is an object `a`.
        if failed or not (top.mount.is_flat and holds_anything(top)):
            return
    yield top.explain(os_error(errno.ENOTEMPTY, "Files keep appearing in the directory"))


def _remove_listed(top: Location) -> Iterator[tuple[str, OSError]]:
    def remove(paths: Iterable[str]) -> Iterator[tuple[str, OSError]]:
        for batch in batched(paths, DELETE_BATCH):
            yield from remove_names(top.mount, batch).items()

    unlistable: list[tuple[str, OSError]] = []
    with contextlib.closing(Directories()) as directories:
        yield from remove(it.path for it in files_in(top, directories, unlistable))
        yield from unlistable
        for level in directories.levels():
            yield from remove(level)


def files_in(
    top: Location, directories: Directories, unlistable: list[tuple[str, OSError]]
) -> Iterator[Entry]:
    """Give all but the directories. A link counts as a file of no size."""
    crawl = Crawl(top.mount, deep=True)
    crawl.enter(top.prefix)
    for prefix, entries, marker, _, is_last, error in filter(None, crawl):
        if error is not None and (prefix == top.prefix or not isinstance(error, OSError)):
            raise error
        if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
            unlistable.append((prefix, error))
        if prefix and (is_last or (marker and prefix != top.prefix)):
            directories.add(prefix)
        for entry in entries:
            if entry.is_dir and entry.link is None:
                crawl.enter(entry.path)
            elif entry.link is not None:
                yield entry._replace(path=entry.path.removesuffix("/"), is_dir=False, size=0)
            else:
                yield entry


def holds_anything(top: Location) -> bool:
    try:
        return any(not entry.is_dir for entry in top.mount.filesystem.list_tree(top.prefix))
    except (FileNotFoundError, NotADirectoryError):
        return False
