"""s3fs's own methods. Those that only S3's API can serve go to the real s3fs."""

from __future__ import annotations

import os
from typing import Any

from modfs.host.loading.options import resolve
from modfs.interop.async_calls import ask
from modfs.interop.fsspec_adapter import ground_of
from modfs.interop.fsspec_async import awaitable
from modfs.interop.fsspec_copying import Copying
from modfs.interop.fsspec_keywords import refuse
from modfs.interop.s3fs_options import s3fs_options

_BLOCKING = frozenset(
    {
        "abort_mpu",
        "call_s3",
        "chmod",
        "clear_multipart_uploads",
        "connect",
        "get_delegated_s3pars",
        "get_tags",
        "invalidate_region_cache",
        "is_bucket_versioned",
        "list_multipart_uploads",
        "make_bucket_versioned",
        "merge",
        "object_version_info",
        "put_tags",
    }
)
_AWAITED = frozenset(
    {f"_{name}" for name in _BLOCKING - {"get_tags", "put_tags"}}
    | {"_s3", "_s3creator", "close_session", "get_s3", "s3", "session", "set_session"}
)
_METHODS = {"get_object": "GET", "put_object": "PUT"}
_KEPT_BY_SETXATTR = (
    "BucketKeyEnabled",
    "CacheControl",
    "ContentDisposition",
    "ContentEncoding",
    "ContentLanguage",
    "ContentType",
    "Expires",
    "ServerSideEncryption",
    "SSEKMSKeyId",
    "StorageClass",
    "WebsiteRedirectLocation",
)


class Extras(Copying):
    scheme: str
    version_aware: bool
    s3_additional_kwargs: dict[str, Any]
    _originals: dict[tuple[int, bool], Any]

    def __getattr__(self, name: str) -> Any:
        if name in _BLOCKING or name in _AWAITED:
            return getattr(self._real(name in _AWAITED and self.asynchronous), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _real(self, asynchronous: bool = False) -> Any:
        """Give an instance of s3fs for the same store. One cannot cross a fork."""
        key = os.getpid(), asynchronous
        if key not in self._originals:
            import s3fs

            host = self._modfs.host
            ground = ground_of(host, self.scheme)
            resolved = resolve(ground, host.backend_class(ground), host.settings(ground))
            if resolved.host.get("read_only") or host.settings(self.scheme).get("read_only"):
                raise PermissionError(f"{self.scheme} is read-only, which s3fs would not heed")
            options = s3fs_options(resolved.options)
            options["s3_additional_kwargs"] |= self.s3_additional_kwargs
            options["config_kwargs"] |= self.config_kwargs
            self._originals[key] = s3fs.S3FileSystem(
                **options,
                version_aware=self.version_aware,
                asynchronous=asynchronous,
                use_listings_cache=False,
                skip_instance_cache=True,
            )
        return self._originals[key]

    def metadata(self, path: Any, refresh: bool = False, **options: Any) -> dict[str, str]:
        uri, version_id = self._stored(path, options.pop("VersionId", None))
        refuse(options)
        attributes = self._modfs.stat(uri, version_id=version_id).attributes
        pairs = attributes.metadata if attributes else ()
        return {name.replace("_", "-"): value for name, value in pairs}

    def getxattr(self, path: Any, attr_name: str, **options: Any) -> str | None:
        return self.metadata(path, **options).get(attr_name.replace("_", "-"))

    def setxattr(self, path: Any, copy_kwargs: Any = None, **pairs: str | None) -> None:
        """Keep the type, storage class and encryption, which s3fs's copy would reset."""
        real = self._real()
        bucket, key, version_id = real.split_path(self._name(path))
        version = {"VersionId": version_id} if version_id else {}
        old = real.call_s3("head_object", Bucket=bucket, Key=key, **version)
        kept = {name: old[name] for name in _KEPT_BY_SETXATTR if name in old}
        if "ServerSideEncryption" in (copy_kwargs or {}):
            kept.pop("SSEKMSKeyId", None)
        kept["CopySourceIfMatch"] = old["ETag"]
        real.setxattr(self._name(path), kept | (copy_kwargs or {}), **pairs)

    def url(
        self, path: Any, expires: float = 3600, client_method: str = "get_object", **options: Any
    ) -> str:
        if options or client_method not in _METHODS:
            return str(self._real().url(self._name(path), expires, client_method, **options))
        return super().sign(path, expires, method=_METHODS[client_method])

    def sign(self, path: Any, expiration: float = 100, **options: Any) -> str:
        return self.url(path, expiration, **options)

    _metadata = awaitable("metadata", ask)
    _getxattr = awaitable("getxattr", ask)
    _setxattr = awaitable("setxattr")
    _url = awaitable("url", ask)
