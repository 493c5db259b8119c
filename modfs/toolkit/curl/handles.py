"""libcurl's handles with their kept-alive connections. One thread uses each at a time.

Options stay on the handle between requests, and only those that differ are set again.
"""

from __future__ import annotations

import errno
import io
import math
import threading
import time
from collections.abc import Sequence
from typing import cast

import pycurl

from modfs.plugin import os_error
from modfs.toolkit import retry
from modfs.toolkit.curl.errors import Peer
from modfs.toolkit.curl.filling import Filler
from modfs.toolkit.curl.messages import Body, Options, Request, Response, parse_head

_WAKING_DESCRIPTORS = 2
"""What libcurl opens beside the sockets, for each handle or bundle that it drives."""
_BUFFER_SIZE = 256 * 2**10
_LARGEST_IN_BUNDLE = 2**20
"""A longer download is given up, so that a batch of unknown sizes takes bounded memory."""
_COARSE_SECONDS = 10
_LINGER_SECONDS = 0.5
"""Cancelled work still waits this long for a reply, which says whether a write took effect."""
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
        self._filler: Filler | None = None
        self._watchdog: _Watchdog | None = None
        self.curl = pycurl.Curl()
        self.reset()

    def reset(self) -> None:
        """Forget the options of the last request, and keep the connection."""
        self._method, self._patience, self._watchdog = "", 0.0, None
        self._once = False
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
            if self._filler and self._filler.failure:
                raise self._filler.failure from None
            if self._watchdog and self._watchdog.is_cancelled:
                raise os_error(errno.ECANCELED) from None
            if not (self._filler and self._filler.overflowed):
                code, detail = cast("tuple[int, str]", error.args)
                raise peer.failure(code, detail, self.curl.getinfo(pycurl.OS_ERRNO)) from None
        return self.finish()

    def begin(self, request: Request, patience: float, is_alone: bool = True) -> None:
        """With a `patience` of 0, watching for silence is left to the caller."""
        curl, (method, url, headers, body, into, drain, once) = self.curl, request
        if once != self._once:
            curl.setopt(pycurl.FRESH_CONNECT, once)
            self._once = once
        self._set_waiting(patience, is_alone)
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
            None if into is None else Filler(into, drain, self.header_lines, content)
        )
        write = filler.write if filler else content.write
        curl.setopt(pycurl.WRITEFUNCTION, write, use_memoryview=True)

    def finish(self) -> Response:
        content, filler, body = self._content, self._filler, self._body
        status = self.curl.getinfo(pycurl.RESPONSE_CODE)
        headers = parse_head(self.header_lines, "utf-8")[1]
        response = Response(status, headers, content.getvalue(), filler.finish() if filler else 0)
        # An idle handle must not keep the caller's buffers alive.
        content.close()
        if body:
            self._forget(body)
            self._body = None
        return response

    def close(self) -> None:
        self.curl.close()

    def _set_waiting(self, patience: float, is_alone: bool) -> None:
        if patience != self._patience:
            self.curl.setopt(pycurl.LOW_SPEED_TIME, math.ceil(patience))
            self._patience = patience
        # A Python callback costs too much for every request. But Ctrl-C is handled only while
        # Python code runs, and libcurl's own watch lags by its averaging of the speed.
        watched = patience > 0 and (
            patience < _COARSE_SECONDS
            or (is_alone and retry.can_be_cancelled())
            or threading.get_ident() == threading.main_thread().ident
        )
        if watched != (self._watchdog is not None):
            self.curl.setopt(pycurl.NOPROGRESS, not watched)
        self._watchdog = _Watchdog(patience) if watched else None
        if self._watchdog is not None:
            self.curl.setopt(pycurl.XFERINFOFUNCTION, self._watchdog)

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


class _Watchdog:
    """libcurl's progress callback, called at least every second. It ends a silent request."""

    __slots__ = ("_heard", "_patience", "_progress", "is_cancelled")

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._progress: tuple[int, ...] = ()
        self._heard = 0.0
        self.is_cancelled = False

    def __call__(self, *progress: int) -> bool:
        if progress != self._progress:
            self._progress, self._heard = progress, time.monotonic()
            return False
        silence = time.monotonic() - self._heard
        self.is_cancelled = silence > _LINGER_SECONDS and retry.is_cancelled()
        return self.is_cancelled or silence > self._patience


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
            handle.begin(request, patience, is_alone=False)
            largest = _LARGEST_IN_BUNDLE if request.method == "GET" else 0
            handle.curl.setopt(pycurl.MAXFILESIZE_LARGE, largest)
            multi.add_handle(handle.curl)
        started = time.monotonic()
        while multi.perform()[1]:
            self.wait(started)
        answered = set(multi.info_read()[1])
        for handle in handles:
            multi.remove_handle(handle.curl)
            handle.curl.setopt(pycurl.MAXFILESIZE_LARGE, 0)
        responses = [(handle.curl, handle.finish()) for handle in handles]
        return [response if curl in answered else None for curl, response in responses]

    def wait(self, started: float) -> None:
        """Wait a moment for any socket, or raise if the work was cancelled."""
        now = time.monotonic()
        if now - started > _LINGER_SECONDS:
            retry.check_cancelled()
        if self.multi.select(_LONGEST_WAIT_SECONDS) <= 0:
            # It returns at once if it can watch no socket. Look less often as time goes by.
            wait = min(_SHORTEST_WAIT_SECONDS + (now - started) / 16, _LONGEST_WAIT_SECONDS)
            time.sleep(max(now + wait - time.monotonic(), 0))

    def close(self) -> None:
        for handle in self._handles:
            handle.close()
        self.multi.close()
