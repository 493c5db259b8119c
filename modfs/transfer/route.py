"""The two stores of a transfer, and what follows from their abilities."""

from __future__ import annotations

import contextlib
import mmap
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from modfs.plugin import Attributes, Entry
from modfs.transfer.tasks import Place

if TYPE_CHECKING:
    from modfs.host.mount import Mount

MIB = 2**20
_LONGEST_FINE_TICK_NS = 50_000_000
_Error = TypeVar("_Error", bound=BaseException)


class Manner(NamedTuple):
    """How files travel. Workers in other processes receive a copy."""

    token: str
    server_side: bool = False
    renames: bool = False
    follow_link: bool = False
    in_order: bool = False
    """The target is a pipe or a device."""
    quick: bool = False
    dry_run: bool = False


class Route:
    def __init__(self, source: Mount, target: Mount, manner: Manner) -> None:
        self.source = source
        self.target = target
        self.manner = manner
        self.is_local = source.low_latency and target.low_latency
        self.whole_limit = min(target.part_limits.preferred_size, 8 * MIB)
        """The largest file that is read in one piece."""
        self._spare_buffers: list[mmap.mmap] = []

    def drop_buffers(self) -> None:
        self._spare_buffers.clear()

    @contextlib.contextmanager
    def buffer(self, size: int) -> Iterator[memoryview]:
        """Lend memory for a part. Fresh pages would cost as much as filling them."""
        memory = None
        with contextlib.suppress(IndexError):
            memory = self._spare_buffers.pop()
        if memory is None or not size <= len(memory) <= max(2 * size, 8 * MIB):
            memory = mmap.mmap(-1, max(size, MIB), mmap.MAP_PRIVATE)
        yield memoryview(memory)[:size]
        self._spare_buffers.append(memory)

    def write_id(self, serial: int) -> str:
        return f"{self.manner.token}-{serial:x}"


def is_native(mount: Mount, operation: str) -> bool:
    return bool(mount.support[operation] == "native")


def is_missing(mount: Mount, operation: str) -> bool:
    return bool(mount.support[operation] == "missing")


def is_flat(mount: Mount) -> bool:
    """Say whether directories are mere prefixes."""
    return "real_directories" not in mount.features


def place_of(mount: Mount, path: str) -> Place:
    """Locate a path, which ends in `/` exactly if it is a prefix."""
    bare = path.removesuffix("/")
    store, spelled = mount.filesystem.locate(bare)
    if bare != path or not path:
        spelled += "/" if spelled and (bare.endswith("/") or not spelled.endswith("/")) else ""
    return Place(store, spelled)


def overlap_width(mount: Mount, most: int) -> int:
    """Give the number of calls that are worth making at once."""
    return 1 if mount.low_latency else min(mount.max_concurrency or most, most)


def attributes_of(entry: Entry) -> Attributes:
    """Give what a copy of `entry` keeps."""
    attributes = entry.attributes
    if attributes is None:
        return Attributes(entry.mtime_ns)
    if attributes.mtime_ns is None:
        return attributes._replace(mtime_ns=entry.mtime_ns)
    return attributes


def settle(entry: Entry) -> bool:
    """Wait until any further edit must show in the version. Give False if that takes too long."""
    if entry.settles_ns and (remaining := entry.settles_ns - time.time_ns()) > 0:
        if remaining > _LONGEST_FINE_TICK_NS:
            return False
        time.sleep(remaining / 1e9)
    return True


def trusted_version(written: Entry | None) -> str | None:
    """Give a new file's version, if an edit in the same tick would show by its time."""
    if written is None:
        return None
    now = time.time_ns()
    remaining = written.settles_ns - now
    if remaining > 0:
        tick = 15_000_000 if remaining < _LONGEST_FINE_TICK_NS else 4 * 10**9
        if written.mtime_ns is None or abs(now - written.mtime_ns) < tick:
            return None
    return written.version


def blame_target(error: _Error) -> _Error:
    """Mark an error as the target's, unless it arose in the source on the way."""
    vars(error).setdefault("at_target", True)
    return error


def blame_source(error: _Error) -> _Error:
    vars(error).setdefault("at_target", False)
    return error
