"""Publishing an object in parts.

An upload's id is `checksums:mark:id`, so that another process can continue it. The first word says
what its parts carry, joined by `+`. The mark is stored on the object, and the rest is the store's
own id. A part's token is its ETag, then a space and its checksum unless that is `Part.crc32`.
"""

from __future__ import annotations

import contextlib
import errno
import io
import secrets
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from modfs.plugin import (
    Checksum,
    DeclinedError,
    Entry,
    Origin,
    Part,
    SourceChangedError,
    Upload,
    WriteOptions,
    os_error,
)
from modfs.toolkit.objects import is_guarded
from modfs_s3.amending import creation_headers
from modfs_s3.bucket import Bucket
from modfs_s3.conditions import condition_headers, look_first, own_write, settle
from modfs_s3.documents import completion_of, crc32_in, parse, parse_parts, required
from modfs_s3.errors import malformed, refusal_in
from modfs_s3.metadata import (
    WRITE_ID_HEADER,
    etag_checksums,
    hexadecimal,
    strong_digest,
    version_of,
)
from modfs_s3.payloads import CRC32_HEADER, Payload, base64_of, crc32_text
from modfs_s3.transport import Request, query_string
from modfs_s3.writing import MAX_REQUEST_BYTES, copy_failure, copy_source_headers, published

_ASKING_FOR = {
    "crc32": {"x-amz-checksum-algorithm": "CRC32", "x-amz-checksum-type": "FULL_OBJECT"},
    "sha256": {"x-amz-checksum-algorithm": "SHA256"},
    "md5": {},
}


