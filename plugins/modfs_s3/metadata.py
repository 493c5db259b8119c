"""What is stored on an object besides its bytes, to and from headers. See docs/s3.md."""

from __future__ import annotations

import binascii
import contextlib
import errno
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache

from modfs.plugin import Attributes, Checksum, Entry, WriteOptions, os_error
from modfs.toolkit import objects
from modfs_s3.errors import malformed
from modfs_s3.payloads import base64_of

WRITE_ID_HEADER = "x-amz-meta-modfs-write-id"
_USER_PREFIX = "x-amz-meta-"
MD5_METADATA = "x-amz-meta-md5chksum"
PARTS_DIGEST = "x-amz-meta-modfs-parts-digest"
_PARTS_DIGEST_TEXT = re.compile(r"1 ((?:md5|sha1|sha256)-parts) ([0-9a-f]{32,64}-[1-9][0-9]{0,4})")
_CONTENT_HEADERS = frozenset({*objects.CONTENT_HEADERS, "expires"})
WRITE_HEADERS = frozenset(
    f"x-amz-{name}"
    for name in (
        "acl",
        "server-side-encryption",
        "server-side-encryption-aws-kms-key-id",
        "server-side-encryption-bucket-key-enabled",
        "server-side-encryption-context",
        "storage-class",
        "tagging",
        "website-redirect-location",
    )
)
"""A user may set these for one write. `stat` does not tell them."""
BY_THE_USER = ":"
"""Put before their names, so that a source which has such a header cannot set a copy's ACL."""
_ENCODED_WORDS = re.compile(r"(=\?UTF-8\?[BQ]\?[^?]*\?= ?)+", re.IGNORECASE)
_CHECKSUM_HEADERS = {
    "x-amz-checksum-crc32": ("crc32", 4),
    "x-amz-checksum-crc32c": ("crc32c", 4),
    "x-amz-checksum-crc64nvme": ("crc64nvme", 8),
    "x-amz-checksum-sha1": ("sha1", 20),
    "x-amz-checksum-sha256": ("sha256", 32),
}
_DETAILS = (("x-amz-storage-class", "storage_class"), ("x-amz-version-id", "version_id"))
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
_HTTP_DATE = re.compile(r"\w+, +(\d+) (\w{3}) (\d{4}) (\d\d):(\d\d):(\d\d)")
_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_MD5_ETAG = re.compile(r"[0-9a-fA-F]{32}(-\d+)?")
_SECONDS = re.compile(r"(-?)([0-9]{1,11})(?:\.([0-9]*))?")
_MODE_TEXT = re.compile(r"([13][0-9]{4})|([0-7]{1,7})")
_NANOSECONDS = 10**9


def version_of(etag: str | None) -> str | None:
    """Stores differ in whether they quote an ETag, even between a listing and a header."""
    return etag.removeprefix("W/").strip('"') or None if etag else None


def etag_checksums(version: str | None) -> tuple[Checksum, ...]:
    match = _MD5_ETAG.fullmatch(version) if version else None
    if match is None:
        return ()
    return (Checksum("md5-parts" if match[1] else "md5", match[0].lower(), False),)


def entry_from(path: str, headers: Mapping[str, str], size: int) -> Entry:
    """Describe an object from the reply to a HEAD, or to a GET of all of it."""
    content, user, checksums = {}, {}, []
    for name, value in headers.items():
        if name in _CONTENT_HEADERS:
            content[name] = value
        elif name in _CHECKSUM_HEADERS:
            checksums += _stored_checksum(name, headers)
        elif name.startswith(_USER_PREFIX):
            user[name.removeprefix(_USER_PREFIX)] = _text_of(value) if "=?" in value else value
    version = version_of(headers.get("etag"))
    # Uncertain, because a tool that edits an object may carry rclone's header over unchanged.
    if MD5_METADATA in headers and (digest := hexadecimal(headers[MD5_METADATA], 16)):
        checksums.append(Checksum("md5", digest, False))
    if PARTS_DIGEST in headers and (kept := _PARTS_DIGEST_TEXT.fullmatch(headers[PARTS_DIGEST])):
        checksums.append(Checksum(kept[1], kept[2], False))
    if not has_opaque_etag(headers):
        checksums += etag_checksums(version)
    attributes = _FORMAT.attributes_from(user, content)
    mtime_ns = _parse_http_date(headers.get("last-modified", ""))
    distinct = tuple(dict.fromkeys(checksums))
    details = tuple((name, headers[header]) for header, name in _DETAILS if header in headers)
    is_dir = path.endswith("/")
    return Entry(path, size, mtime_ns, is_dir, version, attributes, distinct, details=details)


def strong_digest(entry: Entry) -> Checksum | None:
    """Give the checksum by which a copy of the object can be known. It must be from a HEAD."""
    for algorithm in ("md5", "sha256-parts", "sha1-parts", "md5-parts"):
        for checksum in entry.checksums:
            if checksum.algorithm == algorithm and entry.attributes is not None:
                return checksum
    return None


def digest_header(checksum: Checksum) -> dict[str, str]:
    if checksum.algorithm == "md5":
        return {MD5_METADATA: base64_of(checksum.digest)}
    return {PARTS_DIGEST: f"1 {checksum.algorithm} {checksum.digest}"}


def size_from(headers: Mapping[str, str]) -> int:
    length = headers.get("content-length", "")
    if not length.isdecimal():
        raise malformed("the object's size is missing")
    return int(length)


