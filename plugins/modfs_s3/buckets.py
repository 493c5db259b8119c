"""Listing, making and removing buckets."""

from __future__ import annotations

import errno

from modfs.plugin import Entry, os_error
from modfs.toolkit.objects import parse_time
from modfs_s3.bucket import Bucket
from modfs_s3.documents import parse, required
from modfs_s3.errors import malformed, refusal_in
from modfs_s3.transport import Request, query_string

_IN_REGION = (
    '<CreateBucketConfiguration xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
    "<LocationConstraint>{}</LocationConstraint></CreateBucketConfiguration>"
)


class Buckets:
    _bucket: Bucket

    def list_buckets(self) -> list[Entry]:
        # AWS refuses a large account's listing unless it is asked for in pages.
        query: dict[str, str | int] = {"max-buckets": 1000} if self._bucket.on_aws else {}
        entries = []
        while True:
            reply = self._bucket.call(Request("ListBuckets", None, {}, query_string(query)))
            root = parse(reply.body)
            if root.find("Buckets") is None and root.find("Owner") is None:
                raise malformed("it lists no buckets")
            for item in root.iter("Bucket"):
                created = parse_time(item.findtext("CreationDate", ""))
                entries.append(Entry(required(item, "Name"), 0, created, True))
            if not (token := root.findtext("ContinuationToken")):
                return entries
            if token == query.get("continuation-token"):
                raise malformed("the listing does not advance")
            query["continuation-token"] = token

    def make_bucket(self) -> None:
        bucket = self._bucket
        # In us-east-1, making one's own bucket again succeeds, and resets its ACL.
        if bucket.send(Request("HeadBucket", None, {})).status == 200:
            raise os_error(errno.EEXIST, "The bucket exists")
        region = bucket.settings.region
        body = b"" if region in (None, "us-east-1", "auto") else _IN_REGION.format(region).encode()
        response = bucket.send(Request("CreateBucket", None, {}, body=body))
        if response.status < 300:
            return
        if refusal_in(response).code == "BucketAlreadyOwnedByYou":
            raise os_error(errno.EEXIST, "The bucket exists")
        if refusal_in(response).code == "BucketAlreadyExists":
            raise os_error(errno.EEXIST, "Another account has a bucket of this name")
        raise bucket.error(response)

    def remove_bucket(self) -> None:
        bucket = self._bucket
        not_empty = os_error(errno.ENOTEMPTY, "The bucket holds files, or old versions of them")
        # SeaweedFS can be set to remove a bucket with all that it holds.
        if not bucket.on_aws:
            listing = Request("ListObjectsV2", None, {}, "list-type=2&max-keys=1")
            if parse(bucket.call(listing).body).find("Contents") is not None:
                raise not_empty
        response = bucket.send(Request("DeleteBucket", None, {}))
        if response.status >= 300:
            is_full = refusal_in(response).code == "BucketNotEmpty"
            raise not_empty if is_full else bucket.error(response)
