"""The raw stream under `open` for reading, with read-ahead that grows only on sequential reads."""

from __future__ import annotations

import errno
import io
import operator
from collections import deque
from typing import Any

from modfs.errors import os_error
from modfs.files.random_access import RandomAccessFile
from modfs.host import forks, threads
from modfs.storage.verify import RunningCheck

BUFFER_SIZE = 64 * 2**10
SMALLEST_CHUNK = 256 * 2**10
LARGEST_CHUNK = 8 * 2**20
MOST_AHEAD = 48 * 2**20
READS_BEFORE_READ_AHEAD = 2
"""One large read of the buffered layer arrives here as two, which is not yet a pattern."""


class RawReader(io.RawIOBase):
    mode = "rb"

    def __init__(self, file: RandomAccessFile) -> None:
        self._file = file
        self._position = 0
        self._check = RunningCheck(file.location.mount, file.entry, file.chunks)
        self._direct = file.low_latency or file.sequential
        self._generation = forks.generation
        self._ahead: deque[tuple[int, threads.Task[bytes]]] = deque()
        """Chunks on their way, each with its offset. They follow `_chunk` without a gap."""
        self._chunk = memoryview(b"")
        self._chunk_start = 0
        self._requested_end = 0
        self._run_start = 0
        self._run_reads = 0

    @property
    def name(self) -> str:
        return self._file.name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return not self._file.is_pipe

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset = operator.index(offset)
        if whence == io.SEEK_CUR:
            offset += self._position
        elif whence == io.SEEK_END:
            offset += self._file.size
        elif whence != io.SEEK_SET:
            raise ValueError(f"whence must be 0, 1 or 2, not {whence}")
        if offset < 0:
            raise os_error(errno.EINVAL)
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        if self._direct:
            count = self._file.read_some(self._position, view)
        else:
            count = self._read_remote(view)
        self._advance(view[:count])
        return count

    def readall(self) -> bytes:
        size = self._file.known_size
        if size is not None and not self._ahead and (self._direct or size <= LARGEST_CHUNK):
            data = self._file.read_unchecked(self._position, size)
            self._advance(data)
            return data
        whole = io.BytesIO()
        start = self._position
        try:
            while piece := self._next_piece():
                self._advance(piece)
                whole.write(piece)
        except BaseException:
            self._position = start  # The caller got none of it, so a second try must not skip it.
            raise
        return whole.getvalue()

    def close(self) -> None:
        try:
            self._drop_read_ahead()
            self._file.close()
        finally:
            super().close()

    def _advance(self, data: bytes | memoryview) -> None:
        try:
            self._check.add(self._position, data)
        except OSError as error:
            self._drop_read_ahead()
            self._file.location.explain(error)
            raise
        self._position += len(data)

    def _next_piece(self) -> bytes | memoryview:
        if self._direct:
            return self._file.read_unchecked(self._position, LARGEST_CHUNK)
        if self._position >= self._file.size:
            return b""
        self._follow_position()
        return self._await_chunk(MOST_AHEAD)

    def _read_remote(self, view: memoryview) -> int:
        position = self._position
        if position >= self._file.size or not view:
            return 0
        self._follow_position()
        if position == self._requested_end and not self._ahead:
            self._run_reads += 1
            if self._run_reads <= READS_BEFORE_READ_AHEAD and len(view) < LARGEST_CHUNK:
                count = self._file.read_some(position, view)
                self._chunk = memoryview(b"")
                self._chunk_start = self._requested_end = position + count
                return count
        piece = self._await_chunk(len(view))[: len(view)]
        view[: len(piece)] = piece
        return len(piece)

    def _follow_position(self) -> None:
        if self._generation != forks.generation or not (
            self._chunk_start <= self._position <= self._requested_end
        ):
            self._drop_read_ahead()

    def _await_chunk(self, wanted: int) -> memoryview:
        """Give the bytes from the position to the end of their chunk."""
        try:
            while self._position >= self._chunk_start + len(self._chunk):
                self._request_more(wanted)
                start, task = self._ahead.popleft()
                self._chunk_start, self._chunk = start, memoryview(task.result())
        except BaseException:
            self._drop_read_ahead()
            raise
        return self._chunk[self._position - self._chunk_start :]

    def _request_more(self, wanted: int) -> None:
        """Keep in flight what is wanted now, or twice what this run has read if that is more."""
        run = self._position - self._run_start
        reach = min(MOST_AHEAD, max(wanted, SMALLEST_CHUNK, 2 * run))
        length = min(LARGEST_CHUNK, max(SMALLEST_CHUNK, reach // 2))
        end = min(self._file.size, self._position + reach)
        while self._requested_end < end and len(self._ahead) < self._file.overlap:
            start = self._requested_end
            self._ahead.append((start, threads.submit(self._file.read_unchecked, start, length)))
            self._requested_end = min(self._file.size, start + length)

    def _drop_read_ahead(self) -> None:
        if self._generation == forks.generation:
            for _, task in self._ahead:
                task.cancel()
        self._generation = forks.generation
        self._ahead.clear()
        self._chunk = memoryview(b"")
        self._chunk_start = self._requested_end = self._run_start = self._position
        self._run_reads = 0
