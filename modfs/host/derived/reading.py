"""Reading one version of a file, with every length that the plugin returns checked."""

from __future__ import annotations

import errno
from collections.abc import Callable, Sequence
from typing import Any

from modfs.errors import SourceChangedError, os_error
from modfs.host.derived.listing import Listing
from modfs.host.derived.native import Native, slot
from modfs.plugin import UNKNOWN_SIZE, Entry, Reader, Sink

STREAM_CHUNK = 8 * 2**20
WHOLE_FILE_ATTEMPTS = 8
"""A file that is replaced while it is read whole is read again, this many times in all."""


class Reading:
    def __init__(self, native: Native, listing: Listing) -> None:
        self._native = native
        self._table = native.table
        self._listing = listing
        self._fetch = native.table.get("read_at", self._read_and_compare)

    def _open(self, operation: Callable[[str], Any], path: str) -> Any:
        if path[-1:] in ("", "/"):
            self._listing.refuse_directory_name(path)
        try:
            return operation(path)
        except FileNotFoundError:
            if self._listing.is_directory(path):
                raise os_error(errno.EISDIR) from None
            raise

    @slot(derivable=True)
    def open_reader(self, path: str) -> Reader:
        if "open_reader" in self._table:
            reader = self._open(self._table["open_reader"], path)
            if not isinstance(reader, Reader):
                raise self._native.broke("open_reader", "must give a Reader")
        else:
            reader = Reader(self._open(self._listing.stat_file, path))
            # Zero is also the size of an entry that forgot its size, and would be copied as empty.
            if not (reader.entry.size or reader.entry.is_dir) and self._read_first_byte(reader):
                raise self._native.broke("stat", "gave size 0 for a file that holds bytes")
        if self._native.checked_entry("open_reader", reader.entry, path).is_dir:
            self.close_reader(reader)
            raise os_error(errno.EISDIR)
        return reader

    @slot()
    def open_revision(self, path: str, version_id: str) -> Reader:
        self._listing.refuse_directory_name(path)
        reader = self._table["open_revision"](path, version_id)
        if not isinstance(reader, Reader):
            raise self._native.broke("open_revision", "must give a Reader")
        self._native.checked_entry("open_revision", reader.entry, path)
        return reader

    @slot(derivable=True)
    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        size = reader.entry.size
        if size != UNKNOWN_SIZE:
            length = min(length, size - offset)
        if length <= 0:
            return b""
        try:
            data = self._fetch(reader, offset, length)
        except FileNotFoundError:
            raise SourceChangedError("The file was removed while it was being read") from None
        if type(data) is not bytes:
            data = self._as_bytes(data)
        if len(data) != length:
            self._judge_length(reader, offset, length, len(data))
        return data

    @slot(derivable=True)
    def read_into(self, reader: Reader, offset: int, buffer: memoryview) -> int:
        if "read_into" not in self._table:
            data = self.read_at(reader, offset, len(buffer))
            buffer[: len(data)] = data
            return len(data)
        if reader.entry.size != UNKNOWN_SIZE:
            buffer = buffer[: max(0, reader.entry.size - offset)]
        if not buffer:
            return 0
        try:
            count: int = self._table["read_into"](reader, offset, buffer)
        except FileNotFoundError:
            raise SourceChangedError("The file was removed while it was being read") from None
        if count != len(buffer):
            self._judge_length(reader, offset, len(buffer), count)
        return count

    @slot()
    def stream_range(
        self, reader: Reader, offset: int, length: int, buffer: memoryview, sink: Sink
    ) -> None:
        """The range lies inside the file. After a retry the pieces start again at `offset`."""
        reached = offset
        failure: Exception | None = None

        def checked(at: int, data: memoryview) -> None:
            nonlocal reached, failure
            try:
                if at not in (offset, reached) or at + len(data) > offset + length:
                    raise self._native.broke("stream_range", f"gave a stray piece at offset {at}")
                sink(at, data)
            except Exception as error:  # It is not this store's, to retry or to explain.
                failure = error
                raise os_error(errno.ECANCELED) from None
            reached = at + len(data)

        try:
            self._table["stream_range"](reader, offset, length, buffer, checked)
        except FileNotFoundError:
            raise SourceChangedError("The file was removed while it was being read") from None
        except OSError:
            if failure is None:
                raise
        if failure is not None:
            raise failure
        if reached != offset + length:
            self._judge_length(reader, offset, length, reached - offset)

    @slot(derivable=True)
    def close_reader(self, reader: Reader) -> None:
        self._native.optional("close_reader")(reader)

    @slot(lambda can: "read" in can.operations)
    def read_live(self, path: str, offset: int, length: int) -> bytes:
        read = self._table.get("read_live") or self._table["read"]
        return self._as_bytes(read(path, offset, length))

    @slot(derivable=True)
    def part_sizes(self, entry: Entry) -> Sequence[int] | None:
        sizes: Sequence[int] | None = self._native.optional("part_sizes")(entry)
        return sizes if sizes and sum(sizes) == entry.size else None

    @slot(derivable=True)
    def read_file(self, path: str) -> tuple[Entry, bytes]:
        if "read_file" in self._table:
            entry, data = self._open(self._table["read_file"], path)
            if type(data) is not bytes:
                data = self._as_bytes(data)
            if entry.size == UNKNOWN_SIZE:
                entry = entry._replace(size=len(data))
            elif len(data) != entry.size:
                raise self._native.broke("read_file", f"gave {len(data)} of {entry.size} bytes")
            return entry, data
        for _ in range(WHOLE_FILE_ATTEMPTS - 1):
            try:
                return self._read_through_reader(path)
            except SourceChangedError:
                continue
        return self._read_through_reader(path)

    @slot()
    def read_files(self, paths: Sequence[str]) -> Sequence[tuple[Entry, bytes] | None]:
        files = self._table["read_files"](paths)
        if len(files) != len(paths):
            raise self._native.broke("read_files", "must give one answer for each path")
        return [
            file if file and file[0].path == path and file[0].size == len(file[1]) else None
            for path, file in zip(paths, files, strict=True)
        ]

    @slot(derivable=True)
    def open_region(self, path: str) -> memoryview:
        if "open_region" not in self._table:
            return memoryview(self.read_file(path)[1])
        region = self._open(self._table["open_region"], path)
        if not isinstance(region, memoryview):
            raise self._native.broke("open_region", "must give a memoryview")
        return region if region.readonly else region.toreadonly()

    @slot(derivable=True)
    def close_region(self, region: memoryview) -> None:
        self._native.optional("close_region")(region)

    def _read_through_reader(self, path: str) -> tuple[Entry, bytes]:
        reader = self.open_reader(path)
        try:
            if reader.entry.size != UNKNOWN_SIZE:
                return reader.entry, self.read_at(reader, 0, reader.entry.size)
            chunks = [self.read_at(reader, 0, STREAM_CHUNK)]
            while len(chunks[-1]) == STREAM_CHUNK:
                chunks.append(self.read_at(reader, len(chunks) * STREAM_CHUNK, STREAM_CHUNK))
        finally:
            self.close_reader(reader)
        data = b"".join(chunks)
        return reader.entry._replace(size=len(data)), data

    def _read_and_compare(self, reader: Reader, offset: int, length: int) -> Any:
        """Plain `read` knows no versions: the bytes count only if the file is still the same."""
        then = reader.entry
        data = self._table["read"](then.path, offset, length)
        now = self._listing.stat_file(then.path)
        if (now.version, now.size, now.mtime_ns) != (then.version, then.size, then.mtime_ns):
            raise SourceChangedError
        return data

    def _read_first_byte(self, reader: Reader) -> Any:
        try:
            return self._read_and_compare(reader, 0, 1)
        except OSError:  # It changed since, or the store refuses a range of an empty file.
            return b""

    def _as_bytes(self, data: Any) -> bytes:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise self._native.broke("read", f"gave {type(data).__name__} instead of bytes")
        return bytes(data)

    def _judge_length(self, reader: Reader, offset: int, asked: int, given: int) -> None:
        if reader.entry.size != UNKNOWN_SIZE or given > asked:
            raise self._native.broke("read", f"gave {given} bytes for {asked} at offset {offset}")
