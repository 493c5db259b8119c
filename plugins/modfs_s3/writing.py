"""Publishing an object in one request."""

from __future__ import annotations

import contextlib
import errno
import io
from collections.abc import Mapping, Sequence
from typing import BinaryIO

from modfs.plugin import (
    Checksum,
    DeclinedError,
    Entry,
    Origin,
    SourceChangedError,
    WriteOptions,
    marks,
    os_error,
)
from modfs.toolkit.curl import Response
from modfs.toolkit.objects import is_guarded
from modfs_s3.amending import creation_headers
from modfs_s3.bucket import Bucket
from modfs_s3.conditions import condition_headers, look_first, own_write, settle
from modfs_s3.documents import crc32_in, parse
from modfs_s3.errors import malformed, refusal_in, unless_refused
from modfs_s3.history import open_revision
from modfs_s3.metadata import (
    MD5_METADATA,
    digest_header,
    entry_from,
    etag_checksums,
    has_opaque_etag,
    size_from,
    strong_digest,
    version_of,
)
from modfs_s3.payloads import CRC32_HEADER, Payload, base64_of
from modfs_s3.transport import Request, query_string, quote_key

MAX_REQUEST_BYTES = 5 * 2**30


class Writing:
    _bucket: Bucket

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry:
        bucket, size = self._bucket, options.size or 0
        if size > MAX_REQUEST_BYTES:
            raise os_error(errno.EFBIG, "S3 takes at most 5 GiB in one request")
        bucket.check_new_name(path)
        conditions = condition_headers(bucket, path, options)
        current = look_first(bucket, path, options)
        if written := own_write(path, options, current):
            return written
        headers = creation_headers(bucket, path, options, current) | conditions
        payload = Payload(source, size, options.crc32, signed=bucket.signs_content)
        response = self._put(path, headers, payload)
        if response.status >= 300:
            bucket.refuse_folder(path, response)
            return settle(bucket, path, options, response)
        etag = response.headers.get("etag")
        entry = published(bucket, path, size, etag, payload.crc32)
        if not etag:  # The object that was found may be an older one of the same size.
            payload.compute(["md5"])
            if all(payload.digests.get(it.algorithm) != it.digest for it in entry.checksums):
                raise malformed("the ETag is missing")
        return entry

    def write_files(self, files: Sequence[tuple[str, bytes, WriteOptions]]) -> list[Entry | None]:
        bucket = self._bucket

        def request(path: str, payload: Payload, options: WriteOptions) -> Request:
            bucket.check_new_name(path)
            headers = creation_headers(bucket, path, options)
            return self._request(path, headers, payload, self._checksums())

        batch = [
            (path, Payload(io.BytesIO(data), len(data), options.crc32, signed=False), options)
            for path, data, options in files
        ]
        replies = bucket.send_together([unless_refused(request, *file) for file in batch])
        entries: list[Entry | None] = []
        for (path, payload, _), reply in zip(batch, replies, strict=True):
            if reply and self._learn(reply, payload) and (etag := reply.headers.get("etag")):
                entries.append(published(bucket, path, len(payload.body), etag, payload.crc32))
            else:
                entries.append(None)
        return entries

    def copy(self, origin: Origin, path: str, options: WriteOptions) -> Entry:
        # Stores other than AWS ignore a condition on a copy's target.
        if origin.entry.size > MAX_REQUEST_BYTES or is_guarded(options):
            raise DeclinedError
        bucket = self._bucket
        bucket.check_new_name(path)
        wanted, had = (
            it.headers if it else () for it in (options.attributes, origin.entry.attributes)
        )
        if {*wanted} - {*had} and bucket.traits.is_seaweedfs:  # Its copies take no new headers.
            raise DeclinedError
        # A copy in one request has no parts, so it cannot have its origin's checksum of parts.
        has_parts = any(it.algorithm.endswith("-parts") for it in origin.entry.checksums)
        with_digest = bucket.traits.etags_are_md5 is False or options.amends or has_parts
        entry = self._copy(origin, path, options, with_digest=with_digest)
        if with_digest:
            return entry
        version = origin.entry.version or ""
        if bucket.traits.etags_are_md5 is None and entry.version != version and "-" not in version:
            with contextlib.suppress(OSError):  # MinIO's reply to a copy names no encryption.
                bucket.traits.note_etag(bucket.head(path), None)
        if bucket.traits.etags_are_md5 is False:
            return self._copy(origin, path, options, with_digest=True)
        return entry

    def _copy(
        self, origin: Origin, path: str, options: WriteOptions, *, with_digest: bool
    ) -> Entry:
        bucket, source = self._bucket, origin.entry
        headers = copy_source_headers(bucket, origin)
        current = None
        if (
            options.amends
            and origin.version_id is None
            and (origin.authority, source.path) == (bucket.name, path)
        ):
            current = bucket.head(path)
            source = entry_from(path, current, source.size)
            if (given := options.attributes) and given.mtime_ns is None and source.attributes:
                given = given._replace(mtime_ns=source.attributes.mtime_ns)
                options = options._replace(attributes=given)
        elif with_digest and source.attributes is None:
            # Only a HEAD tells whether a listed ETag is an MD5.
            source = self._described(origin)
        digest = strong_digest(source)
        if options.attributes is None and ((digest and with_digest) or options.amends):
            options = options._replace(attributes=source.attributes)
        if options.attributes is None:
            headers |= bucket.headers.creating
        else:
            headers |= creation_headers(bucket, path, options, current, copies_tags=bool(current))
            headers["x-amz-metadata-directive"] = "REPLACE"
            if "x-amz-tagging" in headers:
                headers["x-amz-tagging-directive"] = "REPLACE"
        opaque = bucket.is_opaque(headers)
        as_etag = not opaque and digest == Checksum("md5", source.version or "", False)
        if digest and options.attributes is not None and not as_etag:
            headers |= digest_header(digest)
        if bucket.on_aws:
            has_md5 = digest and digest.algorithm == "md5"
            headers["x-amz-checksum-algorithm"] = "SHA256" if opaque and not has_md5 else "CRC32"
        response = bucket.send(Request("CopyObject", path, headers, body=b""))
        if response.status >= 300:
            raise copy_failure(bucket, response)
        bucket.traits.note_etag(response.headers, None)
        result = parse(response.body or b"<Result/>")
        return published(bucket, path, source.size, result.findtext("ETag"), crc32_in(result))

    def _described(self, origin: Origin) -> Entry:
        """Give the origin as `stat` would, or with no checksums if that cannot be had."""
        entry = origin.entry
        try:
            bucket = self._bucket.neighbour(origin.authority)
            if origin.version_id is not None:
                return open_revision(bucket, entry.path, origin.version_id).entry
            headers = bucket.head(entry.path)
        except (FileNotFoundError, PermissionError):
            return entry._replace(checksums=())
        return entry_from(entry.path, headers, entry.size)

    def _checksums(self) -> list[str]:
        """An MD5 goes too until the store confirms a CRC32, and alone once it refuses one."""
        traits = self._bucket.traits
        md5 = ["md5"] if traits.takes_md5 and not traits.checks_crc32 else []
        return md5 if md5 and traits.checks_crc32 is False else ["crc32", *md5]

    def _request(
        self, path: str, headers: dict[str, str], payload: Payload, algorithms: Sequence[str]
    ) -> Request:
        if not self._bucket.traits.etags_are_md5 or self._bucket.is_opaque(headers):
            payload.compute(["md5"])
            headers = {**headers, MD5_METADATA: base64_of(payload.digests["md5"])}
        return Request(
            "PutObject", path, headers | payload.checksum_headers(algorithms), "", payload.body
        )

    def _put(self, path: str, headers: dict[str, str], payload: Payload) -> Response:
        bucket, algorithms = self._bucket, self._checksums()
        response = bucket.send(self._request(path, headers, payload, algorithms))
        if response.status >= 300 and len(algorithms) > 1:
            refusal = refusal_in(response)
            if refusal.may_concern_a_header:
                kept = "crc32" if refusal.names_md5 else "md5"
                response = bucket.send(self._request(path, headers, payload, [kept]))
                if response.status < 300 and kept == "md5":
                    bucket.traits.checks_crc32 = False
                elif response.status < 300:
                    bucket.traits.takes_md5 = False
        if response.status < 300:
            self._learn(response, payload, is_typical=not has_opaque_etag(headers))
        return response

    def _learn(self, response: Response, payload: Payload, is_typical: bool = True) -> bool:
        """Say whether the object has a strong digest, as it does unless encryption just began."""
        traits = self._bucket.traits
        if traits.checks_crc32 is None and CRC32_HEADER in response.headers:
            traits.checks_crc32 = True
        if is_typical:  # Encryption that one write asked for says nothing of the others.
            traits.note_etag(response.headers, payload.digests.get("md5"))
        return "md5" in payload.digests or bool(traits.etags_are_md5)


