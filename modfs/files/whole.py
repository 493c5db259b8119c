"""Reading and writing a file in one call."""

from __future__ import annotations

import errno
import io
import zlib
from typing import Any

from modfs.errors import os_error
from modfs.files.writable import WritableFile
from modfs.host.location import Location
from modfs.plugin import Entry, WriteOptions

READ_ATTEMPTS = 3


def read_verified(location: Location) -> bytes:
    """Read a file, and again if it does not match the CRC32 that the store holds for it."""
    for _ in range(READ_ATTEMPTS):
        entry, data = location.mount.random_access.read_file(location.path)
        if not entry.checksums or _is_intact(entry, data):
            return data
    raise os_error(errno.EIO, "The bytes that were read do not match the stored checksum")


def _is_intact(entry: Entry, data: bytes) -> bool:
    return all(
        int(checksum.digest, 16) == zlib.crc32(data)
        for checksum in entry.checksums
        if checksum.certain and checksum.algorithm == "crc32"
    )


def write(location: Location, data: Any) -> int:
    mount = location.mount
    size = memoryview(data).nbytes
    if size > mount.part_limits.preferred_size:
        with WritableFile(location, WriteOptions(size)) as file:
            return file.write(data)
    if type(data) is not bytes:
        data = memoryview(data).tobytes()
    crc32 = zlib.crc32(data) if "verified_write" in mount.features else None
    mount.writable.write(location.path, io.BytesIO(data), WriteOptions(size, crc32=crc32))
    return size
