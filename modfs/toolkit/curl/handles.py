"""libcurl's handles with their kept-alive connections. One thread uses each at a time.

Options stay on the handle between requests, and only those that differ are set again.
"""

from __future__ import annotations

import io
import math
import threading
import time
from collections.abc import Sequence
from typing import cast

import pycurl

from modfs.toolkit.curl.errors import Peer
from modfs.toolkit.curl.messages import Body, Options, Request, Response, parse_head

_WAKING_DESCRIPTORS = 2
"""What libcurl opens beside the sockets, for each handle or bundle that it drives."""
_BUFFER_SIZE = 256 * 2**10
_COARSE_SECONDS = 10
# `select` cannot watch a descriptor above 1023, so such a socket is served at intervals.
_SHORTEST_WAIT_SECONDS = 0.001
_LONGEST_WAIT_SECONDS = 0.02


class Handle:
    """Serves one request at a time."""

    descriptors = 1 + _WAKING_DESCRIPTORS

    def __init__(self, options: Options) -> None:
        self._options = options
        self.header_lines: list[bytes] = []
        self._body: bytes | Body | None = None
        self._content = io.BytesIO()
        self._filler: _Filler | None = None
        self.curl = pycurl.Curl()
        self.reset()

    def reset(self) -> None:
        """Forget the options of the last request, and keep the connection."""
        self._method, self._patience, self._watched = "", 0.0, False
        curl = self.curl
        curl.reset()
        curl.setopt(pycurl.NOSIGNAL, 1)
        curl.setopt(pycurl.PATH_AS_IS, 1)
        curl.setopt(pycurl.HTTP_CONTENT_DECODING, 0)
        curl.setopt(pycurl.TCP_KEEPALIVE, 1)
        curl.setopt(pycurl.USERAGENT, "modfs")
        curl.setopt(pycurl.BUFFERSIZE, _BUFFER_SIZE)
        curl.setopt(pycurl.UPLOAD_BUFFERSIZE, _BUFFER_SIZE)
        curl.setopt(pycurl.LOW_SPEED_LIMIT, 1)
        curl.setopt(pycurl.HEADERFUNCTION, self.header_lines.append)
        for option, value in self._options:
            if value is None:
                curl.unsetopt(option)
            else:
                curl.setopt(option, value)

    def exchange(self, request: Request, patience: float, peer: Peer) -> Response:
        """Send a request. If this raises, the handle must be closed."""
        self.begin(request, patience)
        try:
            self.curl.perform()
        except pycurl.error as error:
            if isinstance(request.body, Body) and request.body.failure:
                raise request.body.failure from None
            if not (self._filler and self._filler.overflowed):
                code, detail = cast("tuple[int, str]", error.args)
                raise peer.failure(code, detail, self.curl.getinfo(pycurl.OS_ERRNO)) from None
        return self.finish()

    def begin(self, request: Request, patience: float) -> None:
        """With a `patience` of 0, watching for silence is left to the caller."""
        curl, (method, url, headers, body, _) = self.curl, request
        self._set_waiting(patience)
        curl.setopt(pycurl.URL, url)
        # libcurl drops "name:" together with its own header of that name, and sends "name;" empty.
        lines = [f"{name}: {value}" if value else f"{name};" for name, value in headers.items()]
        lines.append("accept:")
        if body is None:
            self._set_method(method)
        else:
            self._set_body(method, body)
            lines.append("expect:")
            if "content-type" not in headers:
                lines.append("content-type:")
        curl.setopt(pycurl.HTTPHEADER, [line.encode() for line in lines])
        self.header_lines.clear()
        self._body = body
        self._content = content = io.BytesIO()
        self._filler = filler = (
            None if request.into is None else _Filler(request.into, self.header_lines, content)
        )
        curl.setopt(pycurl.WRITEFUNCTION, filler.write if filler else content.write)

    def finish(self) -> Response:
        content, filler, body = self._content, self._filler, self._body
        status = self.curl.getinfo(pycurl.RESPONSE_CODE)
        headers = parse_head(self.header_lines, "utf-8")[1]
        response = Response(status, headers, content.getvalue(), filler.size if filler else 0)
        # An idle handle must not keep the caller's buffers alive.
        content.close()
        if filler:
            filler.buffer = _NO_BUFFER
        if body:
            self._forget(body)
            self._body = None
        return response

    def close(self) -> None:
        self.curl.close()

    def _set_waiting(self, patience: float) -> None:
        if patience != self._patience:
            self.curl.setopt(pycurl.LOW_SPEED_TIME, math.ceil(patience))
            self._patience = patience
        # A Python callback costs too much for every request. But Ctrl-C is handled only while
        # Python code runs, and libcurl's own watch lags by its averaging of the speed.
        watched = patience > 0 and (
            patience < _COARSE_SECONDS or threading.get_ident() == threading.main_thread().ident
        )
        if watched:
            self.curl.setopt(pycurl.XFERINFOFUNCTION, _Watchdog(patience))
        if watched != self._watched:
            self.curl.setopt(pycurl.NOPROGRESS, not watched)
            self._watched = watched

    def _set_method(self, method: str) -> None:
        if method != self._method:
            self.curl.setopt(pycurl.HTTPGET, 1)
            self.curl.setopt(pycurl.NOBODY, method == "HEAD")
            self.curl.setopt(pycurl.CUSTOMREQUEST, method)
            self._method = method

    def _set_body(self, method: str, body: bytes | Body) -> None:
        curl = self.curl
        if method != self._method:
            self._set_method(method)
        if isinstance(body, Body):
            body.rewind()
            curl.setopt(pycurl.UPLOAD, 1)
            curl.setopt(pycurl.INFILESIZE_LARGE, len(body))
            curl.setopt(pycurl.READFUNCTION, lambda limit: _read_or_abort(body, limit))
        else:
            curl.setopt(pycurl.POSTFIELDS, body)

    def _forget(self, body: bytes | Body) -> None:
        if isinstance(body, Body):
            self.curl.unsetopt(pycurl.READFUNCTION)
            self.curl.setopt(pycurl.UPLOAD, 0)
        else:
            self.curl.setopt(pycurl.POSTFIELDS, b"")


