"""Publishing an object in one request."""

from __future__ import annotations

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
from modfs_s3.bucket import Bucket
from modfs_s3.conditions import check_beforehand, condition_headers, is_conditional, settle
from modfs_s3.documents import crc32_in, parse, required
from modfs_s3.errors import malformed, refusal_in, unless_refused
from modfs_s3.metadata import etag_checksums, headers_for, version_of
from modfs_s3.payloads import CRC32_HEADER, Payload
from modfs_s3.transport import Request, Response, quote_key

MAX_REQUEST_BYTES = 5 * 2**30


class Writing:
    _bucket: Bucket

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry:
        bucket, size = self._bucket, options.size or 0
        if size > MAX_REQUEST_BYTES:
            raise os_error(errno.EFBIG, "S3 takes at most 5 GiB in one request")
        headers = headers_for(path, options)
        headers.update(bucket.headers.creating)
        if is_conditional(options):
            headers.update(condition_headers(options))
            if written := check_beforehand(bucket, path, options):
                return written
        payload = Payload(source, size, options.crc32, signed=bucket.signs_content)
        response = self._put(path, headers, payload)
        if response.status >= 300:
            return settle(bucket, path, options, response)
        return published(path, size, response.headers.get("etag"), payload.crc32)

    def write_files(self, files: Sequence[tuple[str, bytes, WriteOptions]]) -> list[Entry | None]:
        replies = self._bucket.send_together([unless_refused(self._request, *f) for f in files])
        entries: list[Entry | None] = []
        for (path, data, options), reply in zip(files, replies, strict=True):
            etag = reply and reply.headers.get("etag")
            entries.append(published(path, len(data), etag, options.crc32) if etag else None)
            if reply:
                self._note_confirmation(reply)
        return entries

    def _request(self, path: str, data: bytes, options: WriteOptions) -> Request:
        bucket = self._bucket
        bucket.check_name(path)
        headers = headers_for(path, options)
        headers.update(bucket.headers.creating)
        payload = Payload(io.BytesIO(data), len(data), options.crc32, signed=bucket.signs_content)
        known = bucket.checks_crc32
        headers.update(payload.checksum_headers(crc32=known is not False, md5=not known))
        return Request("PutObject", path, headers, "", data)

    def _note_confirmation(self, response: Response) -> None:
        if self._bucket.checks_crc32 is None and CRC32_HEADER in response.headers:
            self._bucket.checks_crc32 = True

    def copy(self, origin: Origin, path: str, options: WriteOptions) -> Entry:
        # Stores other than AWS ignore a condition on a copy's target.
        if origin.entry.size > MAX_REQUEST_BYTES or is_conditional(options):
            raise DeclinedError
        bucket = self._bucket
        headers = {**bucket.headers.creating, **copy_source_headers(bucket, origin)}
        if options.attributes is not None:
            headers.update(headers_for(path, options))
            headers["x-amz-metadata-directive"] = "REPLACE"
        if bucket.on_aws:
            headers["x-amz-checksum-algorithm"] = "CRC32"
        response = bucket.send(Request("CopyObject", path, headers, body=b""))
        if response.status >= 300:
            raise copy_failure(bucket, response)
        result = parse(response.body, "CopyObjectResult")
        return published(path, origin.entry.size, required(result, "ETag"), crc32_in(result))

    def _put(self, path: str, headers: Mapping[str, str], payload: Payload) -> Response:
        """Send an MD5 too until the store confirms a CRC32, and alone once it refuses one."""
        bucket = self._bucket
        known = bucket.checks_crc32
        checksums = payload.checksum_headers(crc32=known is not False, md5=not known)
        response = bucket.send(
            Request("PutObject", path, {**headers, **checksums}, "", payload.body)
        )
        if response.status < 300:
            self._note_confirmation(response)
        elif known is None and refusal_in(response).may_concern_a_header:
            checksums = payload.checksum_headers(crc32=False, md5=True)
            request = Request("PutObject", path, {**headers, **checksums}, "", payload.body)
            response = bucket.send(request)
            if response.status < 300:
                bucket.checks_crc32 = False
        return response


def published(path: str, size: int, etag: str | None, crc32: int | None) -> Entry:
    """Describe what was just written. The reply does not tell the store's time for it."""
    version = version_of(etag)
    if version is None:
        raise malformed("the ETag is missing")
    checksums = etag_checksums(version) if crc32 is None else (Checksum("crc32", f"{crc32:08x}"),)
    return Entry(path, size, None, path.endswith("/"), version, None, checksums)


def copy_source_headers(bucket: Bucket, origin: Origin) -> dict[str, str]:
    entry = origin.entry
    bucket.check_name(entry.path)
    if entry.version is None or origin.authority.startswith("arn:"):
        raise DeclinedError
    return {
        "x-amz-copy-source": quote_key(f"{origin.authority}/{entry.path}"),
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
