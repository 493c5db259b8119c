"""Reading so that damage on the way cannot pass. Every whole read goes through here."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator

from modfs.host.mount import Mount
from modfs.host.threads import map_ordered
from modfs.plugin import UNKNOWN_SIZE, Entry, Reader
from modfs.toolkit.checking import Check as Check
from modfs.toolkit.checking import DamagedError as DamagedError
from modfs.toolkit.checking import best_check
from modfs.toolkit.checking import conclude as conclude

MIB = 2**20
MOST_READS = 6
READ_AHEAD = 3


def check_for(mount: Mount, entry: Entry, *, proving: bool = False) -> Check | None:
    return best_check(entry, mount.random_access.part_sizes, proving)


def needs_no_check(mount: Mount) -> bool:
    """Say whether a file that has no checksum is still known to arrive whole."""
    return "no_network" in mount.features


def read_whole(mount: Mount, read: Callable[[], tuple[Entry, bytes]]) -> tuple[Entry, bytes, bool]:
    """Call `read` until a file arrives whole. Say too whether a check vouches for it."""
    seen: list[tuple[str | None, str]] = []
    for _ in range(MOST_READS):
        entry, data = read()
        check = check_for(mount, entry) if entry.checksums else None
        if check is None:
            return entry, data, needs_no_check(mount)
        check.update(data)
        if check.matches or check.is_guess:
            return entry, data, check.matches
        # Two reads that agree were not damaged on the way: the checksum is not what it seems.
        if (entry.version, check.digest) in seen:
            if check.is_certain:
                break
            return entry, data, True
        seen.append((entry.version, check.digest))
    raise DamagedError


def read_file(mount: Mount, path: str) -> tuple[Entry, bytes, bool]:
    return read_whole(mount, lambda: mount.random_access.read_file(path))


@contextlib.contextmanager
def opened(mount: Mount, path: str) -> Iterator[Reader]:
    reader = mount.random_access.open_reader(path)
    try:
        yield reader
    finally:
        mount.random_access.close_reader(reader)


def chunk_size(mount: Mount) -> int:
    return MIB if mount.low_latency else 8 * MIB


def chunks(mount: Mount, reader: Reader, step: int = 0) -> Generator[bytes, None, None]:
    """Give a file's bytes in order, unchecked, reading ahead where that pays. Close it."""
    step, size = step or chunk_size(mount), reader.entry.size

    def read(offset: int) -> bytes:
        return mount.random_access.read_at(reader, offset, step)

    if size != UNKNOWN_SIZE:
        width = 1 if reader.sequential or size <= step else mount.width(READ_AHEAD)
        yield from map_ordered(read, range(0, size, step), width)
        return
    step = min(step, MIB)
    for offset in itertools.count(0, step):
        yield (data := read(offset))
        if len(data) < step:
            return


class RunningCheck:
    """Follows a reader that may seek, and raises as it reads the last byte if any was damaged."""

    def __init__(
        self, mount: Mount, entry: Entry, read_again: Callable[[], Iterator[bytes]]
    ) -> None:
        self._mount = mount
        self._entry = entry
        self._read_again = read_again
        self._restart()

    def _restart(self) -> None:
        self._checked = 0
        self._check: Check | None = None
        # Starting a check can cost requests, and many readers want only a file's header.
        self._head: bytearray | None = bytearray()

    def add(self, offset: int, data: bytes | memoryview) -> None:
        if not self._entry.checksums:
            return
        if offset == 0:
            self._restart()
        end = offset + len(data)
        if not offset <= self._checked < end:
            return
        fresh, self._checked = memoryview(data)[self._checked - offset :], end
        if self._head is not None:
            if end < min(MIB, self._entry.size):
                self._head += fresh
                return
            head, self._head, self._check = self._head, None, check_for(self._mount, self._entry)
            if self._check is not None:
                self._check.update(memoryview(head))
        if self._check is not None:
            self._check.update(fresh)
            if end == self._entry.size:
                self._checked = offset  # If this raises, so does another read of the same bytes.
                conclude(self._check, self._read_again)
                self._checked = end
