"""The XML bodies of S3's requests and replies."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote_plus

from modfs.plugin import Entry, Page, Part
from modfs_s3.errors import Refusal, malformed
from modfs_s3.metadata import etag_checksums, hexadecimal, version_of
from modfs_s3.payloads import crc32_text

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_NAMESPACE = 'xmlns="http://s3.amazonaws.com/doc/2006-03-01/"'
_DEFAULT_NAMESPACE = re.compile(rb"""\sxmlns=["'][^"']*["']""")
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;", "\n": "&#10;", "\t": "&#9;"}
)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def parse(body: bytes, *tags: str) -> Element:
    """Give the root, which must be one of `tags`, with names that carry no namespace."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(_DEFAULT_NAMESPACE.sub(b"", body.lstrip(), count=1))
    except (ElementTree.ParseError, LookupError, ValueError):
        raise malformed("its XML is broken") from None
    if root.tag not in tags:
        raise malformed(f"{tags[0]} is missing")
    return root


def required(element: Element, tag: str) -> str:
    text = element.findtext(tag)
    if not text:
        raise malformed(f"{tag} is missing")
    return text


def parse_listing(body: bytes) -> Page:
    root = parse(body, "ListBucketResult")
    encoded = root.findtext("EncodingType") == "url"
    entries = []
    try:
        for item in root.findall("Contents"):
            key = required(item, "Key")
            if encoded and ("%" in key or "+" in key):
                key = unquote_plus(key, errors="surrogateescape")
            version = version_of(item.findtext("ETag"))
            size = int(item.findtext("Size", ""))
            mtime_ns = _whole_seconds(item.findtext("LastModified", "")[:19])
            checksums = etag_checksums(version)
            entries.append(Entry(key, size, mtime_ns, key[-1] == "/", version, None, checksums))
    except ValueError:
        raise malformed("a listed size or time is unreadable") from None
    for item in root.findall("CommonPrefixes"):
        prefix = required(item, "Prefix")
        if encoded:
            prefix = unquote_plus(prefix, errors="surrogateescape")
        entries.append(Entry(prefix, is_dir=True))
    return Page(entries, _next_page(root, "NextContinuationToken"))


def parse_parts(body: bytes) -> tuple[set[tuple[str, str, str | None]], str | None]:
    """Give the number, size and ETag of each stored part, and where the next page starts."""
    root = parse(body, "ListPartsResult")
    parts = {
        (required(item, "PartNumber"), required(item, "Size"), version_of(item.findtext("ETag")))
        for item in root.findall("Part")
    }
    return parts, _next_page(root, "NextPartNumberMarker")


def parse_refused_keys(body: bytes) -> dict[str, Refusal]:
    return {
        required(item, "Key"): Refusal(400, item.findtext("Code", ""), item.findtext("Message", ""))
        for item in parse(body, "DeleteResult").findall("Error")
    }


def crc32_in(root: Element) -> int | None:
    digest = hexadecimal(root.findtext("ChecksumCRC32", ""), 4)
    return int(digest, 16) if digest else None


def fits_in_xml(key: str) -> bool:
    """Control characters have no spelling in XML 1.0, and some parsers trim white space."""
    return _NOT_XML.search(key) is None and key == key.strip()


def deletion_of(keys: Iterable[str]) -> bytes:
    objects = "".join(f"<Object><Key>{key.translate(_ESCAPES)}</Key></Object>" for key in keys)
    return f"<Delete {_NAMESPACE}>{objects}<Quiet>true</Quiet></Delete>".encode()


def completion_of(parts: Iterable[Part], *, with_crc32: bool) -> bytes:
    items = []
    for part in parts:
        fields = f'<ETag>"{part.token.translate(_ESCAPES)}"</ETag>'
        if with_crc32 and part.crc32 is not None:
            fields += f"<ChecksumCRC32>{crc32_text(part.crc32)}</ChecksumCRC32>"
        items.append(f"<Part>{fields}<PartNumber>{part.number}</PartNumber></Part>")
    content = "".join(items)
    return f"<CompleteMultipartUpload {_NAMESPACE}>{content}</CompleteMultipartUpload>".encode()


def _next_page(root: Element, tag: str) -> str | None:
    """A listing ends only where the store says so."""
    return None if required(root, "IsTruncated").lower() == "false" else required(root, tag)


@lru_cache(maxsize=4096)
def _whole_seconds(timestamp: str) -> int:
    return int(datetime.fromisoformat(f"{timestamp}Z").timestamp()) * 10**9