_NO_BUFFER = memoryview(b"")


class _Filler:
    """Puts a successful reply's body in the caller's buffer, and an error's in `other`."""

    __slots__ = ("_header_lines", "_other", "buffer", "overflowed", "size")

    def __init__(self, buffer: memoryview, header_lines: list[bytes], other: io.BytesIO) -> None:
        self.buffer = buffer
        self.size = 0
        self.overflowed = False
        self._header_lines = header_lines
        self._other = other

    def write(self, chunk: bytes) -> int | None:
        start = self.size
        if not start and not self._succeeded():
            return self._other.write(chunk)
        self.size = end = start + len(chunk)
        try:
            self.buffer[start:end] = chunk
        except ValueError:
            self.overflowed = True
            return 0
        return None

    def _succeeded(self) -> bool:
        statuses = [line for line in self._header_lines if line.startswith(b"HTTP/")]
        return statuses[-1].split()[1].startswith(b"2")


class _Watchdog:
    """libcurl's progress callback, called at least every second. It ends a silent request."""

    __slots__ = ("_deadline", "_patience", "_progress")

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._progress: tuple[int, ...] = ()
        self._deadline = 0.0

    def __call__(self, *progress: int) -> bool:
        if progress == self._progress:
            return time.monotonic() > self._deadline
        self._progress = progress
        self._deadline = time.monotonic() + self._patience
        return False


def _read_or_abort(body: Body, limit: int) -> bytes | int:
    try:
        return body.read(limit)
    except BaseException:
        return pycurl.READFUNC_ABORT


class Bundle:
    """Handles that are driven together, which costs far less than a thread for each."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._handles: list[Handle] = []
        self.multi = pycurl.CurlMulti()
        self.uses = 0

    @property
    def descriptors(self) -> int:
        return len(self._handles) + _WAKING_DESCRIPTORS

    def handles(self, count: int) -> list[Handle]:
        while len(self._handles) < count:
            self._handles.append(Handle(self._options))
            # A redirected download keeps a connection to each of its hosts.
            self.multi.setopt(pycurl.M_MAXCONNECTS, max(len(self._handles), 4))
        return self._handles[:count]

    def exchange(self, requests: Sequence[Request], patience: float) -> list[Response | None]:
        """Give None for a request that got no whole reply. If this raises, close the bundle."""
        multi, handles = self.multi, self.handles(len(requests))
        for handle, request in zip(handles, requests, strict=True):
            handle.begin(request, patience)
            multi.add_handle(handle.curl)
        started = time.monotonic()
        while multi.perform()[1]:
            self.wait(started)
        answered = set(multi.info_read()[1])
        for handle in handles:
            multi.remove_handle(handle.curl)
        responses = [(handle.curl, handle.finish()) for handle in handles]
        return [response if curl in answered else None for curl, response in responses]

    def wait(self, started: float) -> None:
        """Wait a moment for any socket."""
        now = time.monotonic()
        if self.multi.select(_LONGEST_WAIT_SECONDS) <= 0:
            # It returns at once if it can watch no socket. Look less often as time goes by.
            wait = min(_SHORTEST_WAIT_SECONDS + (now - started) / 16, _LONGEST_WAIT_SECONDS)
            time.sleep(max(now + wait - time.monotonic(), 0))

    def close(self) -> None:
        for handle in self._handles:
            handle.close()
        self.multi.close()
