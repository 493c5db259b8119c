"""Requests and replies."""

from __future__ import annotations

import errno
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from modfs.plugin import Sink, os_error

Options: TypeAlias = Sequence[tuple[int, Any]]
"""Arguments for pycurl's `setopt`."""


class Body:
    """The next `size` bytes of a source, which are read while they are sent."""

    def __init__(self, source: BinaryIO, size: int) -> None:
        self._source = source
        self._start = source.tell()
        self._size = self._left = size
        self.failure: BaseException | None = None
        """What the source raised, which HTTP libraries would hide behind an error of their own."""

    def __len__(self) -> int:
        return self._size

    def rewind(self) -> None:
        self._source.seek(self._start)
        self._left = self._size

    def read(self, limit: int = 2**20) -> bytes:
        if not self._left:
            return b""
        try:
            chunk = self._source.read(min(limit, self._left))
            if not chunk:
                raise os_error(errno.EIO, "The source ended before its stated size")
        except BaseException as error:
            self.failure = error
            raise
        self._left -= len(chunk)
        return chunk


class Drain(NamedTuple):
    """Empties `Request.into` each time that it is full, and at the end of the reply."""

    sink: Sink
    offset: int
    """What `sink` is told of the body's first byte."""
    limit: int
    """The most bytes that are wanted."""


class Request(NamedTuple):
    """Sent as given: the path is not normalised, no redirect is followed, nothing is decoded."""

    method: str
    url: str
    headers: Mapping[str, str]
    """With a body, `content-type` must be named in lower case."""
    body: bytes | Body | None = None
    into: memoryview | None = None
    """Takes the body of a successful reply, in place of `Response.body`."""
    drain: Drain | None = None
    once: bool = False
    """Use a new connection. libcurl sends a request again if a used one ends with no reply."""


class Response(NamedTuple):
    """A whole reply, whatever its status."""

    status: int
    headers: Mapping[str, str]
    """Named in lower case."""
    body: bytes
    received: int = 0
    """The bytes meant for `Request.into`. Past its room, or the drain's limit, the reply ends."""


def parse_head(lines: list[bytes], encoding: str) -> tuple[str, dict[str, str], bool]:
    """Give the last head's status line and headers, and whether it is whole.

    A proxy's head and interim ones come before it, and trailers after.
    """
    text = b"".join(lines).decode(encoding, "replace")
    status, *rest = text[text.rfind("\nHTTP/") + 1 :].split("\n")
    headers: dict[str, str] = {}
    for line in rest[:-1]:
        name, colon, value = line.partition(":")
        if colon:
            headers[name.lower()] = value.strip(" \t\r")
        elif not line.strip():
            return status, headers, True
    return status, headers, False
