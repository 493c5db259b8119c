"""The narrow interface between S3's semantics and whatever sends the requests."""

from __future__ import annotations

import errno
import re
from collections.abc import Mapping
from typing import BinaryIO, NamedTuple, Protocol
from urllib.parse import quote

from modfs.plugin import os_error, retryable

METHODS = {
    "AbortMultipartUpload": "DELETE",
    "CompleteMultipartUpload": "POST",
    "CopyObject": "PUT",
    "CreateMultipartUpload": "POST",
    "DeleteObject": "DELETE",
    "DeleteObjects": "POST",
    "GetBucketOwnershipControls": "GET",
    "GetObject": "GET",
    "HeadBucket": "HEAD",
    "HeadObject": "HEAD",
    "ListObjectsV2": "GET",
    "ListParts": "GET",
    "PutObject": "PUT",
    "UploadPart": "PUT",
    "UploadPartCopy": "PUT",
}

CHUNK_SIZE = 2**20
_NEEDS_NO_QUOTING = re.compile(r"[A-Za-z0-9_.~/-]*").fullmatch


class Stream:
    """A body that is read from its source while it is sent."""

    def __init__(self, source: BinaryIO, size: int) -> None:
        self._source = source
        self._start = source.tell()
        self._size = self._left = size
        self.sha256: str | None = None
        self.failure: BaseException | None = None
        """What the source raised, which HTTP libraries would hide behind an error of their own."""

    def __len__(self) -> int:
        return self._size

    def rewind(self) -> None:
        self._source.seek(self._start)
        self._left = self._size

    def read(self, limit: int = CHUNK_SIZE) -> bytes:
        if not self._left:
            return b""
        try:
            chunk = self._source.read(min(limit, self._left))
            if not chunk:
                raise source_ended_early()
        except BaseException as error:
            self.failure = error
            raise
        self._left -= len(chunk)
        return chunk


class Request(NamedTuple):
    """One request to the transport's bucket."""

    operation: str
    key: str | None
    """None addresses the bucket itself."""
    headers: Mapping[str, str]
    """Named in lower case."""
    query: str = ""
    """Made by `query_string`."""
    body: bytes | Stream | None = None
    into: memoryview | None = None
    """Takes the body of a successful reply, in place of `Response.body`."""


class Response(NamedTuple):
    """The store's whole reply, whatever its status."""

    status: int
    headers: Mapping[str, str]
    """Named in lower case."""
    body: bytes
    received: int = 0
    """The bytes meant for `Request.into`. If they exceed it, the reply was abandoned there."""


class Transport(Protocol):
    """Addresses, signs and sends requests, from any number of threads."""

    def send(self, request: Request, patience: float) -> Response:
        """Give the whole reply, or raise `OSError`. `patience` is in seconds of silence."""

    def close(self) -> None:
        """Release the connections."""


def quote_key(key: str) -> str:
    return key if _NEEDS_NO_QUOTING(key) else quote(key)


def query_string(parameters: Mapping[str, str | int]) -> str:
    """Give the query in the canonical form in which it is signed."""
    pairs = sorted(parameters.items())
    return "&".join(f"{name}={quote(str(value), safe='')}" for name, value in pairs)


def source_ended_early() -> OSError:
    return os_error(errno.EIO, "The source ended before its stated size")


def unreachable(host: str, cause: str, code: int = errno.ECONNREFUSED) -> OSError:
    cure = "check endpoint_url, the proxy settings and the network"
    return retryable(os_error(code, f"Cannot reach {host} ({cause}); {cure}"))


def timed_out(host: str) -> OSError:
    return unreachable(host, "no answer in time", errno.ETIMEDOUT)


def interrupted(host: str, cause: str) -> OSError:
    return retryable(os_error(errno.ECONNRESET, f"The connection to {host} broke ({cause})"))


def untrusted(host: str, cause: str) -> OSError:
    cure = "if it has a private authority, name that certificate in ca_bundle or AWS_CA_BUNDLE"
    return os_error(errno.EPROTO, f"Cannot verify the TLS certificate of {host} ({cause}); {cure}")
