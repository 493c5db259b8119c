"""`GFile`: TensorFlow's file object, which counts bytes in text mode too."""

from __future__ import annotations

import codecs
import errno
import os
from types import TracebackType
from typing import Any, BinaryIO, Self, TypeAlias

from modfs.errors import UnsupportedOperationError
from modfs.files.writable import WritableFile
from modfs.filesystem import default_filesystem
from modfs.host import uri as uris
from modfs.host.uri import URILike

AnyPath: TypeAlias = "URILike | bytes"


def as_text(path: AnyPath) -> str:
    """TensorFlow takes bytes too, since that is what a string tensor holds."""
    return os.fsdecode(path) if isinstance(path, bytes) else uris.as_text(path)


class GFile:
    """A file that is opened by its first read or write. `flush` and `close` publish."""

    def __init__(self, name: AnyPath, mode: str = "r") -> None:
        self._access = mode.replace("b", "", 1)
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            raise ValueError(f"mode must be r, w, a, r+, w+ or a+, with or without b, not {mode!r}")
        self.name = name
        self.mode = mode
        self.closed = False
        self._uri = as_text(name)
        self._filesystem = default_filesystem()
        self._reader: BinaryIO | None = None
        self._read_from = 0
        self._writer: WritableFile | None = None
        self._append = self._access.startswith("a")
        self._unflushed = False

    def read(self, n: int | None = -1) -> Any:
        """Give `n` bytes, or all the rest. Text mode reads on to the end of a character."""
        reader = self._reading()
        data = reader.read(-1 if n is None else n)
        if "b" in self.mode:
            return data
        decoder = codecs.getincrementaldecoder("utf-8")()
        text = decoder.decode(data)
        while decoder.getstate()[0]:
            more = reader.read(1)
            text += decoder.decode(more, final=not more)
        return text

    def readline(self) -> Any:
        """Give the next line with its newline. In text mode CRLF reads as a newline."""
        line = self._reading().readline()
        return line if "b" in self.mode else line.decode().replace("\r\n", "\n")

    def readlines(self) -> list[Any]:
        return list(self)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    def next(self) -> Any:
        return next(self)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._reading().seek(offset, whence)

    def seekable(self) -> bool:
        return self._access not in ("w", "a")

    def tell(self) -> int:
        return self._reading().tell() if self.seekable() else self._writing().tell()

    def size(self) -> int:
        """Give the file's length in bytes, with what this object has written."""
        if self._writer:
            return self._writer.tell()
        return self._filesystem.stat(self._uri).size

    def write(self, file_content: str | bytes | bytearray | memoryview) -> int:
        """Add text, as UTF-8, or bytes, whatever the mode."""
        data = file_content.encode() if isinstance(file_content, str) else file_content
        return self._writing().write(data)

    def flush(self) -> None:
        """Make all that was written visible under the file's name."""
        if not (self._writer and self._unflushed):
            return
        if "durable_write" in self._filesystem.capabilities(self._uri).features:
            self._writer.sync()
        else:
            self._writer.close()
            self._writer, self._append = None, True
        self._unflushed = False
        self._stop_reading()

    def close(self) -> None:
        writer, self._writer, self.closed = self._writer, None, True
        self._stop_reading()
        if writer:
            writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind and self._writer:
            writer, self._writer = self._writer, None
            writer.abort()
        self.close()

    def _reading(self) -> BinaryIO:
        self._require(self.seekable(), "reading")
        self.flush()
        if not self._reader:
            self._reader = self._filesystem.open(self._uri, "rb")
            self._reader.seek(self._read_from)
        return self._reader

    def _stop_reading(self) -> None:
        """A reader holds one version, so it cannot see what is published after it was opened."""
        if self._reader:
            self._read_from = self._reader.tell()
            self._reader.close()
            self._reader = None

    def _writing(self) -> WritableFile:
        self._require(self._access != "r", "writing")
        if self._access == "r+":
            raise UnsupportedOperationError("A file cannot be changed in place: use mode w or a")
        if not self._writer:
            self._writer = self._filesystem.open_writable(self._uri, append=self._append)
        self._unflushed = True
        return self._writer

    def _require(self, allowed: bool, purpose: str) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        if not allowed:
            raise PermissionError(errno.EACCES, f"The file is not open for {purpose}")
