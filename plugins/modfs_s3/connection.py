"""One libcurl handle with its kept-alive connection, serving one request at a time.

Options stay on the handle between requests, and only those that differ are set again.
"""

from __future__ import annotations

import errno
import io
import math
import os
import threading
import time
from collections.abc import Mapping
from typing import cast

import pycurl

from modfs.plugin import os_error, retryable
from modfs_s3.addressing import Address
from modfs_s3.settings import Settings, proxy_for
from modfs_s3.transport import (
    METHODS,
    Request,
    Response,
    Stream,
    interrupted,
    timed_out,
    unreachable,
    untrusted,
)

WAKING_DESCRIPTORS = 2
"""What libcurl opens beside the sockets, for each handle or bundle that it drives."""
_BUFFER_SIZE = 256 * 2**10
_COARSE_SECONDS = 10
_UNREACHABLE = {
    pycurl.E_COULDNT_CONNECT: ("the connection failed", errno.ECONNREFUSED),
    pycurl.E_COULDNT_RESOLVE_HOST: ("unknown host", errno.EHOSTUNREACH),
    pycurl.E_COULDNT_RESOLVE_PROXY: ("unknown proxy host", errno.EHOSTUNREACH),
    pycurl.E_SSL_CONNECT_ERROR: ("the TLS handshake failed", errno.ECONNABORTED),
}
_UNTRUSTED = frozenset({pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_SSL_CACERT_BADFILE})
_MISCONFIGURED = frozenset({pycurl.E_UNSUPPORTED_PROTOCOL, pycurl.E_URL_MALFORMAT})


