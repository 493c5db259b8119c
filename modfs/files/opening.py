"""`open`: from a mode to a real `io` object."""

from __future__ import annotations

import codecs
import functools
import io
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from modfs.errors import UnsupportedOperationError
from modfs.files.random_access import RandomAccessFile
from modfs.files.reading import BUFFER_SIZE, RawReader
from modfs.files.text import TextWriter
from modfs.files.writable import Stacked, WritableFile, staged_append
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.host.uri import URILike
from modfs.plugin import Attributes, WriteOptions

if TYPE_CHECKING:
    from modfs.files.codecs import Codec

Start: TypeAlias = Callable[[Location, WriteOptions], WritableFile]


class Mode(NamedTuple):
    """The arguments of `open`, checked before anything is touched."""

    action: str
    binary: bool
    buffering: int
    encoding: str
    errors: str | None
    newline: str | None
    seeks: bool
    compression: str | None

    @classmethod
    def parse(
        cls,
        mode: str,
        buffering: int,
        encoding: str | None,
        errors: str | None,
        newline: str | None,
        compression: str | None,
    ) -> Mode:
        action = "".join(letter for letter in mode if letter not in "bt+")
        is_repeated = mode.count("b") + mode.count("t") > 1 or mode.count("+") > 1
        if action not in ("r", "w", "a", "x") or is_repeated:
            raise ValueError(f"invalid mode: {mode!r}")
        if "+" in mode and action == "a":
            raise UnsupportedOperationError(
                f"Mode {mode!r} is not supported: use r+ and seek to the end"
            )
        if "b" in mode and (encoding, errors, newline) != (None, None, None):
            raise ValueError("binary mode takes no encoding, errors or newline")
        if encoding not in (None, "locale"):
            codecs.lookup(encoding)
        text = encoding or "utf-8", errors, newline
        return cls(action, "b" in mode, buffering, *text, "+" in mode, compression)

    @property
    def only_reads(self) -> bool:
        return self.action == "r" and not self.seeks

    def reader(
        self, host: Host, uri: URILike, readahead: int | None, version_id: str | None
    ) -> Any:
        codec = None if self.compression is None else self._codec(host.locate(uri))
        file = RandomAccessFile(host, uri, version_id)
        raw: Any = RawReader(file, readahead)
        if codec is not None:
            from modfs.files.compressed import DecompressingReader

            raw = DecompressingReader(raw, codec, file.location)
        binary = io.BufferedReader(raw, self.buffering if self.buffering > 1 else BUFFER_SIZE)
        if self.binary:
            return binary
        text = io.TextIOWrapper(binary, self.encoding, self.errors, self.newline)
        text.mode = "r"  # type: ignore[misc]
        return text

    def writer(
        self, host: Host, location: Location, labels: Attributes | None, start: Start
    ) -> WritableFile | Stacked | TextWriter:
        file = self._binary_writer(host, location, labels, start)
        if self.binary:
            return file
        return TextWriter(file, self.encoding, self.errors, self.newline, self.buffering == 1)

    def _binary_writer(
        self, host: Host, location: Location, labels: Attributes | None, start: Start
    ) -> WritableFile | Stacked:
        options = WriteOptions(
            exclusive=self.action == "x", append=self.action == "a", attributes=labels
        )
        if codec := self._codec(location):
            from modfs.files.compressed import CompressedFile

            # An append in place could leave half a member, which would spoil the whole file.
            if options.append and "conditional_write" not in location.mount.features:
                return CompressedFile(start(location, options), codec, holds_back=True)
            return CompressedFile(start(location, staged_append(location, options)), codec)
        if not self.seeks:
            return start(location, options)
        from modfs.files.seekable import SeekableFile

        if self.action == "r":
            if labels is not None:
                raise ValueError("Mode r+ keeps the file's own headers and metadata")
            return SeekableFile.revise(host, location, functools.partial(start, location))
        return SeekableFile.create(lambda: start(location, options))

    def _codec(self, location: Location) -> Codec | None:
        if self.compression is None:
            return None
        from modfs.files.codecs import codec_for

        codec = codec_for(self.compression, location)
        if codec and self.seeks:
            raise UnsupportedOperationError("A compressed file is read or written, not both")
        return codec
