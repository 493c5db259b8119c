"""The operations on a bucket."""

from __future__ import annotations

import base64
import contextlib
import errno
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

from modfs.plugin import (
    ALL_BUCKETS,
    Backend,
    Checksum,
    DeclinedError,
    Entry,
    InvalidURIError,
    Origin,
    Page,
    Part,
    PartLimits,
    Reader,
    Secret,
    SourceChangedError,
    Upload,
    WriteOptions,
    os_error,
    retryable,
)
from modfs.toolkit import objects
from modfs_gcs import resuming
from modfs_gcs.client import GcsClient, PreconditionError, choose_endpoint, is_google
from modfs_gcs.offers import Offers
from modfs_gcs.upload import (
    CHUNK_SIZE,
    FORMAT,
    HEADER_FIELDS,
    Stream,
    Target,
    is_generation,
    upload_whole,
)

_OBJECT = "storage/v1/b/{}/o/{}"
_IN_PARTS = ("begin_upload", "upload_part", "confirm_parts", "complete_upload", "abort_upload")
_GUARDS = frozenset({"exclusive_write", "conditional_write", "verified_write"})


class GcsBackend(Offers, Backend):
    api = (1, 1)
    features = _GUARDS | {
        "atomic_write",
        "durable_write",
        "keeps_attributes",
        "pinned_read",
        "copies_across_authorities",
    }
    max_concurrency = 32
    part_limits = PartLimits(resuming.QUANTUM, CHUNK_SIZE, in_order=True)

    def __init__(
        self,
        authority: str,
        *,
        token: Secret | None = None,
        project: str | None = None,
        endpoint_url: str | None = None,
        requester_pays: bool = False,
        faithful_endpoint: bool = False,
        timeout: float = 60,
    ) -> None:
        if authority != ALL_BUCKETS and not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", authority):
            raise InvalidURIError("Name a bucket, in lower case: gs://bucket/name")
        super().__init__(authority)
        endpoint = choose_endpoint(endpoint_url)
        self._identity = "gs" if is_google(endpoint) else f"gs {endpoint}"
        # Emulators accept preconditions and then ignore them.
        self._faithful = faithful_endpoint or is_google(endpoint)
        if not self._faithful:
            self.features = self.features - _GUARDS
            vars(self).update(dict.fromkeys(_IN_PARTS))  # Nor can they tell how far an upload got.
        self._client = GcsClient(
            endpoint, token, project, requester_pays, timeout, self.max_concurrency
        )

    def locate(self, path: str) -> tuple[str, str]:
        return f"{self._identity} {self.authority}", path

    def stat(self, path: str) -> Entry:
        return _entry(self._resource(path))

    def list_page(self, prefix: str, recursive: bool, cursor: str | None, limit: int) -> Page:
        if _flaw(prefix + "x"):
            return Page(())
        url = self._client.url(
            "storage/v1/b/{}/o",
            self.authority,
            prefix=prefix or None,
            delimiter=None if recursive else "/",
            pageToken=cursor,
            maxResults=limit,
        )
        try:
            page = self._client.send("GET", url).json()
        except FileNotFoundError:
            raise self._no_bucket() from None
        entries = [_entry(resource) for resource in page.get("items", ())]
        entries += [Entry(name, is_dir=True) for name in page.get("prefixes", ())]
        return Page(entries, page.get("nextPageToken"))

    def open_reader(self, path: str) -> Reader:
        return Reader(self.stat(path))

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        entry = reader.entry
        span = f"{offset}-{offset + length - 1}"
        url = self._url(entry.path, alt="media", generation=entry.version)
        try:
            reply = self._client.send(
                "GET", url, headers={"Range": f"bytes={span}"}, accept=(416,), raw=True
            )
            # Emulators ignore the generation asked for, and do not say which one they sent.
            served = reply.headers.get("x-goog-generation") or self.stat(entry.path).version
        except FileNotFoundError:
            raise SourceChangedError() from None
        if served != entry.version or reply.status == 416:
            raise SourceChangedError()
        if reply.status == 200 and len(reply.body) == entry.size:
            return reply.body[offset : offset + length]
        sent = reply.headers.get("Content-Range", "")
        if not sent.startswith(f"bytes {span}/") or len(reply.body) != length:
            raise retryable(os_error(errno.EIO, "The server sent another range than was asked"))
        return reply.body

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry:
        size = options.size or 0
        stream = self.open_writer(path, options)
        if size <= CHUNK_SIZE:
            data = objects.read_checked(source, size, options.crc32)
            return self._publish(
                path,
                options,
                lambda: upload_whole(self._client, stream.target, data),
            )
        try:
            for data in objects.checked_chunks(source, size, options.crc32, 2**20):
                self.write_chunk(stream, memoryview(data))
            return self.commit_writer(stream)
        finally:
            stream.abort()

    def open_writer(self, path: str, options: WriteOptions) -> Stream:
        return Stream(self._client, self._target(path, options))

    def write_chunk(self, writer: Stream, data: memoryview) -> None:
        try:
            writer.write(data)
        except PreconditionError:
            raise objects.lost_race(writer.target.options) from None
        except FileNotFoundError:
            raise self._no_bucket() from None

    def commit_writer(self, writer: Stream) -> Entry:
        return self._publish(writer.target.path, writer.target.options, writer.commit)

    def abort_writer(self, writer: Stream) -> None:
        writer.abort()

    def begin_upload(self, path: str, options: WriteOptions) -> str:
        try:
            return resuming.begin(self._client, self._target(path, options))
        except PreconditionError:
            raise objects.lost_race(options) from None
        except FileNotFoundError:
            raise self._no_bucket() from None

    def upload_part(self, upload: Upload, part: Part, source: BinaryIO) -> Part:
        return resuming.Session(self._client, upload.id).send(part, source)

    def confirm_parts(self, upload: Upload, parts: Sequence[Part]) -> list[Part]:
        return resuming.Session(self._client, upload.id).confirm(parts)

    def complete_upload(self, upload: Upload, parts: Sequence[Part]) -> Entry:
        session = resuming.Session(self._client, upload.id)
        return self._publish(upload.path, upload.options, lambda: session.complete(parts))

    def abort_upload(self, upload: Upload) -> None:
        with contextlib.suppress(FileNotFoundError):
            resuming.Session(self._client, upload.id).abort()

    def copy(self, origin: Origin, path: str, options: WriteOptions) -> Entry:
        if not self._faithful or origin.entry.version is None:
            raise DeclinedError
        options = options._replace(attributes=options.attributes or origin.entry.attributes)
        target = self._target(path, options)
        return self._publish(path, options, lambda: self._rewrite(origin, target))

    def delete(self, path: str) -> None:
        self._client.send("DELETE", self._url(path))

    def delete_version(self, path: str, version: str) -> None:
        if not is_generation(version) or not (self._faithful or self.stat(path).version == version):
            raise SourceChangedError()
        try:
            self._client.send("DELETE", self._url(path, ifGenerationMatch=version))
        except PreconditionError:
            raise SourceChangedError() from None

    def close(self) -> None:
        self._client.close()

    def _url(self, path: str, **query: str | None) -> str:
        if not path or _flaw(path):
            raise os_error(errno.ENOENT)
        return self._client.url(_OBJECT, self.authority, path, **query)

    def _resource(self, path: str) -> Any:
        return self._client.send("GET", self._url(path)).json()

    def _target(self, path: str, options: WriteOptions) -> Target:
        if flaw := _flaw(path):
            raise flaw
        target = Target(self.authority, path, options)
        if options.amends:
            with contextlib.suppress(FileNotFoundError):
                current = self._client.send("GET", self._url(path, projection="full")).json()
                return target.amending(current, _entry(current).attributes)
        return target

    def _no_bucket(self) -> OSError:
        return os_error(errno.ENOENT, f"The bucket {self.authority} does not exist")

    def _publish(self, path: str, options: WriteOptions, send: Callable[[], Any]) -> Entry:
        try:
            return _entry(send())
        except FileNotFoundError:
            raise self._no_bucket() from None
        except PreconditionError as error:
            if not objects.is_guarded(options):
                raise os_error(errno.EACCES, error.strerror) from None
        try:
            current = self._resource(path)
        except (FileNotFoundError, PermissionError):
            raise objects.lost_race(options) from None
        if not FORMAT.is_own_write(current.get("metadata") or {}, options):
            raise objects.lost_race(options)
        return _entry(current)

    def _rewrite(self, origin: Origin, target: Target) -> Any:
        path, options = target.path, target.options
        # With no fields, the copy keeps the origin's.
        described = options.attributes is not None or objects.is_guarded(options)
        body = json.dumps(target.resource() if described else {}).encode()
        progress: dict[str, Any] = {}
        while not progress.get("done"):
            url = self._client.url(
                _OBJECT + "/rewriteTo/b/{}/o/{}",
                *(origin.authority, origin.entry.path, self.authority, path),
                sourceGeneration=origin.entry.version,
                ifGenerationMatch=target.precondition(),
                destinationKmsKeyName=target.kms_key,
                rewriteToken=progress.get("rewriteToken"),
            )
            try:
                headers = {"Content-Type": "application/json"}
                progress = self._client.send("POST", url, body, headers).json()
            except FileNotFoundError:
                self.list_page(path, False, None, 1)  # Raises if it is the bucket that is missing.
                raise SourceChangedError() from None
        return progress["resource"]


def _flaw(path: str) -> OSError | None:
    """Say why no object can have this name."""
    if flaw := objects.encoding_flaw(path):
        return flaw
    if len(path.encode()) > 1024:
        return os_error(errno.ENAMETOOLONG, "Cloud Storage takes names of up to 1,024 bytes")
    if path in (".", "..") or "\r" in path or "\n" in path:
        return os_error(errno.EINVAL, "Cloud Storage takes no line break in a name, nor . or ..")
    return None


def _entry(resource: Any) -> Entry:
    headers = {name: resource.get(field) for name, field in HEADER_FIELDS.items()}
    md5 = resource.get("md5Hash")
    return Entry(
        resource["name"],
        size=int(resource["size"]),
        mtime_ns=objects.parse_time(resource["updated"]),
        is_dir=resource["name"].endswith("/"),
        version=str(resource["generation"]),
        attributes=FORMAT.attributes_from(resource.get("metadata") or {}, headers),
        checksums=(Checksum("md5", base64.b64decode(md5).hex()),) if md5 else (),
    )
