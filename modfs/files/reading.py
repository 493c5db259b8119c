"""The raw stream under `open` for reading, with read-ahead that grows only on sequential reads."""

from __future__ import annotations

import errno
import io
import operator
from typing import Any

from modfs.errors import os_error
from modfs.files.random_access import RandomAccessFile
from modfs.files.read_ahead import LARGEST_CHUNK, ReadAhead
from modfs.storage.verify import RunningCheck

BUFFER_SIZE = 64 * 2**10
READS_BEFORE_READ_AHEAD = 2
"""One large read of the buffered layer arrives here as two, which is not yet a pattern."""


class RawReader(io.RawIOBase):
    mode = "rb"

    def __init__(self, file: RandomAccessFile, readahead: int | None = None) -> None:
        self._file = file
        self._position = 0
        is_direct = file.low_latency or file.sequential or readahead == 0
        self._ahead = None if is_direct else ReadAhead(file, readahead)
        self._check = RunningCheck(file.location.mount, file.entry, file.chunks)
        self._run_start = self._run_end = self._run_reads = 0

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
        if self._ahead is None:
            count = self._file.read_some(self._position, view)
        else:
            count = self._read_remote(self._ahead, view)
        self._advance(view[:count])
        return count

    def readall(self) -> bytes:
        start, size = self._position, self._file.known_size
        try:
            if size is None:
                return self._read_to_unknown_end()
            if self._ahead is not None and (
                size - start > LARGEST_CHUNK or self._ahead.holds(start)
            ):
                return self._read_in_chunks(size - start)
            data = self._file.read_unchecked(start, size)
            self._advance(data)
            return data
        except BaseException:
            self._position = start  # The caller got none of it, so a second try must not skip it.
            raise

    def close(self) -> None:
        try:
            self._end_run()
            self._file.close()
        finally:
            super().close()

    def _advance(self, data: bytes | memoryview) -> None:
        try:
            self._check.add(self._position, data)
        except OSError as error:
            self._end_run()
            self._file.location.explain(error)
            raise
        self._position += len(data)

    def _read_to_unknown_end(self) -> bytes:
        whole = io.BytesIO()
        while piece := self._file.read_unchecked(self._position, LARGEST_CHUNK):
            self._advance(piece)
            whole.write(piece)
        return whole.getvalue()

    def _read_in_chunks(self, length: int) -> bytes:
        # BytesIO hands its buffer over as bytes without a copy.
        whole, done = io.BytesIO(bytes(length)), 0
        with whole.getbuffer() as view:
            while done < length:
                done += self.readinto(view[done:])
        return whole.getvalue()

    def _read_remote(self, ahead: ReadAhead, view: memoryview) -> int:
        position = self._position
        if position >= self._file.size or not view:
            return 0
        is_held = ahead.holds(position)
        if not is_held and position != self._run_end:
            self._end_run()
        self._run_reads += 1
        if is_held or self._run_reads > READS_BEFORE_READ_AHEAD or len(view) >= LARGEST_CHUNK:
            # Keep in flight what is wanted now, or twice what this run has read if that is more.
            count = ahead.copy(position, view, max(len(view), 2 * (position - self._run_start)))
        else:
            count = self._file.read_some(position, view)
        self._run_end = position + count
        return count

    def _end_run(self) -> None:
        if self._ahead is not None:
            self._ahead.drop()
        self._run_start = self._run_end = self._position
        self._run_reads = 0
