"""Moving bytes through descriptors, whose system calls may each do less than was asked."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterator

from modfs.plugin import SourceChangedError

CHUNK_SIZE = 2**20

_BLOCK = 4096
_ZEROS = bytes(_BLOCK)
_KERNEL_STEP = 64 * 2**20  # Short enough for Ctrl-C to be heard between two calls.
_KERNEL_CANNOT = (errno.EXDEV, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EPERM)
_LARGEST_CALL = 2**31 - 4096  # Linux cuts longer calls short, and macOS refuses them.


def open_to_read(file: str) -> int:
    """Open without waiting for a writer, should the file be a pipe."""
    try:
        return os.open(file, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    except BlockingIOError:  # A regular file, whose lease a file server is about to give up.
        return os.open(file, os.O_RDONLY | os.O_NOCTTY)


def read_range(descriptor: int, offset: int, length: int) -> bytes:
    """Give `length` bytes from `offset`, or fewer at the end of the file."""
    data = os.pread(descriptor, min(length, _LARGEST_CALL), offset)
    if len(data) == length:
        return data
    chunks = [data]
    end = offset + length
    while data and (offset := offset + len(data)) < end:
        data = os.pread(descriptor, min(end - offset, _LARGEST_CALL), offset)
        chunks.append(data)
    return b"".join(chunks)


def write_all(descriptor: int, data: bytes | memoryview, offset: int | None = None) -> int:
    """Write at `offset`, or else at the descriptor's own position. Give the number of bytes."""
    done = 0
    while done < len(data):
        rest = memoryview(data)[done : done + _LARGEST_CALL]
        if offset is None:
            done += os.write(descriptor, rest)
        else:
            done += os.pwrite(descriptor, rest, offset + done)
    return done


def write_sparsely(descriptor: int, data: bytes | memoryview, offset: int) -> int:
    """As `write_all` where the file holds nothing yet, leaving holes for blocks of zeros."""
    if len(data) <= _BLOCK:
        return write_all(descriptor, data, offset)
    view, start = memoryview(data), 0
    for at in _zero_blocks(view, offset):
        if start < at:
            write_all(descriptor, view[start:at], offset + start)
        start = at + _BLOCK
    return start + write_all(descriptor, view[start:], offset + start)


def write_over(descriptor: int, data: bytes | memoryview, offset: int) -> int:
    """As `write_sparsely`, where the file may hold earlier bytes, which zeros must replace too."""
    has_zeros = next(_zero_blocks(memoryview(data), offset), None) is not None
    if has_zeros and holds_nothing(descriptor, offset, offset + len(data)):
        return write_sparsely(descriptor, data, offset)
    return write_all(descriptor, data, offset)


def _zero_blocks(view: memoryview, offset: int) -> Iterator[int]:
    """Never with the last byte, which must be written to give the file its length."""
    first = -offset % _BLOCK
    leading = view[first : max(len(view) - _BLOCK, 0) : _BLOCK].tobytes()
    index = -1
    while (index := leading.find(0, index + 1)) >= 0:
        if _ZEROS.startswith(view[(at := first + index * _BLOCK) : at + _BLOCK]):
            yield at


def holds_nothing(descriptor: int, start: int, end: int) -> bool:
    return next(_data_ranges(descriptor, start, end), None) is None


def _data_ranges(descriptor: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    while start < end:
        try:
            start = os.lseek(descriptor, start, os.SEEK_DATA)
            stop = min(os.lseek(descriptor, start, os.SEEK_HOLE), end) if start < end else end
        except OSError as error:
            if error.errno == errno.ENXIO:  # Only a hole follows.
                return
            stop = end  # The filesystem cannot tell.
        if start < end:
            yield start, stop
        start = max(stop, start + 1)


def copy_range(source: int, target: int, start: int, end: int, holes: bool) -> None:
    """Copy a range to the same offsets. With `holes`, the target must hold nothing there yet."""
    if holes and end - start > _BLOCK and (it := os.fstat(source)).st_blocks * 512 < it.st_size:
        for span in _data_ranges(source, start, end - 1):
            _copy_bytes(source, target, *span)
        start = end - 1  # The last byte gives the file its length.
    _copy_bytes(source, target, start, end)


def _copy_bytes(source: int, target: int, start: int, end: int) -> None:
    """Copy inside the kernel (or by reflink) where it can."""
    # conda builds Python against a C library that is too old to have it.
    if sys.platform == "linux" and hasattr(os, "copy_file_range"):
        try:
            while start < end:
                count = min(end - start, _KERNEL_STEP)
                if not (count := os.copy_file_range(source, target, count, start, start)):
                    break
                start += count
        except OSError as error:
            if error.errno not in _KERNEL_CANNOT:
                raise
    while start < end:
        data = os.pread(source, min(end - start, CHUNK_SIZE), start)
        if not data:
            raise SourceChangedError
        start += write_all(target, data, start)
