"""Reading a file by ranges, from a server that tells its versions apart."""

from __future__ import annotations

import errno
from collections.abc import Generator
from contextlib import closing

from modfs.plugin import SourceChangedError, os_error
from modfs.toolkit.curl import Stream
from modfs.toolkit.web import content_range
from modfs_http.client import Client
from modfs_http.entries import Stamp
from modfs_http.failures import cut_short, status_error

_SKIPPED_AT_ONCE = 2**20


class RangedFile:
    def __init__(self, client: Client, url: str, final_url: str, stamp: Stamp) -> None:
        self._client = client
        self._url = url
        self._final_url = final_url
        self._stamp = stamp

    def read(self, offset: int, length: int) -> bytes:
        return b"".join(self.pieces(offset, length, length))

    def pieces(self, offset: int, length: int, step: int) -> Generator[bytes, None, None]:
        end = offset + length
        while offset < end:  # A server may send less than was asked.
            with closing(self._request((offset, end - 1))) as response:
                stop = min(end, self._advance(response, offset))
                for start in range(offset, stop, step):
                    yield _read_exactly(response, min(step, stop - start))
            offset = stop

    def close(self) -> None:
        """Nothing stays open between reads."""

    def _request(self, span: tuple[int, int]) -> Stream:
        if self._final_url != self._url:
            _, response = self._client.get(self._final_url, span)
            if not 400 <= response.status < 429:
                return response
            response.close()  # A redirect's signature expires, and the first URL gives a new one.
        self._final_url, response = self._client.get(self._url, span)
        return response

    def _advance(self, response: Stream, offset: int) -> int:
        """Check a reply and read it up to `offset`. Give the offset at which it ends."""
        if response.status in (404, 410, 416):
            raise SourceChangedError
        if response.status not in (200, 206):
            raise status_error(response.status)
        if not self._stamp.matches(Stamp.of(response)):
            raise SourceChangedError
        first, last = 0, self._stamp.size - 1
        if response.status == 206 or "content-range" in response.headers:
            span = content_range(response.headers)
            if span is None or not span[0] <= offset <= span[1]:
                raise os_error(errno.EPROTO, "The server sent another range than was asked")
            first, last, _ = span
            if response.length not in (None, last + 1 - first):
                raise os_error(errno.EPROTO, "The reply's length contradicts its range")
        for position in range(first, offset, _SKIPPED_AT_ONCE):
            _read_exactly(response, min(_SKIPPED_AT_ONCE, offset - position))
        return last + 1


def _read_exactly(response: Stream, length: int) -> bytes:
    data = response.read(length)
    if len(data) < length:
        raise cut_short()
    return data
