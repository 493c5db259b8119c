"""Removing objects, singly and in batches."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence

from modfs.plugin import SourceChangedError, marks
from modfs_s3.bucket import Bucket
from modfs_s3.conditions import if_match
from modfs_s3.documents import deletion_of, fits_in_xml, parse_refused_keys
from modfs_s3.errors import explain, malformed, refusal_in
from modfs_s3.metadata import version_of
from modfs_s3.payloads import Payload
from modfs_s3.transport import Request


class Deleting:
    _bucket: Bucket

    def delete(self, path: str) -> None:
        bucket = self._bucket
        try:
            bucket.check_name(path)
        except FileNotFoundError:
            return
        response = bucket.send(Request("DeleteObject", path, bucket.headers.always))
        if response.status >= 300 and not refusal_in(response).is_absence:
            raise bucket.error(response)

    def delete_version(self, path: str, version: str) -> None:
        """Away from AWS, look first: MinIO and Garage ignore the condition."""
        bucket = self._bucket

        def is_current() -> bool:
            return version_of(bucket.head(path).get("etag")) == version

        for quote in ('"', ""):  # Ceph may compare the bare ETag.
            if not (bucket.on_aws or is_current()):
                break
            if not bucket.traits.deletes_conditionally:
                return self.delete(path)
            headers = {**bucket.headers.always, **if_match(version, quote)}
            response = bucket.send(Request("DeleteObject", path, headers))
            if response.status < 300:
                return None
            if refusal_in(response).may_concern_a_header and is_current():
                self.delete(path)
                bucket.traits.deletes_conditionally = False
                return None
            if response.status != 412:
                raise bucket.error(response)
            if bucket.on_aws:
                break
        raise SourceChangedError

    def delete_many(self, paths: Sequence[str]) -> Mapping[str, OSError]:
        traits = self._bucket.traits
        batch = [path for path in paths if traits.deletes_batches and self._suits_a_batch(path)]
        failures = self._delete_batch(batch) if batch else {}
        if failures is None:
            traits.deletes_batches = False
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
        payload = Payload(io.BytesIO(body), len(body), None, signed=False)
        checksum = payload.checksum_headers(["md5" if bucket.traits.takes_md5 else "crc32"])
        headers = {**bucket.headers.always, **checksum}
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

    def _suits_a_batch(self, key: str) -> bool:
        try:
            self._bucket.check_name(key)
        except OSError:
            return False
        return fits_in_xml(key) and not key.startswith("/")
