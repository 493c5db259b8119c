"""Fetching ahead of sequential reads, within one budget for the whole process."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections import deque
from typing import NamedTuple

from modfs.files.random_access import RandomAccessFile
from modfs.host import forks, threads

BUDGET = 64 * 2**20
"""The readers that fetch ahead share this equally, though each may hold `SMALLEST_CHUNK`."""
MOST_AHEAD = 32 * 2**20
SMALLEST_CHUNK = 256 * 2**10
LARGEST_CHUNK = 8 * 2**20
_USUAL_CHUNK = 4 * 2**20


class _Chunk(NamedTuple):
    start: int
    end: int
    task: threads.Task[bytes | bytearray]


class _Budget:
    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        # A finaliser may close a reader at any moment, so no lock guards this.
        self._members: set[weakref.ref[ReadAhead]] = set()

    @property
    def share(self) -> int:
        """It moves by halves, so that few of the readers that join make the others give way."""
        parts = 1 << (max(len(self._members), 1) - 1).bit_length()
        return max(SMALLEST_CHUNK, min(MOST_AHEAD, BUDGET // parts))

    def join(self, member: ReadAhead) -> None:
        if weakref.ref(member) not in self._members:
            before = self.share
            self._members.add(weakref.ref(member, self._members.discard))
            if self.share < before:
                for reference in self._members.copy():
                    if (other := reference()) is not None:
                        other.give_way()

    def leave(self, member: ReadAhead) -> None:
        self._members.discard(weakref.ref(member))


_BUDGET = _Budget()


class ReadAhead:
    """The chunks that one reader holds or awaits, which follow each other without a gap."""

    def __init__(self, file: RandomAccessFile, limit: int | None) -> None:
        """With a `limit` of its own, it takes no share of the budget."""
        self._file = file
        self._limit = limit
        self._fills_buffers = "read_into" in file.location.mount.native
        self._chunks: deque[_Chunk] = deque()
        self._lock = threading.RLock()
        self._generation = forks.generation

    def holds(self, position: int) -> bool:
        with self._own_lock():
            chunks = self._chunks
            return bool(chunks) and chunks[0].start <= position < chunks[-1].end

    def copy(self, position: int, view: memoryview, reach: int) -> int:
        """Fill the start of `view`, and keep up to `reach` bytes from `position` on their way."""
        with self._own_lock():
            try:
                self._request(position, reach)
                start, end, task = self._chunks[0]
                count = min(len(view), end - position)
                view[:count] = memoryview(task.result())[position - start :][:count]
            except BaseException:
                self.drop()
                raise
            if position + count == self._file.size and start:
                self.drop()
            self._trim()
            return count

    def give_way(self) -> None:
        """From any thread. A reader that is busy does this by itself when it has finished."""
        if self._lock.acquire(blocking=False):
            try:
                self._trim()
            finally:
                self._lock.release()

    def drop(self) -> None:
        with self._own_lock():
            while self._chunks:
                self._chunks.pop().task.cancel()
            _BUDGET.leave(self)

    def _own_lock(self) -> threading.RLock:
        if self._generation != forks.generation:  # The parent's threads are not here.
            self._chunks, self._lock = deque(), threading.RLock()
            self._generation = forks.generation
        return self._lock

    def _trim(self) -> None:
        chunks, allowance = self._chunks, self._limit or _BUDGET.share
        while chunks and chunks[-1].end - chunks[0].start > allowance:
            chunks.pop().task.cancel()

    def _request(self, position: int, reach: int) -> None:
        chunks, spare = self._chunks, None
        while chunks and chunks[0].end <= position:
            passed = chunks.popleft()
            passed.task.cancel()
            if passed.task.done:
                with contextlib.suppress(OSError):  # A seek has skipped it.
                    spare = passed.task.outcome()
        if self._limit is None:
            _BUDGET.join(self)
        window = min(self._limit or _BUDGET.share, max(reach, SMALLEST_CHUNK))
        length = _chunk_length(window)
        first, start = (chunks[0].start, chunks[-1].end) if chunks else (position, position)
        while start < self._file.size and len(chunks) <= self._file.overlap:
            end = min(self._file.size, start + length)
            if end - first > window:
                break
            chunks.append(_Chunk(start, end, threads.submit(self._fetch, start, end, spare)))
            start, spare = end, None

    def _fetch(self, start: int, end: int, spare: bytes | bytearray | None) -> bytes | bytearray:
        if not self._fills_buffers:
            return self._file.read_unchecked(start, end - start)
        if not isinstance(spare, bytearray) or len(spare) != end - start:
            spare = bytearray(end - start)
        self._file.read_some(start, memoryview(spare))
        return spare


def _chunk_length(window: int) -> int:
    """Lengths repeat, so that a buffer can be used again. Fresh pages cost as much as filling."""
    wanted = min(window // 2, max(_USUAL_CHUNK, window // 8), LARGEST_CHUNK)
    return min(window, 1 << (max(wanted, SMALLEST_CHUNK).bit_length() - 1))
