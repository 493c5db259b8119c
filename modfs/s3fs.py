"""s3fs's interface, served by modfs: `from modfs.s3fs import S3FileSystem`.

This is the adapter behind `modfs://`, with s3fs's names, options and results.
"""

from __future__ import annotations

import contextlib
import datetime
import errno
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qs, urlsplit

from fsspec.spec import make_instance
from fsspec.utils import tokenize

from modfs.errors import ConfigError, os_error
from modfs.filesystem import default_filesystem
from modfs.host import uri as uris
from modfs.interop import s3fs_files
from modfs.interop.forgiving import ForgivingFile
from modfs.interop.fsspec_adapter import UNNEEDED_OPTIONS, ground_of, variant_of_default
from modfs.interop.fsspec_async import Awaitable
from modfs.interop.fsspec_content import writing_mode
from modfs.interop.fsspec_keywords import Labels, labels_from, refuse
from modfs.interop.fsspec_queries import Info, overlapped
from modfs.interop.s3fs_extras import Extras
from modfs.interop.s3fs_files import S3File
from modfs.interop.s3fs_options import labels_in, plugin_options
from modfs.plugin import Entry, WriteOptions
from modfs.storage import labels as labelling

__all__ = ["S3File", "S3FileSystem", "S3Map"]

_PROTOCOL = re.compile(r"^s3a?(://|::)")
_ACCESS_POINT = re.compile(r"^(arn:aws[^/]*:accesspoint)/")
_BUCKET = re.compile(r"arn:aws[^/]*:(accesspoint|outpost/[^/]+/(bucket|accesspoint))/[^/]+|[^/]*")
_VERSION = "?versionId="
_OF_A_CONNECTION = ("RequestPayer", "SSECustomerAlgorithm", "SSECustomerKey", "SSECustomerKeyMD5")


