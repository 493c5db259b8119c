"""Receiving a body in the caller's buffer."""

from __future__ import annotations

import io

from modfs.toolkit.curl.messages import Drain

_NO_BUFFER = memoryview(b"")
_STOP = 0
"""libcurl ends a transfer whose callback takes fewer bytes than it was given."""


class Filler:
    """Puts a successful reply's body in `buffer`, and an error's in `other`."""

    def __init__(
        self, buffer: memoryview, drain: Drain | None, header_lines: list[bytes], other: io.BytesIO
    ) -> None:
        self._buffer = buffer
        self._drain = drain
        self._header_lines = header_lines
        self._other = other
        self._limit = len(buffer) if drain is None else drain.limit
        self._drained = self._filled = 0
        self._room = 0
        """How far the buffer may be filled with no further thought."""
        self.overflowed = False
        self.failure: BaseException | None = None
        """What the drain raised."""

    def write(self, chunk: memoryview) -> int | None:
        # This runs for every 16 KiB, holding the lock that the other downloads wait for.
        start = self._filled
        end = start + len(chunk)
        if end > self._room:
            return self._write_slowly(chunk)
        self._buffer[start:end] = chunk
        self._filled = end
        return None

    def finish(self) -> int:
        """Give the body's length, and let go of the caller's objects."""
        if self._filled and not self.overflowed:
            self._empty()
        self._buffer, self._drain = _NO_BUFFER, None
        return self._drained + self._filled

    def _write_slowly(self, chunk: memoryview) -> int | None:
        if not self._room and not self._succeeded():
            return self._other.write(chunk)
        if self._drained + self._filled + len(chunk) > self._limit:
            self._filled += len(chunk)
            self.overflowed = True
            return _STOP
        taken, capacity = 0, len(self._buffer)
        try:
            while taken < len(chunk):
                if self._filled == capacity:
                    self._empty()
                count = min(len(chunk) - taken, capacity - self._filled)
                self._buffer[self._filled : self._filled + count] = chunk[taken : taken + count]
                self._filled += count
                taken += count
        except BaseException as error:
            self.failure = error
            return _STOP
        self._room = min(capacity, self._limit - self._drained)
        return None

    def _empty(self) -> None:
        if self._drain is not None:
            self._drain.sink(self._drain.offset + self._drained, self._buffer[: self._filled])
            self._drained += self._filled
            self._filled = 0

    def _succeeded(self) -> bool:
        statuses = [line for line in self._header_lines if line.startswith(b"HTTP/")]
        return statuses[-1].split()[1].startswith(b"2")
