"""Reading a source so that damage on the way cannot pass."""

from __future__ import annotations

import contextlib
import errno
import io
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, TypeAlias

from modfs.host.threads import map_ordered
from modfs.plugin import UNKNOWN_SIZE, Entry, Reader, SourceChangedError, os_error
from modfs.transfer.control import Meter, Pace
from modfs.transfer.moving.digests import Check, Hash, best_checksum, crc32
from modfs.transfer.route import MIB, blame_source, overlap_width

if TYPE_CHECKING:
    from modfs.host.mount import Mount

MOST_READS = 6
READ_AHEAD = 3
ReadInto: TypeAlias = Callable[[int, memoryview], int]


class DamagedError(OSError):
    """The bytes were damaged on their way. Reading them again may help."""

    def __init__(self, *args: object) -> None:
        super().__init__(
            errno.EIO,
            "The bytes read do not match the stored checksum; the file or the network damages them",
        )


def check_for(mount: Mount, entry: Entry) -> Check | None:
    """Give None if there is no checksum, or no network to damage the bytes."""
    checksum = None if mount.low_latency else best_checksum(entry)
    return checksum and Check(checksum, entry.size)


def read_whole(mount: Mount, path: str) -> tuple[Entry, bytes, bool]:
    """Give a small file, and whether more than its length vouches for it."""
    seen: list[tuple[str | None, str]] = []
    for _ in range(MOST_READS):
        entry, data = mount.random_access.read_file(path)
        check = check_for(mount, entry)
        if check is None:
            return entry, data, mount.low_latency
        check.update(data)
        if check.matches:
            return entry, data, True
        if (entry.version, check.digest) in seen:
            if check.checksum.certain:
                break
            return entry, data, True
        seen.append((entry.version, check.digest))
    raise DamagedError


@contextlib.contextmanager
def opened(mount: Mount, path: str) -> Iterator[Reader]:
    reader = mount.random_access.open_reader(path)
    try:
        yield reader
    finally:
        mount.random_access.close_reader(reader)


def chunk_size(mount: Mount, pace: Pace) -> int:
    size = MIB if mount.low_latency else 8 * MIB
    if pace.bytes_per_second is not None:
        return min(size, max(int(pace.bytes_per_second / 4), 2**14))
    return size


def chunks(mount: Mount, reader: Reader, pace: Pace, step: int = 0) -> Generator[bytes, None, None]:
    """Give a file's bytes in order, reading ahead where that pays. Close the generator."""
    step = step or chunk_size(mount, pace)
    size = reader.entry.size

    def read(offset: int) -> bytes:
        pace.check()
        try:
            return mount.random_access.read_at(reader, offset, step)
        except Exception as error:
            blame_source(error)
            raise

    if size == UNKNOWN_SIZE:
        offset, step = 0, min(step, MIB)
        while True:
            data = read(offset)
            yield data
            if len(data) < step:
                return
            offset += step
    width = 1 if reader.sequential or size <= step else overlap_width(mount, READ_AHEAD)
    yield from map_ordered(read, range(0, size, step), width)


def pass_through(
    mount: Mount, reader: Reader, take: Callable[[bytes], object], meter: Meter
) -> tuple[int, bool]:
    """Hand over a whole file. Give its size, and whether more than that vouches for it."""
    check = check_for(mount, reader.entry)
    size = 0
    with contextlib.closing(chunks(mount, reader, meter.pace)) as pieces:
        for data in pieces:
            meter.add(len(data))
            if check is not None:
                check.update(data)
            take(data)
            size += len(data)
    if check is None:
        return size, mount.low_latency
    if check.matches or (not check.checksum.certain and _reads_alike(mount, reader, check, meter)):
        return size, True
    raise blame_source(DamagedError())


def _reads_alike(mount: Mount, reader: Reader, first: Check, meter: Meter) -> bool:
    """Say whether reading again gives the same bytes: then the checksum is not what it seems."""
    for _ in range(2):
        again = Check(first.checksum, reader.entry.size)
        with contextlib.closing(chunks(mount, reader, meter.pace)) as pieces:
            for data in pieces:
                meter.pace.admit(len(data))
                again.update(data)
        if again.digest == first.digest or again.matches:
            return not again.matches
    return False


class PacedBytes(io.BytesIO):
    """Counts each byte when it is first read."""

    def __init__(self, data: bytes, meter: Meter) -> None:
        super().__init__(data)
        self._meter = meter

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self._meter.add(max(self.tell() - self._meter.moved, 0))
        return data


class RangeSource(io.RawIOBase):
    """A range of a file as a source that can seek, holding one chunk at a time.

    Every pass over it gives the same bytes, or fails.
    """

    def __init__(
        self,
        read_into: ReadInto,
        offset: int,
        size: int,
        buffer: memoryview,
        digest: Hash | None = None,
    ) -> None:
        self._read_into = read_into
        self._buffer = buffer
        self._offset = offset
        self._size = size
        self._step = len(buffer)
        self._digest = digest
        self._position = 0
        self._index = -1
        self._chunk = buffer[:0]
        self._running_crc32 = [0]
        self.on_progress: Callable[[int], object] | None = None
        """Told of each byte when it is first handed out."""
        self._handed_out = 0

    def crc32(self) -> int:
        """Of the whole range, which is read for it as far as it has not been."""
        for index in range(len(self._running_crc32) - 1, -(-self._size // self._step)):
            self._load(index)
        return self._running_crc32[-1]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        end = self._size if size is None or size < 0 else min(self._position + size, self._size)
        pieces = []
        while self._position < end:
            index, start = divmod(self._position, self._step)
            if index != self._index:
                for skipped in range(min(len(self._running_crc32) - 1, index), index + 1):
                    self._load(skipped)
            pieces.append(bytes(self._chunk[start : start + end - self._position]))
            self._position += len(pieces[-1])
        if self.on_progress is not None:
            self.on_progress(max(end - self._handed_out, 0))
            self._handed_out = max(end, self._handed_out)
        return b"".join(pieces)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def _load(self, index: int) -> None:
        start = index * self._step
        length = min(self._step, self._size - start)
        self._index, data = -1, self._buffer[:length]
        try:
            count = self._read_into(self._offset + start, data)
        except Exception as error:
            blame_source(error)
            raise
        if count != length:
            raise blame_source(SourceChangedError())
        running = crc32(data, self._running_crc32[index])
        if index + 1 == len(self._running_crc32):
            self._running_crc32.append(running)
            if self._digest is not None:
                self._digest.update(data)
        elif running != self._running_crc32[index + 1]:
            raise blame_source(DamagedError())
        self._index, self._chunk = index, data


def check_stored(written: Entry | None, crc: int | None) -> bool:
    """Hold what a store says of a new file against what was sent. Say whether it said anything."""
    for checksum in written.checksums if written and crc is not None else ():
        if checksum.algorithm == "crc32":
            if checksum.digest == f"{crc:08x}":
                return True
            if checksum.certain:
                raise os_error(errno.EIO, "The store's checksum differs from what was sent")
    return False
