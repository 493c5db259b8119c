"""Streams that compress and decompress.

The standard library's file classes do not fit. They take a damaged later member for the end of the
file, report a cut with the `EOFError` that ends a loop of `pickle.load`, and finish their stream
when they are closed under an exception.
"""

from __future__ import annotations

import errno
import io
import operator
import shutil
import sys
from typing import Any

from modfs.errors import os_error
from modfs.files.codecs import Codec, Decompressor
from modfs.files.reading import RawReader
from modfs.files.writable import Stacked, WritableFile
from modfs.host.derived.publishing import new_spool
from modfs.host.location import Location

_INPUT_PIECE = 128 * 2**10
_OUTPUT_PIECE = 2**20


class CompressedFile(Stacked):
    def __init__(self, file: WritableFile, codec: Codec, holds_back: bool = False) -> None:
        """With `holds_back`, `file` gets only whole members."""
        super().__init__(file)
        self._spool = new_spool() if holds_back else None
        self._sink = self._spool or file
        self.mode = file.mode
        self._codec = codec
        self._compressor = codec.compressor()
        self._position = 0

    def tell(self) -> int:
        self._file._check_open()
        return self._position

    def sync(self) -> None:
        """End the member, so that what is stored is a whole file, and begin another."""
        self._guarded(self._end_member)
        self._file.sync()

    def _take(self, data: memoryview) -> None:
        for start in range(0, len(data), _OUTPUT_PIECE):
            self._sink.write(self._compressor.compress(data[start : start + _OUTPUT_PIECE]))
        self._position += len(data)

    def _end_member(self) -> None:
        self._sink.write(self._compressor.flush())
        if self._spool is not None:
            self._spool.seek(0)
            shutil.copyfileobj(self._spool, self._file, _OUTPUT_PIECE)
            self._spool.seek(0)
            self._spool.truncate()
        self._compressor = self._codec.compressor()

    def _drain(self) -> None:
        try:
            self._guarded(self._end_member)
        finally:
            self._release()

    def _release(self) -> None:
        if self._spool is not None:
            self._spool.close()


class DecompressingReader(io.RawIOBase):
    """Seeking reads on, or starts again, as in `gzip.GzipFile`."""

    mode = "rb"

    def __init__(self, source: RawReader, codec: Codec, location: Location) -> None:
        self._source = source
        self._codec = codec
        self._location = location
        self._restart()

    def _restart(self) -> None:
        self._member: Decompressor | None = self._codec.decompressor()
        self._input = b""
        self._position = 0
        self._damage: str | None = None

    @property
    def name(self) -> str:
        return self._source.name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._source.seekable()

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset = operator.index(offset)
        if whence == io.SEEK_END:
            self._skip_to(sys.maxsize)
        elif whence not in (io.SEEK_SET, io.SEEK_CUR):
            raise ValueError(f"whence must be 0, 1 or 2, not {whence}")
        if (offset := offset + (self._position if whence else 0)) < 0:
            raise os_error(errno.EINVAL)
        if offset < self._position:
            self._source.seek(0)
            self._restart()
        self._skip_to(offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self._next(min(len(view), _OUTPUT_PIECE)) if view else b""
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        whole, start = io.BytesIO(), self._position
        try:
            while data := self._next(_OUTPUT_PIECE):
                whole.write(data)
        except BaseException:
            if self._position != start:  # A second try must not skip what the caller never got.
                self._damage = self._damage or "was partly lost to a failed read: open it again"
            raise
        return whole.getvalue()

    def close(self) -> None:
        try:
            self._source.close()
        finally:
            super().close()

    def _skip_to(self, offset: int) -> None:
        while self._position < offset and self._next(min(offset - self._position, _OUTPUT_PIECE)):
            pass

    def _next(self, most: int) -> bytes:
        while self._damage is None:
            member = self._member = self._member or self._next_member()
            if member is None:
                return b""
            is_hungry = member.needs_input
            given = self._take_input() if is_hungry else b""
            try:
                data = member.decompress(given, most)
            except self._codec.errors as error:
                self._damage = f"is damaged, or in another format ({error})"
                break
            if member.eof:
                self._member, self._input = None, member.unused_data or b""
            elif is_hungry and not (given or data):
                self._damage = "is cut short"
            if data:
                self._position += len(data)
                return data
        message = f"The {self._codec.name} stream {self._damage}"
        raise self._location.explain(os_error(errno.EIO, message))

    def _next_member(self) -> Decompressor | None:
        while given := self._take_input():
            self._input = given.lstrip(b"\0") if self._codec.is_padded else given
            if self._input:
                return self._codec.decompressor()
        return None

    def _take_input(self) -> bytes:
        given, self._input = self._input, b""
        return given or self._source.read(_INPUT_PIECE)
