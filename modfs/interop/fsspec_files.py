"""The file objects that the fsspec adapter hands out."""

from __future__ import annotations

import contextlib
import io
import logging
import sys
from collections.abc import Callable
from types import TracebackType
from typing import Any, BinaryIO

from modfs.files.random_access import RandomAccessFile
from modfs.files.reading import BUFFER_SIZE, RawReader
from modfs.files.writable import WritableFile
from modfs.filesystem import ModularFileSystem
from modfs.interop.fsspec_queries import Queries

_log = logging.getLogger("modfs")


class _File:
    """What consumers expect of any fsspec file."""

    fs: Queries
    path: str

    @property
    def full_name(self) -> str:
        return str(self.fs.unstrip_protocol(self.path))

    def info(self) -> dict[str, Any]:
        return self.fs.info(self.path)


class Reader(_File, io.BufferedReader):
    """One version of a file. A pickled copy goes on reading that version."""

    def __init__(self, fs: Queries, path: str, file: RandomAccessFile, position: int = 0) -> None:
        super().__init__(RawReader(file), BUFFER_SIZE)
        self.fs, self.path, self._file = fs, path, file
        self.seek(position)

    @property
    def size(self) -> int:
        return self._file.size

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return Reader, (self.fs, self.path, self._file, self.tell())


class Writer(_File, io.BufferedIOBase):
    """A writer whose `close` discards if an exception raised since the open is being handled.

    fsspec's consumers close their files in `finally` blocks, so `close` alone says nothing of
    whether they finished.
    """

    def __init__(
        self,
        fs: Queries,
        path: str,
        file: WritableFile,
        compress: Callable[..., BinaryIO] | None = None,
    ) -> None:
        self.fs, self.path, self.mode, self._file = fs, path, file.mode, file
        self._ignore_next_close = False
        self._older_exceptions = _exceptions_being_handled()
        self._sink = compress(file, mode="w") if compress else file

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        self._sink.write(data)
        return memoryview(data).nbytes

    def tell(self) -> int:
        return int(self._sink.tell())

    def close(self) -> None:
        ignored, self._ignore_next_close = self._ignore_next_close, False
        if ignored or self.closed:
            return
        error = sys.exception()
        if error and (error, error.__traceback__) not in self._older_exceptions:
            # The program may go on to swallow the exception, and must not lose the file in silence.
            _log.warning(
                "Discarded %r, closed while handling %s", self._file.name, type(error).__name__
            )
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
        """Leave it to the file beneath, which discards and warns."""

    def _dealloc_warn(self, wrapper: object) -> None:
        """An `io.TextIOWrapper` that is collected unclosed calls this, and then `close`."""
        self._ignore_next_close = True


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
