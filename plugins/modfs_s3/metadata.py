"""What is stored on an object besides its bytes, to and from headers. See docs/s3.md."""

from __future__ import annotations

import binascii
import errno
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache

from modfs.plugin import Attributes, Checksum, Entry, WriteOptions, os_error
from modfs_s3.errors import malformed

WRITE_ID_HEADER = "x-amz-meta-modfs-write-id"
_USER_PREFIX = "x-amz-meta-"
_MTIME, _MODE, _MD5 = "x-amz-meta-mtime", "x-amz-meta-mode", "x-amz-meta-md5chksum"
_RESERVED = frozenset({_MTIME, _MODE, _MD5, WRITE_ID_HEADER})
_CONTENT_HEADERS = frozenset(
    {
        "cache-control",
        "content-disposition",
        "content-encoding",
        "content-language",
        "content-type",
        "expires",
    }
)
_CHECKSUM_HEADERS = {
    "x-amz-checksum-crc32": ("crc32", 4),
    "x-amz-checksum-sha1": ("sha1", 20),
    "x-amz-checksum-sha256": ("sha256", 32),
}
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
    content, user, checksums = [], [], []
    for name, value in headers.items():
        if name in _CONTENT_HEADERS:
            content.append((name, value))
        elif name in _CHECKSUM_HEADERS:
            algorithm, length = _CHECKSUM_HEADERS[name]
            digest = hexadecimal(value, length)
            if digest and headers.get("x-amz-checksum-type") != "COMPOSITE":
                checksums.append(Checksum(algorithm, digest))
        elif name not in _RESERVED and name.startswith(_USER_PREFIX):
            user.append((name.removeprefix(_USER_PREFIX), value))
    version = version_of(headers.get("etag"))
    # Uncertain, because a tool that edits an object may carry rclone's header over unchanged.
    if _MD5 in headers and (digest := hexadecimal(headers[_MD5], 16)):
        checksums.append(Checksum("md5", digest, False))
    if not _encrypted_with_own_key(headers):
        checksums += etag_checksums(version)
    attributes = Attributes(
        _parse_mtime(headers.get(_MTIME)),
        _parse_mode(headers.get(_MODE)),
        tuple(sorted(content)),
        tuple(sorted(user)),
    )
    mtime_ns = _parse_http_date(headers.get("last-modified", ""))
    return Entry(path, size, mtime_ns, path.endswith("/"), version, attributes, tuple(checksums))


def size_from(headers: Mapping[str, str]) -> int:
    length = headers.get("content-length", "")
    if not length.isdecimal():
        raise malformed("the object's size is missing")
    return int(length)


def headers_for(path: str, options: WriteOptions) -> dict[str, str]:
    """Give the headers that describe a new object."""
    _, dot, extension = path.rpartition("/")[2].rpartition(".")
    headers = {"content-type": _content_type(extension if dot else "")}
    if options.attributes is not None:
        mtime_ns, mode, content, user = options.attributes
        for name, value in content:
            if name in _CONTENT_HEADERS:
                headers[name] = _header_value(value)
        for name, value in user:
            header = _USER_PREFIX + name.lower()
            if not (name and _HEADER_NAME.fullmatch(header)):
                raise os_error(errno.EINVAL, f"S3 cannot hold metadata named {name!r}")
            if header not in _RESERVED:
                headers[header] = _header_value(value)
        if mtime_ns is not None:
            seconds, fraction = divmod(abs(mtime_ns), _NANOSECONDS)
            headers[_MTIME] = f"{'-' if mtime_ns < 0 else ''}{seconds}.{fraction:09}"
        if mode is not None:
            headers[_MODE] = f"{(0o40000 if path.endswith('/') else 0o100000) | mode & 0o777:o}"
    if options.write_id and (options.exclusive or options.if_version is not None):
        headers[WRITE_ID_HEADER] = options.write_id
    return headers


def hexadecimal(base64_text: str, length: int) -> str | None:
    """Give a digest of `length` bytes, or None for anything else, such as a checksum of parts."""
    try:
        digest = binascii.a2b_base64(base64_text, strict_mode=True)
    except ValueError:
        return None
    return digest.hex() if len(digest) == length else None


def _encrypted_with_own_key(headers: Mapping[str, str]) -> bool:
    return (
        "kms" in headers.get("x-amz-server-side-encryption", "")
        or "x-amz-server-side-encryption-customer-algorithm" in headers
    )


def _header_value(text: str) -> str:
    """S3 takes anything but printable ASCII as an encoded word (RFC 2047), and gives it back so."""
    if text.isascii() and text.isprintable():
        return text.strip()
    encoded = binascii.b2a_base64(text.encode(errors="replace"), newline=False)
    return f"=?UTF-8?B?{encoded.decode()}?="


@lru_cache(maxsize=1024)
def _content_type(extension: str) -> str:
    import mimetypes

    kind, compression = mimetypes.guess_type(f"/name.{extension.lower()}")
    return kind if kind and not compression else "application/octet-stream"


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


def _parse_mtime(text: str | None) -> int | None:
    match = _SECONDS.fullmatch(text) if text else None
    if match is None:
        return None
    sign, seconds, fraction = match.groups("")
    return int(sign + seconds + fraction[:9].ljust(9, "0"))


def _parse_mode(text: str | None) -> int | None:
    """rclone writes `st_mode` in octal. s3fs-fuse writes it in decimal, which has five digits."""
    match = _MODE_TEXT.fullmatch(text) if text else None
    if match is None:
        return None
    return (int(match[1]) if match[1] else int(match[2], 8)) & 0o777
