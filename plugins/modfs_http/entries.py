"""What a reply's headers say about a file and its version."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from modfs.plugin import UNKNOWN_SIZE, Attributes, Checksum, Entry
from modfs.toolkit.curl import Stream
from modfs.toolkit.web import content_range, opaque, seconds_of, version_of

_KEPT_HEADERS = ("content-disposition", "content-encoding", "content-language", "content-type")
_SHA256 = re.compile(r"\bsha-256=:([A-Za-z0-9+/]{43}=):")


class Stamp(NamedTuple):
    """All that tells one version from another. Replies are compared by it."""

    size: int
    etag: str | None
    modified: int | None

    @classmethod
    def of(cls, response: Stream) -> Stamp:
        if response.status == 206:
            span = content_range(response.headers)
            size = span[2] if span else None
        else:
            size = response.length
        headers = response.headers
        return cls(
            UNKNOWN_SIZE if size is None else size,
            headers.get("etag") or None,
            seconds_of(headers.get("last-modified")),
        )

    @property
    def has_strong_etag(self) -> bool:
        return self.etag is not None and not self.etag.startswith("W/")

    def matches(self, other: Stamp) -> bool:
        if self.size != other.size and UNKNOWN_SIZE not in (self.size, other.size):
            return False
        if self.has_strong_etag:
            # The nodes of a cache may each have their own time for the same content.
            return self.etag == other.etag
        return (opaque(self.etag), self.modified) == (opaque(other.etag), other.modified)


def pins_version(response: Stream) -> bool:
    """Say whether a later change would show in the stamp (RFC 9110, sections 8.8.1 and 8.8.2.2)."""
    stamp = Stamp.of(response)
    now = seconds_of(response.headers.get("date"))
    if stamp.has_strong_etag:
        return True
    return stamp.modified is not None and now is not None and now - stamp.modified > 1


def describe(path: str, response: Stream) -> Entry:
    stamp = Stamp.of(response)
    headers = response.headers
    mtime_ns = None if stamp.modified is None else stamp.modified * 10**9
    kept = tuple((name, headers[name]) for name in _KEPT_HEADERS if name in headers)
    return Entry(
        path,
        stamp.size,
        mtime_ns,
        version=version_of(stamp.etag, stamp.size),
        attributes=Attributes(mtime_ns, headers=kept),
        checksums=tuple(_checksums(headers)),
    )


def _checksums(headers: Mapping[str, str]) -> Iterator[Checksum]:
    if match := _SHA256.search(headers.get("repr-digest", "")):
        yield Checksum("sha256", base64.b64decode(match[1]).hex())
    etag = headers.get("etag", "").strip('"')
    if "x-amz-request-id" in headers and re.fullmatch(r"[0-9a-f]{32}", etag):
        yield Checksum("md5", etag, certain=False)
