"""Reading so that damage on the way cannot pass. Every whole read goes through here."""

from __future__ import annotations

import contextlib
import errno
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence

from modfs.host.mount import Mount
from modfs.host.threads import map_ordered
from modfs.plugin import UNKNOWN_SIZE, Checksum, Entry, Reader
from modfs.toolkit.checksums import ALGORITHMS, CRCS, Hash, PartsHash, new_hash
from modfs.toolkit.parts import equal_parts

MIB = 2**20
MOST_READS = 6
READ_AHEAD = 3
_USUAL_PART_SIZES = tuple(size * MIB for size in (8, 5, 16, 50, 15, 10, 64, 32, 100, 128, 256, 512))
"""The defaults of the AWS tools, rclone, MinIO, s5cmd, s3cmd and others, commonest first."""
_MOST_GUESSES = 3


class DamagedError(OSError):
    """The bytes were damaged on their way. Reading them again may help."""

    def __init__(self, *args: object) -> None:
        super().__init__(
            errno.EIO,
            "The bytes read do not match the stored checksum; the file or the network damages them",
        )


class Check:
    """Hashes a file's bytes as they pass, to hold them against one of its stored checksums."""

    def __init__(
        self, checksum: Checksum, divisions: Sequence[Sequence[int]] = (), is_guess: bool = False
    ) -> None:
        self.checksum = checksum
        self.divisions = divisions
        """For a checksum of parts, the lengths that they have or may have."""
        self.is_guess = is_guess
        """Whether the divisions are guessed, so that a mismatch says nothing at all."""
        self._hashes: list[Hash] = [PartsHash(checksum.algorithm, sizes) for sizes in divisions]
        self._hashes = self._hashes or [new_hash(checksum.algorithm)]

    def anew(self) -> Check:
        return Check(self.checksum, self.divisions, self.is_guess)

    def update(self, data: bytes | memoryview) -> None:
        for running in self._hashes:
            running.update(data)

    @property
    def matches(self) -> bool:
        return any(running.hexdigest() == self.checksum.digest for running in self._hashes)

    @property
    def is_certain(self) -> bool:
        """Whether a mismatch proves that the bytes differ from the file's."""
        return self.checksum.certain and not self.is_guess

    @property
    def digest(self) -> str:
        """Of the bytes seen, to tell whether two reads agree."""
        return self._hashes[0].hexdigest()


def check_for(mount: Mount, entry: Entry, *, proving: bool = False) -> Check | None:
    """Start the best check that a file's entry allows. `proving` equality takes more than a CRC."""
    usable = [it for it in entry.checksums if it.algorithm in ALGORITHMS]
    if len(usable) > 1:
        usable.sort(key=lambda it: (not it.certain, ALGORITHMS.index(it.algorithm)))
    for checksum in usable:
        if not checksum.algorithm.endswith("-parts"):
            if not (proving and checksum.algorithm in CRCS):
                return Check(checksum)
        elif check := _check_of_parts(mount, entry, checksum):
            return check
    return None


def _check_of_parts(mount: Mount, entry: Entry, checksum: Checksum) -> Check | None:
    count = int(checksum.digest.rpartition("-")[2])
    sizes = [entry.size] if count <= 1 else mount.random_access.part_sizes(entry)
    if sizes is not None and len(sizes) == count:
        return Check(checksum, [sizes])
    least = -(-entry.size // (max(count, 1) * MIB)) * MIB
    fitting = [it for it in (*_USUAL_PART_SIZES, least) if it and -(-entry.size // it) == count]
    guesses = [equal_parts(entry.size, it) for it in dict.fromkeys(fitting)][:_MOST_GUESSES]
    return Check(checksum, guesses, is_guess=True) if guesses else None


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


def conclude(check: Check, read_again: Callable[[], Iterator[bytes]]) -> bool:
    """Raise if the whole file that `check` has seen was damaged. Say whether it is verified."""
    if check.matches or check.is_guess:
        return check.matches
    for _ in range(0 if check.is_certain else 2):
        again = check.anew()
        for data in read_again():
            again.update(data)
        if again.matches:
            break
        if again.digest == check.digest:
            return True
    raise DamagedError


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
