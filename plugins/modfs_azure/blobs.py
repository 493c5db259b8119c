"""What is stored on a blob besides its bytes, to and from the SDK's objects and headers."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from modfs.plugin import Attributes, Checksum, Entry, WriteOptions
from modfs.toolkit import objects

FORMAT = objects.MetadataFormat()
FOLDER_FLAGS = ("hdi_isfolder", "is_directory")
_METADATA = "x-ms-meta-"


def content_headers(path: str, options: WriteOptions) -> dict[str, str]:
    return {
        name: value
        for name, value in objects.headers_for(path, options).items()
        if name in objects.CONTENT_HEADERS and _fits_header(value)
    }


def _fits_header(value: str) -> bool:
    return value.isascii() and value.isprintable() and value == value.strip()


def metadata_for(path: str, options: WriteOptions) -> dict[str, str]:
    metadata = {
        name: value
        for name, value in FORMAT.metadata_for(path, options).items()
        if name.isascii() and name.isidentifier() and _fits_header(value)
        if name.lower() not in FOLDER_FLAGS
    }
    if options.crc32 is not None:
        metadata[objects.CRC32_NAME] = f"{options.crc32:08x}"
    return metadata


def nanoseconds(moment: Any) -> int:
    return int(moment.timestamp()) * 10**9


def checksums_of(md5: bytes | None, metadata: dict[str, str]) -> tuple[Checksum, ...]:
    """Neither is certain: Azure stores whatever a client claims."""
    crc32 = metadata.get(objects.CRC32_NAME)
    found = [Checksum("md5", md5.hex(), certain=False)] if md5 else []
    return (*found, *([Checksum("crc32", crc32, certain=False)] if crc32 else []))


def entry_of(blob: Any) -> Entry:
    if not hasattr(blob, "size"):
        return Entry(blob.name, is_dir=True)
    metadata = blob.metadata or {}
    flags = {name.lower() for name, value in metadata.items() if value == "true"}
    if blob.size == 0 and not flags.isdisjoint(FOLDER_FLAGS):
        return Entry(blob.name.removesuffix("/") + "/", is_dir=True)
    settings, is_block_blob = blob.content_settings, blob.blob_type == "BlockBlob"
    return Entry(
        blob.name,
        size=blob.size,
        mtime_ns=nanoseconds(blob.last_modified),
        is_dir=blob.name.endswith("/"),
        version=blob.etag.strip('"'),
        attributes=FORMAT.attributes_from(
            metadata, {name: settings[name.replace("-", "_")] for name in objects.CONTENT_HEADERS}
        ),
        # Page and append blobs are edited in place, and their checksums stay as they were.
        checksums=checksums_of(settings.content_md5, metadata) if is_block_blob else (),
    )


def creating_headers(path: str, options: WriteOptions, md5: bytes) -> dict[str, str]:
    """Give the headers of a Put Blob, which checks the content against `md5` and keeps that."""
    digest = base64.b64encode(md5).decode()
    return {
        **{f"x-ms-blob-{name}": value for name, value in content_headers(path, options).items()},
        **{_METADATA + name: value for name, value in metadata_for(path, options).items()},
        "x-ms-blob-type": "BlockBlob",
        "x-ms-blob-content-md5": digest,
        "content-md5": digest,
    }


def entry_in(path: str, size: int, headers: Mapping[str, str]) -> Entry | None:
    """Describe a block blob from the headers of a Get Blob, or give None if they do not suffice."""
    metadata = {
        name.removeprefix(_METADATA): value
        for name, value in headers.items()
        if name.startswith(_METADATA)
    }
    content = {name: headers[name] for name in objects.CONTENT_HEADERS if name in headers}
    attributes = FORMAT.attributes_from(metadata, content)
    # The names of the user's own pairs have lost their case here. A folder's flag is one of them.
    if attributes.metadata or headers.get("x-ms-blob-type") != "BlockBlob":
        return None
    try:
        md5 = base64.b64decode(headers.get("content-md5", ""), validate=True)
    except ValueError:
        return None
    return stamped(path, size, headers, attributes, checksums_of(md5, metadata))


def stamped(
    path: str,
    size: int,
    reply: Mapping[str, str],
    attributes: Attributes,
    sums: tuple[Checksum, ...],
) -> Entry | None:
    try:
        mtime_ns = nanoseconds(parsedate_to_datetime(reply["last-modified"]))
        return Entry(path, size, mtime_ns, False, reply["etag"].strip('"'), attributes, sums)
    except (KeyError, ValueError):
        return None
