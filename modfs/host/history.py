"""Going through the pages of a store's old versions."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from modfs.host.derived.listing import PAGE_SIZE
from modfs.plugin import HistoryPage, Revision
from modfs.toolkit.paths import is_temporary

if TYPE_CHECKING:
    from datetime import datetime


def revisions(
    list_history: Callable[..., Any], prefix: str, recursive: bool, limit: int = PAGE_SIZE
) -> Iterator[Revision]:
    """Give all pages of `list_history`, of which the first holds up to `limit`."""
    cursor = None
    while True:
        page: HistoryPage = list_history(prefix, recursive, cursor, limit)
        yield from (it for it in page.revisions if not is_temporary(it.path))
        if page.cursor is None:
            return
        cursor, limit = page.cursor, PAGE_SIZE


def revisions_of(list_history: Callable[..., Any], path: str) -> Iterator[Revision]:
    """Give one file's versions. Its name sorts before all others that begin with it."""
    for revision in revisions(list_history, path, False, limit=20):
        if revision.path != path:
            return
        if not revision.is_folder:
            yield revision


def nanoseconds(moment: datetime | float) -> int:
    """Take a `datetime` or seconds since 1970. The future is read as now, which stands still."""
    seconds = moment.timestamp() if hasattr(moment, "timestamp") else moment
    if not isinstance(seconds, int | float):
        raise TypeError(f"A time is a datetime, or seconds since 1970, and not {moment!r}")
    return min(round(seconds * 10**6) * 1000, time.time_ns())
