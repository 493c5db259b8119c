"""Publishing an object in parts.

An upload's id is `checksum:mark:id`, so that another process can continue it. The first word says
what its parts carry, the mark is stored on the object, and the rest is the store's own id.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from modfs.plugin import Entry, Origin, Part, Upload, WriteOptions
from modfs_s3.bucket import Bucket
from modfs_s3.conditions import check_beforehand, condition_headers, is_conditional, settle
from modfs_s3.documents import completion_of, crc32_in, parse, parse_parts, required
from modfs_s3.errors import malformed, refusal_in
from modfs_s3.metadata import WRITE_ID_HEADER, headers_for, version_of
from modfs_s3.payloads import CRC32_HEADER, Payload, crc32_text
from modfs_s3.transport import Request, query_string
from modfs_s3.writing import copy_failure, copy_source_headers, published

_WHOLE_CRC32 = {"x-amz-checksum-algorithm": "CRC32", "x-amz-checksum-type": "FULL_OBJECT"}


class Uploads:
    _bucket: Bucket

    def begin_upload(self, path: str, options: WriteOptions) -> str:
        bucket = self._bucket
        mark = options.write_id or secrets.token_hex(8)
        headers = {**headers_for(path, options), **bucket.headers.creating, WRITE_ID_HEADER: mark}
        plain = Request("CreateMultipartUpload", path, headers, "uploads=", b"")
        # MinIO cannot copy a part into an upload that has a checksum.
        if bucket.checks_crc32 is False or (options.copies_parts and not bucket.on_aws):
            response = bucket.call(plain)
        else:
            response = bucket.send(plain._replace(headers={**headers, **_WHOLE_CRC32}))
            if response.status >= 300:
                if not refusal_in(response).may_concern_a_header:
                    raise bucket.error(response)
                response = bucket.call(plain)
        confirmed = response.headers.get("x-amz-checksum-algorithm") == "CRC32"
        result = parse(response.body, "InitiateMultipartUploadResult")
        return f"{'crc32' if confirmed else 'md5'}:{mark}:{required(result, 'UploadId')}"

    def upload_part(self, upload: Upload, part: Part, source: BinaryIO) -> Part:
        bucket = self._bucket
        payload = Payload(source, part.size, part.crc32, signed=bucket.signs_content)
        crc32 = _uses_crc32(upload)
        headers = {**bucket.headers.reading, **payload.checksum_headers(crc32=crc32, md5=not crc32)}
        query = _query(upload, partNumber=part.number)
        response = bucket.call(Request("UploadPart", upload.path, headers, query, payload.body))
        token = version_of(response.headers.get("etag"))
        if token is None:
            raise malformed("the ETag is missing")
        return part._replace(crc32=payload.crc32, token=token)

    def copy_part(self, upload: Upload, part: Part, origin: Origin) -> Part:
        bucket = self._bucket
        headers = {**bucket.headers.reading, **copy_source_headers(bucket, origin)}
        if part.size != origin.entry.size:
            headers["x-amz-copy-source-range"] = (
                f"bytes={part.offset}-{part.offset + part.size - 1}"
            )
        query = _query(upload, partNumber=part.number)
        response = bucket.send(Request("UploadPartCopy", upload.path, headers, query, b""))
        if response.status >= 300:
            raise copy_failure(bucket, response)
        result = parse(response.body, "CopyPartResult")
        token = version_of(required(result, "ETag")) or ""
        return part._replace(crc32=crc32_in(result), token=token)

    def confirm_parts(self, upload: Upload, parts: Sequence[Part]) -> Iterable[Part]:
        bucket = self._bucket
        stored = set()
        marker: str | None = "0"
        while marker is not None:
            query = _query(upload, **{"part-number-marker": marker})
            response = bucket.call(Request("ListParts", upload.path, bucket.headers.reading, query))
            page, following = parse_parts(response.body)
            if following == marker:
                raise malformed("the list of parts does not advance")
            stored |= page
            marker = following
        return [part for part in parts if (str(part.number), str(part.size), part.token) in stored]

    def complete_upload(self, upload: Upload, parts: Sequence[Part]) -> Entry:
        bucket, path = self._bucket, upload.path
        options = upload.options._replace(write_id=upload.id.split(":")[1])
        headers = {**bucket.headers.reading, **condition_headers(options)}
        if is_conditional(options) and (written := check_beforehand(bucket, path, options)):
            return written
        if _uses_crc32(upload) and options.crc32 is not None:
            headers[CRC32_HEADER] = crc32_text(options.crc32)
            headers["x-amz-checksum-type"] = "FULL_OBJECT"
        body = completion_of(parts, with_crc32=_uses_crc32(upload))
        response = bucket.send(
            Request("CompleteMultipartUpload", path, headers, _query(upload), body)
        )
        if response.status < 300:
            etag = required(parse(response.body, "CompleteMultipartUploadResult"), "ETag")
            return published(path, sum(part.size for part in parts), etag, options.crc32)
        return settle(bucket, path, options, response)

    def abort_upload(self, upload: Upload) -> None:
        bucket = self._bucket
        response = bucket.send(
            Request("AbortMultipartUpload", upload.path, bucket.headers.always, _query(upload))
        )
        if response.status >= 300 and response.status != 404:
            raise bucket.error(response)


def _uses_crc32(upload: Upload) -> bool:
    return upload.id.startswith("crc32:")


def _query(upload: Upload, **more: str | int) -> str:
    return query_string({"uploadId": upload.id.split(":", 2)[2], **more})
