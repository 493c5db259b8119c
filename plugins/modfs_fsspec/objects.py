"""What Google Cloud Storage and Azure Blob Storage have in common."""

from __future__ import annotations

import errno
import mimetypes
import re
import zlib
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import BinaryIO

from modfs.plugin import Attributes, SourceChangedError, WriteOptions, os_error

CONNECT_SECONDS = 5
CHUNK_SIZE = 8 * 2**20

# Names in an object's metadata. Azure takes only identifiers.
WRITE_ID = "modfs_write_id"
CRC32 = "modfs_crc32"
_OURS = ("mtime", "mode", WRITE_ID, CRC32)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FRACTION = re.compile(r"\.(\d+)")


def parse_time(text: str) -> int:
    """Give an RFC 3339 time in nanoseconds, of which `datetime` alone would drop three digits."""
    digits = match[1] if (match := _FRACTION.search(text)) else ""
    seconds = (datetime.fromisoformat(_FRACTION.sub("", text)) - _EPOCH) // timedelta(seconds=1)
    return seconds * 10**9 + int(digits[:9].ljust(9, "0"))


def format_time(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, 10**9)
    return f"{_EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}.{fraction:09}Z"


def attributes_from(metadata: Mapping[str, str], headers: Mapping[str, str | None]) -> Attributes:
    """Other tools write `mtime` and `mode` too: a value in another format counts as absent."""
    try:
        mtime_ns = parse_time(metadata.get("mtime", ""))
    except (TypeError, ValueError):
        mtime_ns = None
    mode = metadata.get("mode", "")
    return Attributes(
        mtime_ns,
        int(mode, 8) & 0o777 if re.fullmatch("[0-7]+", mode) else None,
        tuple(sorted((name, value) for name, value in headers.items() if value)),
        tuple(sorted(pair for pair in metadata.items() if pair[0] not in _OURS)),
    )


def metadata_for(options: WriteOptions) -> dict[str, str]:
    attributes = options.attributes or Attributes()
    metadata = {name: value for name, value in attributes.metadata if name not in _OURS}
    if attributes.mtime_ns is not None:
        metadata["mtime"] = format_time(attributes.mtime_ns)
    if attributes.mode is not None:
        metadata["mode"] = f"{attributes.mode:o}"
    if options.write_id and is_guarded(options):
        metadata[WRITE_ID] = options.write_id
    return metadata


def headers_for(path: str, options: WriteOptions) -> dict[str, str]:
    # The type of `a.csv.gz` is not that of `a.csv`. The slash keeps a name from passing for a URL.
    kind, encoding = mimetypes.guess_type("/" + path)
    headers = {"content-type": kind if kind and not encoding else "application/octet-stream"}
    return headers | dict(options.attributes.headers if options.attributes else ())


def is_guarded(options: WriteOptions) -> bool:
    return options.exclusive or options.if_version is not None


def lost_race(options: WriteOptions) -> OSError:
    return os_error(errno.EEXIST) if options.exclusive else SourceChangedError()


def read_exactly(source: BinaryIO, size: int) -> bytes:
    pieces = []
    while size:
        if not (piece := source.read(size)):
            raise SourceChangedError("The source ended early")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def read_checked(source: BinaryIO, size: int, crc32: int | None) -> bytes:
    data = read_exactly(source, size)
    if crc32 is not None:
        check_crc32(zlib.crc32(data), crc32)
    return data


def check_crc32(actual: int, expected: int | None) -> None:
    """Neither service takes a CRC32: it is checked here, and they check the same bytes' MD5."""
    if expected not in (None, actual):
        raise os_error(errno.EIO, "The bytes to upload do not match their checksum")


def encoding_flaw(path: str) -> OSError | None:
    if re.search(r"[\ud800-\udfff]", path):
        return os_error(errno.EILSEQ, "The store takes only names that are valid UTF-8")
    return None
