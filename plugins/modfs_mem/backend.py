"""The operations of the `mem` scheme."""

from __future__ import annotations

import contextlib
import errno
import io
import time
import zlib
from dataclasses import dataclass, field
from typing import BinaryIO

from modfs.plugin import (
    Attributes,
    Backend,
    Entry,
    Origin,
    Reader,
    SourceChangedError,
    WriteOptions,
    os_error,
)
from modfs.toolkit.paths import lineage
from modfs_mem.volumes import MEMORY, Content, Directory, File


@dataclass(slots=True)
class Writer:
    path: str
    options: WriteOptions
    pending: io.BytesIO = field(default_factory=io.BytesIO)
    synced: File | None = None


class MemBackend(Backend):
    """Files in memory. Each authority is a volume that lasts as long as the process."""

    api = (1, 1)
    features = frozenset(
        {
            "append_in_place",
            "atomic_rename",
            "atomic_write",
            "conditional_write",
            "copies_across_authorities",
            "durable_write",
            "exclusive_write",
            "no_network",
            "volatile",
            "fork_safe",
            "keeps_attributes",
            "pinned_read",
            "real_directories",
            "verified_write",
        }
    )
    max_concurrency = None
    low_latency = True

    def __init__(self, authority: str) -> None:
        super().__init__(authority)
        self._root = MEMORY.root(authority)

    def stat(self, path: str) -> Entry:
        with MEMORY.lock:
            return self._root.find(_names(path)).describe(path)

    def list_dir(self, prefix: str) -> list[Entry]:
        with MEMORY.lock:
            children = self._root.find_directory(_names(prefix)).children
            return [node.describe(prefix + name) for name, node in children.items()]

    def locate(self, path: str) -> tuple[str, str]:
        return f"mem:{MEMORY.identity}:{self.authority}", path

    def open_reader(self, path: str) -> Reader:
        with MEMORY.lock:
            file = self._root.find_file(_names(path))
        return Reader(file.describe(path), file.content)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        content: Content = reader.handle
        return content.read(offset, length)

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry:
        data = source.read()
        _verify(data, options)
        return self._publish(path, Content(), data, options).describe(path)

    def open_writer(self, path: str, options: WriteOptions) -> Writer:
        with MEMORY.lock:
            self._claim(path, options)
        return Writer(path, options)

    def write_chunk(self, writer: Writer, data: memoryview) -> None:
        writer.pending.write(data)

    def sync_writer(self, writer: Writer) -> None:
        earlier = writer.synced.content if writer.synced else Content()
        options = writer.options
        with MEMORY.lock:
            # Another writer's failure may have removed the directory, which was empty.
            for parent in lineage(writer.path):
                with contextlib.suppress(FileExistsError):
                    self.mkdir(parent)
            writer.synced = self._publish(writer.path, earlier, writer.pending.getvalue(), options)
        writer.pending = io.BytesIO()
        expected = None if options.if_version is None else writer.synced.version
        writer.options = options._replace(exclusive=False, if_version=expected)

    def commit_writer(self, writer: Writer) -> Entry:
        if writer.synced is None:
            _verify(writer.pending.getvalue(), writer.options)
        if writer.synced is None or writer.pending.tell():
            self.sync_writer(writer)
        assert writer.synced is not None
        return writer.synced.describe(writer.path)

    def abort_writer(self, writer: Writer) -> None:
        writer.pending.close()

    def copy(self, origin: Origin, path: str, options: WriteOptions) -> Entry:
        with MEMORY.lock:
            file = MEMORY.root(origin.authority).find_file(_names(origin.entry.path))
            if origin.entry.version not in (None, file.version):
                raise SourceChangedError
            options = options._replace(attributes=options.attributes or file.attributes)
            data = file.content.read(0, file.content.size)
            return self._publish(path, Content(), data, options).describe(path)

    def delete(self, path: str) -> None:
        names = _names(path)
        with MEMORY.lock:
            self._root.find_file(names)
            del self._root.find_directory(names[:-1]).children[names[-1]]

    def delete_version(self, path: str, version: str) -> None:
        with MEMORY.lock:
            if self._root.find_file(_names(path)).version != version:
                raise SourceChangedError
            self.delete(path)

    def mkdir(self, path: str) -> None:
        with MEMORY.lock:
            parent, name = self._place(path, if_root=errno.EEXIST)
            if name in parent.children:
                raise os_error(errno.EEXIST)
            parent.children[name] = Directory()

    def rmdir(self, path: str) -> None:
        with MEMORY.lock:
            if self._root.find_directory(_names(path)).children:
                raise os_error(errno.ENOTEMPTY)
            parent, name = self._place(path, if_root=errno.EBUSY)
            del parent.children[name]

    def rename(self, source: str, target: str) -> None:
        with MEMORY.lock:
            node = self._root.find(_names(source))
            old_parent, old_name = self._place(source, if_root=errno.EBUSY)
            new_parent, new_name = self._place(target, if_root=errno.EBUSY)
            if old_parent is new_parent and old_name == new_name:
                return
            if target.startswith(source.removesuffix("/") + "/"):
                raise os_error(errno.EINVAL, "A directory cannot move into itself")
            _check_replaceable(new_parent.children.get(new_name), node)
            new_parent.children[new_name] = old_parent.children.pop(old_name)

    def set_attributes(self, path: str, attributes: Attributes) -> None:
        with MEMORY.lock:
            node = self._root.find(_names(path))
            merged = node.attributes
            if attributes.mtime_ns is not None:
                merged = merged._replace(mtime_ns=attributes.mtime_ns)
            if attributes.mode is not None:
                merged = merged._replace(mode=attributes.mode)
            if isinstance(node, Directory):
                node.attributes = merged
            else:
                parent, name = self._place(path, if_root=errno.EISDIR)
                parent.children[name] = node._replace(attributes=merged)

    def _place(self, path: str, if_root: int) -> tuple[Directory, str]:
        """Give the directory that holds `path`, or is to hold it, and the name there."""
        names = _names(path)
        if not names:
            raise os_error(if_root)
        return self._root.find_directory(names[:-1]), names[-1]

    def _claim(self, path: str, options: WriteOptions) -> tuple[Directory, str, File | None]:
        """As `_place`, with the file that a write would replace, if `options` allow that."""
        parent, name = self._place(path, if_root=errno.EISDIR)
        old = parent.children.get(name)
        if options.exclusive and old is not None:
            raise os_error(errno.EEXIST)
        if isinstance(old, Directory) or path.endswith("/"):
            raise os_error(errno.EISDIR)
        if options.if_version is not None and (old is None or old.version != options.if_version):
            raise SourceChangedError
        return parent, name, old

    def _publish(self, path: str, earlier: Content, data: bytes, options: WriteOptions) -> File:
        with MEMORY.lock:
            parent, name, old = self._claim(path, options)
            attributes = options.attributes or Attributes()
            if options.append:
                earlier = old.content if old else Content()
                if old and options.attributes is None:
                    attributes = old.attributes._replace(mtime_ns=None)
            if attributes.mtime_ns is None:
                attributes = attributes._replace(mtime_ns=time.time_ns())
            if attributes.mode is None and old:
                attributes = attributes._replace(mode=old.attributes.mode)
            file = File(earlier.extended(data), MEMORY.new_version(), attributes)
            parent.children[name] = file
            return file


def _names(path: str) -> list[str]:
    return path.removesuffix("/").split("/") if path else []


def _verify(data: bytes, options: WriteOptions) -> None:
    if options.crc32 is not None and zlib.crc32(data) != options.crc32:
        raise os_error(errno.EIO, "The bytes do not match the checksum sent with them")


def _check_replaceable(old: File | Directory | None, new: File | Directory) -> None:
    if isinstance(old, Directory):
        if not isinstance(new, Directory):
            raise os_error(errno.EISDIR)
        if old.children:
            raise os_error(errno.ENOTEMPTY)
    elif old is not None and isinstance(new, Directory):
        raise os_error(errno.ENOTDIR)