class S3FileSystem(Extras, Awaitable):
    """Takes s3fs's options, and `scheme`: the modfs scheme that serves, such as `cache+s3`."""

    protocol = ("s3", "s3a")
    scheme = "s3"
    default_block_size = 50 * 2**20
    _extra_tokenize_attributes = ("default_block_size", "scheme")
    _marks_directories = _keeps_times = False
    _holds_whole_writes = False  # Code for s3fs may `pipe` and then `cp` in one transaction.
    _reader_class = s3fs_files.Reader
    _cached_reader_class = s3fs_files.CachedReader
    _writer_class = s3fs_files.Writer

    def __init__(
        self,
        anon: bool = False,
        endpoint_url: str | None = None,
        key: str | None = None,
        secret: str | None = None,
        token: str | None = None,
        use_ssl: bool = True,
        client_kwargs: dict[str, Any] | None = None,
        requester_pays: bool = False,
        default_block_size: int | None = None,
        default_fill_cache: bool = True,
        default_cache_type: str = "readahead",
        version_aware: bool = False,
        config_kwargs: dict[str, Any] | None = None,
        s3_additional_kwargs: dict[str, Any] | None = None,
        session: Any = None,
        username: str | None = None,
        password: str | None = None,
        cache_regions: bool = False,
        asynchronous: bool = False,
        loop: Any = None,
        max_concurrency: int = 10,
        fixed_upload_size: bool = False,
        local_expiry_check: bool = False,
        *,
        profile: str | None = None,
        scheme: str | None = None,
        **options: Any,
    ) -> None:
        if (key and username) or (secret and password):
            raise KeyError("Supply either key and secret, or username and password")
        if max_concurrency < 1:
            raise ValueError("max_concurrency must be >= 1")
        if session is not None:
            raise ConfigError("modfs cannot use an aiobotocore session: give its profile or keys")
        if unknown := sorted(options.keys() - UNNEEDED_OPTIONS):
            raise TypeError(f"S3FileSystem has no option {unknown[0]!r}")
        super().__init__(asynchronous=asynchronous, loop=loop)
        self._originals = {}
        self.scheme = scheme or self.scheme
        self.anon, self.endpoint_url, self.use_ssl = anon, endpoint_url, use_ssl
        self.key, self.secret, self.token = key or username, secret or password, token
        self.client_kwargs, self.config_kwargs = client_kwargs or {}, config_kwargs or {}
        self.s3_additional_kwargs = s3_additional_kwargs or {}
        self.kwargs = {"profile": profile} if profile else {}
        self.requester_pays, self.version_aware = requester_pays, version_aware
        self.req_kw = {"RequestPayer": "requester"} if requester_pays else {}
        self.default_block_size = default_block_size or self.default_block_size
        self.default_cache_type, self.default_fill_cache = default_cache_type, default_fill_cache
        self.max_concurrency = max_concurrency
        given = {
            "anonymous": anon,
            "endpoint_url": endpoint_url,
            "access_key_id": self.key,
            "secret_access_key": self.secret,
            "session_token": token,
            "profile": profile,
            "requester_pays": requester_pays,
        }
        groups = self.client_kwargs, self.config_kwargs, self.s3_additional_kwargs
        if table := plugin_options(given, *groups):
            ground = ground_of(default_filesystem().host, self.scheme)
            self._own = variant_of_default({ground: table})

    def __reduce__(self) -> tuple[Any, ...]:
        """Where it arrives, `install_fsspec` may never have been called."""
        options = self.storage_options
        if self.scheme != "s3":
            options = {**options, "scheme": self.scheme}
        return make_instance, (type(self), self.storage_args, options)

    # Names

    @staticmethod
    def _spelling(path: Any) -> str:
        return _PROTOCOL.sub("", uris.as_text(path)).lstrip("/")

    @staticmethod
    def _name(path: Any) -> str:
        return S3FileSystem._spelling(path).rstrip("/")

    @staticmethod
    def _get_kwargs_from_urls(url: str) -> dict[str, Any]:
        return {"version_aware": True} if "versionId" in parse_qs(urlsplit(url).query) else {}

    def split_path(self, path: Any) -> tuple[str, str, str | None]:
        text = self._spelling(path)
        bucket = found[0] if (found := _BUCKET.match(text)) else ""
        key, _, version_id = text[len(bucket) + 1 :].partition(_VERSION)
        return bucket, key if key.strip("/") else "", (self.version_aware and version_id) or None

    def _uri(self, path: Any) -> str:
        name = self._name(path)
        if _VERSION in name:
            raise ValueError(f"A stored version can only be read: {name}")
        return f"{self.scheme}://" + _ACCESS_POINT.sub(r"\1:", name)

    def _stored(self, path: Any, version_id: str | None = None) -> tuple[str, str | None]:
        """s3fs reads the newest version if it is not `version_aware`. This reads the one named."""
        name, _, in_name = self._name(path).partition(_VERSION)
        if version_id and in_name and version_id != in_name:
            raise ValueError(f"Two versions are named: {version_id} and {in_name}")
        return self._uri(name), version_id or in_name or None

    def _describe(self, name: str, entry: Entry) -> Info:
        name, size = name.partition(_VERSION)[0], 0 if entry.is_dir else entry.size
        info: Info = {"name": name, "Key": name, "size": size, "Size": size}
        if entry.is_dir:
            return info | {"type": "directory", "StorageClass": "DIRECTORY", "VersionId": None}
        details = dict(entry.details)
        info |= {
            "type": "file",
            "ETag": f'"{entry.version}"',
            "LastModified": _moment(entry.mtime_ns),
            "StorageClass": details.get("storage_class", "STANDARD"),
        }
        if entry.attributes is not None:  # A listing tells neither.
            info["ContentType"] = dict(entry.attributes.headers).get("content-type")
            info["VersionId"] = details.get("version_id")
        return info

    # Queries

    def info(self, path: Any, version_id: str | None = None, **options: Any) -> Info:
        self._require_awareness(version_id)
        if not self._name(path):
            return {"name": "", "size": 0, "type": "directory"}
        return super().info(path, version_id, **options)

    def exists(self, path: Any, version_id: str | None = None, **options: Any) -> bool:
        return not self._name(path) or super().exists(path, version_id, **options)

    def isdir(self, path: Any) -> bool:
        return not self._name(path) or super().isdir(path)

    def isfile(self, path: Any) -> bool:
        return bool(self._name(path)) and super().isfile(path)

    def ls(
        self,
        path: Any,
        detail: bool = False,
        refresh: bool = False,
        versions: bool = False,
        **options: Any,
    ) -> list[Any]:
        refuse(options)
        name = self._name(path)
        if versions:
            self._require_awareness(versions)
            return list(self._real().ls(name, detail=detail, versions=True))
        if name:
            found = super().ls(name, detail)
            return self._with_version_ids(name, found, False) if detail else found
        buckets = [
            self._describe(entry.name, entry)
            | {"StorageClass": "BUCKET", "CreationDate": _moment(entry.mtime_ns)}
            for entry in (() if self.anon else self._modfs.scandir(self._uri("")))
        ]
        return buckets if detail else sorted(info["name"] for info in buckets)

    def find(
        self,
        path: Any,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        prefix: str = "",
        **options: Any,
    ) -> Any:
        name = self._inside_a_bucket(path)
        if options.pop("versions", False):
            self._require_awareness(True)
            return self._real().find(name, maxdepth, withdirs, detail, prefix, versions=True)
        found = super().find(name, maxdepth, withdirs, True, prefix, **options)
        if maxdepth is None and not self.split_path(name)[1]:
            found.pop(name, None)  # s3fs counts a directory among what is found, but no bucket.
        if detail:
            self._with_version_ids(name, list(found.values()), maxdepth != 1)
        return found if detail else list(found)

    def walk(self, path: Any, *args: Any, **options: Any) -> Iterator[tuple[str, Any, Any]]:
        return super().walk(self._inside_a_bucket(path), *args, **options)

    def _inside_a_bucket(self, path: Any) -> str:
        if self._name(path) in ("", "*"):
            raise ValueError("Cannot traverse all of S3")
        return self._name(path)

    def _with_version_ids(self, name: str, infos: list[Info], recursive: bool) -> list[Info]:
        listed = {it["name"]: it for it in infos if it["type"] == "file" and "VersionId" not in it}
        if self.version_aware and listed:
            uri = self._uri(name)
            for revision in self._modfs.scan_history(uri, recursive):
                info = listed.get(name + revision.path[len(uri) :], {})
                if info.get("ETag") == f'"{revision.version}"' and "VersionId" not in info:
                    info |= {"VersionId": revision.version_id, "IsLatest": revision.is_latest}
        return infos

    def _require_awareness(self, version: object) -> None:
        if version and not self.version_aware:
            raise ValueError("Versions cannot be specified if the filesystem is not version aware")

    def modified(
        self, path: Any, version_id: str | None = None, refresh: bool = False
    ) -> datetime.datetime:
        moment: datetime.datetime | None = self.info(path, version_id).get("LastModified")
        if moment is None:
            raise self._error(errno.EISDIR, self._uri(path))
        return moment

    def checksum(self, path: Any, refresh: bool = False) -> int:
        info = self.info(path)
        digits = re.fullmatch(r'"([0-9a-fA-F]+)(-\d+)?"', info.get("ETag", ""))
        return int(digits[1] if digits else tokenize(info), 16)

    def ukey(self, path: Any) -> str:
        return str(tokenize(self.info(path)))

    # Content

    def open(
        self, path: Any, mode: str = "rb", block_size: int | None = None, *args: Any, **options: Any
    ) -> Any:
        if (other := self._connected_for(options)) is not self:
            return other.open(path, mode, block_size, *args, **options)
        if not self.split_path(path)[1]:
            raise ValueError(f"Attempt to open non key-like path: {path}")
        self._require_awareness(options.get("version_id"))
        if "r" in mode and "+" not in mode:
            options["cache_type"] = options.get("cache_type") or self.default_cache_type
        else:
            self._refuse_marker(path)
        # Left at s3fs's default, read-ahead takes a share of the process's budget.
        if self.default_block_size != 50 * 2**20 or options.get("cache_type") != "readahead":
            block_size = block_size or self.default_block_size
        file = super().open(path, mode, block_size, *args, **options)
        if block_size is None and isinstance(binary := getattr(file, "buffer", file), S3File):
            binary.blocksize = self.default_block_size  # type: ignore[attr-defined]
        return file

    def _connected_for(self, options: dict[str, Any]) -> S3FileSystem:
        """Take out the keywords that are a connection's options, and give its filesystem."""
        taken = {name: options.pop(name) for name in _OF_A_CONNECTION if name in options}
        pays = options.pop("requester_pays", None)
        if not taken and pays in (None, self.requester_pays):
            return self
        if self._intrans:
            raise TypeError("In a transaction, give keys and requester_pays to the filesystem")
        changed = {
            "s3_additional_kwargs": self.s3_additional_kwargs | taken,
            "requester_pays": self.requester_pays if pays is None else pays,
            "scheme": self.scheme,
        }
        return type(self)(*self.storage_args, **self.storage_options | changed)

    def _labels(self, options: Mapping[str, Any]) -> Labels:
        return labels_from(labels_in(self.s3_additional_kwargs), options)

    def _open_writable(self, uri: str, mode: str, labels: Labels) -> Any:
        if mode not in ("wb", "ab", "xb"):
            return super()._open_writable(uri, mode, labels)
        location = self._modfs.host.locate(uri)
        given = labelling.for_write(location, **labels)
        options = WriteOptions(exclusive=mode == "xb", append=mode == "ab", attributes=given)
        return ForgivingFile(location, options)

    def pipe_file(  # type: ignore[override]
        self, path: Any, data: Any = None, *, mode: str = "overwrite", **options: Any
    ) -> dict[str, Any] | None:
        """If `version_aware`, give the `VersionId` and `ETag` of what was written."""
        data = options.pop("value", data)
        data = data.encode() if isinstance(data, str) else data
        if (other := self._connected_for(options)) is not self:
            return other.pipe_file(path, data, mode=mode, **options)
        if self._spelling(path).endswith("/") and data == b"":
            refuse(options)
            self._modfs.makedirs(self._uri(path))
        elif self.version_aware:
            with self._open_whole(path, writing_mode(mode), **options) as file:
                file.write(data)
            return {"VersionId": file.version_id, "ETag": f'"{file._file.version}"'}
        else:
            self._refuse_marker(path)
            super().pipe_file(path, data, mode, **options)
        return None

    def put(
        self, lpath: Any, rpath: Any, recursive: bool = False, *args: Any, **options: Any
    ) -> None:
        is_tree = recursive and isinstance(lpath, str | os.PathLike) and os.path.isdir(lpath)
        if is_tree and isinstance(rpath, str) and not self.split_path(rpath)[1]:
            with contextlib.suppress(PermissionError):
                if not self.exists(rpath):  # The tree's top becomes the bucket.
                    self.mkdir(rpath)
                    lpath = lpath if rpath.endswith("/") else os.path.join(lpath, "")
        super().put(lpath, rpath, recursive, *args, **options)

    def _refuse_marker(self, path: Any) -> None:
        if self._spelling(path).endswith("/"):
            raise self._error(errno.EISDIR, self._uri(path) + "/")

    def touch(self, path: Any, truncate: bool = True, data: Any = None, **options: Any) -> None:
        if not truncate and self.exists(path):
            raise ValueError("S3 does not support touching existent files")
        self.pipe_file(path, data or b"", **options)

    def cp_file(self, path1: Any, path2: Any, *args: Any, **options: Any) -> None:
        if options.pop("preserve_etag", None):
            self._real().cp_file(self._name(path1), self._name(path2), True, **options)
        else:
            super().cp_file(path1, path2, *args, **options)

    # Buckets, and removal. A directory is there for as long as it holds a file.

    def mkdir(  # type: ignore[override]
        self, path: Any, acl: str | bool = False, create_parents: bool = True, **options: Any
    ) -> None:
        bucket, key, _ = self.split_path(self._name(path))
        if not bucket:
            raise ValueError("Name a bucket")
        if key:
            with contextlib.suppress(PermissionError):  # Keys may be good for one prefix alone.
                if not self.exists(bucket):
                    if not create_parents:
                        raise self._error(errno.ENOENT, self._uri(bucket))
                    with contextlib.suppress(FileExistsError):
                        self.mkdir(bucket, acl, **options)
        elif acl or options.get("region_name"):
            self._real().mkdir(bucket, acl, **options)
        else:
            refuse(options)
            self._modfs.make_bucket(self._uri(bucket))

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        if not (exist_ok and not self.split_path(self._name(path))[1] and self.exists(path)):
            self.mkdir(path)

    def rmdir(self, path: Any) -> None:
        if not self.split_path(self._name(path))[1]:
            self._modfs.remove_bucket(self._uri(path))
        elif self.ls(path):
            raise os_error(errno.EEXIST, f"{self._name(path)} is a file, or holds some")
        else:
            super().rmdir(path)

    def rm_file(self, path: Any) -> None:
        self._remove_files([self._inside_a_bucket(path)])

    def rm(
        self, path: Any, recursive: bool = False, maxdepth: int | None = None, **options: Any
    ) -> None:
        names = [self._inside_a_bucket(name) for name in self._names(path)]
        if len(names) > 1:  # As with s3fs, one of several may be gone already.
            doubtful = [n for n in names if "[" not in n and bool(recursive) != self._is_pattern(n)]
            found = dict(zip(doubtful, overlapped(self._is_there, doubtful), strict=True))
            names = [name for name in names if found.get(name, True)] or names
        buckets = [name for name in names if not self.split_path(name)[1] and "*" not in name]
        super().rm(
            [n for n in names if recursive or n not in buckets], recursive, maxdepth, **options
        )
        for bucket in buckets if maxdepth is None else ():
            try:
                self.rmdir(bucket)
            except OSError as error:
                if error.errno != errno.ENOTEMPTY or not recursive or self.ls(bucket):
                    raise
                self._real().rm(bucket, recursive=True)  # As with s3fs, old versions go too.

    def _is_there(self, name: str) -> bool:
        return self.exists(name) or (self._is_pattern(name) and bool(self.glob(name)))

    def _is_pattern(self, name: str) -> bool:
        return "*" in name or ("?" in name and _VERSION not in name)

    def _kinds(self, name: str, recursive: bool) -> tuple[str, ...]:
        """As with s3fs, a file may be gone already. A pattern of `[` must not pass for one."""
        return super()._kinds(name, recursive) if recursive or "[" in name else ("file",)


def S3Map(  # noqa: N802
    root: str | os.PathLike[str], s3: Any = None, check: bool = False, create: bool = False
) -> Any:
    return (s3 or S3FileSystem.current()).get_mapper(root, check=check, create=create)


def _moment(nanoseconds: int | None) -> datetime.datetime:
    return datetime.datetime.fromtimestamp((nanoseconds or 0) / 1e9, datetime.UTC)
