"""Modes `w+`, `x+` and `r+`: a local scratch file, which is published whole when it is closed."""

from __future__ import annotations

import errno
import io
import operator
import os
import tempfile
from collections.abc import Callable
from typing import Any

from modfs.errors import UnsupportedOperationError, os_error
from modfs.files import revising
from modfs.files.writable import Stacked, WritableFile
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import Entry, WriteOptions

_PIECE = 8 * 2**20
_LINE_PIECE = 1024


class SeekableFile(Stacked):
    """It keeps its own position and no buffer, so a forked child has nothing to flush or move."""

    def __init__(self, file: WritableFile, scratch: io.FileIO, original: Entry | None) -> None:
        super().__init__(file)
        self._scratch = scratch
        self._original = original
        self._is_changed = original is None
        self._position = 0
        self.mode = "rb+" if original else f"{file.mode}+"

    @classmethod
    def create(cls, start: Callable[[], WritableFile]) -> SeekableFile:
        scratch = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        try:
            return cls(start(), scratch, None)
        except BaseException:
            scratch.close()
            raise

    @classmethod
    def revise(
        cls, host: Host, location: Location, start: Callable[[WriteOptions], WritableFile]
    ) -> SeekableFile:
        scratch = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        try:
            revising.require_writable(location)
            with open(scratch.fileno(), "wb", closefd=False) as target:
                original = revising.download(host, location.uri, target)
            return cls(start(revising.options_for(location, original)), scratch, original)
        except BaseException:
            scratch.close()
            raise

    def __del__(self) -> None:
        self._release()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        self._file._check_open()
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset = operator.index(offset)
        if whence not in (io.SEEK_SET, io.SEEK_CUR, io.SEEK_END):
            raise ValueError(f"whence must be 0, 1 or 2, not {whence}")
        with self._file._lock:
            self._file._check_usable()
            offset += self._size() if whence == io.SEEK_END else self._position * whence
            if offset < 0:
                raise os_error(errno.EINVAL)
            self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        view, done = memoryview(buffer).cast("B"), 0
        self._file._check_usable()
        with self._file._lock:
            descriptor = self._scratch.fileno()
            while done < len(view) and (
                count := os.preadv(descriptor, [view[done:]], self._position + done)
            ):
                done += count
            self._position += done
        return done

    def read(self, size: int | None = -1) -> bytes:
        self._file._check_usable()
        with self._file._lock:
            left = max(0, self._size() - self._position)
            whole = io.BytesIO(bytes(left if size is None or size < 0 else min(size, left)))
            with whole.getbuffer() as view:
                self.readinto(view)
        return whole.getvalue()

    def read1(self, size: int = -1) -> bytes:
        return self.read(size if size >= 0 else _PIECE)

    def peek(self, size: int = 0) -> bytes:
        """Without it, `readline` would go byte by byte."""
        self._file._check_usable()
        return os.pread(self._scratch.fileno(), max(size, _LINE_PIECE), self._position)

    def truncate(self, size: int | None = None) -> int:
        size = self._position if size is None else operator.index(size)
        if size < 0:
            raise os_error(errno.EINVAL)
        self._is_changed |= self._guarded(self._resize, size)
        return size

    def sync(self) -> None:
        message = "A file that seeks is published only when it is closed"
        raise self._file._location.explain(UnsupportedOperationError(message))

    def _resize(self, size: int) -> bool:
        differs = size != self._size()
        os.ftruncate(self._scratch.fileno(), size)
        return differs

    def _take(self, data: memoryview) -> None:
        while data:
            self._is_changed = True
            count = os.pwrite(self._scratch.fileno(), data, self._position)
            data, self._position = data[count:], self._position + count

    def _size(self) -> int:
        return os.fstat(self._scratch.fileno()).st_size

    def _drain(self) -> None:
        file = self._file
        with file._lock, self._scratch as scratch:
            if self._original is not None and not self._is_changed:
                file._discard()
                file._is_discarded, file.version = False, self._original.version
                return
            scratch.seek(0)
            while data := scratch.read(_PIECE):
                file.write(data)
            if self._original is not None:
                revising.require_unchanged(file._location, self._original)

    def _release(self) -> None:
        self._scratch.close()
