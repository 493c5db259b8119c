"""Writers: a file's life from opening to closing, through any number of syncs."""

from __future__ import annotations

import contextlib
import errno
import io
from typing import BinaryIO

from modfs.errors import SourceChangedError, marks, os_error
from modfs.host.derived.directories import Directories
from modfs.host.derived.drafts import Draft, SpooledDraft, StreamedDraft, onto
from modfs.host.derived.listing import Listing
from modfs.host.derived.multipart import PartsDraft
from modfs.host.derived.native import Native, slot
from modfs.host.derived.publishing import Publishing, new_spool
from modfs.host.derived.reading import Reading
from modfs.plugin import Entry, Upload, WriteOptions
from modfs.toolkit import retry
from modfs.toolkit.checking import DamagedError
from modfs.toolkit.staging import COPY_CHUNK, StagedWriter, Writer, aborting, write_whole

APPEND_ATTEMPTS = 100
"""How often an append starts over because another writer came first."""
DAMAGED_READS = 4
"""How often the old bytes may arrive damaged before an append fails."""


class Writing:
    """The slots of `WritableFileOps` that choose among the plugin's ways to write."""

    def __init__(
        self, native: Native, listing: Listing, reading: Reading, publishing: Publishing
    ) -> None:
        self.native = native
        self.listing = listing
        self.reading = reading
        self._publishing = publishing
        self._draft_class: type[Draft] = SpooledDraft
        if native.has("open_writer"):
            self._draft_class = StreamedDraft
        elif native.has("begin_upload"):
            self._draft_class = PartsDraft
        self._largest_write = -1
        if native.has("write"):
            in_parts = self._draft_class is PartsDraft
            self._largest_write = native.part_limits.max_size if in_parts else 2**63

    def writer(self, path: str, options: WriteOptions, base: Entry | None = None) -> DraftWriter:
        """Open a writer that starts with the bytes of `base`."""
        draft = self._draft_class(self.native, self.reading, self._publishing, path, options)
        writer = DraftWriter(draft, path, options, self._publishing.directories)
        if base is not None:
            with aborting(writer.abort):
                draft.start_from(base)
            writer.size = base.size
        return writer

    @slot(lambda can: can.writes)
    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
        return self._write(path, source, self._publishing.admit(path, options))

    def write_marker(self, prefix: str) -> None:
        self._write(prefix, io.BytesIO(), WriteOptions(size=0, crc32=0))

    def _write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
        if options.size is not None and options.size <= self._largest_write and not options.append:
            return self._publishing.write(path, source, options)
        if options.append or not source.seekable():
            return write_whole(self._open(path, options), source, options.size)
        start = source.tell()

        def attempt() -> Entry | None:
            source.seek(start)
            return write_whole(self._open(path, options), source, options.size)

        entry: Entry | None = self.native.repeat(attempt)
        return entry

    @slot(lambda can: can.writes)
    def open_writer(self, path: str, options: WriteOptions) -> Writer:
        return self._open(path, self._publishing.admit(path, options))

    def _open(self, path: str, options: WriteOptions) -> Writer:
        in_place = "append_in_place" in self.native.features
        if options.append and not in_place:
            return AppendingWriter(self, path, options)
        return self.writer(path, options)

    @slot(lambda can: can.writes)
    def write_chunk(self, writer: Writer, data: memoryview) -> None:
        writer.write(data)

    @slot(lambda can: can.writes)
    def flush_writer(self, writer: Writer) -> None:
        writer.flush()

    @slot(lambda can: can.writes)
    def prepare_writer(self, writer: Writer) -> None:
        writer.prepare()

    @slot(lambda can: can.writes)
    def commit_writer(self, writer: Writer) -> Entry | None:
        return writer.commit()

    @slot(lambda can: can.writes)
    def abort_writer(self, writer: Writer) -> None:
        writer.abort()

    @slot(lambda can: can.is_durable)
    def sync_writer(self, writer: Writer) -> None:
        self._publishing.require("durable_write", "promise that a write is on stable storage")
        writer.sync()


