"""Reads fsspec's `info` dictionaries, in which every package picks its own keys."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from modfs.plugin import UNKNOWN_SIZE, Entry
from modfs.toolkit.fsspec_instances import TIME_KEYS, VERSION_KEYS


def entry_from(path: str, info: Mapping[str, Any]) -> Entry:
    link = str(info.get("destination", "")) if info.get("islink") else None
    if info["type"] == "directory":
        return Entry(path, is_dir=True, link=link)
    size = info.get("size")
    return Entry(
        path,
        size=UNKNOWN_SIZE if size is None else int(size),
        mtime_ns=_nanoseconds(_first(info, TIME_KEYS)),
        version=_version(info),
        link=link,
        special=info["type"] != "file",
    )


def _first(info: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((info[key] for key in keys if info.get(key) is not None), None)


def _version(info: Mapping[str, Any]) -> str | None:
    """Web servers make an ETag of size and time, so only what looks like a digest counts."""
    tag = str(_first(info, VERSION_KEYS) or "").strip('"')
    digest = tag.partition("-")[0]
    return tag if len(digest) >= 32 and not digest.strip("0123456789abcdefABCDEF") else None


def _nanoseconds(moment: Any) -> int | None:
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment)
        except ValueError:
            return None
    if isinstance(moment, datetime):
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not isinstance(moment, int | float):
        return None
    # Hadoop and Databricks count milliseconds. As seconds, these would lie past the year 5000.
    return round(moment * (10**3 if moment > 10**11 else 10**6)) * 1000
