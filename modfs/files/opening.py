"""`open`: from a mode to a real `io` object."""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable
from typing import Any, NamedTuple

from modfs.errors import UnsupportedOperationError
from modfs.files.random_access import RandomAccessFile
from modfs.files.reading import BUFFER_SIZE, RawReader
from modfs.files.text import TextWriter
from modfs.files.writable import WritableFile


class Mode(NamedTuple):
    """The arguments of `open`, checked before anything is touched."""

    action: str
    binary: bool
    buffering: int
    encoding: str
    errors: str | None
    newline: str | None

    @classmethod
    def parse(
        cls,
        mode: str,
        buffering: int,
        encoding: str | None,
        errors: str | None,
        newline: str | None,
    ) -> Mode:
        action = "".join(letter for letter in mode if letter not in "bt+")
        if action not in ("r", "w", "a", "x") or mode.count("b") + mode.count("t") > 1:
            raise ValueError(f"invalid mode: {mode!r}")
        if "+" in mode:
            raise UnsupportedOperationError(
                f"Mode {mode!r} is not supported: read or write, not both"
            )
        if "b" in mode and (encoding, errors, newline) != (None, None, None):
            raise ValueError("binary mode takes no encoding, errors or newline")
        if encoding not in (None, "locale"):
            codecs.lookup(encoding)
        return cls(action, "b" in mode, buffering, encoding or "utf-8", errors, newline)

    def reader(self, file: RandomAccessFile, readahead: int | None = None) -> Any:
        raw = RawReader(file, readahead)
        binary = io.BufferedReader(raw, self.buffering if self.buffering > 1 else BUFFER_SIZE)
        if self.binary:
            return binary
        text = io.TextIOWrapper(binary, self.encoding, self.errors, self.newline)
        text.mode = "r"  # type: ignore[misc]
        return text

    def writer(self, open_writable: Callable[..., WritableFile]) -> WritableFile | TextWriter:
        file = open_writable(append=self.action == "a", exclusive=self.action == "x")
        if self.binary:
            return file
        return TextWriter(file, self.encoding, self.errors, self.newline, self.buffering == 1)
