"""Writing a file in one call."""

from __future__ import annotations

import io
from typing import Any

from modfs.files.writable import WritableFile
from modfs.host.location import Location
from modfs.plugin import Attributes, WriteOptions
from modfs.toolkit import checksums


def write(location: Location, data: Any, labels: Attributes | None = None) -> int:
    mount = location.mount
    size = memoryview(data).nbytes
    if size > mount.part_limits.preferred_size:
        return mount.repeat(lambda: _stream(location, data, size, labels))
    if type(data) is not bytes:
        data = memoryview(data).tobytes()
    crc32 = checksums.crc32(data) if "verified_write" in mount.features else None
    mount.writable.write(
        location.path, io.BytesIO(data), WriteOptions(size, attributes=labels, crc32=crc32)
    )
    return size


def _stream(location: Location, data: Any, size: int, labels: Attributes | None) -> int:
    with WritableFile(location, WriteOptions(size, attributes=labels)) as file:
        return file.write(data)


def encoded(text: str, encoding: str, errors: str | None = None) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"write_text takes a str, not {type(text).__name__}: see write_bytes")
    return text.encode(encoding, errors or "strict")
