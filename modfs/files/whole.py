"""Reading and writing a file in one call."""

from __future__ import annotations

import io
from typing import Any

from modfs.files import integrity
from modfs.files.writable import WritableFile
from modfs.host.location import Location
from modfs.plugin import WriteOptions

READ_ATTEMPTS = 3


def read_verified(location: Location) -> bytes:
    """Read a file, and again if it does not match the CRC32 that the store holds for it."""
    for _ in range(READ_ATTEMPTS):
        entry, data = location.mount.random_access.read_file(location.path)
        expected = integrity.stored_crc32(entry) if entry.checksums else None
        if expected is None or expected == integrity.crc32(data):
            return data
    raise integrity.mismatch()


def write(location: Location, data: Any) -> int:
    mount = location.mount
    size = memoryview(data).nbytes
    if size > mount.part_limits.preferred_size:
        with WritableFile(location, WriteOptions(size)) as file:
            return file.write(data)
    if type(data) is not bytes:
        data = memoryview(data).tobytes()
    crc32 = integrity.crc32(data) if "verified_write" in mount.features else None
    mount.writable.write(location.path, io.BytesIO(data), WriteOptions(size, crc32=crc32))
    return size


def encoded(text: str, encoding: str, errors: str | None = None) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"write_text takes a str, not {type(text).__name__}: see write_bytes")
    return text.encode(encoding, errors or "strict")
