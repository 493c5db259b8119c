"""Drafts that are made of a plugin's operations."""

from __future__ import annotations

import contextlib
import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeVar

from modfs.errors import SourceChangedError
from modfs.host.derived.native import Native
from modfs.host.derived.outcomes import Sent
from modfs.host.derived.publishing import Publishing, new_spool
from modfs.host.derived.reading import STREAM_CHUNK, Reading
from modfs.plugin import Entry, Reader, Upload, WriteOptions
from modfs.toolkit import checking, checksums, staging

KEPT_FOR_A_NEW_START = 8 * 2**20
_T = TypeVar("_T")


def onto(native: Native, base: Entry | None, options: WriteOptions) -> WriteOptions:
    """Give the options that make a write fail unless it replaces exactly `base`."""
    return options._replace(
        exclusive=base is None and "exclusive_write" in native.features,
        if_version=base.version if base and "conditional_write" in native.features else None,
        write_id=staging.new_write_id(),
        crc32=None,
    )


class Draft(staging.Draft):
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

    @property
    def upload(self) -> Upload | None:
        """The unfinished upload that a kill would leave in the store."""
        return None

    def sync(self) -> Entry | None:
        entry = self.commit(durable=True)
        return entry if entry and entry.version else self._publishing.listing.stat_file(self._path)

    def resume(self, base: Entry, options: WriteOptions) -> Draft:
        if options.append:
            self._options = options
            self._begin()
        else:
            options = onto(self._native, base, options)
            # A plain write may replace any file, so it goes on where conditions prove not to hold.
            if "conditional_write" in (self._native.optional("unmet_features")(self._path) or ()):
                options = options._replace(if_version=None)
            self.reopen(base, options)
        return self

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
            self._pass_on(reader, start, write)
        finally:
            self._reading.close_reader(reader)

    def _pass_on(self, reader: Reader, start: int, write: Callable[[memoryview], None]) -> None:
        """Raise at the end if the bytes were damaged: they would be stored under a new checksum."""

        def read() -> Iterator[bytes]:
            for offset in range(start, reader.entry.size, STREAM_CHUNK):
                yield self._reading.read_at(reader, offset, STREAM_CHUNK)

        check = None if start else checking.best_check(reader.entry, self._reading.part_sizes)
        first = second = 0
        for data in read():
            write(memoryview(data))
            first = checksums.crc32(data, first)
            if check is not None:
                check.update(data)
        if not reader.entry.checksums or (check is not None and checking.conclude(check, read)):
            return
        # A file's checksum says nothing of its tail alone, so two reads must agree.
        for data in read():
            second = checksums.crc32(data, second)
        if first != second:
            raise checking.DamagedError


class SpooledDraft(Draft):
    """For a plugin that takes only whole files."""

    def _begin(self) -> None:
        self._spool = new_spool()
        self._size = 0
        self._crc32 = 0

    def write(self, data: memoryview) -> None:
        self._size += self._spool.write(data)
        self._crc32 = checksums.crc32(data, self._crc32)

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
        may_fail_in_passing = "no_network" not in self._native.features
        self._kept = bytearray() if may_fail_in_passing and not self._options.append else None
        """All bytes so far, while they are few enough to keep for a new start."""
        self._open()

    def _open(self) -> None:
        options = self._options
        # The plugin learns of durability only now, and a sync may yet be asked for.
        if "durable_write" in self._native.features and not self._native.has("sync_writer"):
            options = options._replace(durable=True)
        self._looks_first = (
            self._publishing.outcomes.can_look_first
            and self._native.has("prepare_writer")
            and not options.append
        )
        if self._looks_first and options.write_id is None:
            options = options._replace(write_id=staging.new_write_id())
        self._write_id = options.write_id
        self._size = 0
        self._crc32 = None if self._publishing.outcomes.are_proven else 0
        open_writer = self._native.table["open_writer"]
        self._handle = self._publishing.create(
            self._path, options, lambda: open_writer(self._path, options), finishes=False
        )
        self._is_open = True
        self._is_prepared = False

    def _persist(self, step: Callable[[], _T]) -> _T:
        """Take a step, and after a passing failure start the file again and retake it."""
        kept, attempts = self._kept, itertools.count()
        if kept is None:
            return step()

        def attempt() -> _T:
            if next(attempts):
                with contextlib.suppress(OSError):
                    self.release()
                self._open()
                if kept:
                    self._send(memoryview(bytes(kept)))
            return step()

        result: _T = self._native.repeat(attempt)
        return result

    def write(self, data: memoryview) -> None:
        self._persist(lambda: self._send(data))
        if self._kept is not None and self._size <= KEPT_FOR_A_NEW_START:
            self._kept += data
        else:
            self._kept = None

    def _send(self, data: memoryview) -> None:
        self._native.table["write_chunk"](self._handle, data)
        self._size += len(data)
        if self._crc32 is not None:
            self._crc32 = checksums.crc32(data, self._crc32)

    def flush(self) -> None:
        self._persist(lambda: self._native.optional("flush_writer")(self._handle))

    def prepare(self) -> None:
        self._persist(self._prepare)
        self._kept = None  # A transaction may hold any number of prepared files.

    def _prepare(self) -> None:
        if not self._is_prepared:
            self._native.optional("prepare_writer")(self._handle)
            self._is_prepared = True

    def sync(self) -> Entry | None:
        if not self._native.has("sync_writer"):
            return super().sync()
        self._persist(lambda: self._native.table["sync_writer"](self._handle))
        self._kept = None
        self._looks_first = False  # The temporary file's name is no longer known.
        return None

    def commit(self, durable: bool) -> Entry | None:
        return self._persist(self._commit)

    def _commit(self) -> Entry | None:
        outcomes, sent = self._publishing.outcomes, Sent(self._size, self._crc32)
        # A `StagedWriter` looks for itself.
        if self._looks_first and not isinstance(self._handle, staging.StagedWriter):
            assert self._write_id is not None
            self._prepare()
            if staged := outcomes.staged(self._path, self._write_id):
                sent.require(staged)
        reply = self._native.table["commit_writer"](self._handle)
        self._is_open = False
        return outcomes.checked(reply, self._path, self._options, sent)

    def release(self) -> None:
        if self._is_open:
            self._is_open = False
            self._native.table["abort_writer"](self._handle)
