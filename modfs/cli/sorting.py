"""Sorting a listing of any length in bounded memory."""

from __future__ import annotations

import itertools
import marshal
from collections.abc import Iterable, Iterator
from typing import IO

Row = tuple[str, str]

ROWS_IN_MEMORY = 100_000
_ROWS_PER_BLOCK = 500


def in_order(rows: Iterable[Row]) -> Iterator[Row]:
    """Give the rows sorted. Past `ROWS_IN_MEMORY`, sorted runs wait in temporary files."""
    rows = iter(rows)
    run = sorted(itertools.islice(rows, ROWS_IN_MEMORY))
    if len(run) < ROWS_IN_MEMORY:
        yield from run
        return

    import heapq
    import tempfile

    # One file holds every run, because a process may open only a few hundred.
    with tempfile.TemporaryFile() as spill:
        runs = []
        while run:
            start = spill.tell()
            for first in range(0, len(run), _ROWS_PER_BLOCK):
                marshal.dump(run[first : first + _ROWS_PER_BLOCK], spill)
            runs.append(_read_run(spill, start, spill.tell()))
            run.clear()
            run = sorted(itertools.islice(rows, ROWS_IN_MEMORY))
        yield from heapq.merge(*runs)


def _read_run(spill: IO[bytes], position: int, end: int) -> Iterator[Row]:
    while position < end:
        spill.seek(position)
        block = marshal.load(spill)
        position = spill.tell()
        yield from block
