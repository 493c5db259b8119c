"""The file objects that the fsspec adapter hands out."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable
from typing import Any, BinaryIO

from fsspec.spec import AbstractBufferedFile

from modfs.files.random_access import RandomAccessFile
from modfs.files.reading import BUFFER_SIZE, RawReader
from modfs.files.writable import Publishing, WritableFile
from modfs.filesystem import ModularFileSystem
from modfs.interop.forgiving import ForgivingFile, close_wrappers_of
from modfs.interop.fsspec_keywords import Labels
from modfs.interop.fsspec_queries import Info, Queries


class _File:
    """What consumers expect of any fsspec file."""

    fs: Queries
    path: str
    blocksize: int = AbstractBufferedFile.DEFAULT_BLOCK_SIZE

    @property
    def full_name(self) -> str:
        return str(self.fs.unstrip_protocol(self.path))

    @property
    def details(self) -> Info:
        return self.fs.info(self.path)

    def info(self) -> Info:
        return self.details


class _ReadFile(_File):
    _file: RandomAccessFile

    @property
    def details(self) -> Info:
        """Of the version that is being read."""
        return self.fs._describe(self.path, self._file.entry._replace(size=self._file.size))


class Reader(_ReadFile, io.BufferedReader):
    """One version of a file. A pickled copy goes on reading that version."""

    def __init__(
        self,
        fs: Queries,
        path: str,
        file: RandomAccessFile,
        position: int = 0,
        readahead: int | None = None,
    ) -> None:
        super().__init__(RawReader(file, readahead), BUFFER_SIZE)
        self.fs, self.path, self._file, self._readahead = fs, path, file, readahead
        self.blocksize = readahead or self.blocksize
        self.seek(position)

    @property
    def size(self) -> int:
        return self._file.size

    @property
    def loc(self) -> int:
        return self.tell()

    def read(self, size: int | None = -1, /, *, length: int | None = None) -> bytes:
        """fsspec's files name the argument, and take any negative number for "all"."""
        size = size if length is None else length
        return super().read(-1 if size is None or size < 0 else size)

    readuntil = AbstractBufferedFile.readuntil

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self.fs, self.path, self._file, self.tell(), self._readahead)


class CachedReader(_ReadFile, AbstractBufferedFile):  # type: ignore[misc]
    """One version of a file, through the one of fsspec's caches that was asked for."""

    def __init__(
        self,
        fs: Queries,
        path: str,
        file: RandomAccessFile,
        position: int = 0,
        caching: dict[str, Any] | None = None,
    ) -> None:
        self._file, self._caching = file, caching or {}
        size = self._caching.get("size")
        super().__init__(fs, path, **self._caching | {"size": file.size if size is None else size})
        self.seek(position)

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._file.read_at(start, max(0, end - start))

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._file.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.fs, self.path, self._file, self.tell(), self._caching)


class Writer(_File, Publishing, io.BufferedIOBase):
    """A file being written, through a compressor if there is one."""

    _pending: Deferred | None = None
    """With `autocommit=False`, what `commit` publishes."""
    _is_being_wrapped = False

    def __init__(
        self,
        fs: Queries,
        path: str,
        file: WritableFile,
        compress: Callable[..., BinaryIO] | None = None,
    ) -> None:
        self.fs, self.path, self.mode, self._file = fs, path, file.mode, file
        self._sink: Any = file
        self._taken = 0
        try:
            if compress:
                self._sink = compress(_Unclosable(file), mode="w")
        except BaseException as error:
            file._fail(error)
            raise
        if isinstance(file, ForgivingFile):
            file.handed_out_as(self)

    def __del__(self) -> None:
        """A compressor's trailer belongs in a file that will yet be published."""
        if isinstance(self._file, ForgivingFile) and not self.closed:
            self._release()

    @property
    def closed(self) -> bool:
        return self._file.closed

    @property
    def autocommit(self) -> bool:
        return self._pending is None

    def writable(self) -> bool:
        return True

    def readable(self) -> bool:
        self._is_being_wrapped = not self._taken
        return False

    def seekable(self) -> bool:
        """No. But `io.TextIOWrapper` gets byte order marks right only if told yes.

        It asks once, when it is made, straight after `readable`.
        """
        answer, self._is_being_wrapped = self._is_being_wrapped, False
        return answer

    def write(self, data: Any, /) -> int:
        if isinstance(self._file, ForgivingFile):
            self._file.notice_failure()
        self._sink.write(data)
        count = memoryview(data).nbytes
        self._taken += count
        self._is_being_wrapped = False
        return count

    def flush(self, force: bool = False) -> None:
        """Nothing shows before the file is closed."""

    def tell(self) -> int:
        return self._file.tell() if self._sink is self._file else self._taken

    loc = property(tell)

    def commit(self) -> None:
        super().commit()
        if self._pending:
            self._pending.commit()

    def discard(self) -> None:
        self.abort()
        if self._pending:
            self._pending.discard()

    def _drain(self) -> None:
        if self._sink is not self._file:
            self._sink.close()

    def _release(self) -> None:
        with contextlib.suppress(ValueError, OSError):  # A compressor has a trailer to write.
            self._drain()


class TextWriter(Publishing, io.TextIOWrapper):
    """The text form of a `Writer`."""

    def __init__(self, binary: Any, encoding: str, errors: str | None, newline: str | None) -> None:
        self._binary: Writer = binary
        self._file = binary._file
        holds_nothing = isinstance(self._file, ForgivingFile)  # Nobody may come to flush it.
        try:
            super().__init__(binary, encoding, errors, newline, write_through=holds_nothing)
        except BaseException:
            self.abort()
            raise

    def commit(self) -> None:
        super().commit()
        self._binary.commit()

    def discard(self) -> None:
        self._binary.discard()

    def _drain(self) -> None:
        self.flush()
        self._binary._drain()

    def _release(self) -> None:
        self._binary._release()


class _Unclosable:
    """Some compressors close the file beneath them, which is for the `Writer` to do."""

    def __init__(self, file: WritableFile) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def close(self) -> None:
        pass


class Deferred:
    """A file of an fsspec transaction, which calls `commit` or `discard` when it ends."""

    face: Any = None
    """What the program was handed. If left open, it holds text or a trailer that the file needs."""

    def __init__(self, filesystem: ModularFileSystem, uri: str, mode: str, labels: Labels) -> None:
        with contextlib.ExitStack() as stack:
            self.file = stack.enter_context(filesystem.transaction()).open(uri, mode, **labels)
            self._stack = stack.pop_all()

    def commit(self) -> None:
        with self._stack:
            if self.face is not None and not self.face.closed:
                close_wrappers_of(self.face)
                self.face.close()

    def discard(self) -> None:
        reason = InterruptedError("The transaction was discarded")
        self._stack.__exit__(type(reason), reason, None)
