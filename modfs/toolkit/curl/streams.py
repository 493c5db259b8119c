"""A reply whose body arrives only as fast as it is read."""

from __future__ import annotations

import time
from collections.abc import Callable

import pycurl

from modfs.toolkit.curl.errors import Peer
from modfs.toolkit.curl.handles import Bundle
from modfs.toolkit.curl.messages import Options, Request, parse_head


class Stream:
    """One thread uses it at a time, in the process that opened it."""

    version: str
    status: int
    headers: dict[str, str]
    """Named in lower case. Each character stands for one byte."""

    def __init__(
        self, bundle: Bundle, release: Callable[[], None], patience: float, peer: Peer
    ) -> None:
        self._bundle = bundle
        [self._handle] = bundle.handles(1)
        self._give_back: Callable[[], None] | None = release
        self._patience = patience
        self._peer = peer
        self._lines: list[bytes] = []
        self._body = bytearray()
        self._outcome: tuple[int, str] | None = None
        self.cookies: list[str] = []
        """In libcurl's form, if an option has started its cookie engine."""

    def start(self, request: Request, options: Options) -> Stream:
        curl = self._handle.curl
        self._handle.begin(request, 0)
        for option, value in options:
            curl.setopt(option, value)
        # Built-in callbacks run no Python code, in which libcurl could swallow a Ctrl-C.
        curl.setopt(pycurl.HEADERFUNCTION, self._lines.append)
        curl.setopt(pycurl.WRITEFUNCTION, self._body.extend)
        self._bundle.multi.add_handle(curl)
        try:
            self._receive(1)
            status_line, self.headers, is_whole = parse_head(self._lines, "latin-1")
            if not is_whole:
                raise self._peer.interrupted()
        except BaseException:
            self.close()
            raise
        if self._give_back is not None:
            self.cookies = curl.getinfo(pycurl.INFO_COOKIELIST)
        self.version, status = status_line.split()[:2]
        self.status = int(status[:3])
        return self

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
        give_back, self._give_back = self._give_back, None
        if give_back is not None:
            self._bundle.multi.remove_handle(self._handle.curl)
            self._handle.curl.setopt(pycurl.COOKIELIST, "ALL")
            self._handle.reset()
            give_back()

    def _receive(self, length: int) -> None:
        multi, progress, heard = self._bundle.multi, -1, 0.0
        while len(self._body) < length and self._outcome is None:
            if progress >= 0 and multi.timeout():
                try:
                    self._bundle.wait(heard)
                except OSError:
                    self.close()
                    raise
            if not multi.perform()[1]:
                _, _, failed = multi.info_read()
                self._outcome = (failed[0][1], failed[0][2]) if failed else (pycurl.E_OK, "")
                self.cookies = self._handle.curl.getinfo(pycurl.INFO_COOKIELIST)
                self._release()
            elif (received := len(self._body) + len(self._lines)) != progress:
                progress, heard = received, time.monotonic()
            elif time.monotonic() > heard + self._patience:
                self._outcome = (pycurl.E_OPERATION_TIMEDOUT, "")
                self._release()
        if len(self._body) < length and self._outcome and self._outcome[0] != pycurl.E_OK:
            raise self._peer.failure(*self._outcome)
