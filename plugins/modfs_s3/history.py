"""The stored versions of objects."""

from __future__ import annotations

import errno
from urllib.parse import unquote_plus

from modfs.plugin import HistoryPage, Reader, Revision, UnsupportedOperationError, os_error
from modfs.toolkit.objects import parse_time
from modfs_s3.bucket import Bucket
from modfs_s3.documents import parse, required
from modfs_s3.errors import malformed, refusal_in
from modfs_s3.metadata import entry_from, etag_checksums, size_from, version_of
from modfs_s3.names import check_key
from modfs_s3.transport import Request, query_string


class History:
    _bucket: Bucket

    def keeps_history(self) -> bool:
        request = Request("GetBucketVersioning", None, self._bucket.headers.always, "versioning=")
        return parse(self._bucket.call(request).body or b"<None/>").findtext("Status") == "Enabled"

    def list_history(
        self, prefix: str, recursive: bool, cursor: str | None, limit: int
    ) -> HistoryPage:
        if prefix:
            check_key(prefix)
        query: dict[str, str | int] = {"versions": "", "encoding-type": "url", "prefix": prefix}
        query["max-keys"] = min(limit, 1000)
        if not recursive:
            query["delimiter"] = "/"
        if cursor:
            version_id, _, query["key-marker"] = cursor.partition("\n")
            if version_id:
                query["version-id-marker"] = version_id
        bucket = self._bucket
        request = Request("ListObjectVersions", None, bucket.headers.always, query_string(query))
        page = _parse_history(bucket.call(request).body)
        if cursor and page.cursor == cursor:
            raise malformed("the listing does not advance")
        return page._replace(revisions=[it for it in page.revisions if it.path.startswith(prefix)])

    def open_revision(self, path: str, version_id: str) -> Reader:
        return open_revision(self._bucket, path, version_id)


def open_revision(bucket: Bucket, path: str, version_id: str) -> Reader:
    query = query_string({"versionId": version_id})
    bucket.check_name(path)
    headers = {**bucket.headers.reading, "x-amz-checksum-mode": "ENABLED"}
    response = bucket.send(Request("HeadObject", path, headers, query))
    if response.status >= 300 and response.status != 404:  # As in `Bucket.fetch`.
        response = bucket.send(Request("HeadObject", path, bucket.headers.reading, query))
    if response.headers.get("x-amz-delete-marker") == "true" or response.status == 405:
        raise os_error(errno.ENOENT, "That version only records a deletion")
    if response.status >= 300:
        is_bare = not refusal_in(response).code or refusal_in(response).may_concern_a_header
        if response.status != 404 and not (response.status == 400 and is_bare):
            raise bucket.error(response)
    # A store without versions ignores the query, and would give the newest.
    if response.status >= 300 or response.headers.get("x-amz-version-id", "null") != version_id:
        raise os_error(errno.ENOENT, f"The store has no version {version_id!r} of this file")
    return Reader(entry_from(path, response.headers, size_from(response.headers)), query)


def _parse_history(body: bytes) -> HistoryPage:
    root = parse(body)
    if root.find("IsTruncated") is None or root.find("Contents") is not None:
        raise UnsupportedOperationError("This store does not list versions")

    def decoded(text: str) -> str:
        is_encoded = root.findtext("EncodingType") == "url"
        return unquote_plus(text, errors="surrogateescape") if is_encoded else text

    revisions = []
    for item in root:
        if item.tag == "CommonPrefixes":
            revisions.append(Revision(decoded(required(item, "Prefix")), is_folder=True))
        elif item.tag in ("Version", "DeleteMarker"):
            deleted, size = item.tag == "DeleteMarker", item.findtext("Size") or "0"
            mtime_ns = parse_time(required(item, "LastModified"))
            if mtime_ns is None or not size.isdecimal():
                raise malformed("a listed size or time is unreadable")
            version = None if deleted else version_of(item.findtext("ETag"))
            revisions.append(
                Revision(
                    decoded(required(item, "Key")),
                    item.findtext("VersionId") or "null",
                    *(int(size), mtime_ns, deleted, item.findtext("IsLatest") == "true"),
                    *(version, etag_checksums(version)),
                )
            )
    # Some stores give deletions apart from versions. Among equal times the store's order stands.
    revisions.sort(key=lambda it: (it.path, not it.is_latest, -it.mtime_ns))
    if required(root, "IsTruncated").lower() != "true":
        return HistoryPage(revisions)
    key = decoded(required(root, "NextKeyMarker"))
    return HistoryPage(revisions, f"{root.findtext('NextVersionIdMarker') or ''}\n{key}")
