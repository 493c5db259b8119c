"""Uploads to Google Cloud Storage, which shows an object only once its last byte has come."""

from __future__ import annotations

import base64
import contextlib
import errno
import hashlib
import itertools
import json
import secrets
from typing import Any, NamedTuple

from modfs.plugin import Attributes, WriteOptions, os_error, retryable
from modfs.toolkit import objects, retry
from modfs_gcs.client import GcsClient, Reply

CHUNK_SIZE = 8 * 2**20
FORMAT = objects.MetadataFormat()
HEADER_FIELDS = {
    "cache-control": "cacheControl",
    "content-disposition": "contentDisposition",
    "content-encoding": "contentEncoding",
    "content-language": "contentLanguage",
    "content-type": "contentType",
}

_UPLOADS = "upload/storage/v1/b/{}/o"
INCOMPLETE = 308
# What a new generation would lose. With uniform access, an object has no `acl`.
_SETTINGS = ("acl", "contexts", "customTime", "storageClass")


class Target(NamedTuple):
    """An object about to be written."""

    bucket: str
    path: str
    options: WriteOptions
    settings: tuple[tuple[str, Any], ...] = ()
    kms_key: str | None = None

    def amending(self, current: Any, attributes: Attributes | None) -> Target:
        """Give the target with all that is attached to the object's `current` resource."""
        return self._replace(
            options=objects.amended(self.options, attributes),
            settings=tuple((field, current[field]) for field in _SETTINGS if current.get(field)),
            # An object names the version of its key, and a write takes only the key.
            kms_key=(current.get("kmsKeyName") or "").partition("/cryptoKeyVersions/")[0] or None,
        )

    def resource(self) -> dict[str, Any]:
        given = objects.headers_for(self.path, self.options)
        fields = {field: given[name] for name, field in HEADER_FIELDS.items() if name in given}
        metadata = FORMAT.metadata_for(self.path, self.options)
        return {"name": self.path, "metadata": metadata, **fields, **dict(self.settings)}

    def precondition(self) -> str | None:
        if self.options.exclusive:
            return "0"
        version = self.options.if_version
        if version is not None and not is_generation(version):
            raise objects.lost_race(self.options)
        return version


def is_generation(version: str) -> bool:
    """As a condition, 0 would mean "absent"."""
    return version.isascii() and version.isdigit() and 0 < int(version) < 2**63


def upload_whole(client: GcsClient, target: Target, data: bytes) -> Any:
    """Store an object in one request, and give its resource."""
    md5 = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
    resource = json.dumps(target.resource() | {"md5Hash": md5})
    boundary = secrets.token_hex(16)
    head = (
        f"--{boundary}\r\nContent-Type: application/json\r\n\r\n{resource}\r\n"
        f"--{boundary}\r\nContent-Type: {_content_type(target)}\r\n\r\n"
    )
    body = b"".join((head.encode(), data, f"\r\n--{boundary}--".encode()))
    headers = {"Content-Type": f"multipart/related; boundary={boundary}"}
    return _send_checked(client, "POST", _url(client, target, "multipart"), body, headers).json()


def begin_session(client: GcsClient, target: Target) -> str:
    url, resource = _url(client, target, "resumable"), json.dumps(target.resource()).encode()
    reply = client.send("POST", url, resource, {"Content-Type": "application/json"})
    return reply.headers["Location"]


def bytes_held(reply: Reply) -> int:
    held = reply.headers.get("Range")
    return int(held.rpartition("-")[2]) + 1 if held else 0


def _url(client: GcsClient, target: Target, kind: str) -> str:
    return client.url(
        _UPLOADS,
        target.bucket,
        uploadType=kind,
        ifGenerationMatch=target.precondition(),
        kmsKeyName=target.kms_key,
    )


def _content_type(target: Target) -> str:
    kind = objects.headers_for(target.path, target.options)["content-type"]
    return kind if kind.isprintable() else "application/octet-stream"


def _send_checked(
    client: GcsClient, method: str, url: str, body: bytes, headers: dict[str, str]
) -> Reply:
    try:
        return client.send(method, url, body, headers)
    except OSError as error:
        damaged = error.errno == errno.EINVAL and "MD5" in str(error)
        raise retryable(error) if damaged else error from None


class Stream:
    """An object of any length, sent a chunk at a time. A short one takes a single request."""

    def __init__(self, client: GcsClient, target: Target) -> None:
        self.target = target
        self._client = client
        self._session: str | None = None
        self._pending = bytearray()
        self._stored = 0
        self._md5 = hashlib.md5(usedforsecurity=False)

    def write(self, data: memoryview) -> None:
        self._md5.update(data)
        while data:
            if len(self._pending) == CHUNK_SIZE:
                self._send_pending(last=False)
            room = CHUNK_SIZE - len(self._pending)
            self._pending += data[:room]
            data = data[room:]

    def commit(self) -> Any:
        """Publish the object, and give its resource."""
        return self._send_pending(last=True)

    def abort(self) -> None:
        session, self._session = self._session, None
        self._pending.clear()
        if session is not None:
            # An unfinished session shows nowhere, costs nothing and expires in a week.
            with contextlib.suppress(OSError):
                self._client.send("DELETE", session)

    def _send_pending(self, *, last: bool) -> Any:
        """The host cannot replay a stream, so a chunk that fails is continued here."""
        attempts = itertools.count()
        return retry.repeat(lambda: self._attempt(last=last, resuming=next(attempts) > 0))

    def _attempt(self, *, last: bool, resuming: bool) -> Any:
        if self._session is None:
            if last:
                data = bytes(self._pending)
                return upload_whole(self._client, self.target, data)
            self._session = begin_session(self._client, self.target)
        elif resuming and (resource := self._put(b"", {"Content-Range": "bytes */*"})):
            return resource
        while self._pending or last:
            start, end = self._stored, self._stored + len(self._pending)
            span = f"{start}-{end - 1}" if self._pending else "*"
            headers = {"Content-Range": f"bytes {span}/{end if last else '*'}"}
            if last:
                headers["X-Goog-Hash"] = f"md5={base64.b64encode(self._md5.digest()).decode()}"
            if resource := self._put(bytes(self._pending), headers):
                return resource
            if self._stored == start:
                raise retryable(os_error(errno.EIO, "The server kept none of the bytes sent"))
            if not last:
                # What the server left is topped up, since chunks must be multiples of 256 KiB.
                break
        return None

    def _put(self, data: bytes, headers: dict[str, str]) -> Any:
        """Give the finished object's resource, or else drop what the server now holds."""
        assert self._session is not None
        try:
            reply = self._client.send("PUT", self._session, data, headers, accept=(INCOMPLETE,))
        except FileNotFoundError:
            raise os_error(errno.EIO, "The upload has expired") from None
        if reply.status != INCOMPLETE:
            self._session = None
            return reply.json()
        stored = bytes_held(reply)
        if not 0 <= stored - self._stored <= len(self._pending):
            raise os_error(errno.EIO, "The server lost track of the upload")
        del self._pending[: stored - self._stored]
        self._stored = stored
        return None
