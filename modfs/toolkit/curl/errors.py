"""libcurl's failures as `OSError`s.

The words are ours, because libcurl's may quote a signed URL or a proxy's password.
"""

from __future__ import annotations

import errno
from typing import NamedTuple

import pycurl

from modfs.plugin import os_error, retryable

_E_HTTP2, _E_HTTP2_STREAM = 16, 92
_UNREACHABLE = {
    pycurl.E_COULDNT_CONNECT: ("the connection failed", errno.ECONNREFUSED),
    pycurl.E_COULDNT_RESOLVE_HOST: ("unknown host", errno.EHOSTUNREACH),
    pycurl.E_COULDNT_RESOLVE_PROXY: ("unknown proxy host", errno.EHOSTUNREACH),
}
_INTERRUPTED = {
    pycurl.E_PARTIAL_FILE: "the reply was cut short",
    pycurl.E_GOT_NOTHING: "it closed without a reply",
    pycurl.E_SEND_ERROR: "it was lost",
    pycurl.E_RECV_ERROR: "it was lost",
    pycurl.E_FTP_WEIRD_SERVER_REPLY: "the reply is malformed",
    _E_HTTP2: "HTTP/2 failed",
    _E_HTTP2_STREAM: "the HTTP/2 stream was cut short",
}
_LASTING = {
    pycurl.E_URL_MALFORMAT: (errno.EINVAL, "The URL is malformed"),
    pycurl.E_UNSUPPORTED_PROTOCOL: (errno.EPROTO, "The reply is not HTTP"),
}


class Peer(NamedTuple):
    """The other end as messages name it, and the settings to which they point."""

    name: str = "the server"
    address_setting: str = "the address"
    ca_setting: str = "ca_bundle"

    def unreachable(self, cause: str, code: int = errno.ECONNREFUSED) -> OSError:
        cure = f"check {self.address_setting}, the proxy settings and the network"
        return retryable(os_error(code, f"Cannot reach {self.name} ({cause}); {cure}"))

    def timed_out(self) -> OSError:
        return self.unreachable("no answer in time", errno.ETIMEDOUT)

    def interrupted(self, cause: str = _INTERRUPTED[pycurl.E_PARTIAL_FILE]) -> OSError:
        message = f"The connection to {self.name} broke ({cause})"
        return retryable(os_error(errno.ECONNRESET, message))

    def untrusted(self, cause: str) -> OSError:
        cure = f"if it has a private authority, name that certificate in {self.ca_setting}"
        message = f"Cannot verify {self.name}: its TLS certificate is not trusted ({cause}); {cure}"
        return os_error(errno.EPROTO, message)

    def failure(self, code: int, detail: str, os_code: int = 0) -> OSError:
        """Give the error for one of libcurl's codes."""
        if code in (pycurl.E_OPERATION_TIMEDOUT, pycurl.E_ABORTED_BY_CALLBACK):
            return self.timed_out()
        if os_code in (errno.EMFILE, errno.ENFILE):
            return retryable(os_error(os_code))
        if code == pycurl.E_OUT_OF_MEMORY:  # Also its word for lacking the waking descriptors.
            return retryable(os_error(errno.EMFILE, "Too many open files, or too little memory"))
        if code in _UNREACHABLE:
            return self.unreachable(*_UNREACHABLE[code])
        if code == pycurl.E_PEER_FAILED_VERIFICATION:
            return self.untrusted(detail)
        if code == pycurl.E_SSL_CACERT_BADFILE:
            return os_error(errno.EINVAL, "The CA bundle holds no usable certificate")
        if code == pycurl.E_SSL_CONNECT_ERROR:
            message = f"The TLS handshake with {self.name} failed ({detail})"
            error = os_error(errno.EPROTO, f"{message}; check {self.address_setting}")
            return error if "alert" in detail or "version" in detail else retryable(error)
        if code in _LASTING:
            number, what = _LASTING[code]
            return os_error(number, f"{what}; check {self.address_setting} and the proxy settings")
        return self.interrupted(_INTERRUPTED.get(code, f"libcurl error {code}"))
