"""One bucket: its transport, the headers that options add, and what its store proved to accept."""

from __future__ import annotations

import errno
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from modfs.plugin import marks, os_error
from modfs.toolkit.curl import Response
from modfs.toolkit.paths import refuse_respelling
from modfs_s3.addressing import is_aws, is_directory_bucket, is_ordinary
from modfs_s3.documents import parse_listing
from modfs_s3.errors import explain, is_error_document, refusal_in
from modfs_s3.headers import OptionHeaders
from modfs_s3.metadata import has_opaque_etag
from modfs_s3.names import Names, check_key, is_odd
from modfs_s3.settings import Settings
from modfs_s3.traits import Traits
from modfs_s3.transport import Request, Transport, query_string

if TYPE_CHECKING:
    from modfs_s3.direct import DirectTransport

FIRST_ANSWER_SECONDS = 5
_PROBE_FIRST_SIZE = 2**20
"""A larger body trickles into the socket's buffers, which hides a dead endpoint for seconds."""
_SLOW_OPERATIONS = frozenset({"CompleteMultipartUpload", "CopyObject", "UploadPartCopy"})
"""The store moves a whole object or part before it answers these."""
_SLOW_OPERATION_FACTOR = 20


class Bucket:
    def __init__(
        self, name: str, settings: Settings, headers: OptionHeaders, *, direct: bool
    ) -> None:
        self.name = name
        self.settings = settings
        self.headers = headers
        self.direct = direct and is_ordinary(name, settings)
        self.on_aws = is_aws(settings)
        self.signs_content = (settings.endpoint_url or "").startswith("http:")
        self.traits = traits = Traits()
        if self.on_aws:
            traits.honours_conditions = True
        if has_opaque_etag(headers.creating) or is_directory_bucket(name):
            traits.etags_are_md5 = False
        if is_directory_bucket(name):
            traits.takes_md5 = traits.lists_partial_names = False
            traits.has_acls = traits.has_tags = False
        self.trial_lock = threading.Lock()
        self._names = Names(self.send, headers, self.error, self._keeps_paths)
        self._neighbours: dict[str, Bucket] = {}
        self._fetch_headers: Mapping[str, str] = {
            **headers.reading,
            "x-amz-checksum-mode": "ENABLED",
        }
        self._answered = False
        self._transport: Transport | None = None
        self._lock = threading.Lock()
        _buckets.add(self)

    def send(self, request: Request) -> Response:
        """Give the reply. A failure reported inside a 200 gets the status 500."""
        if request.key is not None:
            check_key(request.key)
        if request.operation not in _SLOW_OPERATIONS:
            return self._exchange(request)
        transport = self._transport or self._connect()
        response = transport.send(request, self.settings.timeout * _SLOW_OPERATION_FACTOR)
        return _with_true_status(response) if is_error_document(response.body) else response

    def send_together(self, requests: Sequence[Request | None]) -> list[Response | None]:
        """Give each successful reply, and None in every other place."""
        if not self.direct:
            return [None] * len(requests)
        responses: list[Response | None] = [None] * len(requests)
        wanted = {at: request for at, request in enumerate(requests) if request is not None}
        if wanted and not self._answered:  # One request finds a dead endpoint or the true region.
            at, request = wanted.popitem()
            responses[at] = self._exchange(request)
        transport = cast("DirectTransport", self._transport or self._connect())
        replies = transport.send_together(list(wanted.values()), self.settings.timeout)
        for at, reply in zip(wanted, replies, strict=True):
            responses[at] = reply
        return [reply if reply and reply.status in (200, 206) else None for reply in responses]

    def fetch_request(self, key: str) -> Request:
        self.check_name(key)
        return Request("GetObject", key, self._fetch_headers)

    def call(self, request: Request) -> Response:
        """Give a successful reply, or raise."""
        response = self.send(request)
        if response.status >= 300:
            raise self.error(response)
        return response

    def head(self, key: str) -> Mapping[str, str]:
        return self.fetch("HeadObject", key).headers

    def fetch(self, operation: str, key: str) -> Response:
        """HEAD or GET a whole object, with its checksums if the store has them."""
        self.check_name(key)
        headers, plain = self._fetch_headers, self.headers.reading
        response = self.send(Request(operation, key, headers))
        if response.status == 200:
            return response
        # Under KMS, a HEAD may tell checksums only to those who may decrypt the object.
        denied = response.status == 403 and operation == "HeadObject"
        if headers is not plain and (denied or refusal_in(response).may_concern_a_header):
            response = self.send(Request(operation, key, plain))
            if response.status in (200, 404) and not denied:
                self._fetch_headers = plain
            if response.status == 200:
                return response
        if operation == "HeadObject":
            raise self._head_error(key, response)
        raise self.error(response)

    def check_name(self, key: str) -> None:
        """Refuse a key that S3 cannot hold, or by which this store means another's object."""
        check_key(key)
        if not self.on_aws and is_odd(key):
            self._names.check_existing(key)

    def check_spelling(self, key: str) -> None:
        """Refuse a key that S3 cannot hold, or that this store would alter."""
        check_key(key)
        if not self.on_aws and not key.isprintable():
            refuse_respelling(self.server(), key)
        if not self.on_aws and is_odd(key):
            self._names.check_new(key)

    def check_new_name(self, key: str) -> None:
        """Refuse also a key whose write would destroy a file above it."""
        self.check_spelling(key)
        if not self.on_aws and "/" in key and self.server() and self.traits.has_folders:
            self._names.refuse_files_above(key)

    def refuse_folder(self, key: str, response: Response) -> None:
        """Explain a failed write. These stores call a clash an internal error, fit to retry."""
        if response.status == 500 and self.traits.has_folders:
            query = query_string({"list-type": 2, "max-keys": 1, "prefix": f"{key}/"})
            listing = self.call(Request("ListObjectsV2", None, self.headers.always, query))
            if parse_listing(listing.body)[0]:
                raise os_error(errno.EISDIR)

    def server(self) -> str:
        """Give the store's name for itself, at the cost of a request if it has had none."""
        if not self._answered:
            self._exchange(self._probe())
        return self.traits.server or ""

    def is_opaque(self, headers: Mapping[str, str]) -> bool:
        """Say whether a write with these headers is known to get an ETag that is no MD5."""
        return self.traits.etags_are_md5 is False or has_opaque_etag(headers)

    def neighbour(self, name: str) -> Bucket:
        """Give a bucket of the same store, as these credentials see it."""
        if name != self.name and name not in self._neighbours:
            self._neighbours[name] = Bucket(name, self.settings, self.headers, direct=self.direct)
        return self._neighbours.get(name, self)

    def error(self, response: Response) -> OSError:
        return explain(refusal_in(response), self.name, anonymous=self.settings.anonymous)

    def close(self) -> None:
        with self._lock:
            transport, self._transport = self._transport, None
        if transport is not None:
            transport.close()
        for neighbour in list(self._neighbours.values()):
            neighbour.close()

    def _exchange(self, request: Request) -> Response:
        transport = self._transport or self._connect()
        if not self._answered and len(request.body or b"") > _PROBE_FIRST_SIZE:
            self._exchange(self._probe())
        if self._answered:
            return transport.send(request, self.settings.timeout)
        # A dead endpoint has to fail soon, and a store that is merely slow at this request must
        # not. A HEAD, which costs any store little, tells the two apart.
        patience = min(self.settings.timeout, FIRST_ANSWER_SECONDS)
        try:
            response = transport.send(request, patience)
        except TimeoutError as error:
            try:
                transport.send(self._probe(), patience)
                self._answered = True
            except TimeoutError:
                marks(error).retryable = self._answered
            raise
        self._answered = True
        self.traits.note_server(response.headers)
        return response

    def _keeps_paths(self) -> bool:
        """These, and others that call themselves Amazon's, can take `a/` for the file `a`."""
        return self.server().startswith(("amazons3", "rclone", "seaweedfs"))

    def _probe(self) -> Request:
        return Request("HeadObject", ".modfs", self.headers.reading)

    def _head_error(self, key: str, response: Response) -> OSError:
        """The reply to a HEAD has no body, so a refusal is explained by a GET of one byte."""
        if not refusal_in(response).code:
            if response.status == 404:
                return os_error(errno.ENOENT)
            if response.status in (301, 400, 401, 403):
                headers = {**self.headers.reading, "range": "bytes=0-0"}
                second = self.send(
                    Request("GetObject", key, headers, into=memoryview(bytearray(1)))
                )
                if second.status == response.status:
                    return self.error(second)
        return self.error(response)

    def _connect(self) -> Transport:
        with self._lock:
            if self._transport is None:
                if self.direct:
                    from modfs_s3.direct import DirectTransport

                    self._transport = DirectTransport(self.name, self.settings)
                else:
                    from modfs_s3.through_s3fs import S3fsTransport

                    self._transport = S3fsTransport(self.name, self.settings)
            return self._transport

    def leave_connections_to_parent(self) -> None:
        """After a fork. Even finalising them at exit would end the parent's TLS sessions."""
        if self._transport is not None:
            import ctypes

            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._transport))
        self._transport = None
        self._lock = threading.Lock()
        self.trial_lock = threading.Lock()


def _with_true_status(response: Response) -> Response:
    if response.status not in (200, 500):
        return response
    statuses = {"AccessDenied": 403, "NoSuchKey": 404, "PreconditionFailed": 412}
    return response._replace(status=statuses.get(refusal_in(response).code, 500))


def _after_fork() -> None:
    for bucket in list(_buckets):
        bucket.leave_connections_to_parent()


_buckets: weakref.WeakSet[Bucket] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
