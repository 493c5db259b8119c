"""Drafts: the bytes of one future version of a file, which show only when committed."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable

from modfs.errors import SourceChangedError
from modfs.host.derived.native import Native
from modfs.host.derived.publishing import Publishing, new_spool
from modfs.host.derived.reading import STREAM_CHUNK, Reading
from modfs.plugin import Entry, Upload, WriteOptions


class Draft(ABC):
    def __init__(
        self,
        native: Native,
        reading: Reading,
        publishing: Publishing,
        path: str,
        options: WriteOptions,
    ) -> None:
        self._native = native
        self._reading = reading
        self._publishing = publishing
        self._path = path
        self._options = options
        self._begin()

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def write(self, data: memoryview) -> None: ...

    @abstractmethod
    def commit(self, durable: bool) -> Entry | None: ...

    @abstractmethod
    def release(self) -> None:
        """Free what the draft holds, discarding whatever was not committed."""

    @property
    def upload(self) -> Upload | None:
        """The unfinished upload that a kill would leave in the store."""
        return None

    def flush(self) -> None:  # noqa: B027
        """Pass on what can be passed on."""

    def prepare(self) -> None:  # noqa: B027
        """Do all that can fail short of publishing."""

    def start_from(self, base: Entry) -> None:
        """Take a published version as the first bytes."""
        self._read_back(base, 0, self.write)

    def reopen(self, base: Entry, options: WriteOptions) -> None:
        """Go on after a commit, which published `base`."""
        self._options = options
        self._begin()
        self.start_from(base)

    def _read_back(self, base: Entry, start: int, write: Callable[[memoryview], None]) -> None:
        if start >= base.size:
            return
        try:
            reader = self._reading.open_reader(self._path)
        except FileNotFoundError:
            raise SourceChangedError("The file was removed while it was being written") from None
        try:
            if (reader.entry.version, reader.entry.size) != (base.version, base.size):
                raise SourceChangedError("The file was replaced while it was being written")
            for offset in range(start, base.size, STREAM_CHUNK):
                write(memoryview(self._reading.read_at(reader, offset, STREAM_CHUNK)))
        finally:
            self._reading.close_reader(reader)


class SpooledDraft(Draft):
    """For a plugin that takes only whole files."""

    def _begin(self) -> None:
        self._spool = new_spool()
        self._size = 0
        self._crc32 = 0

    def write(self, data: memoryview) -> None:
        from zlib_ng import zlib_ng

        self._size += self._spool.write(data)
        self._crc32 = zlib_ng.crc32(data, self._crc32)

    def commit(self, durable: bool) -> Entry | None:
        self._spool.seek(0)
        options = self._options._replace(size=self._size, crc32=self._crc32, durable=durable)
        return self._publishing.write(self._path, self._spool, options)

    def reopen(self, base: Entry, options: WriteOptions) -> None:
        self._options = options
        self._spool.seek(self._size)

    def release(self) -> None:
        with contextlib.suppress(OSError):  # A full disk fails the flush of bytes nobody wants.
            self._spool.close()


class StreamedDraft(Draft):
    """For a plugin with a writer of its own."""

    def _begin(self) -> None:
        options = self._options
        # The plugin learns of durability only now, and a sync may yet be asked for.
        if "durable_write" in self._native.features and not self._native.has("sync_writer"):
            options = options._replace(durable=True)
        self._handle = self._publishing.call(
            "open_writer", self._path, options, self._path, options
        )
        self._is_open = True

    def write(self, data: memoryview) -> None:
        self._native.table["write_chunk"](self._handle, data)

    def flush(self) -> None:
        self._native.optional("flush_writer")(self._handle)

    def prepare(self) -> None:
        self._native.optional("prepare_writer")(self._handle)

    def sync(self) -> None:
        self._native.table["sync_writer"](self._handle)

    def commit(self, durable: bool) -> Entry | None:
        if durable and not self._options.durable and self._native.has("sync_writer"):
            self.sync()
        entry = self._native.table["commit_writer"](self._handle)
        self._is_open = False
        return self._publishing.published(entry, self._path)

    def release(self) -> None:
        if self._is_open:
            self._is_open = False
            self._native.table["abort_writer"](self._handle)
