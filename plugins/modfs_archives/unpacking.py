"""Random access to compressed bytes, in bounded memory and without unpacking them again."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from modfs.plugin import os_error

CHUNK = 2**18


def damaged(reason: object) -> OSError:
    detail = str(reason).partition("\n")[0].rstrip(":")
    return os_error(errno.EIO, f"The archive is damaged or of another kind ({detail})")


def lacking(compression: str) -> OSError:
    return os_error(errno.ENOTSUP, f"modfs cannot unpack {compression} compression")


@contextlib.contextmanager
def decoding() -> Iterator[None]:
    """Each codec has its own exceptions. Only an `OSError` with a number is the store's."""
    try:
        yield
    except Exception as error:
        is_plain = type(error) is OSError or type(error).__name__ == "BadGzipFile"
        if isinstance(error, OSError) and (error.errno is not None or not is_plain):
            raise
        raise damaged(error) from error


def zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd as module
    else:
        from backports import zstd as module
    return module


class Unpacked(io.RawIOBase):
    """A seekable view of what `start()` gives, which can be read only forward.

    Going back means starting again, so chunks are kept in a nameless temporary file: the first
    `allowance` bytes, and all once `expect_any_order` was called or reads keep going back.
    """

    def __init__(self, start: Callable[[], Iterator[bytes]], allowance: int = 0) -> None:
        self._start = start
        self._allowance = allowance
        self._pieces: Iterator[bytes] | None = None
        self._pending = bytearray()
        self._next = self._starts = self._position = 0
        self._latest = (-1, b"")
        self._spool: IO[bytes] | None = None
        self._room = 0
        self._kept: dict[int, tuple[int, int]] = {}
        """The offset and length in the spool, by a chunk's number."""

    def expect_any_order(self) -> None:
        self._allowance = sys.maxsize

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = {os.SEEK_SET: 0, os.SEEK_CUR: self._position}[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        found = []
        while size:
            number, offset = divmod(self._position, CHUNK)
            if self._latest[0] != number:
                self._latest = number, self._chunk(number)
            if not (data := self._latest[1][offset : offset + size if size > 0 else None]):
                break
            found.append(data)
            self._position += len(data)
            size -= len(data)
        return b"".join(found)

    def close(self) -> None:
        if self._spool is not None:
            self._spool.close()
        super().close()

    def _chunk(self, number: int) -> bytes:
        if self._spool is not None and number in self._kept:
            offset, length = self._kept[number]
            return os.pread(self._spool.fileno(), length, offset)
        # An iterator that has raised would seem to have ended, so it is put back only at the end.
        pieces, self._pieces = self._pieces, None
        if pieces is None or number < self._next:
            pieces, self._pending, self._next = self._start(), bytearray(), 0
            self._starts += 1
            if self._starts > 2:
                self.expect_any_order()
        chunk = b""
        while self._next <= number and (chunk := self._take(pieces)):
            self._keep(self._next, chunk)
            self._next += 1
        self._pieces = pieces
        return chunk

    def _take(self, pieces: Iterator[bytes]) -> bytes:
        while len(self._pending) < CHUNK and (piece := next(pieces, None)) is not None:
            self._pending += piece
        chunk = bytes(self._pending[:CHUNK])
        del self._pending[:CHUNK]
        return chunk

    def _keep(self, number: int, chunk: bytes) -> None:
        offset = len(self._kept) * CHUNK
        if number in self._kept or offset >= self._allowance:
            return
        # With no room, reading only takes longer.
        with contextlib.suppress(OSError):
            if self._spool is None:
                self._room = shutil.disk_usage(tempfile.gettempdir()).free // 3
                self._spool = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            if offset < self._room and os.pwrite(self._spool.fileno(), chunk, offset) == len(chunk):
                self._kept[number] = offset, len(chunk)