class DraftWriter(StagedWriter):
    """Sees to it that the directories made for a file last only if the file does."""

    draft: Draft

    def __init__(
        self, draft: Draft, path: str, options: WriteOptions, directories: Directories
    ) -> None:
        super().__init__(draft, options)
        self._path = path
        self._directories = directories
        directories.open_writers[id(self)] = path

    @property
    def upload(self) -> Upload | None:
        return self.draft.upload

    def commit(self) -> Entry | None:
        entry = super().commit()
        self._directories.open_writers.pop(id(self), None)
        self._directories.keep_parents(self._path)
        return entry

    def abort(self) -> None:
        self._directories.open_writers.pop(id(self), None)
        super().abort()
        self._directories.drop_parents(self._path)


class AppendingWriter:
    """Holds the new bytes, and publishes them after whatever the file holds at that moment."""

    def __init__(self, writing: Writing, path: str, options: WriteOptions) -> None:
        self._writing = writing
        self._path = path
        self._options = options._replace(append=False, size=None)
        self._new = new_spool()
        self._entry: Entry | None = None
        self._is_current = False

    def write(self, data: memoryview) -> None:
        self._new.write(data)
        self._is_current = False

    def flush(self) -> None:
        """Nothing can be passed on before the bytes' place in the file is known."""

    def prepare(self) -> None:
        self._new.flush()

    def sync(self) -> None:
        self._publish(durable=True)

    def commit(self) -> Entry | None:
        self._publish(self._options.durable)
        self.abort()
        return self._entry

    def abort(self) -> None:
        with contextlib.suppress(OSError):
            self._new.close()

    def _publish(self, durable: bool) -> None:
        if self._is_current:
            return
        size, reads_left = self._new.tell(), DAMAGED_READS
        for attempt in range(APPEND_ATTEMPTS):
            base = self._base()
            try:
                is_news = size or not base or self._options.attributes
                self._entry = self._append(base, size, durable) if is_news else base
                break
            except (SourceChangedError, FileExistsError) as error:
                if self._options.exclusive or self._options.if_version is not None:
                    raise
                if marks(error).after_retry and self._may_have_landed(base, size):
                    raise os_error(
                        errno.EIO,
                        "The reply to an append was lost while others were appending. "
                        "The file seems to hold the bytes: check before appending them again",
                    ) from error
                retry.pause(min(attempt, 4) - 2)
            except DamagedError:
                if not (reads_left := reads_left - 1):
                    raise
        else:
            raise SourceChangedError("Other writers kept changing the file: nothing was appended")
        if self._options.if_version is not None:
            entry = self._entry or self._writing.listing.stat_file(self._path)
            self._options = self._options._replace(if_version=entry.version)
        self._options = self._options._replace(exclusive=False)
        self._new.seek(0)
        self._new.truncate()
        self._is_current = True

    def _base(self) -> Entry | None:
        try:
            base = self._writing.listing.stat_file(self._path)
        except FileNotFoundError:
            base = None
        if base and base.is_dir:
            raise os_error(errno.EISDIR)
        if base and self._options.exclusive:
            raise os_error(errno.EEXIST)
        if self._options.if_version not in (None, base and base.version):
            raise SourceChangedError
        return base

    def _append(self, base: Entry | None, size: int, durable: bool) -> Entry | None:
        options = onto(self._writing.native, base, self._options)
        options = options._replace(size=size + (base.size if base else 0), durable=durable)
        options = options._replace(amends=base is not None)
        if base and base.attributes and options.attributes is None:
            options = options._replace(attributes=base.attributes._replace(mtime_ns=None))
        self._new.seek(0)
        return write_whole(self._writing.writer(self._path, options, base), self._new, size)

    def _may_have_landed(self, base: Entry | None, size: int) -> bool:
        """Say whether the file holds the new bytes just where they were to go."""
        reading, start = self._writing.reading, base.size if base else 0
        for _ in range(APPEND_ATTEMPTS):
            reader = reading.open_reader(self._path)
            self._new.seek(0)
            try:
                return all(
                    reading.read_at(reader, start + at, min(COPY_CHUNK, size - at))
                    == self._new.read(COPY_CHUNK)
                    for at in range(0, size, COPY_CHUNK)
                )
            except SourceChangedError:
                continue
            finally:
                reading.close_reader(reader)
        return True
