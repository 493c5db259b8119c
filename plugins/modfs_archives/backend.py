"""`zip://path/to/archive.zip/member` and the same for `tar`, read-only.

fsspec's archive classes go through every member for each listing, and never notice that the
archive was replaced. These take their `fo` and `target_options`, and index the archive themselves.
"""

from __future__ import annotations

import collections
import contextlib
import errno
import hashlib
import os
import re
import stat
from collections.abc import Iterable
from typing import IO, Any, ClassVar

from modfs.plugin import (
    Backend,
    Entry,
    InvalidURIError,
    Reader,
    SourceChangedError,
    os_error,
)
from modfs.toolkit import failures, fsspec_instances
from modfs_archives.tar import TarReader
from modfs_archives.tree import Node, Tree, components
from modfs_archives.unpacking import damaged, decoding
from modfs_archives.zip import ZipReader

_KEPT_OPEN = 8


class _Archive:
    """One version of an archive. It is closed once the last reader has let go of it."""

    def __init__(self, file: IO[bytes], fingerprint: Any, reader_class: Any, identity: str) -> None:
        self.file = file
        self.fingerprint = fingerprint
        self.listed: list[str] | None = None
        """The last folder in which files were listed."""
        with decoding():
            self.reader: TarReader | ZipReader = reader_class(file, identity)
        self.tree: Tree = self.reader.tree

    def __del__(self) -> None:
        self.file.close()

    def node(self, names: list[str], follow_last: bool = True) -> Node:
        if (node := self.tree.resolve(names, follow_last)[1]) is None:
            raise os_error(errno.ENOENT)
        return node


class _ArchiveBackend(Backend):
    api = (1, 1)
    features = frozenset({"pinned_read", "real_directories"})
    reader_class: ClassVar[type[TarReader | ZipReader]]

    def __init__(
        self,
        authority: str,
        *,
        fo: str | None = None,
        target_options: dict[str, Any] | None = None,
    ) -> None:
        if fo and authority:
            raise InvalidURIError("The option fo names the archive: write scheme:///member")
        super().__init__(authority)
        self._remote: Any = None
        self._fo = fo and os.path.expanduser(fo)
        if fo and "://" in fo:
            import fsspec

            with failures.translated():
                protocol = fsspec.core.split_protocol(fo)[0]
                source = fsspec.get_filesystem_class(protocol)
                options = source._get_kwargs_from_urls(fo) | (target_options or {})
                self._remote = fsspec_instances.create(source, options)
        self._open: collections.OrderedDict[str, _Archive] = collections.OrderedDict()

    def locate(self, path: str) -> tuple[str, str]:
        archive, names = self._find(path)
        return self._identity(self._split(path)[0]), "/".join(archive.tree.resolve(names)[0])

    def stat(self, path: str) -> Entry:
        archive, names = self._find(path)
        return archive.tree.describe(names, archive.node(names, follow_last=False), path)

    def read_link(self, path: str) -> str | None:
        archive, names = self._find(path)
        return archive.node(names, follow_last=False).entry.link

    def list_dir(self, prefix: str) -> Iterable[Entry]:
        archive, names = self._find(prefix)
        folder = archive.node(names)
        if folder.children is None:
            raise os_error(errno.ENOTDIR)
        if any(node.children is None for node in folder.children.values()):
            # A copy takes each folder's files in our order, but the folders in its own.
            if archive.listed not in (None, names):
                archive.reader.expect_any_order()
            archive.listed = names
        for name, node in folder.children.items():
            yield archive.tree.describe([*names, name], node, prefix + name)

    def open_reader(self, path: str) -> Reader:
        archive, names = self._find(path)
        entry = archive.tree.describe(names, archive.node(names, follow_last=False), path)
        if entry.is_dir:
            raise os_error(errno.EISDIR)
        if entry.special:
            raise os_error(errno.EINVAL, "The member is neither a file nor a link to one")
        node = archive.node(names)
        if node.flaw:
            raise os_error(errno.EINVAL, node.flaw)
        with failures.translated(), decoding():
            handle = (archive, archive.reader.open(node.member))
        return Reader(entry, handle, sequential=True)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        archive, file = reader.handle
        try:
            with failures.translated(repeatable=False), decoding():
                file.seek(offset)
                data: bytes = file.read(length)
        finally:
            self._check_unchanged(archive)
        if len(data) != length:
            raise damaged("a member is cut short")
        return data

    def close_reader(self, reader: Reader) -> None:
        reader.handle[1].close()

    def flush_caches(self) -> None:
        self._open.clear()

    def close(self) -> None:
        self._open.clear()
        if self._remote is not None:
            fsspec_instances.release(self._remote)

    def _find(self, path: str) -> tuple[_Archive, list[str]]:
        """Give the current version of the archive that holds `path`, and the names inside it."""
        where, name = self._split(path)
        with failures.translated():
            fingerprint = self._fingerprint(where)
            archive = self._open.pop(where, None)
            if archive is None or archive.fingerprint != fingerprint:
                archive = self._read_index(where, fingerprint)
        self._open[where] = archive
        if len(self._open) > _KEPT_OPEN:
            self._open.popitem(last=False)
        return archive, components(name)

    def _split(self, path: str) -> tuple[str, str]:
        return (self._fo, path) if self._fo else _split(f"{self.authority}/{path}")

    def _identity(self, where: str) -> str:
        """A URL may hold a secret."""
        place = os.path.realpath(where) if self._remote is None else where
        return f"archive {hashlib.sha256(os.fsencode(place)).hexdigest()[:16]}"

    def _read_index(self, where: str, fingerprint: Any) -> _Archive:
        if self._remote is None:
            file = open(where, "rb")  # noqa: SIM115
            fingerprint = _disk_fingerprint(os.fstat(file.fileno()))
        else:
            file = self._remote.open(where, "rb")
        return _Archive(file, fingerprint, self.reader_class, self._identity(where))

    def _fingerprint(self, where: str) -> Any:
        if self._remote is None:
            return _disk_fingerprint(os.stat(where))
        fsspec_instances.forget_listings(self._remote)
        return fsspec_instances.fingerprint(self._remote.info(where))

    def _check_unchanged(self, archive: _Archive) -> None:
        if self._remote is None:
            # Unlinking changes the ctime, but the open file keeps its bytes.
            same = (
                _disk_fingerprint(os.fstat(archive.file.fileno()))[:-1] == archive.fingerprint[:-1]
            )
        else:
            same = False
            with contextlib.suppress(FileNotFoundError), failures.translated():
                same = self._fingerprint(self._fo or "") == archive.fingerprint
        if not same:
            raise SourceChangedError()


def _disk_fingerprint(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _split(whole: str) -> tuple[str, str]:
    """The archive is the first component that is a file on disk."""
    for slash in re.finditer(r"(?<=[^/])(/|\Z)", whole):
        if not stat.S_ISDIR(os.stat(whole[: slash.start()]).st_mode):
            return whole[: slash.start()], whole[slash.end() :]
    raise os_error(errno.EINVAL, "This is a folder on disk. Add the name of an archive")


class ZipBackend(_ArchiveBackend):
    api = (1, 1)
    reader_class = ZipReader


class TarBackend(_ArchiveBackend):
    api = (1, 1)
    reader_class = TarReader