def published(bucket: Bucket, path: str, size: int, etag: str | None, crc32: int | None) -> Entry:
    """Describe what was just written. The reply does not tell the store's time for it."""
    version = version_of(etag)
    if version is None:  # Such a reply could be any web server's, so it proves nothing.
        try:
            headers: Mapping[str, str] = bucket.head(path)
        except FileNotFoundError:
            headers = {}
        if "etag" not in headers or size_from(headers) != size:
            raise malformed("the ETag is missing")
        return entry_from(path, headers, size)
    checksums = etag_checksums(version) if crc32 is None else (Checksum("crc32", f"{crc32:08x}"),)
    return Entry(path, size, None, path.endswith("/"), version, None, checksums)


def copy_source_headers(bucket: Bucket, origin: Origin) -> dict[str, str]:
    entry = origin.entry
    # rclone would copy a later version too.
    if entry.version is None or origin.authority.startswith("arn:") or bucket.traits.is_rclone:
        raise DeclinedError
    bucket.neighbour(origin.authority).check_name(entry.path)
    source = quote_key(f"{origin.authority}/{entry.path}")
    if origin.version_id is not None:
        source += f"?{query_string({'versionId': origin.version_id})}"
    return {
        "x-amz-copy-source": source,
        "x-amz-copy-source-if-match": f'"{entry.version}"',
        **bucket.headers.copying,
    }


def copy_failure(bucket: Bucket, response: Response) -> Exception:
    """Decline whatever will not pass: the source's own credentials may be able to read it."""
    refusal = refusal_in(response)
    if refusal.status == 412:
        return SourceChangedError()
    error = bucket.error(response)
    if marks(error).retryable or refusal.code == "NoSuchUpload":
        return error
    return DeclinedError(error.strerror)
