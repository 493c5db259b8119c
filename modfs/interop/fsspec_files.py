"""The file objects that the fsspec adapter hands out."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable
from typing import Any, BinaryIO

from modfs.files.random_access import RandomAccessFile
from modfs.files.reading import BUFFER_SIZE, RawReader
from modfs.files.writable import Publishing, WritableFile
from modfs.filesystem import ModularFileSystem
from modfs.interop.fsspec_queries import Queries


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


class Writer(_File, Publishing, io.BufferedIOBase):
    """A file being written, through a compressor if there is one."""

    def __init__(
        self,
        fs: Queries,
        path: str,
        file: WritableFile,
        compress: Callable[..., BinaryIO] | None = None,
    ) -> None:
        self.fs, self.path, self.mode, self._file = fs, path, file.mode, file
        self._sink: Any = file
        try:
            if compress:
                self._sink = compress(_Unclosable(file), mode="w")
        except BaseException as error:
            file._fail(error)
            raise

    @property
    def closed(self) -> bool:
        return self._file.closed

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        self._sink.write(data)
        return memoryview(data).nbytes

    def tell(self) -> int:
        return int(self._sink.tell())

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
        try:
            super().__init__(binary, encoding, errors, newline)
        except BaseException:
            self.abort()
            raise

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

    def __init__(self, filesystem: ModularFileSystem, uri: str, mode: str) -> None:
        with contextlib.ExitStack() as stack:
            self.file = stack.enter_context(filesystem.transaction()).open(uri, mode)
            self._stack = stack.pop_all()

    def commit(self) -> None:
        self._stack.close()

    def discard(self) -> None:
        reason = InterruptedError("The transaction was discarded")
        self._stack.__exit__(type(reason), reason, None)
