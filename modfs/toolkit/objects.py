"""What object stores have in common: attributes kept as metadata, and writes that may race."""

from __future__ import annotations

import errno
import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import BinaryIO, NamedTuple

from modfs.plugin import (
    Attributes,
    SourceChangedError,
    UnsupportedOperationError,
    WriteOptions,
    os_error,
)
from modfs.toolkit import checksums

CONTENT_HEADERS = (
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-type",
)
"""The headers that every object store keeps."""
CRC32_NAME = "modfs_crc32"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FRACTION = re.compile(r"\.(\d+)")


def parse_time(text: str) -> int | None:
    """Give an RFC 3339 time in nanoseconds, of which `datetime` alone would drop three digits."""
    digits = match[1] if (match := _FRACTION.search(text)) else ""
    try:
        since = datetime.fromisoformat(_FRACTION.sub("", text)) - _EPOCH
    except (TypeError, ValueError):
        return None
    return since // timedelta(seconds=1) * 10**9 + int(digits[:9].ljust(9, "0"))


def format_time(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, 10**9)
    return f"{_EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}.{fraction:09}Z"


def _parse_mode(text: str) -> int | None:
    return int(text, 8) & 0o777 if re.fullmatch("[0-7]+", text) else None


def _format_mode(mode: int, is_dir: bool) -> str:
    return f"{mode:o}"


class MetadataFormat(NamedTuple):
    """How a store spells `mtime`, `mode` and a write's id. Names lack any header prefix.

    Other tools write the first two as well, so a parser gives None for what it cannot read.
    """

    write_id: str = "modfs_write_id"
    checksum_names: tuple[str, ...] = (CRC32_NAME,)
    """These describe the bytes, so they are neither shown as the user's nor carried over."""
    parse_time: Callable[[str], int | None] = parse_time
    format_time: Callable[[int], str] = format_time
    parse_mode: Callable[[str], int | None] = _parse_mode
    format_mode: Callable[[int, bool], str] = _format_mode

    def attributes_from(
        self, metadata: Mapping[str, str], headers: Mapping[str, str | None]
    ) -> Attributes:
        mtime, mode = metadata.get("mtime"), metadata.get("mode")
        return Attributes(
            self.parse_time(mtime) if mtime else None,
            self.parse_mode(mode) if mode else None,
            tuple(sorted((name, value) for name, value in headers.items() if value)),
            tuple(sorted(pair for pair in metadata.items() if not self._is_ours(pair[0]))),
        )

    def metadata_for(self, path: str, options: WriteOptions) -> dict[str, str]:
        attributes = options.attributes or Attributes()
        metadata = {name: value for name, value in attributes.metadata if not self._is_ours(name)}
        if attributes.mtime_ns is not None:
            metadata["mtime"] = self.format_time(attributes.mtime_ns)
        if attributes.mode is not None:
            metadata["mode"] = self.format_mode(attributes.mode, path.endswith("/"))
        if options.write_id and is_guarded(options):
            metadata[self.write_id] = options.write_id
        return metadata

    def refuse_unkept(self, attributes: Attributes, headers: Collection[str]) -> None:
        """For `accept_metadata`: raise for any header but these, and for a name that is taken."""
        for name, _ in attributes.headers:
            if name not in headers:
                known = ", ".join(sorted(headers))
                raise UnsupportedOperationError(f"The store keeps no header {name}, only {known}")
        for name, _ in attributes.metadata:
            if self._is_ours(name.lower()):
                raise UnsupportedOperationError(f"modfs itself keeps metadata named {name}")

    def is_own_write(self, metadata: Mapping[str, str], options: WriteOptions) -> bool:
        """After a lost reply, the winner of a race may be this write's own first attempt."""
        return bool(options.write_id) and metadata.get(self.write_id) == options.write_id

    def _is_ours(self, name: str) -> bool:
        return name in ("mtime", "mode", self.write_id) or name in self.checksum_names


def headers_for(path: str, options: WriteOptions) -> dict[str, str]:
    """Give the headers in `options`, and a content type by the name if they have none."""
    _, dot, extension = path.rpartition("/")[2].rpartition(".")
    headers = {"content-type": _content_type(extension if dot else "")}
    return headers | dict(options.attributes.headers if options.attributes else ())


@functools.lru_cache(maxsize=1024)
def _content_type(extension: str) -> str:
    import mimetypes

    # The type of `a.tgz` is not that of a tar. The slash keeps a name from passing for a URL.
    kind, compression = mimetypes.guess_type(f"/name.{extension.lower()}")
    return kind if kind and not compression else "application/octet-stream"


def amended(options: WriteOptions, current: Attributes | None) -> WriteOptions:
    """For `options.amends`: keep the object's mode, headers and metadata, unless given anew."""
    old, new = current or Attributes(), options.attributes or Attributes()
    return options._replace(
        attributes=Attributes(
            new.mtime_ns,
            old.mode if new.mode is None else new.mode,
            tuple(dict(old.headers + new.headers).items()),
            tuple(dict(old.metadata + new.metadata).items()),
        )
    )


def is_guarded(options: WriteOptions) -> bool:
    return options.exclusive or options.if_version is not None


def lost_race(options: WriteOptions) -> OSError:
    """Give the error of a guarded write whose condition did not hold."""
    return os_error(errno.EEXIST) if options.exclusive else SourceChangedError()


def checked_chunks(source: BinaryIO, size: int, crc32: int | None, step: int) -> Iterator[bytes]:
    """Give `size` bytes, `step` at a time, and raise before the last if `crc32` is not theirs.

    This is for a store that takes no CRC32, and checks another checksum of the same bytes.
    """
    running = 0
    for offset in range(0, size, step):
        data = _read_exactly(source, min(step, size - offset))
        if crc32 is not None:
            running = checksums.crc32(data, running)
            if offset + step >= size and running != crc32:
                raise os_error(errno.EIO, "The bytes to upload do not match their checksum")
        yield data


def read_checked(source: BinaryIO, size: int, crc32: int | None) -> bytes:
    """As `checked_chunks`, in one piece."""
    return b"".join(checked_chunks(source, size, crc32, size or 1))


def _read_exactly(source: BinaryIO, size: int) -> bytes:
    pieces = []
    while size:
        if not (piece := source.read(size)):
            raise SourceChangedError("The source ended early")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def encoding_flaw(path: str) -> OSError | None:
    if re.search(r"[\ud800-\udfff]", path):
        return os_error(errno.EILSEQ, "The store takes only names that are valid UTF-8")
    return None
