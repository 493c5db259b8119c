"""The errors for what servers answer and libcurl reports.

The words are ours, because a server's or libcurl's may quote a signed URL or a proxy's password.
"""

from __future__ import annotations

import errno
from http.client import responses

import pycurl

from modfs.plugin import os_error, retryable

_PASSING = {
    pycurl.E_COULDNT_CONNECT: (errno.ECONNREFUSED, "Cannot connect to the server or its proxy"),
    pycurl.E_OPERATION_TIMEDOUT: (errno.ETIMEDOUT, "The server did not answer within `timeout`"),
    pycurl.E_PARTIAL_FILE: (errno.ECONNRESET, "The reply was cut short"),
    pycurl.E_GOT_NOTHING: (errno.ECONNRESET, "The server closed the connection without a reply"),
    pycurl.E_SEND_ERROR: (errno.ECONNRESET, "The connection was lost"),
    pycurl.E_RECV_ERROR: (errno.ECONNRESET, "The connection was lost"),
    16: (errno.ECONNRESET, "The HTTP/2 connection failed"),
    92: (errno.ECONNRESET, "The HTTP/2 stream was cut short"),
}
_LASTING = {
    pycurl.E_COULDNT_RESOLVE_HOST: (errno.EHOSTUNREACH, "Cannot find the host by its name"),
    pycurl.E_COULDNT_RESOLVE_PROXY: (errno.EHOSTUNREACH, "Cannot find the proxy by its name"),
    pycurl.E_URL_MALFORMAT: (errno.EINVAL, "The URL is malformed"),
    pycurl.E_UNSUPPORTED_PROTOCOL: (errno.EPROTO, "The reply is not HTTP"),
    pycurl.E_FTP_WEIRD_SERVER_REPLY: (errno.EPROTO, "The reply is malformed"),
    pycurl.E_SSL_CACERT_BADFILE: (errno.EINVAL, "The CA bundle holds no usable certificate"),
}


def curl_error(code: int, detail: str) -> OSError:
    if code in _PASSING:
        return retryable(os_error(*_PASSING[code]))
    if code == pycurl.E_PEER_FAILED_VERIFICATION:
        return os_error(
            errno.EPROTO,
            f"The server's certificate is not trusted ({detail}). For a private CA set `ca_bundle`",
        )
    if code == pycurl.E_SSL_CONNECT_ERROR:
        error = os_error(errno.EPROTO, f"The TLS handshake failed ({detail})")
        return error if "alert" in detail or "version" in detail else retryable(error)
    return os_error(*_LASTING.get(code, (errno.EIO, f"The request failed: libcurl error {code}")))


def status_error(status: int) -> OSError:
    message = f"The server answered {status} {responses.get(status, '')}".rstrip()
    if status in (404, 410):
        return os_error(errno.ENOENT, message)
    if status in (401, 403):
        return os_error(errno.EACCES, f"{message}: credentials are missing, wrong or expired")
    if status in (407, 451):
        return os_error(errno.EACCES, message)
    error = os_error(errno.ENAMETOOLONG if status == 414 else errno.EIO, message)
    if status in (408, 425, 429, 500, 502, 503, 504):
        return retryable(error, throttled=status in (429, 503))
    return error


def cut_short() -> OSError:
    return curl_error(pycurl.E_PARTIAL_FILE, "")
