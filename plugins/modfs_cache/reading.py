"""Reading one version of a file from its copy, and fetching the blocks that the copy lacks.

A fault of the cache's disk is never the reader's: the bytes then come from the store.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Protocol

from modfs.plugin import Entry
from modfs.toolkit.checking import DamagedError, PartSizes, best_check, conclude
from modfs_cache.copies import BLOCK, Copy
from modfs_cache.locks import Waiting

_RUN = 32
"""The most blocks in one request."""
_ATTEMPTS = 4


class Source(Protocol):
    entry: Entry

    def read_into(self, offset: int, view: memoryview) -> None: ...
    def close(self) -> None: ...


class CachedFile:
    def __init__(self, source: Source, attach: Callable[[], Copy], part_sizes: PartSizes) -> None:
        self._source = source
        self._attach = attach
        self._part_sizes = part_sizes
        self._mutex = threading.RLock()
        self._copies: list[Copy] = []
        """Another thread may still be reading one that was replaced."""
        self.copy: Copy | None = None
        self._keeps = True
        """Whether what is fetched is still being stored."""
        self._renew(None)

    def _renew(self, old: Copy | None) -> None:
        with self._mutex:
            if self.copy is old:
                try:
                    self._copies.append(fresh := self._attach())
                except OSError:
                    self.copy = None
                else:
                    self.copy = fresh
                    fresh.note_use()

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            closing.callback(self._source.close)
            while self._copies:
                closing.callback((copy := self._copies.pop()).close)
                copy.note_use()

    @property
    def is_whole(self) -> bool:
        with contextlib.suppress(OSError):
            return self.copy is not None and self.copy.is_sealed
        return False

    @property
    def can_be_whole(self) -> bool:
        return self.copy is not None and self.copy.fits and self._keeps

    def read_at(self, offset: int, length: int) -> bytes | None:
        """Give None unless the copy is whole."""
        with contextlib.suppress(OSError):
            if (copy := self.copy) is not None and copy.was_sealed:
                return copy.read(offset, length)
        return None

    def read_into(self, offset: int, view: memoryview) -> None:
        for _ in range(_ATTEMPTS):
            if (copy := self.copy) is None:
                return self._source.read_into(offset, view)
            if _read_sealed(copy, offset, view):
                return None
            if self.settle(copy):
                if _read_sealed(copy, offset, view):
                    return None
                self._read_blocks(copy, offset, view)
                if self.settle(copy):
                    return None
        raise DamagedError

    def settle(self, copy: Copy) -> bool:
        """Verify a copy as soon as it has every block. Say whether its bytes still count."""
        try:
            if self._keeps and copy.has_every_block and not copy.is_sealed:
                copy.judge(self._is_right)
            if not copy.is_dropped:
                return True
        except OSError:
            self._keeps = False
            return True
        self._renew(copy)
        return False

    def _is_right(self, blocks: Iterator[bytes]) -> bool:
        entry, size = self._source.entry, 0
        check = best_check(entry, self._part_sizes)
        for data in blocks:
            size += len(data)
            if check is not None:
                check.update(data)
        try:
            if check is not None and size == entry.size:
                conclude(check, self._read_again)
        except DamagedError:
            return False
        return size == entry.size

    def _read_again(self) -> Iterator[bytes]:
        size, step = self._source.entry.size, _RUN * BLOCK
        return (bytes(self._fetch(at, min(at + step, size))) for at in range(0, size, step))

    def _fetch(self, start: int, end: int) -> memoryview:
        data = memoryview(bytearray(end - start))
        self._source.read_into(start, data)
        return data

    def _read_blocks(self, copy: Copy, offset: int, view: memoryview) -> None:
        """Blocks that others are fetching come last, so that readers share the work."""
        wanted = [*range(offset // BLOCK, (offset + len(view) - 1) // BLOCK + 1)]
        waiting = Waiting()
        while wanted:
            busy: list[int] = []
            for at in range(0, len(wanted), _RUN):
                busy += self._read_unless_busy(copy, wanted[at : at + _RUN], offset, view)
            if len(busy) < len(wanted):
                waiting = Waiting()
            elif not waiting.pause():
                self._keeps = False
            wanted = busy

    def _read_unless_busy(
        self, copy: Copy, blocks: list[int], offset: int, view: memoryview
    ) -> list[int]:
        def deliver(block: int) -> bool:
            with contextlib.suppress(OSError):
                if (data := copy.load(block)) is not None:
                    _overlay(view, offset, memoryview(data), block * BLOCK)
                    return True
            return False

        busy, missing = [], []
        with contextlib.ExitStack() as claims:
            for block in itertools.filterfalse(deliver, blocks):
                if not self._claim(copy, block, claims):
                    busy.append(block)
                elif not deliver(block):  # It may have arrived just before the claim.
                    missing.append(block)
            for _, run in itertools.groupby(enumerate(missing), lambda pair: pair[1] - pair[0]):
                numbers = [block for _, block in run]
                self._fill(copy, numbers[0], numbers[-1], offset, view)
        return busy

    def _claim(self, copy: Copy, block: int, claims: contextlib.ExitStack) -> bool:
        try:
            return not self._keeps or claims.enter_context(copy.locks.trying(copy.lock_of(block)))
        except OSError:
            self._keeps = False
            return True

    def _fill(self, copy: Copy, first: int, last: int, offset: int, view: memoryview) -> None:
        start, end = first * BLOCK, min((last + 1) * BLOCK, copy.size)
        if not self._keeps:
            start = max(start, offset)
            self._source.read_into(start, view[start - offset : end - offset])
            return
        # Not straight into `view`: its owner's other threads could change what is stored.
        data = self._fetch(start, end)
        _overlay(view, offset, data, start)
        try:
            copy.store(first, data)
        except OSError:
            self._keeps = False


def _read_sealed(copy: Copy, offset: int, view: memoryview) -> bool:
    try:
        return (copy.was_sealed or copy.is_sealed) and copy.read_into(offset, view)
    except OSError:
        return False


def _overlay(view: memoryview, offset: int, data: memoryview, start: int) -> None:
    low, high = max(offset, start), min(offset + len(view), start + len(data))
    view[low - offset : high - offset] = data[low - start : high - start]
