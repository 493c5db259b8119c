"""`list_page`, for a store that can only give its keys in order."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from modfs.plugin import Entry, Page

Scan: TypeAlias = Callable[[str], Iterable[Entry]]
"""Gives the entries whose paths are not less than its argument, in the order of `str`."""


def page_of(scan: Scan, prefix: str, recursive: bool, cursor: str | None, limit: int) -> Page:
    """Give one page. `scan` is read only as far as needed, and starts anew past each folder."""
    found = list(itertools.islice(_listed(scan, prefix, recursive, cursor or prefix), limit + 1))
    return Page(found[:limit], found[limit].path if len(found) > limit else None)


def _listed(scan: Scan, prefix: str, recursive: bool, start: str) -> Iterator[Entry]:
    entries = iter(scan(start))
    while (entry := next(entries, None)) and entry.path.startswith(prefix):
        if recursive or not (end := entry.path.find("/", len(prefix)) + 1):
            yield entry
        else:
            yield Entry(entry.path[:end], is_dir=True)
            entries = iter(scan(entry.path[: end - 1] + "0"))  # The character after "/".
