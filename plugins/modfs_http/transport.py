"""One GET on libcurl, whose body arrives only as fast as it is read."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Iterable
from typing import Any

import pycurl

from modfs_http.failures import curl_error, cut_short

_MOST_IDLE_CONNECTIONS = 64


class Connection:
    """libcurl's handles, which keep sockets open between requests. One thread uses it at a time."""

    def __init__(self) -> None:
        self.multi = pycurl.CurlMulti()
        self.easy = pycurl.Curl()
        _connections.add(self)


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _abandon_connections() -> None:
    """Keep a forked child from ever freeing the handles: that would end the parent's sessions."""
    if _connections:
        import ctypes

        for connection in _connections:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
        _connections.clear()


os.register_at_fork(after_in_child=_abandon_connections)


class Pool:
    def __init__(self) -> None:
        self._idle: list[Connection] = []

    def take(self) -> Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return Connection()

    def give_back(self, connection: Connection) -> None:
        if len(self._idle) < _MOST_IDLE_CONNECTIONS:
            self._idle.append(connection)

    def close(self) -> None:
        self._idle.clear()


class Response:
    """A reply whose status and headers have arrived. The caller closes it."""

    def __init__(self, pool: Pool, options: Iterable[tuple[int, Any]], timeout: float) -> None:
        self._pool = pool
        self._timeout = timeout
        self._lines: list[bytes] = []
        self._body = bytearray()
        self._outcome: tuple[int, str] | None = None
        connection = pool.take()
        easy = connection.easy
        for option, value in options:
            easy.setopt(option, value)
        # Built-in callbacks run no Python code, in which libcurl would swallow a Ctrl-C.
        easy.setopt(pycurl.HEADERFUNCTION, self._lines.append)
        easy.setopt(pycurl.WRITEFUNCTION, self._body.extend)
        connection.multi.add_handle(easy)
        self._connection: Connection | None = connection
        self.cookies: list[str] = []
        try:
            self._receive(1)
        except BaseException:
            self.close()
            raise
        if self._connection is not None:
            self.cookies = easy.getinfo(pycurl.INFO_COOKIELIST)
        self.version, self.status, self.headers = _parse_head(self._lines)

    @property
    def is_chunked(self) -> bool:
        return "chunked" in self.headers.get("transfer-encoding", "").lower()

    @property
    def length(self) -> int | None:
        text = self.headers.get("content-length", "").partition(",")[0]
        return int(text) if text.isdecimal() and not self.is_chunked else None

    @property
    def marks_its_end(self) -> bool:
        """False if the body ends by closing the connection, which is how a cut looks too."""
        return self.length is not None or self.is_chunked or not self.version.startswith("HTTP/1")

    def read(self, length: int) -> bytes:
        """Give `length` bytes, or fewer at the end of the body. A failure consumes nothing."""
        self._receive(length)
        with memoryview(self._body) as view:
            data = view[:length].tobytes()
        del self._body[: len(data)]
        return data

    def close(self) -> None:
        self._outcome = (pycurl.E_RECV_ERROR, "")
        self._release()
        self._body.clear()

    def _release(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.multi.remove_handle(connection.easy)
            connection.easy.setopt(pycurl.COOKIELIST, "ALL")
            connection.easy.reset()
            self._pool.give_back(connection)

    def _receive(self, length: int) -> None:
        progress, deadline = -1, 0.0
        while len(self._body) < length and self._outcome is None:
            assert self._connection is not None
            multi = self._connection.multi
            if progress >= 0:
                due = multi.timeout()
                multi.select(min(due / 1000, 0.25) if due >= 0 else 0.25)
            if not multi.perform()[1]:
                _, _, failed = multi.info_read()
                self._outcome = (failed[0][1], failed[0][2]) if failed else (pycurl.E_OK, "")
                self.cookies = self._connection.easy.getinfo(pycurl.INFO_COOKIELIST)
                self._release()
            elif (received := len(self._body) + len(self._lines)) != progress:
                progress, deadline = received, time.monotonic() + self._timeout
            elif time.monotonic() > deadline:
                self._outcome = (pycurl.E_OPERATION_TIMEDOUT, "")
                self._release()
        if len(self._body) < length and self._outcome and self._outcome[0] != pycurl.E_OK:
            raise curl_error(*self._outcome)


def _parse_head(lines: list[bytes]) -> tuple[str, int, dict[str, str]]:
    """Read the last head. A proxy's and any interim ones come before it, and trailers after."""
    start = max(index for index, line in enumerate(lines) if line.startswith(b"HTTP/"))
    version, status = lines[start].decode("latin-1").split()[:2]
    headers: dict[str, str] = {}
    for line in lines[start + 1 :]:
        if not line.strip():
            return version, int(status[:3]), headers
        name, _, value = line.partition(b":")
        headers[name.decode("latin-1").lower()] = value.strip().decode("latin-1")
    raise cut_short()