class Connection:
    descriptors = 1 + WAKING_DESCRIPTORS

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._header_lines: list[bytes] = []
        self._address: Address | None = None
        self._method = ""
        self._patience = 0.0
        self._watched = False
        self._body: bytes | Stream | None = None
        self._content = io.BytesIO()
        self._filler: _Filler | None = None
        self.curl = curl = pycurl.Curl()
        curl.setopt(pycurl.NOSIGNAL, 1)
        curl.setopt(pycurl.PATH_AS_IS, 1)
        curl.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
        curl.setopt(pycurl.HTTP_CONTENT_DECODING, 0)
        curl.setopt(pycurl.TCP_KEEPALIVE, 1)
        curl.setopt(pycurl.USERAGENT, "modfs")
        curl.setopt(pycurl.BUFFERSIZE, _BUFFER_SIZE)
        curl.setopt(pycurl.UPLOAD_BUFFERSIZE, _BUFFER_SIZE)
        curl.setopt(pycurl.CONNECTTIMEOUT_MS, math.ceil(settings.connect_timeout * 1000))
        curl.setopt(pycurl.LOW_SPEED_LIMIT, 1)
        curl.setopt(pycurl.HEADERFUNCTION, self._header_lines.append)

    def exchange(
        self,
        request: Request,
        address: Address,
        url: str,
        headers: Mapping[str, str],
        patience: float,
    ) -> Response:
        """Send a request. If this raises, the connection must be closed."""
        self.begin(request, address, url, headers, patience)
        try:
            self.curl.perform()
        except pycurl.error as error:
            if isinstance(request.body, Stream) and request.body.failure:
                raise request.body.failure from None
            if not (self._filler and self._filler.overflowed):
                raise _translate(error, self.curl.getinfo(pycurl.OS_ERRNO), address.host) from None
        return self.finish()

    def begin(
        self,
        request: Request,
        address: Address,
        url: str,
        headers: Mapping[str, str],
        patience: float,
    ) -> None:
        curl, body = self.curl, request.body
        if address is not self._address:
            self._aim_at(address)
        self._set_waiting(patience)
        curl.setopt(pycurl.URL, url)
        # libcurl drops "name:" together with its own header of that name, and sends "name;" empty.
        lines = [f"{name}: {value}" if value else f"{name};" for name, value in headers.items()]
        lines.append("accept:")
        if body is None:
            self._set_method(METHODS[request.operation])
        else:
            self._set_body(METHODS[request.operation], body)
            lines.append("expect:")
            if "content-type" not in headers:
                lines.append("content-type:")
        curl.setopt(pycurl.HTTPHEADER, lines)
        self._header_lines.clear()
        self._body = body
        self._content = content = io.BytesIO()
        self._filler = filler = (
            None if request.into is None else _Filler(request.into, self._header_lines, content)
        )
        curl.setopt(pycurl.WRITEFUNCTION, filler.write if filler else content.write)

    def finish(self) -> Response:
        content, filler, body = self._content, self._filler, self._body
        status = self.curl.getinfo(pycurl.RESPONSE_CODE)
        response = Response(
            status, _parse(self._header_lines), content.getvalue(), filler.size if filler else 0
        )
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

    def _aim_at(self, address: Address) -> None:
        proxy = proxy_for(address.origin) or ""
        self.curl.setopt(pycurl.PROXY, os.fsencode(proxy))
        self.curl.setopt(pycurl.NOPROXY, "")
        if address.origin.startswith("https") or proxy.startswith("https"):
            import certifi

            # pycurl's wheels bring their own OpenSSL, which knows no system store.
            bundle = os.fsencode(self._settings.ca_bundle or certifi.where())
            self.curl.setopt(pycurl.CAINFO, bundle)
            self.curl.setopt(pycurl.PROXY_CAINFO, bundle)
            self.curl.unsetopt(pycurl.CAPATH)
        self._address = address

    def _set_waiting(self, patience: float) -> None:
        if patience != self._patience:
            self.curl.setopt(pycurl.LOW_SPEED_TIME, math.ceil(patience))
            self._patience = patience
        # A Python callback costs too much for every request. But Ctrl-C is handled only while
        # Python code runs, and libcurl's own watch lags by its averaging of the speed.
        watched = (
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

    def _set_body(self, method: str, body: bytes | Stream) -> None:
        curl = self.curl
        if method != self._method:
            self._set_method(method)
        if isinstance(body, Stream):
            body.rewind()
            curl.setopt(pycurl.UPLOAD, 1)
            curl.setopt(pycurl.INFILESIZE_LARGE, len(body))
            curl.setopt(pycurl.READFUNCTION, lambda limit: _read_or_abort(body, limit))
        else:
            curl.setopt(pycurl.POSTFIELDS, body)

    def _forget(self, body: bytes | Stream) -> None:
        if isinstance(body, Stream):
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


def _read_or_abort(body: Stream, limit: int) -> bytes | int:
    try:
        return body.read(limit)
    except BaseException:
        return pycurl.READFUNC_ABORT


def _parse(lines: list[bytes]) -> dict[str, str]:
    """Give the last reply's headers. A proxy's reply or an interim one may come before."""
    headers = {}
    for line in b"".join(lines).decode(errors="replace").rpartition("\nHTTP/")[2].split("\n"):
        name, colon, value = line.partition(":")
        if colon:
            headers[name.lower()] = value.strip()
    return headers


def _translate(error: pycurl.error, os_code: int, host: str) -> OSError:
    code, detail = cast("tuple[int, str]", error.args)
    if code in (pycurl.E_OPERATION_TIMEDOUT, pycurl.E_ABORTED_BY_CALLBACK):
        return timed_out(host)
    if os_code in (errno.EMFILE, errno.ENFILE):
        return retryable(os_error(os_code))
    if code == pycurl.E_OUT_OF_MEMORY:  # Also its word for lacking the waking descriptors.
        return retryable(os_error(errno.EMFILE, "Too many open files, or too little memory"))
    if code in _UNREACHABLE:
        return unreachable(host, *_UNREACHABLE[code])
    if code in _UNTRUSTED:
        return untrusted(host, detail)
    if code in _MISCONFIGURED:
        cure = "check endpoint_url and the proxy settings"
        return os_error(errno.EPROTO, f"Cannot speak HTTP with {host}; {cure}")
    return interrupted(host, detail)
