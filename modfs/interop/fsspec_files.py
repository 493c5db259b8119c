"""The file objects that the fsspec adapter hands out."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable
from types import TracebackType
from typing import Any, BinaryIO

from modfs.filesystem import ModularFileSystem
from modfs.interop.fsspec_queries import Queries

_log = logging.getLogger("modfs")


class _File(io.BufferedIOBase):
    """What consumers expect of any fsspec file."""

    def __init__(self, fs: Queries, path: str, mode: str) -> None:
        self.fs = fs
        self.path = path
        self.mode = mode

    @property
    def full_name(self) -> str:
        return str(self.fs.unstrip_protocol(self.path))

    def info(self) -> dict[str, Any]:
        return self.fs.info(self.path)


class Reader(_File):
    """One version of a file. Unpickling opens the file again, at the same position."""

    def __init__(self, fs: Queries, path: str, file: io.BufferedIOBase) -> None:
        super().__init__(fs, path, "rb")
        self._file = file

    @property
    def size(self) -> int:
        position = self._file.tell()
        size = self._file.seek(0, os.SEEK_END)
        self._file.seek(position)
        return size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def read(self, size: int | None = -1, /) -> bytes:
        return self._file.read(-1 if size is None or size < 0 else size)

    def read1(self, size: int = -1, /) -> bytes:
        return self._file.read1(size)

    def readinto(self, buffer: Any, /) -> int:
        return self._file.readinto(buffer)

    def readline(self, size: int | None = -1, /) -> bytes:
        return self._file.readline(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def close(self) -> None:
        super().close()
        self._file.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.fs, self.path, self.tell())


def _reopen(fs: Queries, path: str, position: int) -> Any:
    file = fs.open(path, "rb")
    file.seek(position)
    return file


class Writer(_File):
    """A writer whose `close` discards if an exception raised since the open is being handled.

    fsspec's consumers close their files in `finally` blocks, so `close` alone says nothing of
    whether they finished.
    """

    def __init__(
        self,
        fs: Queries,
        path: str,
        mode: str,
        file: Any,
        compress: Callable[..., BinaryIO] | None = None,
    ) -> None:
        super().__init__(fs, path, mode)
        self._file = file
        self._older_exceptions = _exceptions_being_handled()
        self._sink = file
        if compress:
            self._sink = compress(file, mode="w")

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        self._sink.write(data)
        return memoryview(data).nbytes

    def tell(self) -> int:
        return int(self._sink.tell())

    def close(self) -> None:
        if self.closed:
            return
        error = sys.exception()
        if error and (error, error.__traceback__) not in self._older_exceptions:
            # The program may go on to swallow the exception, and must not lose the file in silence.
            _log.warning("Discarded %r, closed while handling %s", self._file.name, type(error).__name__)
            self.abort()
            return
        try:
            self._sink.close()
            self._file.close()
        except BaseException:
            self.abort()
            raise
        self._release()

    def abort(self) -> None:
        """Discard what was written."""
        if self.closed:
            return
        try:
            self._file.abort()
            with contextlib.suppress(ValueError, OSError):  # A compressor has a trailer to write.
                self._sink.close()
        finally:
            self._release()

    def _release(self) -> None:
        self._older_exceptions = []
        super().close()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind:
            self.abort()
        else:
            self.close()

    def __del__(self) -> None:
        if not self.closed:
            self.abort()
            message = f"{self._file.name!r} was never closed, so what was written is discarded"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _dealloc_warn(self, wrapper: object) -> None:
        """An `io.TextIOWrapper` that is collected unclosed calls this, and then `close`."""
        self.__del__()


class Deferred:
    """A file of an fsspec transaction, which calls `commit` or `discard` when it ends."""

    def __init__(self, filesystem: ModularFileSystem, uri: str, mode: str) -> None:
        with contextlib.ExitStack() as stack:
            self.file = stack.enter_context(filesystem.transaction()).open(uri, mode)
            self._stack = stack.pop_all()

    def commit(self) -> None:
        self._stack.close()

    def discard(self) -> None:
        reason = InterruptedError("The transaction was discarded")
        self._stack.__exit__(type(reason), reason, None)


def _exceptions_being_handled() -> list[tuple[BaseException, TracebackType | None]]:
    """Those of enclosing `except` blocks too. The traceback tells if one is raised anew."""
    chain: list[tuple[BaseException, TracebackType | None]] = []
    error = sys.exception()
    while error is not None and all(error is not seen for seen, _ in chain):
        chain.append((error, error.__traceback__))
        error = error.__context__
    return chain
