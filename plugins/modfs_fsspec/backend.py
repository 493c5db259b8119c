"""Any fsspec filesystem as a backend.

It calls only what takes one literal path and lets errors through: `info`, `ls`, `open`,
`rm_file`, `cp_file`, `makedirs` and `rmdir`. `exists`, `walk`, `find`, `cat` and `rm` are avoided.
"""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import glob
import shutil
import threading
from collections.abc import Iterable
from typing import Any, BinaryIO, ClassVar
from urllib.parse import unquote

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from modfs.plugin import (
    UNKNOWN_SIZE,
    Backend,
    ConfigError,
    DeclinedError,
    Entry,
    InvalidURIError,
    Reader,
    SourceChangedError,
    UnsupportedOperationError,
    WriteOptions,
    os_error,
)
from modfs_fsspec import errors, infos, instances

_PROBE = "modfs-probe"


@dataclasses.dataclass
class _OpenFile:
    fingerprint: list[Any]
    file: Any = None
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)


class FsspecBackend(Backend):
    """`modfs_fsspec.resolve` makes a subclass for each protocol.

    Nothing tells whether a protocol's directories are real, so each is shown as having a marker.
    """

    api = (1, 0)
    protocol: ClassVar[str]
    filesystem_class: ClassVar[Any]

    def __init__(self, authority: str, **options: Any) -> None:
        super().__init__(authority)
        url = f"{self.protocol}://{authority}/{_PROBE}"
        password = authority.rpartition("@")[0].partition(":")[2]
        self._secrets = errors.secrets_in(options | {"password_in_uri": password})
        self._secrets += [unquote(password)] if password else []
        with self._translated():
            options = self.filesystem_class._get_kwargs_from_urls(url) | options
            try:
                self._fs = instances.create(self.filesystem_class, options)
            except (TypeError, ValueError) as error:
                reason = errors.masked(str(error), self._secrets)
                raise ConfigError(f"Check the options of {self.protocol}: {reason}") from None
            probe = self._fs._strip_protocol(url)
        if not probe.endswith(_PROBE):
            raise InvalidURIError(f"{self.protocol}:// does not name files by a path")
        self._root: str = probe.removesuffix(_PROBE)
        self._is_bucket = bool(self._root) and not self._root.startswith("/")
        self._unmarked: set[str] = set()

    def stat(self, path: str) -> Entry:
        with self._translated():
            return infos.entry_from(path, self._file_info(path))

    def list_dir(self, prefix: str) -> Iterable[Entry]:
        with self._translated():
            children = self._children(prefix)
        if children is None:
            if self._is_bucket and not prefix:
                raise os_error(errno.ENOENT)
            return []
        return [Entry(prefix, is_dir=True), *children] if prefix else children

    def open_reader(self, path: str) -> Reader:
        with self._translated():
            info = self._file_info(path)
        handle = _OpenFile(infos.fingerprint(info))
        return Reader(infos.entry_from(path, info), handle, sequential=True)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        handle: _OpenFile = reader.handle
        with handle.lock, self._translated():
            try:
                data = self._read_range(reader, offset, length)
            except Exception:
                with contextlib.suppress(Exception):
                    self.close_reader(reader)
                self._check_unchanged(reader)
                raise
            self._check_unchanged(reader)
        return data

    def close_reader(self, reader: Reader) -> None:
        file, reader.handle.file = reader.handle.file, None
        if file is not None:
            with self._translated():
                file.close()

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> None:
        if path.endswith("/"):
            with self._translated():
                return self._keep_directory(path)
        with self._translated():
            self._refuse_directory(path)
            file = self._create(path)
        try:
            # An error of `source` passes as it is.
            shutil.copyfileobj(source, _Sink(file, self._secrets), 2**20)
            with self._translated():
                file.close()
        except BaseException:
            _discard(file)
            raise
        with self._translated():
            stored = infos.entry_from(path, self._file_info(path)).size
        if stored not in (options.size, UNKNOWN_SIZE):
            raise os_error(errno.EIO, f"The store kept {stored} of {options.size} bytes")
        return None

    def delete(self, path: str) -> None:
        with self._translated():
            if path.endswith("/"):
                # As on an object store, a directory without its marker lasts while it holds files.
                self._unmarked.add(path)
                self._prune(path)
            else:
                self._file_info(path)
                self._fs.rm_file(self._native(path))
                self._prune(_parent(path))

    def rename(self, source: str, target: str) -> None:
        with self._translated():
            if self._info(source)["type"] == "directory":
                raise DeclinedError
            self._refuse_directory(target)
        old, new = self._native(source), self._native(target)
        if old == new:
            return
        with self._translated(repeatable=False):
            try:
                self._move(old, new)
            except FileNotFoundError:
                self._make_directory(_parent(target))
                self._move(old, new)
            self._prune(_parent(source))

    def close(self) -> None:
        with self._translated():
            instances.release(self._fs)
            if callable(close := getattr(self._fs, "close", None)):
                close()

    def _translated(self, *, repeatable: bool = True) -> contextlib.AbstractContextManager[None]:
        return errors.translated(self._secrets, repeatable=repeatable)

    def _native(self, path: str) -> str:
        """Give fsspec's spelling of a path, unless the package would take it for another."""
        native = (self._root + path).removesuffix("/") or self._root
        if path:
            key = path.removesuffix("/")
            split = getattr(self._fs, "split_path", lambda whole: [whole])
            readings = ([self._fs._strip_protocol(native)], split(native))
            if not all(any(str(part).endswith(key) for part in parts) for parts in readings):
                raise os_error(errno.EINVAL, f"{self.protocol}:// would read this name as another")
        return native

    def _info(self, path: str) -> Any:
        instances.forget_listings(self._fs)
        try:
            return self._fs.info(self._native(path))
        except NotADirectoryError:
            raise os_error(errno.ENOENT) from None

    def _file_info(self, path: str) -> Any:
        info = self._info(path)
        if info["type"] == "directory" and info.get("islink"):
            return info
        if info["type"] == "directory" or path.endswith("/"):
            raise os_error(errno.ENOENT)
        return info

    def _kind(self, path: str) -> str | None:
        try:
            with self._translated():
                return str(self._info(path)["type"])
        except FileNotFoundError:
            return None

    def _refuse_directory(self, path: str) -> None:
        if self._kind(path) == "directory":
            raise os_error(errno.EISDIR)

    def _children(self, prefix: str) -> list[Entry] | None:
        """Give a directory's entries, or None if there is no such directory."""
        native = self._native(prefix)
        instances.forget_listings(self._fs)
        try:
            with self._translated():
                listed = self._fs.ls(native, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            return None
        children = []
        for info in listed:
            name = info["name"].rstrip("/")
            if name.lstrip("/") != native.strip("/"):
                children.append(infos.entry_from(prefix + name.rpartition("/")[2], info))
        # A file lists as itself, and on some protocols an absent path lists as empty.
        return children if children or not prefix or self._kind(prefix) == "directory" else None

    def _read_range(self, reader: Reader, offset: int, length: int) -> bytes:
        handle, size = reader.handle, reader.entry.size
        if handle.file is None:
            handle.file = self._fs.open(self._native(reader.entry.path), "rb")
            if isinstance(handle.file, AbstractBufferedFile) and hasattr(handle.file, "cache"):
                # The host reads ahead, and a cache would cut an ignored range to a likely length.
                handle.file.cache = _no_cache(handle.file)
        file = handle.file
        if file.tell() != offset:
            file.seek(offset)
        data = bytes(file.read(length))
        if length < len(data) == size:
            return data[offset : offset + length]
        while len(data) < length and (more := file.read(length - len(data))):
            data += more
        if len(data) > length or (len(data) < length and size != UNKNOWN_SIZE):
            raise os_error(errno.EIO, f"{len(data)} bytes came for a range of {length}")
        return data

    def _check_unchanged(self, reader: Reader) -> None:
        try:
            with self._translated():
                info = self._info(reader.entry.path)
        except FileNotFoundError:
            raise SourceChangedError() from None
        if infos.fingerprint(info) != reader.handle.fingerprint:
            raise SourceChangedError()

    def _create(self, path: str) -> Any:
        try:
            return self._fs.open(self._native(path), "wb")
        except FileNotFoundError:
            self._make_directory(_parent(path))
            return self._fs.open(self._native(path), "wb")

    def _make_directory(self, prefix: str) -> None:
        if self._is_bucket:
            self._info("")  # `makedirs` would create a missing bucket.
        self._fs.makedirs(self._native(prefix), exist_ok=True)

    def _keep_directory(self, prefix: str) -> None:
        self._unmarked.discard(prefix)
        self._make_directory(prefix)
        if self._kind(prefix) != "directory":
            raise UnsupportedOperationError(f"{self.protocol}:// keeps no empty directories")

    def _prune(self, prefix: str) -> None:
        while prefix in self._unmarked and not (children := self._children(prefix)):
            if children is not None:
                self._fs.rmdir(self._native(prefix))
            self._unmarked.discard(prefix)
            prefix = _parent(prefix)

    def _move(self, old: str, new: str) -> None:
        # The base class's `mv` expands patterns, and so do many that build on it.
        has_own_move = type(self._fs).mv is not AbstractFileSystem.mv
        if has_own_move and not glob.has_magic(old + new):
            self._fs.mv(old, new)
            return
        try:
            self._fs.cp_file(old, new)
        except NotImplementedError:
            raise DeclinedError from None
        self._fs.rm_file(old)


class _Sink:
    def __init__(self, file: Any, secrets: list[str]) -> None:
        self._file = file
        self._secrets = secrets

    def write(self, data: bytes) -> None:
        with errors.translated(self._secrets):
            self._file.write(data)


def _parent(path: str) -> str:
    head, slash, _ = path.removesuffix("/").rpartition("/")
    return head + slash


def _no_cache(file: Any) -> Any:
    from fsspec.caching import BaseCache

    return BaseCache(file.blocksize, file._fetch_range, file.size)


def _discard(file: Any) -> None:
    """A buffered file publishes when it is closed, and closes when it is collected."""
    with contextlib.suppress(Exception):
        if isinstance(file, AbstractBufferedFile):
            try:
                file.discard()
            finally:
                file.closed = True
        else:
            file.close()
