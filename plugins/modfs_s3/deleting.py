"""Removing objects, singly and in batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from modfs.plugin import marks
from modfs_s3.bucket import Bucket, check_key
from modfs_s3.documents import deletion_of, fits_in_xml, parse_refused_keys
from modfs_s3.errors import explain, malformed, refusal_in
from modfs_s3.payloads import MD5_HEADER, md5_text
from modfs_s3.transport import Request


class Deleting:
    _bucket: Bucket
    _deletes_batches = True

    def delete(self, path: str) -> None:
        bucket = self._bucket
        response = bucket.send(Request("DeleteObject", path, bucket.headers.always))
        if response.status >= 300 and not refusal_in(response).is_absence:
            raise bucket.error(response)

    def delete_many(self, paths: Sequence[str]) -> Mapping[str, OSError]:
        batch = [path for path in paths if _suits_a_batch(path)] if self._deletes_batches else []
        failures = self._delete_batch(batch) if batch else {}
        if failures is None:
            self._deletes_batches = False
            batch, failures = [], {}
        done = set(batch)
        for path in paths:
            if path not in done:
                try:
                    self.delete(path)
                except OSError as error:
                    if marks(error).retryable:
                        raise
                    failures[path] = error
        return failures

    def _delete_batch(self, keys: Sequence[str]) -> dict[str, OSError] | None:
        """Give the refused keys, or None if the store takes no batches."""
        bucket = self._bucket
        body = deletion_of(keys)
        headers = {**bucket.headers.always, MD5_HEADER: md5_text(body)}
        response = bucket.send(Request("DeleteObjects", None, headers, "delete=", body))
        if response.status >= 300:
            if refusal_in(response).may_concern_a_header:
                return None
            raise bucket.error(response)
        refused = parse_refused_keys(response.body)
        if not refused.keys() <= set(keys):
            raise malformed("it names a key that was not to be deleted")
        return {
            key: explain(refusal, bucket.name)
            for key, refusal in refused.items()
            if not refusal.is_absence
        }


def _suits_a_batch(key: str) -> bool:
    try:
        check_key(key)
    except OSError:
        return False
    return fits_in_xml(key) and not key.startswith("/")
