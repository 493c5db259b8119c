"""Entries and actions, in the forms that several commands print."""

from __future__ import annotations

from typing import TYPE_CHECKING

from modfs.cli.text import quoted, utc_time

if TYPE_CHECKING:
    from modfs.plugin import Entry, TransferEvent


def entry_record(entry: Entry, path: str) -> dict[str, object]:
    mtime = None if entry.mtime_ns is None else utc_time(entry.mtime_ns)
    return {"path": path, "size": entry.size, "mtime": mtime, "is_dir": entry.is_dir}


def event_record(event: TransferEvent) -> dict[str, object]:
    names = ("action", "source", "target", "size", "reason", "dry_run")
    return {name: getattr(event, name) for name in names}


def event_line(event: TransferEvent) -> str:
    action = f"would {event.action}" if event.dry_run else event.action
    uris = " -> ".join(quoted(uri) for uri in (event.source, event.target) if uri)
    return f"{action} {uris}" + (f"  ({event.reason})" if event.reason else "")
