"""The operations that change nothing."""

from __future__ import annotations

import contextlib
import errno
import io
import re
from collections.abc import Sequence

from modfs.plugin import (
    Entry,
    Page,
    Reader,
    Sink,
    SourceChangedError,
    UnsupportedOperationError,
    marks,
    os_error,
)
from modfs.toolkit.curl import Drain, Response
from modfs_s3.bucket import Bucket
from modfs_s3.documents import parse_listing
from modfs_s3.errors import malformed, refusal_in, unless_refused
from modfs_s3.metadata import entry_from, size_from, version_of
from modfs_s3.names import MAX_KEY_BYTES, altered, check_key, is_odd
from modfs_s3.transport import Request, query_string

_MAX_PAGE = 1000
_MAX_PARTS = 10_000
_HEADS_AT_ONCE = 32
_GROWN_BODY_BYTES = 128 * 2**10
"""Above this, a buffer that grows as the body arrives costs more than one made beforehand."""


class Reading:
    _bucket: Bucket

    def stat(self, path: str) -> Entry:
        if not path:
            raise os_error(errno.ENOENT)
        headers = self._bucket.head(path)
        return entry_from(path, headers, size_from(headers))

    def list_page(self, prefix: str, recursive: bool, cursor: str | None, limit: int) -> Page:
        page = self._page(prefix, recursive, cursor, limit)
        if not self._bucket.traits.is_rclone or limit < _MAX_PAGE:
            return page
        # rclone's pages go by time, and repeat directories. Only all of them together make sense.
        entries, cursors = {entry.path: entry for entry in page.entries}, set()
        while page.cursor is not None:
            if page.cursor in cursors:
                raise malformed("the listing does not advance")
            cursors.add(page.cursor)
            page = self._page(prefix, recursive, page.cursor, limit)
            entries.update((entry.path, entry) for entry in page.entries)
        return Page([entries[path] for path in sorted(entries)])

    def _page(self, prefix: str, recursive: bool, cursor: str | None, limit: int) -> Page:
        if len(prefix.encode(errors="replace")) > MAX_KEY_BYTES:
            return Page(())
        if prefix:
            check_key(prefix)
        traits, parent = self._bucket.traits, prefix[: prefix.rfind("/") + 1]
        response = self._list(
            prefix if traits.lists_partial_names else parent, recursive, cursor, limit
        )
        if (
            response.status == 400
            and prefix != parent
            and refusal_in(response).may_concern_a_header
        ):
            response = self._list(parent, recursive, cursor, limit)  # As in a directory bucket.
            traits.lists_partial_names &= response.status != 200
        if response.status != 200:
            raise self._bucket.error(response)
        if prefix[:1] == "/" and traits.is_minio:
            raise altered("starts with /")
        entries, following = parse_listing(response.body)
        if cursor and following == cursor:
            raise malformed("the listing does not advance")
        # A store that takes the prefix for another lists what is not below it, or seems to be.
        entries = [entry for entry in entries if entry.path.startswith(prefix)]
        if is_odd(f"{prefix}a") and (files := [it for it in entries if not it.is_dir]):
            with contextlib.suppress(FileNotFoundError):
                self._bucket.check_name(files[0].path)
        return Page(entries, following)

    def _list(self, prefix: str, recursive: bool, cursor: str | None, limit: int) -> Response:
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
        return bucket.send(
            Request("ListObjectsV2", None, bucket.headers.always, query_string(query))
        )

    def part_sizes(self, entry: Entry) -> Sequence[int] | None:
        counts = [it.digest.partition("-")[2] for it in entry.checksums if "-" in it.algorithm]
        if not counts or not 0 < (count := int(counts[0])) <= _MAX_PARTS:
            return None
        if count == 1:
            return [entry.size]
        # Parts count as even if the last but one is as long as the first, and starts where it must.
        ends = self._parts(entry, sorted({1, count - 1}))
        if ends is None:
            return None
        (_, size), (start, length) = ends[0], ends[-1]
        sizes = [size] * (count - 1)
        if length != size or start not in (None, size * (count - 2)):
            between = self._parts(entry, range(2, count - 1))
            if between is None:
                return None
            sizes = [size, *(length for _, length in between), length]
        return [*sizes, entry.size - sum(sizes)] if sum(sizes) <= entry.size else None

    def _parts(self, entry: Entry, numbers: Sequence[int]) -> list[tuple[int | None, int]] | None:
        """Give where each part starts, if the store tells, and its length."""
        bucket, parts = self._bucket, []
        for at in range(0, len(numbers), _HEADS_AT_ONCE):
            requests = [
                Request("HeadObject", entry.path, bucket.headers.reading, f"partNumber={number}")
                for number in numbers[at : at + _HEADS_AT_ONCE]
            ]
            for request, reply in zip(requests, bucket.send_together(requests), strict=True):
                response = reply or bucket.send(request)
                if response.status >= 300:
                    if marks(error := bucket.error(response)).retryable:
                        raise error
                    return None
                length = size_from(response.headers)
                if (
                    version_of(response.headers.get("etag")) != entry.version
                    or length >= entry.size
                ):
                    return None
                start = re.match(r"bytes (\d+)-", response.headers.get("content-range", ""))
                parts.append((int(start[1]) if start else None, length))
        return parts

    def read_file(self, path: str) -> tuple[Entry, bytes]:
        _, headers, body, _ = self._bucket.fetch("GetObject", path)
        if self._may_be_a_directory(body):
            self._bucket.head(path)
        return entry_from(path, headers, len(body)), body

    def _may_be_a_directory(self, body: bytes) -> bool:
        """SeaweedFS sends one as an empty file, and owns up only to a HEAD."""
        return not body and self._bucket.traits.is_seaweedfs

    def read_files(self, paths: Sequence[str]) -> list[tuple[Entry, bytes] | None]:
        requests = [unless_refused(self._bucket.fetch_request, path) for path in paths]
        return [
            self._read_alone(path)
            if reply and self._may_be_a_directory(reply.body)
            else reply and (entry_from(path, reply.headers, len(reply.body)), reply.body)
            for path, reply in zip(paths, self._bucket.send_together(requests), strict=True)
        ]

    def _read_alone(self, path: str) -> tuple[Entry, bytes] | None:
        with contextlib.suppress(OSError):
            return self.read_file(path)
        return None

    def open_reader(self, path: str) -> Reader:
        return Reader(self.stat(path))

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        if length <= _GROWN_BODY_BYTES:
            return self._read_range(reader, offset, length, None).body
        # BytesIO hands its buffer over as bytes without a copy.
        content = io.BytesIO(bytes(length))
        with content.getbuffer() as view:
            self._read_range(reader, offset, length, view)
        return content.getvalue()

    def read_into(self, reader: Reader, offset: int, buffer: memoryview) -> int:
        return self._read_range(reader, offset, buffer.nbytes, buffer.cast("B")).received

    def stream_range(
        self, reader: Reader, offset: int, length: int, buffer: memoryview, sink: Sink
    ) -> None:
        self._read_range(reader, offset, length, buffer, Drain(sink, offset, length))

    def _read_range(
        self,
        reader: Reader,
        offset: int,
        length: int,
        into: memoryview | None,
        drain: Drain | None = None,
    ) -> Response:
        """The reply's ETag pins the version: some stores refuse `If-Match`, or ignore it."""
        bucket, entry = self._bucket, reader.entry
        query = reader.handle or ""  # It names a stored version.
        span = f"{offset}-{offset + length - 1}"
        headers = {**bucket.headers.reading, "range": f"bytes={span}"}
        response = bucket.send(Request("GetObject", entry.path, headers, query, None, into, drain))
        if response.status >= 300:
            if response.status == 416 or refusal_in(response).is_absence:
                raise SourceChangedError
            raise bucket.error(response)
        version = version_of(response.headers.get("etag"))
        if version is None and entry.version is not None:
            raise malformed("the ETag is missing")
        if entry.version is not None and version != entry.version:
            raise SourceChangedError
        # rclone answers a range with 200.
        if response.status == 206 or "content-range" in response.headers:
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
