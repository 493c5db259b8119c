"""`zip+s3://bucket/archive.zip/member`, on any base, and the same for `tar`. Read-only.

fsspec's archive classes go through every member for each listing, and never notice that the
archive was replaced. These take their `fo` and `target_options`, and index the archive themselves.
"""

from __future__ import annotations

import collections
import contextlib
import errno
import hashlib
import os
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from modfs.plugin import ConfigError, Entry, InvalidURIError, Reader, Wrapper, os_error
from modfs_archives.stored import FsspecFiles, StoredFile, find
from modfs_archives.tar import TarReader
from modfs_archives.tree import Node, Tree, components
from modfs_archives.unpacking import damaged, decoding
from modfs_archives.zip import ZipReader

_KEPT_OPEN = 8


class _Archive:
    """One version of an archive. It is closed once the last reader has let go of it."""

    def __init__(self, file: StoredFile, stored: Entry, reader_class: Any, identity: str) -> None:
        self.file = file
        self.stored = stored
        self.identity = identity
        self.listed: list[str] | None = None
        """The last folder in which files were listed."""
        with self.reading():
            self.reader: TarReader | ZipReader = reader_class(file, identity)
        self.tree: Tree = self.reader.tree

    def __del__(self) -> None:
        self.file.release()

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        self.file.failure = None
        try:
            with decoding():
                yield
        except OSError:
            if self.file.failure is not None:
                raise self.file.failure from None
            raise

    def node(self, names: list[str], follow_last: bool = True) -> Node:
        if (node := self.tree.resolve(names, follow_last)[1]) is None:
            raise os_error(errno.ENOENT)
        return node

    def describe(self, names: list[str], node: Node, path: str) -> Entry:
        entry, opened = self.tree.describe(names, node, path), self.file.entry
        # A fingerprint from fsspec, unlike a version, may stay the same across an edit.
        if entry.is_dir or opened.version is None or "://" in opened.path:
            return entry
        version = f"{opened.version} {'/'.join(names)!a}"
        return entry._replace(version=version, settles_ns=opened.settles_ns)


class _ArchiveBackend(Wrapper):
    api = (1, 1)
    features = frozenset({"pinned_read", "real_directories"})
    default_base = "file"
    reader_class: ClassVar[type[TarReader | ZipReader]]

    def __init__(
        self,
        authority: str,
        *,
        fo: str | None = None,
        target_options: dict[str, Any] | None = None,
    ) -> None:
        if fo and not self.base.is_implied:
            raise ConfigError("The option fo names the archive, so it cannot go with a base")
        if fo and authority:
            raise InvalidURIError("The option fo names the archive: write scheme:///member")
        super().__init__(authority)
        self._fo = fo
        self._remote = FsspecFiles(fo, target_options or {}) if fo and "://" in fo else None
        self._open: collections.OrderedDict[str, _Archive] = collections.OrderedDict()

    def base_path(self, path: str) -> str:
        # An archive behind fsspec takes up no place in the base, as the null device takes none.
        return os.devnull[1:] if self._remote else self._split(path)[0].path

    def locate(self, path: str) -> tuple[str, str]:
        try:
            archive, names = self._find(path)
        except OSError:
            if path:
                raise
            return "archives", ""
        return archive.identity, "/".join(archive.tree.resolve(names)[0])

    def is_being_written(self, path: str) -> bool | None:
        return None if self._remote else self.base.is_being_written(self.base_path(path))

    def stat(self, path: str) -> Entry:
        archive, names = self._find(path)
        return archive.describe(names, archive.node(names, follow_last=False), path)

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
            yield archive.describe([*names, name], node, prefix + name)

    def open_reader(self, path: str) -> Reader:
        archive, names = self._find(path)
        entry = archive.describe(names, archive.node(names, follow_last=False), path)
        if entry.is_dir:
            raise os_error(errno.EISDIR)
        if entry.special:
            raise os_error(errno.EINVAL, "The member is neither a file nor a link to one")
        node = archive.node(names)
        if node.flaw:
            raise os_error(errno.EINVAL, node.flaw)
        end = archive.file.wanted_until = archive.reader.end_of(node.member)
        with archive.reading():
            return Reader(entry, (archive, archive.reader.open(node.member), end), sequential=True)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        archive, file, archive.file.wanted_until = reader.handle
        with archive.reading():
            file.seek(offset)
            data: bytes = file.read(length)
        if len(data) != length:
            raise damaged("a member is cut short")
        return data

    def close_reader(self, reader: Reader) -> None:
        reader.handle[1].close()

    def flush_caches(self) -> None:
        self._open.clear()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].file.close()
        if self._remote is not None:
            self._remote.close()

    def _find(self, path: str) -> tuple[_Archive, list[str]]:
        """Give the current version of the archive that holds `path`, and the names inside it."""
        stored, name = self._split(path)
        archive = self._open.pop(stored.path, None)
        if archive is None or archive.stored[:5] != stored[:5]:
            file = StoredFile(self._remote or self.base, stored.path)
            archive = _Archive(file, stored, self.reader_class, self._identity(stored.path))
        self._open[stored.path] = archive
        if len(self._open) > _KEPT_OPEN:
            self._open.popitem(last=False)
        return archive, components(name)

    def _split(self, path: str) -> tuple[Entry, str]:
        if self._fo:
            where = self._fo if self._remote else _on_disk(os.path.expanduser(self._fo))
            return (self._remote or self.base).stat(where)._replace(path=where), path
        whole = _on_disk(f"{self.authority}/") + path if self.base.is_implied else path
        return find(self.base, whole, self._open)

    def _identity(self, where: str) -> str:
        """A URL may hold a secret."""
        place = repr(where if self._remote else self.base.locate(where))
        return f"archive {hashlib.sha256(place.encode()).hexdigest()[:16]}"


def _on_disk(path: str) -> str:
    """Give a local path as the scheme `file` takes it: in UTF-8, from the root."""
    if not path.startswith("/"):
        path = f"{os.getcwd()}/{path}"
    with contextlib.suppress(UnicodeEncodeError):  # The locale has no spelling for it.
        path = os.fsencode(path).decode(errors="surrogateescape")
    return path.lstrip("/")


class ZipBackend(_ArchiveBackend):
    api = (1, 1)
    reader_class = ZipReader


class TarBackend(_ArchiveBackend):
    api = (1, 1)
    reader_class = TarReader