def headers_for(path: str, options: WriteOptions) -> dict[str, str]:
    """Give the headers that describe a new object."""
    content = objects.headers_for(path, options).items()
    headers = {
        name: value.strip() if value.isascii() and value.isprintable() else _header_value(value)
        for name, value in content
        if name in _CONTENT_HEADERS
    }
    if options.attributes and (pairs := options.attributes.metadata):  # Headers know no case.
        lowered = tuple((name.lower(), value) for name, value in pairs)
        options = options._replace(attributes=options.attributes._replace(metadata=lowered))
    for name, value in _FORMAT.metadata_for(path, options).items():
        if not _HEADER_NAME.fullmatch(name):
            raise os_error(errno.EINVAL, f"S3 cannot hold metadata named {name!r}")
        headers[_USER_PREFIX + name] = _header_value(value)
    return headers


def as_stored(attributes: Attributes) -> Attributes:
    _FORMAT.refuse_unkept(attributes, _CONTENT_HEADERS | WRITE_HEADERS)
    pairs = tuple((name.lower(), value) for name, value in attributes.metadata)
    headers = tuple(
        (BY_THE_USER * (name in WRITE_HEADERS) + name, value) for name, value in attributes.headers
    )
    return attributes._replace(headers=headers, metadata=pairs)


def hexadecimal(base64_text: str, length: int) -> str | None:
    """Give a digest of `length` bytes, or None for anything else, such as a checksum of parts."""
    try:
        digest = binascii.a2b_base64(base64_text, strict_mode=True)
    except ValueError:
        return None
    return digest.hex() if len(digest) == length else None


def has_opaque_etag(headers: Mapping[str, str]) -> bool:
    """Say whether an object with these headers has an ETag that is no MD5 of its content."""
    return (
        "kms" in headers.get("x-amz-server-side-encryption", "")
        or "x-amz-server-side-encryption-customer-algorithm" in headers
        or headers.get("x-amz-storage-class") == "EXPRESS_ONEZONE"
    )


def _stored_checksum(name: str, headers: Mapping[str, str]) -> list[Checksum]:
    """AWS ends a checksum of parts in `-N`. Garage and moto leave that to the ETag."""
    algorithm, length = _CHECKSUM_HEADERS[name]
    text, _, count = headers[name].partition("-")
    digest, kind = hexadecimal(text, length), headers.get("x-amz-checksum-type")
    if digest is None:
        return []
    stated = bool(count) or kind == "COMPOSITE"
    count = count or (version_of(headers.get("etag")) or "").partition("-")[2]
    if not stated and (kind == "FULL_OBJECT" or algorithm == "crc64nvme" or not count.isdecimal()):
        return [Checksum(algorithm, digest)]
    if not count.isdecimal():
        return []
    if stated or algorithm.startswith("sha"):
        return [Checksum(f"{algorithm}-parts", f"{digest}-{count}")]
    # A CRC can be of either kind. The uploads of modfs, which are marked, ask for the whole's.
    if WRITE_ID_HEADER in headers:
        return [Checksum(algorithm, digest, False)]
    return [Checksum(f"{algorithm}-parts", f"{digest}-{count}", False)]


def _header_value(text: str) -> str:
    """S3 takes anything but printable ASCII as an encoded word (RFC 2047), and gives it back so."""
    if text.isascii() and text.isprintable() and text == text.strip() and "=?" not in text:
        return text
    encoded = binascii.b2a_base64(text.encode(errors="replace"), newline=False)
    return f"=?UTF-8?B?{encoded.decode()}?="


def _text_of(value: str) -> str:
    from email.errors import HeaderParseError
    from email.header import decode_header

    if _ENCODED_WORDS.fullmatch(value):
        with contextlib.suppress(HeaderParseError, UnicodeError):
            return b"".join(word for word, _ in decode_header(value)).decode()
    return value


@lru_cache(maxsize=1024)
def _parse_http_date(text: str) -> int | None:
    match = _HTTP_DATE.match(text)
    if match is None:
        return None
    day, month, year, *clock = match.groups()
    hour, minute, second = map(int, clock)
    try:
        number = _MONTHS.index(month) // 4 + 1
        moment = datetime(int(year), number, int(day), hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    return int(moment.timestamp()) * _NANOSECONDS


def _parse_mtime(text: str) -> int | None:
    match = _SECONDS.fullmatch(text)
    if match is None:
        return None
    sign, seconds, fraction = match.groups("")
    return int(sign + seconds + fraction[:9].ljust(9, "0"))


def _parse_mode(text: str) -> int | None:
    """rclone writes `st_mode` in octal. s3fs-fuse writes it in decimal, which has five digits."""
    match = _MODE_TEXT.fullmatch(text)
    if match is None:
        return None
    return (int(match[1]) if match[1] else int(match[2], 8)) & 0o777


def _format_mtime(nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), _NANOSECONDS)
    return f"{'-' if nanoseconds < 0 else ''}{seconds}.{fraction:09}"


def _format_mode(mode: int, is_dir: bool) -> str:
    return f"{(0o40000 if is_dir else 0o100000) | mode & 0o777:o}"


_FORMAT = objects.MetadataFormat(
    write_id=WRITE_ID_HEADER.removeprefix(_USER_PREFIX),
    checksum_names=tuple(it.removeprefix(_USER_PREFIX) for it in (MD5_METADATA, PARTS_DIGEST)),
    parse_time=_parse_mtime,
    format_time=_format_mtime,
    parse_mode=_parse_mode,
    format_mode=_format_mode,
)
