"""Checking bytes against the CRC32 that a store holds for them."""

from __future__ import annotations

import errno
import zlib

from modfs.errors import os_error
from modfs.plugin import Entry

_WORTH_AN_IMPORT = 256 * 2**10


def stored_crc32(entry: Entry) -> int | None:
    for checksum in entry.checksums:
        if checksum.certain and checksum.algorithm == "crc32":
            return int(checksum.digest, 16)
    return None


def crc32(data: bytes | memoryview, earlier: int = 0) -> int:
    if len(data) < _WORTH_AN_IMPORT:
        return zlib.crc32(data, earlier)
    from zlib_ng import zlib_ng

    return zlib_ng.crc32(data, earlier)


def mismatch() -> OSError:
    return os_error(errno.EIO, "The bytes that were read do not match the stored checksum")


class RunningCheck:
    """Follows a reader through a file, and raises as its last byte is read if any was damaged."""

    def __init__(self, entry: Entry) -> None:
        self._expected = stored_crc32(entry)
        self._size = entry.size
        self._checked = 0
        self._crc32 = 0

    def add(self, offset: int, data: bytes | memoryview) -> None:
        if self._expected is None:
            return
        if offset == 0:
            self._checked = self._crc32 = 0
        if offset <= self._checked < offset + len(data):
            value = crc32(memoryview(data)[self._checked - offset :], self._crc32)
            if offset + len(data) == self._size and value != self._expected:
                raise mismatch()
            self._checked, self._crc32 = offset + len(data), value
