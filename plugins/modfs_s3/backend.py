"""The plugin's class: its options and guarantees. The base classes hold the operations."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from modfs.plugin import Attributes, Backend, ConfigError, PartLimits, Secret, marks
from modfs_s3.addressing import check_bucket, is_ordinary, store_identity
from modfs_s3.bucket import Bucket
from modfs_s3.buckets import Buckets
from modfs_s3.conditions import honours_conditions
from modfs_s3.deleting import Deleting
from modfs_s3.headers import OptionHeaders
from modfs_s3.history import History
from modfs_s3.links import Links
from modfs_s3.metadata import as_stored
from modfs_s3.reading import Reading
from modfs_s3.settings import Settings, found_in_aws_settings, keys_from, resolve
from modfs_s3.uploads import Uploads
from modfs_s3.writing import MAX_REQUEST_BYTES, Writing

_MIN_PART_SIZE = 5 * 2**20
_CONDITIONS = frozenset({"exclusive_write", "conditional_write"})


class S3Backend(Reading, Writing, Uploads, Deleting, History, Links, Buckets, Backend):
    """One bucket. docs/s3.md describes the options."""

    api = (1, 1)
    features = _CONDITIONS | {
        "atomic_write",
        "copies_across_authorities",
        "durable_write",
        "fork_safe",
        "keeps_attributes",
        "pinned_read",
        "sorted_pages",
        "verified_write",
    }
    max_concurrency = None
    part_limits = PartLimits(min_size=_MIN_PART_SIZE, max_size=MAX_REQUEST_BYTES)

    @classmethod
    def options_from_elsewhere(cls, options: Mapping[str, Any]) -> Mapping[str, tuple[Any, str]]:
        return found_in_aws_settings(options.get("profile"))

    def __init__(
        self,
        authority: str,
        *,
        endpoint_url: str | None = None,
        region: str | None = None,
        profile: str | None = None,
        access_key_id: Secret | None = None,
        secret_access_key: Secret | None = None,
        session_token: Secret | None = None,
        anonymous: bool = False,
        requester_pays: bool = False,
        storage_class: str | None = None,
        acl: str | None = None,
        server_side_encryption: Literal["AES256", "aws:kms", "aws:kms:dsse"] | None = None,
        sse_kms_key_id: str | None = None,
        sse_customer_key: Secret | None = None,
        addressing_style: Literal["auto", "path", "virtual"] | None = None,
        ca_bundle: str | None = None,
        connect_timeout: float = 5,
        timeout: float = 30,
        part_size: int = 8 * 2**20,
        conditional_writes: bool | None = None,
        transport: Literal["direct", "s3fs"] = "direct",
    ) -> None:
        super().__init__(authority)
        check_bucket(authority)
        _refuse_empty(
            endpoint_url=endpoint_url,
            profile=profile,
            access_key_id=access_key_id,
            secret_access_key=secret_access_key,
        )
        settings = resolve(
            Settings(
                endpoint_url=endpoint_url,
                region=region,
                addressing_style=addressing_style,
                ca_bundle=ca_bundle,
                profile=profile,
                keys=keys_from(access_key_id, secret_access_key, session_token),
                anonymous=anonymous,
                connect_timeout=connect_timeout,
                timeout=timeout,
            )
        )
        headers = OptionHeaders(
            requester_pays=requester_pays,
            storage_class=storage_class,
            acl=acl,
            server_side_encryption=server_side_encryption,
            sse_kms_key_id=sse_kms_key_id,
            sse_customer_key=sse_customer_key,
        )
        self._bucket = Bucket(authority, settings, headers, direct=transport == "direct")
        if not is_ordinary(authority, settings):  # Directory buckets list in any order.
            self.features = self.features - {"sorted_pages"}
        if not self._bucket.direct:
            vars(self).update(read_files=None, write_files=None, stream_range=None)
        self._store = store_identity(settings)
        if sse_customer_key and self._bucket.signs_content:
            raise ConfigError("sse_customer_key travels with each request, so it needs https")
        if not _MIN_PART_SIZE <= part_size <= MAX_REQUEST_BYTES:
            raise ConfigError("part_size is in bytes, from 5242880 (5 MiB) to 5368709120 (5 GiB)")
        self.part_limits = self.part_limits._replace(preferred_size=part_size)
        if conditional_writes is not None:
            self._bucket.traits.honours_conditions = conditional_writes
        if conditional_writes is False:
            self.features = self.features - _CONDITIONS

    def unmet_features(self, path: str) -> frozenset[str]:
        try:
            unmet = frozenset() if honours_conditions(self._bucket, path) else _CONDITIONS
        except OSError as error:
            if marks(error).passing:
                raise
            unmet = _CONDITIONS  # What cannot be tried is not promised.
        traits = self._bucket.traits
        if traits.is_rclone or traits.is_seaweedfs:
            unmet |= {"sorted_pages", "verified_write"}
        return unmet | {"atomic_write"} if traits.is_rclone else unmet

    def hides_below_files(self, prefix: str) -> bool:
        bucket = self._bucket
        if bucket.on_aws or not bucket.server():
            return False
        return bucket.traits.is_minio or bucket.traits.has_folders

    def accept_metadata(self, attributes: Attributes) -> Attributes:
        return as_stored(attributes)

    def locate(self, path: str) -> tuple[str, str]:
        return self._store, f"{self.authority}/{path}"

    def close(self) -> None:
        self._bucket.close()


def _refuse_empty(**options: str | None) -> None:
    """An unfilled template must not fall back to the environment's account."""
    for name, value in options.items():
        if value == "":
            raise ConfigError(f"{name} is empty: fill it in, or leave it out")
