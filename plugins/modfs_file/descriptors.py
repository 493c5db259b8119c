"""Moving bytes through descriptors, whose system calls may each do less than was asked."""

from __future__ import annotations

import errno
import os
import sys

from modfs.plugin import SourceChangedError

CHUNK_SIZE = 2**20

_KERNEL_STEP = 64 * 2**20  # Short enough for Ctrl-C to be heard between two calls.
_KERNEL_CANNOT = (errno.EXDEV, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EPERM)
_LARGEST_CALL = 2**31 - 4096  # Linux cuts longer calls short, and macOS refuses them.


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


def copy_range(source: int, target: int, start: int, end: int) -> None:
    """Copy a range to the same offsets, inside the kernel (or by reflink) where it can."""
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
