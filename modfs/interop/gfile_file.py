"""`GFile`: TensorFlow's file object, which counts bytes in text mode too."""

from __future__ import annotations

import codecs
import errno
import os
from types import TracebackType
from typing import Any, BinaryIO, Self, TypeAlias

from modfs.errors import UnsupportedOperationError
from modfs.files.endings import Opened, in_finalizer
from modfs.filesystem import default_filesystem
from modfs.host import uri as uris
from modfs.host.uri import URILike
from modfs.interop.forgiving import ForgivingFile
from modfs.plugin import WriteOptions

AnyPath: TypeAlias = "URILike | bytes"


def as_text(path: AnyPath) -> str:
    """TensorFlow takes bytes too, since that is what a string tensor holds."""
    return os.fsdecode(path) if isinstance(path, bytes) else uris.as_text(path)


class GFile:
    """A file that is opened by a read or write, even after `close`. `flush` and `close` publish."""

    def __init__(self, name: AnyPath, mode: str = "r") -> None:
        self._access = mode.replace("b", "", 1)
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            raise ValueError(f"mode must be r, w, a, r+, w+ or a+, with or without b, not {mode!r}")
        self.name = name
        self.mode = mode
        self._uri = as_text(name)
        self._filesystem = default_filesystem()
        self._begin()

    def _begin(self) -> None:
        self.closed = False
        self._reader: BinaryIO | None = None
        self._read_from = 0
        self._writer: ForgivingFile | None = None
        self._append = self._access.startswith("a")
        self._unflushed = self._ignore_next_close = False
        self._opened = Opened() if self._access != "r" else None
        self._spares_old_content = not self._append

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
        if self._writer and not self.closed:
            return self._writer.tell()
        return self._filesystem.stat(self._uri).size

    def write(self, file_content: str | bytes | bytearray | memoryview) -> int:
        """Add text, as UTF-8, or bytes, whatever the mode."""
        data = file_content.encode() if isinstance(file_content, str) else file_content
        return self._writing().write(data)

    def flush(self) -> None:
        """Make all that was written visible under the file's name.

        Wrappers flush as they close. So where a `close` would not publish, the old content stays.
        """
        opened = self._opened if self._spares_old_content else None
        if not (opened and (opened.failure() or opened.is_being_collected())):
            self._publish_so_far()
        elif self._writer:
            self._writer.notice_failure()

    def _publish_so_far(self) -> None:
        if self.closed or not (self._writer and self._unflushed):
            return
        if "durable_write" in self._filesystem.host.locate(self._uri).mount.features:
            self._writer.sync()
            self._writer._may_stay_open = True
        else:
            self._writer.commit()
            self._writer, self._append = None, True
        self._unflushed = self._spares_old_content = False
        self._stop_reading()

    def close(self) -> None:
        """Publish the file, by the rule of `modfs.WritableFile.close`."""
        ignored, self._ignore_next_close = self._ignore_next_close, False
        opened = self._opened
        if opened and (ignored or opened.is_being_collected()):
            if self._writer:
                self._writer.notice_failure()
            return
        if (writer := self._let_go()) and opened:
            writer._close_under(opened.failure())

    def commit(self) -> None:
        """Publish and close the file, whatever exception is in flight."""
        if writer := self._let_go():
            writer.commit()

    def abort(self) -> None:
        """Close the file, and discard what was written since the last `flush`."""
        if writer := self._let_go():
            writer.abort()

    def __enter__(self) -> Self:
        if self.closed:
            self._begin()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None and not (self._writer and self._writer._cut_short):
            self.close()
        elif writer := self._let_go():
            writer.__exit__(kind, error, traceback)

    def _dealloc_warn(self, wrapper: object) -> None:
        """`io`'s wrappers call this when collected, and then `close`, which nobody asked for."""
        self._ignore_next_close = True

    def _let_go(self) -> ForgivingFile | None:
        self.closed, self._opened = True, None
        self._stop_reading()
        return self._writer

    def _reading(self) -> BinaryIO:
        self._require(self.seekable(), "reading")
        self._publish_so_far()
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

    def _writing(self) -> ForgivingFile:
        self._require(self._access != "r", "writing")
        if self._access == "r+":
            raise UnsupportedOperationError("A file cannot be changed in place: use mode w or a")
        if not self._writer:
            location = self._filesystem.host.locate(self._uri)
            self._writer = ForgivingFile(location, WriteOptions(append=self._append))
            self._writer.handed_out_as(self)
            self._writer._only_adds = self._access.startswith("a")
        self._unflushed, self._writer._may_stay_open = True, False
        return self._writer

    def _require(self, allowed: bool, purpose: str) -> None:
        if self.closed:
            # A wrapper's trailer must not become the file, after a failure or in a finalizer.
            was_discarded = self._writer is not None and self._writer._is_discarded
            if purpose == "writing" and (was_discarded or in_finalizer()):
                raise ValueError("I/O operation on closed file")
            self._begin()
        if not allowed:
            raise PermissionError(errno.EACCES, f"The file is not open for {purpose}")
