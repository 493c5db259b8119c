"""Any fsspec filesystem as a backend.

It calls only what takes one literal path and lets errors through: `info`, `ls`, `open`,
`rm_file`, `cp_file`, `makedirs` and `rmdir`. `exists`, `walk`, `find`, `cat` and `rm` are avoided.
"""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import glob
from collections.abc import Iterable
from typing import Any, BinaryIO, ClassVar
from urllib.parse import unquote

from fsspec.caching import BaseCache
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
from modfs.toolkit import fsspec_instances
from modfs.toolkit.failures import translated
from modfs.toolkit.paths import folded, is_plain, last_name
from modfs_fsspec import infos

_PROBE = "modfs-probe"


@dataclasses.dataclass
class _OpenFile:
    fingerprint: list[Any]
    file: Any = None


class FsspecBackend(Backend):
    """`modfs_fsspec.resolve` makes a subclass for each protocol.

    It declares no feature, since nothing in fsspec tells which a protocol has.
    """

    api = (1, 1)
    protocol: ClassVar[str]
    filesystem_class: ClassVar[Any]

    def __init__(self, authority: str, **options: Any) -> None:
        super().__init__(authority)
        url = f"{self.protocol}://{authority}/{_PROBE}"
        with translated():
            options = self.filesystem_class._get_kwargs_from_urls(url) | options
            try:
                self._fs = fsspec_instances.create(self.filesystem_class, options)
            except (AttributeError, TypeError, ValueError) as error:
                raise ConfigError(f"Check the options of {self.protocol}: {error}") from None
            probe = self._fs._strip_protocol(url)
        if not probe.endswith(_PROBE):
            raise InvalidURIError(f"{self.protocol}:// does not name files by a path")
        self._root: str = probe.removesuffix(_PROBE)
        self._is_bucket = bool(self._root) and not self._root.startswith("/")

    def stat(self, path: str) -> Entry:
        return infos.entry_from(path, self._info(path))

    def list_dir(self, prefix: str) -> Iterable[Entry]:
        native = self._native(prefix)
        try:
            with translated():
                fsspec_instances.forget_listings(self._fs)
                listed = self._fs.ls(native, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            if self._is_bucket and not prefix:
                raise
            if self._kind(prefix) == "directory":
                raise os_error(errno.EIO, "The directory is there, but cannot be listed") from None
            return []
        names = ((info["name"].rstrip("/"), info) for info in listed)
        return [
            infos.entry_from(prefix + name.rpartition("/")[2], info)
            for name, info in names
            if name.lstrip("/") != native.strip("/")  # A file lists as itself.
        ]

    def open_reader(self, path: str) -> Reader:
        info = self._info(path)
        if info["type"] == "directory":
            raise os_error(errno.EISDIR)
        entry = infos.entry_from(path, info)
        if entry.size == 0:
            # Nothing else would ask for its bytes, and `info` may have described a folder so.
            with translated(), self._fs.open(self._native(path), "rb") as file:
                if file.read(1):
                    entry = entry._replace(size=UNKNOWN_SIZE)
        return Reader(entry, _OpenFile(fsspec_instances.fingerprint(info)), sequential=True)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        with translated():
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
            with translated():
                file.close()

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> None:
        self._refuse_directory(path)
        with translated():
            file = self._create(path)
        try:
            while data := source.read(2**20):
                with translated():
                    file.write(data)
            with translated():
                file.close()
        except BaseException:
            _discard(file)
            raise
        stored = infos.entry_from(path, self._stored_info(path)).size
        if stored not in (options.size, UNKNOWN_SIZE):
            raise os_error(errno.EIO, f"The store kept {stored} of {options.size} bytes")

    def delete(self, path: str) -> None:
        # Some `rm_file` remove a directory with all that it holds.
        if (entry := self.stat(path)).is_dir and entry.link is None:
            raise os_error(errno.EISDIR)
        with translated():
            self._fs.rm_file(self._native(path))

    def mkdir(self, path: str) -> None:
        self._make_directory(path)
        if self._kind(path) != "directory":
            raise UnsupportedOperationError(f"{self.protocol}:// keeps no empty directories")

    def rmdir(self, path: str) -> None:
        if not self.stat(path).is_dir:
            raise os_error(errno.ENOTDIR)
        if self.list_dir(path + "/"):
            raise os_error(errno.ENOTEMPTY)
        with translated():
            self._fs.rmdir(self._native(path))

    def rename(self, source: str, target: str) -> None:
        if self.stat(source).is_dir:
            raise DeclinedError
        self._refuse_directory(target)
        old, new = self._native(source), self._native(target)
        if old == new:
            return
        with translated(repeatable=False):
            try:
                self._move(old, new)
            except FileNotFoundError:
                self._make_directory(target.rpartition("/")[0])
                self._move(old, new)
        self._stored_info(target)

    def close(self) -> None:
        with translated():
            fsspec_instances.release(self._fs)
            if callable(close := getattr(self._fs, "close", None)):
                close()

    def _native(self, path: str) -> str:
        """Give fsspec's spelling of a path, unless the package may take it for another."""
        key = path.removesuffix("/")
        native = (self._root + key).removesuffix("/") or self._root
        if path:
            split = getattr(self._fs, "split_path", lambda whole: [whole])
            readings = ([self._fs._strip_protocol(native)], split(native))
            kept = all(any(str(part).endswith(key) for part in parts) for parts in readings)
            if not kept or not is_plain(path):
                raise os_error(errno.EINVAL, f"{self.protocol}:// may take this name for another")
        return native

    def _info(self, path: str) -> Any:
        try:
            with translated():
                fsspec_instances.forget_listings(self._fs)
                return self._fs.info(self._native(path))
        except NotADirectoryError:
            raise os_error(errno.ENOENT) from None

    def _kind(self, path: str) -> str | None:
        try:
            return str(self._info(path)["type"])
        except FileNotFoundError:
            return None

    def _refuse_directory(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            if self._same_name(path, self._info(path))["type"] == "directory":
                raise os_error(errno.EISDIR)

    def _stored_info(self, path: str) -> Any:
        try:
            return self._same_name(path, self._info(path))
        except FileNotFoundError:
            raise os_error(errno.EIO, "The store did not keep the file under this name") from None

    def _same_name(self, path: str, info: Any) -> Any:
        theirs = last_name(str(info.get("name", path)))
        if path and folded(last_name(path)) not in (folded(theirs), folded(unquote(theirs))):
            raise os_error(errno.EINVAL, f"The store takes this name for {info['name']}")
        return info

    def _read_range(self, reader: Reader, offset: int, length: int) -> bytes:
        handle, size = reader.handle, reader.entry.size
        if handle.file is None:
            handle.file = self._fs.open(self._native(reader.entry.path), "rb")
            if isinstance(handle.file, AbstractBufferedFile) and hasattr(handle.file, "cache"):
                # The host reads ahead, and a cache would cut an ignored range to a likely length.
                handle.file.cache = BaseCache(0, handle.file._fetch_range, handle.file.size)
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
            info = self._info(reader.entry.path)
        except FileNotFoundError:
            raise SourceChangedError() from None
        if fsspec_instances.fingerprint(info) != reader.handle.fingerprint:
            raise SourceChangedError()

    def _create(self, path: str) -> Any:
        try:
            return self._fs.open(self._native(path), "wb")
        except FileNotFoundError:
            self._make_directory(path.rpartition("/")[0])
            return self._fs.open(self._native(path), "wb")

    def _make_directory(self, path: str) -> None:
        if self._is_bucket:
            self._info("")  # `makedirs` would create a missing bucket.
        with translated():
            self._fs.makedirs(self._native(path), exist_ok=True)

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
