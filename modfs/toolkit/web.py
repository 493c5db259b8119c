"""What HTTP's headers say about a file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

_CONTENT_RANGE = re.compile(r"bytes[ =]?(\d{1,19})-(\d{1,19})/(\d{1,19})", re.IGNORECASE)


def content_range(headers: Mapping[str, str]) -> tuple[int, int, int] | None:
    """Give the first byte, the last byte and the file's size, if a reply tells all three."""
    match = _CONTENT_RANGE.fullmatch(headers.get("content-range", ""))
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


def seconds_of(date: str | None) -> int | None:
    """Give an HTTP date as seconds since 1970, or None for anything else."""
    parts = parsedate_tz(date)
    try:
        return mktime_tz(parts) if parts else None
    except (ValueError, OverflowError):
        return None


def version_of(etag: str | None, size: int) -> str | None:
    """Give an ETag as an `Entry.version`, unless an edit can leave it as it is.

    nginx, Apache, rclone and their like make theirs of the file's time and size.
    """
    if not etag or etag.startswith("W/"):
        return None
    text = etag.strip('"')
    fields = re.split(r"[-:]", text)
    if len(fields) in (2, 3) and (f"{size:x}" in fields or str(size) in fields):
        return None
    return None if re.fullmatch(f"[0-9a-f]{{15,16}}{size:x}", text) else etag


def opaque(etag: str | None) -> str | None:
    """Give the part by which to compare. Apache's ETag is weak for a second after a change."""
    return etag and etag.removeprefix("W/").strip('"')
