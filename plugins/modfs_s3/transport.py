"""The narrow interface between S3's semantics and whatever sends the requests."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple, Protocol
from urllib.parse import quote

from modfs.toolkit import curl

METHODS = {
    "AbortMultipartUpload": "DELETE",
    "CompleteMultipartUpload": "POST",
    "CopyObject": "PUT",
    "CreateBucket": "PUT",
    "CreateMultipartUpload": "POST",
    "DeleteBucket": "DELETE",
    "DeleteObject": "DELETE",
    "DeleteObjects": "POST",
    "GetBucketOwnershipControls": "GET",
    "GetBucketVersioning": "GET",
    "GetObject": "GET",
    "HeadBucket": "HEAD",
    "HeadObject": "HEAD",
    "ListBuckets": "GET",
    "ListObjectVersions": "GET",
    "ListObjectsV2": "GET",
    "ListParts": "GET",
    "PutObject": "PUT",
    "UploadPart": "PUT",
    "UploadPartCopy": "PUT",
}

CHUNK_SIZE = 2**20
_NEEDS_NO_QUOTING = re.compile(r"[A-Za-z0-9_.~/-]*").fullmatch


class Stream(curl.Body):
    sha256: str | None = None
    """The hash by which it is signed, if it is."""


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
    drain: curl.Drain | None = None
    """For the direct transport only."""


class Transport(Protocol):
    """Addresses, signs and sends requests, from any number of threads."""

    def send(self, request: Request, patience: float) -> curl.Response:
        """Give the whole reply, or raise `OSError`. `patience` is in seconds of silence."""

    def close(self) -> None:
        """Release the connections."""


def quote_key(key: str) -> str:
    return key if _NEEDS_NO_QUOTING(key) else quote(key)


def query_string(parameters: Mapping[str, str | int]) -> str:
    """Give the query in the canonical form in which it is signed."""
    pairs = sorted(parameters.items())
    return "&".join(f"{name}={quote(str(value), safe='')}" for name, value in pairs)


def peer(host: str) -> curl.Peer:
    return curl.Peer(host, "endpoint_url", "ca_bundle or AWS_CA_BUNDLE")
