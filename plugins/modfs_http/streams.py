"""Reading a file from whole replies, where ranges are ignored or could mix two versions."""

from __future__ import annotations

import tempfile
import threading
import zlib
from typing import IO

from modfs.plugin import UNKNOWN_SIZE, SourceChangedError
from modfs.toolkit.curl import Stream
from modfs_http.client import Client
from modfs_http.entries import Stamp
from modfs_http.failures import cut_short, status_error

KEPT_IN_MEMORY = 8 * 2**20
_CHUNK_SIZE = 2**20


class StreamedFile:
    """Reads in order come straight off the connection. Any other order fills a temporary file.

    When a reply breaks off, or bytes that have passed are wanted again, the file is fetched anew.
    Its start must then equal all that was received before.
    """

    def __init__(self, client: Client, url: str, response: Stream, confirm_end: bool) -> None:
        self._client = client
        self._url = url
        self._stamp = Stamp.of(response)
        self._confirm_end = confirm_end
        self._lock = threading.Lock()
        self._response: Stream | None = response
        self._received = 0
        self._crc32 = 0
        self._ended = False
        self._in_order = True
        self._kept: IO[bytes] | None = _new_spool()
        self._last_read = (0, b"")
        """Where the latest read began, and what it received before it failed."""

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            start, data = self._last_read
            self._last_read = (0, b"")
            if start != offset or len(data) > length:
                data = b""
            pieces = [data]
            try:
                self._read_into(pieces, offset + len(data), offset + length)
            except OSError:
                self._last_read = (offset, b"".join(pieces))
                raise
            return b"".join(pieces)

    def close(self) -> None:
        with self._lock:
            self._hang_up()
            self._forget()

    def _read_into(self, pieces: list[bytes], position: int, end: int) -> None:
        if position != self._received:
            self._in_order = False
        if position < self._received:
            if self._kept is None:
                self._fetch_again(keep=True)
            assert self._kept is not None
            self._kept.seek(position)
            pieces.append(self._kept.read(min(end, self._received) - position))
        while self._received < end and not self._ended:
            skipping = self._received < position
            data = self._next(min((position if skipping else end) - self._received, _CHUNK_SIZE))
            if not skipping:
                pieces.append(data)

    def _next(self, length: int) -> bytes:
        response = self._response or self._fetch_again(keep=False)
        try:
            data = response.read(length)
            if not data and self._stamp.size == UNKNOWN_SIZE:
                if self._confirm_end and not response.marks_its_end:
                    return self._look_past_end(length)
            elif not data and self._received < self._stamp.size:
                raise cut_short()
            return self._accept(data)
        except BaseException:
            self._hang_up()
            raise

    def _accept(self, data: bytes) -> bytes:
        if self._in_order and self._received + len(data) > KEPT_IN_MEMORY:
            self._forget()
        if self._kept is not None:
            self._kept.seek(self._received)
            self._kept.write(data)
        self._crc32 = zlib.crc32(data, self._crc32)
        self._received += len(data)
        self._ended = not data
        return data

    def _look_past_end(self, length: int) -> bytes:
        """A second reply either ends at the same place, or shows that the first one was cut."""
        response = self._request()
        is_same = self._pass_received(response, None)
        data = response.read(length)
        if data and not is_same:
            raise SourceChangedError(
                "The server marks no end of file and its replies differ, so a cut cannot be "
                "ruled out. Set `confirm_end = false` to accept that"
            )
        return self._accept(data)

    def _fetch_again(self, *, keep: bool) -> Stream:
        spool = _new_spool() if keep else None
        try:
            response = self._request()
            is_same = self._stamp.matches(Stamp.of(response))
            if not (is_same and self._pass_received(response, spool)):
                raise SourceChangedError
        except BaseException:
            self._hang_up()
            if spool is not None:
                spool.close()
            raise
        self._kept = spool or self._kept
        return response

    def _request(self) -> Stream:
        self._hang_up()
        _, self._response = self._client.get(self._url)
        if self._response.status in (404, 410):
            raise SourceChangedError
        if self._response.status not in (200, 203):
            raise status_error(self._response.status)
        return self._response

    def _pass_received(self, response: Stream, spool: IO[bytes] | None) -> bool:
        """Read up to where the earlier reply got, and say whether the bytes were the same."""
        crc32, remaining = 0, self._received
        while remaining:
            data = response.read(min(remaining, _CHUNK_SIZE))
            if not data:
                if response.marks_its_end:
                    raise SourceChangedError
                raise cut_short()
            if spool is not None:
                spool.write(data)
            crc32, remaining = zlib.crc32(data, crc32), remaining - len(data)
        return crc32 == self._crc32

    def _hang_up(self) -> None:
        response, self._response = self._response, None
        if response is not None:
            response.close()

    def _forget(self) -> None:
        kept, self._kept = self._kept, None
        if kept is not None:
            kept.close()


def _new_spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(KEPT_IN_MEMORY)
