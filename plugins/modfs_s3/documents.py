"""The XML bodies of S3's requests and replies."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote_plus

from modfs.plugin import Entry, Page
from modfs_s3.errors import Refusal, malformed
from modfs_s3.metadata import etag_checksums, hexadecimal, version_of

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_NAMESPACE = 'xmlns="http://s3.amazonaws.com/doc/2006-03-01/"'
_DEFAULT_NAMESPACE = re.compile(rb"""\sxmlns=["'][^"']*["']""")
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;", "\n": "&#10;", "\t": "&#9;"}
)
_SIGNS_OF_A_LISTING = ("CommonPrefixes", "Contents", "KeyCount", "Name", "UploadId")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def parse(body: bytes) -> Element:
    """Give the root, with names that carry no namespace. As in botocore, its own name is free."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(_DEFAULT_NAMESPACE.sub(b"", body.lstrip(), count=1))
    except (ElementTree.ParseError, LookupError, ValueError):
        raise malformed("its XML is broken") from None
    if root.tag[0] == "{" or b"xmlns" in body.partition(b"xmlns")[2]:
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
    if root.tag == "Error":
        raise malformed("it holds an error")
    return root


def required(element: Element, tag: str) -> str:
    text = element.findtext(tag)
    if not text:
        raise malformed(f"{tag} is missing")
    return text


def parse_listing(body: bytes) -> Page:
    root = parse(body)
    encoded = root.findtext("EncodingType") == "url"
    entries = []
    try:
        for item in root.findall("Contents"):
            key = required(item, "Key")
            if encoded and ("%" in key or "+" in key):
                key = unquote_plus(key, errors="surrogateescape")
            version = version_of(item.findtext("ETag"))
            size = int(item.findtext("Size", ""))
            mtime_ns = _whole_seconds(item.findtext("LastModified", ""))
            checksums = etag_checksums(version)
            entry = Entry(key, size, mtime_ns, key[-1] == "/", version, None, checksums)
            if (kind := item.findtext("StorageClass")) and kind != "STANDARD":  # As in a header.
                entry = entry._replace(details=(("storage_class", kind),))
            entries.append(entry)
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
    root = parse(body)
    parts = {
        (required(item, "PartNumber"), required(item, "Size"), version_of(item.findtext("ETag")))
        for item in root.findall("Part")
    }
    following = _next_page(root, "NextPartNumberMarker")
    return parts, None if following == "0" and root.find("IsTruncated") is None else following


def parse_refused_keys(body: bytes) -> dict[str, Refusal]:
    root = parse(body or b"<DeleteResult/>")
    if root.tag.lower() == "html":
        raise malformed("it is a web page")
    return {
        required(item, "Key"): Refusal(400, item.findtext("Code", ""), item.findtext("Message", ""))
        for item in root.findall("Error")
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


def completion_of(parts: Iterable[tuple[int, str, Mapping[str, str]]]) -> bytes:
    """Take each part's number, ETag and checksums, the last in base64 by algorithm."""
    items = []
    for number, etag, checksums in parts:
        fields = f'<ETag>"{etag.translate(_ESCAPES)}"</ETag>'
        for algorithm, text in checksums.items():
            tag = f"Checksum{algorithm.upper()}"
            fields += f"<{tag}>{text.translate(_ESCAPES)}</{tag}>"
        items.append(f"<Part>{fields}<PartNumber>{number}</PartNumber></Part>")
    content = "".join(items)
    return f"<CompleteMultipartUpload {_NAMESPACE}>{content}</CompleteMultipartUpload>".encode()


def _next_page(root: Element, tag: str) -> str | None:
    """A listing ends where the store says so, or at least shows that it is a listing."""
    truncated = root.findtext("IsTruncated", "").strip().lower()
    if truncated:
        return None if truncated == "false" else required(root, tag)
    if not any(child.tag in _SIGNS_OF_A_LISTING for child in root):
        raise malformed("IsTruncated is missing")
    return root.findtext(tag) or None


def _whole_seconds(timestamp: str) -> int | None:
    """A header tells no more, and the two must agree."""
    return (
        _parse_time(timestamp[:19] if timestamp[-1:] == "Z" else timestamp) if timestamp else None
    )


@lru_cache(maxsize=4096)
def _parse_time(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        from botocore.utils import parse_timestamp

        moment = parse_timestamp(text)
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) * 10**9