class Uploads:
    _bucket: Bucket

    def begin_upload(self, path: str, options: WriteOptions) -> str:
        bucket, traits = self._bucket, self._bucket.traits
        bucket.check_new_name(path)
        condition_headers(bucket, path, options)  # A refusal comes before the bytes are sent.
        headers = creation_headers(bucket, path, options)
        headers[WRITE_ID_HEADER] = options.write_id or secrets.token_hex(8)
        algorithm = self._algorithm(headers, options)
        upload = Upload(path, self._create(path, headers, algorithm), options)
        try:
            # AWS has named any encryption by now. With others, only a part's ETag tells.
            if traits.etags_are_md5 is None and not (bucket.on_aws or options.amends):
                self.upload_part(upload, Part(1, 0, 1), io.BytesIO(b"0"))
            if self._algorithm(headers, options) in (algorithm, "md5"):
                return upload.id
        except BaseException:
            self._abandon(upload)
            raise
        self._abandon(upload)
        return self._create(path, headers, self._algorithm(headers, options))

    def _algorithm(self, headers: dict[str, str], options: WriteOptions) -> str:
        """A CRC32 is the cheapest, but then only the ETag can prove the object equal to a file."""
        bucket = self._bucket
        # MinIO cannot copy a part into an upload that has a checksum.
        if options.copies_parts and not bucket.on_aws and bucket.traits.takes_md5:
            return "sha256" if bucket.is_opaque(headers) and not options.amends else "md5"
        if bucket.traits.checks_crc32 is False:
            return "md5"
        # AWS hashes copied parts itself, so a copy keeps its origin's SHA-256 at no cost.
        copies = options.copies_parts and not options.amends
        return "sha256" if copies or bucket.is_opaque(headers) else "crc32"

    def _create(self, path: str, headers: dict[str, str], algorithm: str) -> str:
        bucket = self._bucket
        asking = headers | _ASKING_FOR[algorithm]
        response = bucket.send(Request("CreateMultipartUpload", path, asking, "uploads=", b""))
        if response.status >= 300:
            if algorithm != "md5" and refusal_in(response).may_concern_a_header:
                return self._create(path, headers, "md5")
            raise bucket.error(response)
        bucket.traits.note_etag(response.headers, None)
        # Unless it says so, a store may demand the checksum, as Garage does, or ignore it.
        confirmed = response.headers.get("x-amz-checksum-algorithm") == algorithm.upper()
        if not confirmed and algorithm != "md5" and bucket.traits.takes_md5:
            algorithm += "+md5"
        upload_id = required(parse(response.body), "UploadId")
        return f"{algorithm}:{headers[WRITE_ID_HEADER]}:{upload_id}"

    def _abandon(self, upload: Upload) -> None:
        with contextlib.suppress(OSError):
            self.abort_upload(upload)

    def upload_part(self, upload: Upload, part: Part, source: BinaryIO) -> Part:
        bucket, algorithms = self._bucket, _algorithms(upload)
        payload = Payload(source, part.size, part.crc32, signed=bucket.signs_content)
        if part.size == 1:  # It shows what the store's ETags are.
            payload.compute(["md5"])
        query = _query(upload, partNumber=part.number)
        while True:
            headers = {**bucket.headers.reading, **payload.checksum_headers(algorithms)}
            response = bucket.send(Request("UploadPart", upload.path, headers, query, payload.body))
            if response.status < 300:
                break
            if len(algorithms) == 1 or not refusal_in(response).may_concern_a_header:
                raise bucket.error(response)
            algorithms = algorithms[:1] if refusal_in(response).names_md5 else ["md5"]
        bucket.traits.note_etag(response.headers, payload.digests.get("md5"))
        token = version_of(response.headers.get("etag"))
        if token is None:
            raise malformed("the ETag is missing")
        if algorithms != ["md5"] and _algorithms(upload) != ["crc32"]:
            token += f" {base64_of(payload.digests[algorithms[0]])}"
        return part._replace(crc32=payload.crc32, token=token)

    def copy_part(self, upload: Upload, part: Part, origin: Origin) -> Part:
        bucket = self._bucket
        if origin.entry.size <= MAX_REQUEST_BYTES and self._loses_digest(upload, origin):
            raise DeclinedError  # `copy` stores it as metadata.
        headers = {**bucket.headers.reading, **copy_source_headers(bucket, origin)}
        if part.size != origin.entry.size:
            headers["x-amz-copy-source-range"] = (
                f"bytes={part.offset}-{part.offset + part.size - 1}"
            )
        query = _query(upload, partNumber=part.number)
        response = bucket.send(Request("UploadPartCopy", upload.path, headers, query, b""))
        if response.status >= 300:
            raise copy_failure(bucket, response)
        if not response.body:  # rclone takes the request for the upload of an empty part.
            raise DeclinedError
        result = parse(response.body)
        token = version_of(required(result, "ETag")) or ""
        checksums = etag_checksums(token)
        if sha256 := result.findtext("ChecksumSHA256"):
            token += f" {sha256}"
            checksums = (Checksum("sha256", hexadecimal(sha256, 32) or ""),)
        return part._replace(crc32=crc32_in(result), token=token, checksums=checksums)

    def _loses_digest(self, upload: Upload, origin: Origin) -> bool:
        """Say whether a copy in the origin's parts would share no strong checksum with it."""
        digest = strong_digest(origin.entry)
        if digest is None or (origin.authority, origin.entry.path) == (
            self._bucket.name,
            upload.path,
        ):
            return False
        if digest.algorithm == "sha256-parts":
            return not (digest.certain and "sha256" in _algorithms(upload))
        is_etag = digest.digest == origin.entry.version
        return not is_etag or self._bucket.traits.etags_are_md5 is False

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
        return [it for it in parts if (str(it.number), str(it.size), _etag(it)) in stored]

    def complete_upload(self, upload: Upload, parts: Sequence[Part]) -> Entry:
        bucket, path = self._bucket, upload.path
        options = upload.options._replace(write_id=upload.id.split(":")[1])
        headers = {**bucket.headers.reading, **condition_headers(bucket, path, options)}
        if written := own_write(path, options, look_first(bucket, path, options)):
            return written
        listed = [(part.number, _etag(part), _checksums(upload, part)) for part in parts]
        if options.crc32 is not None and all("crc32" in checksums for *_, checksums in listed):
            headers[CRC32_HEADER] = crc32_text(options.crc32)
            headers["x-amz-checksum-type"] = "FULL_OBJECT"
        body = completion_of(listed)
        response = bucket.send(
            Request("CompleteMultipartUpload", path, headers, _query(upload), body)
        )
        if response.status < 300:
            etag = parse(response.body or b"<Result/>").findtext("ETag")
            return published(bucket, path, sum(part.size for part in parts), etag, options.crc32)
        if is_guarded(options) and refusal_in(response).code == "ConditionalRequestConflict":
            # AWS takes no second completion: the whole upload has to start again.
            if options.exclusive:
                raise os_error(errno.EBUSY, "Another writer was at this name too; write again")
            raise SourceChangedError
        return settle(bucket, path, options, response)

    def abort_upload(self, upload: Upload) -> None:
        bucket = self._bucket
        response = bucket.send(
            Request("AbortMultipartUpload", upload.path, bucket.headers.always, _query(upload))
        )
        if response.status >= 300 and response.status != 404:
            raise bucket.error(response)


def _algorithms(upload: Upload) -> list[str]:
    return upload.id.partition(":")[0].split("+")


def _etag(part: Part) -> str:
    return part.token.partition(" ")[0]


def _checksums(upload: Upload, part: Part) -> dict[str, str]:
    algorithms, text = _algorithms(upload), part.token.partition(" ")[2]
    if algorithms == ["crc32"] and part.crc32 is not None:
        text = crc32_text(part.crc32)
    return {algorithms[0]: text} if text and algorithms != ["md5"] else {}


def _query(upload: Upload, **more: str | int) -> str:
    return query_string({"uploadId": upload.id.split(":", 2)[2], **more})
