"""A stream written as an upload in parts: in parallel, and in bounded memory."""

from __future__ import annotations

import errno
import io
from collections import deque
from typing import BinaryIO

from modfs.errors import os_error
from modfs.host import threads
from modfs.host.derived.drafts import Draft
from modfs.host.derived.publishing import SPOOL_IN_MEMORY
from modfs.plugin import DeclinedError, Entry, Origin, Part, Upload, WriteOptions
from modfs.toolkit.checksums import crc32
from modfs.toolkit.parts import stream_part_size

BYTES_IN_FLIGHT = 48 * 2**20
KEPT_WHEN_PREPARED = 256 * 2**10
"""A file up to this size waits for its transaction in memory, and a larger one in the store."""


class PartsDraft(Draft):
    def _begin(self) -> None:
        self._expected = self._options.size or 0
        self._upload: Upload | None = None
        self._stored: list[Part] = []
        self._sending: deque[threads.Task[Part]] = deque()
        self._offset = 0
        self._spare: list[BinaryIO] = []
        """Buffers whose parts are stored. Fresh pages would cost as much as filling them."""
        self._new_part()

    def _new_part(self) -> None:
        self._index = len(self._stored) + len(self._sending)
        self._capacity = stream_part_size(self._native.part_limits, self._expected, self._index)
        self._buffer: BinaryIO = io.BytesIO()
        self._filled = 0
        self._crc32 = 0

    @property
    def upload(self) -> Upload | None:
        return self._upload

    def write(self, data: memoryview) -> None:
        while data:
            # A full part waits for the next byte, so a file of exactly one part is one request.
            if self._filled == self._capacity:
                self._send()
            piece, data = (
                data[: self._capacity - self._filled],
                data[self._capacity - self._filled :],
            )
            if not self._filled and self._capacity > SPOOL_IN_MEMORY:
                import tempfile

                self._buffer = tempfile.TemporaryFile()  # noqa: SIM115
            elif not self._filled and self._spare:
                self._buffer = self._spare.pop()
            self._filled += self._buffer.write(piece)
            self._crc32 = crc32(piece, self._crc32)

    def flush(self) -> None:
        while self._sending and self._sending[0].done:
            self._collect()

    def prepare(self) -> None:
        if self._upload is not None or self._filled > KEPT_WHEN_PREPARED:
            self._finish_parts()

    def commit(self, durable: bool) -> Entry | None:
        if self._upload is None and self._native.has("write"):
            self._buffer.seek(0)
            options = self._options._replace(size=self._filled, crc32=self._crc32, durable=durable)
            return self._publishing.write(self._path, self._buffer, options)
        self._finish_parts()
        upload = self._begun()
        upload = upload._replace(options=upload.options._replace(durable=durable))
        entry = self._publishing.complete_upload(upload, self._stored)
        self._upload = None
        return entry

    def release(self) -> None:
        upload, self._upload = self._upload, None
        # A part that lands after the abort would stay in the store, and be billed.
        threads.stop(self._sending)
        self._sending.clear()
        self._spare.clear()
        self._buffer = io.BytesIO()
        if upload is not None:
            self._native.table["abort_upload"](upload)

    def reopen(self, base: Entry, options: WriteOptions) -> None:
        if self._stored:
            super().reopen(base, options)
        else:  # The whole file is still here.
            self._options = options
            self._buffer.seek(self._filled)

    def start_from(self, base: Entry) -> None:
        """Let the store copy the whole parts, and read back only the rest."""
        self._expected = max(self._expected, base.size)
        self._new_part()
        size = self._capacity
        parts = [Part(index + 1, index * size, size) for index in range(base.size // size)]
        if parts and self._native.has("copy_part"):
            self._options = self._options._replace(copies_parts=True)
            upload, origin = self._begun(), Origin(self._native.authority, base)

            def copy(part: Part) -> Part:
                return self._publishing.copy_part(upload, part, origin)

            try:
                self._stored = list(threads.map_ordered(copy, parts, self._native.overlap))
            except DeclinedError:
                self._stored = []
            self._offset = len(self._stored) * size
            self._new_part()
        self._read_back(base, self._offset, self.write)

    def _begun(self) -> Upload:
        if self._upload is None:
            upload_id = self._publishing.begin_admitted_upload(self._path, self._options)
            self._upload = Upload(self._path, upload_id, self._options)
        return self._upload

    def _send(self) -> None:
        if self._index >= self._native.part_limits.max_count:
            raise os_error(errno.EFBIG, "The file is larger than this store can hold")
        upload = self._begun()
        width = max(1, min(self._native.overlap, max(2, BYTES_IN_FLIGHT // self._capacity)))
        self.flush()
        while len(self._sending) >= width:
            self._collect()
        part = Part(self._index + 1, self._offset, self._filled, self._crc32)
        self._sending.append(threads.submit(self._store, upload, part, self._buffer))
        self._offset += self._filled
        self._new_part()

    def _store(self, upload: Upload, part: Part, buffer: BinaryIO) -> Part:
        buffer.truncate(part.size)
        buffer.seek(0)
        try:
            return self._publishing.upload_part(upload, part, buffer)
        finally:
            if isinstance(buffer, io.BytesIO) and not buffer.closed:
                buffer.seek(0)
                self._spare.append(buffer)
            else:
                buffer.close()

    def _collect(self) -> None:
        self._stored.append(self._sending[0].result())
        self._sending.popleft()

    def _finish_parts(self) -> None:
        if self._filled or not self._index:
            self._send()
        while self._sending:
            self._collect()
        self._spare.clear()
