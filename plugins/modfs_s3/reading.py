"""The operations that change nothing."""

from __future__ import annotations

import errno
import io
from collections.abc import Sequence

from modfs.plugin import (
    Entry,
    Page,
    Reader,
    SourceChangedError,
    UnsupportedOperationError,
    os_error,
)
from modfs_s3.bucket import MAX_KEY_BYTES, Bucket
from modfs_s3.documents import parse_listing
from modfs_s3.errors import malformed, refusal_in, unless_refused
from modfs_s3.metadata import entry_from, size_from, version_of
from modfs_s3.transport import Request, Response, query_string

_MAX_PAGE = 1000
_GROWN_BODY_BYTES = 128 * 2**10
"""Above this, a buffer that grows as the body arrives costs more than one made beforehand."""


class Reading:
    _bucket: Bucket

    def stat(self, path: str) -> Entry:
        if not path:
            raise os_error(errno.ENOENT)
        headers = self._bucket.fetch("HeadObject", path).headers
        return entry_from(path, headers, size_from(headers))

    def list_page(self, prefix: str, recursive: bool, cursor: str | None, limit: int) -> Page:
        if len(prefix.encode(errors="replace")) > MAX_KEY_BYTES:
            return Page(())
        if prefix:
            self._bucket.check_name(prefix)
        query: dict[str, str | int] = {
            "list-type": 2,
            "encoding-type": "url",
            "max-keys": min(limit, _MAX_PAGE),
            "prefix": prefix,
        }
        if not recursive:
            query["delimiter"] = "/"
        if cursor:
            query["continuation-token"] = cursor
        bucket = self._bucket
        response = bucket.send(
            Request("ListObjectsV2", None, bucket.headers.always, query_string(query))
        )
        if response.status != 200:
            raise bucket.error(response)
        page = parse_listing(response.body)
        if cursor and page.cursor == cursor:
            raise malformed("the listing does not advance")
        return page

    def read_file(self, path: str) -> tuple[Entry, bytes]:
        _, headers, body, _ = self._bucket.fetch("GetObject", path)
        return entry_from(path, headers, len(body)), body

    def read_files(self, paths: Sequence[str]) -> list[tuple[Entry, bytes] | None]:
        requests = [unless_refused(self._bucket.fetch_request, path) for path in paths]
        return [
            reply and (entry_from(path, reply.headers, len(reply.body)), reply.body)
            for path, reply in zip(paths, self._bucket.send_together(requests), strict=True)
        ]

    def open_reader(self, path: str) -> Reader:
        return Reader(self.stat(path))

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        if length <= _GROWN_BODY_BYTES:
            return self._read_range(reader.entry, offset, length, None).body
        # BytesIO hands its buffer over as bytes without a copy.
        content = io.BytesIO(bytes(length))
        with content.getbuffer() as view:
            self._read_range(reader.entry, offset, length, view)
        return content.getvalue()

    def read_into(self, reader: Reader, offset: int, buffer: memoryview) -> int:
        return self._read_range(reader.entry, offset, buffer.nbytes, buffer.cast("B")).received

    def _read_range(
        self, entry: Entry, offset: int, length: int, into: memoryview | None
    ) -> Response:
        """The reply's ETag pins the version: some stores refuse `If-Match`, or ignore it."""
        bucket = self._bucket
        span = f"{offset}-{offset + length - 1}"
        headers = {**bucket.headers.reading, "range": f"bytes={span}"}
        response = bucket.send(Request("GetObject", entry.path, headers, into=into))
        if response.status >= 300:
            if response.status == 416 or refusal_in(response).is_absence:
                raise SourceChangedError
            raise bucket.error(response)
        version = version_of(response.headers.get("etag"))
        if version is None and entry.version is not None:
            raise malformed("the ETag is missing")
        if entry.version is not None and version != entry.version:
            raise SourceChangedError
        if response.status == 206:
            sent, _, total = response.headers.get("content-range", "").partition("/")
            if total.isdecimal() and int(total) != entry.size:
                raise SourceChangedError
            if sent != f"bytes {span}":
                raise malformed("it holds another range")
        elif length != entry.size:
            raise UnsupportedOperationError("The store, or a proxy before it, ignores ranges")
        if (len(response.body) if into is None else response.received) != length:
            raise malformed("it has another length than was asked for")
        return response
