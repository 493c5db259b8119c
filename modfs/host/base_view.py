"""A mount as the wrapper on top of it sees it."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TypeAlias

from modfs.errors import marks
from modfs.host.mount import Mount
from modfs.host.stacking.entries import with_entries
from modfs.plugin import OPERATIONS, Entry, Part, Upload, WriteOptions
from modfs.toolkit.checksums import crc32

CheckedRead: TypeAlias = Callable[[Mount, str], tuple[Entry, bytes, bool]]


class BaseView:
    """A `modfs.plugin.Base`: the mount's slots, or the plugin's rules where those differ."""

    def __init__(self, checked_read: CheckedRead, keeps_content: bool, is_implied: bool) -> None:
        self._checked_read = checked_read
        self._keeps_content = keeps_content
        self.is_implied = is_implied

    def attach(self, mount: Mount) -> None:
        """Serve from `mount`. A store gets a new one whenever a layer is added."""
        self._mount = mount
        self.scheme = mount.scheme
        self.features = mount.features
        self.low_latency = mount.low_latency
        self.can = mount.can
        self.account = mount.account
        tables = (mount.filesystem, mount.random_access, mount.writable, mount.region)
        calls = {name: call for table in tables for name, call in vars(table).items()}
        calls["stat"] = mount.native["stat"]  # A prefix is no file, and looking costs a request.
        for name in OPERATIONS:
            if call := getattr(self, f"_{name}", None) or calls.get(name):
                setattr(self, name, call if self._keeps_content else _unchecksummed(name, call))

    def _locate(self, path: str) -> tuple[str, str]:
        store, spelled = self._mount.filesystem.locate(path)
        return store + self._mount.view, spelled

    def _list_tree(self, prefix: str) -> Iterator[Entry]:
        return self._listed(self._mount.filesystem.list_tree(prefix, True))

    def _list_dir(self, prefix: str) -> Iterator[Entry]:
        entries = self._mount.filesystem.list_dir(prefix)
        return self._listed(_or_marker(entries, prefix)) if self._mount.is_flat else entries

    def _listed(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        """A prefix that holds nothing gives nothing."""
        try:
            first = next(entries, None)
        except (FileNotFoundError, NotADirectoryError) as error:
            if marks(error).may_concern_store:
                raise
            return
        if first is not None:
            yield first
            yield from entries

    def _read_file(self, path: str) -> tuple[Entry, bytes]:
        return self._checked_read(self._mount, path)[:2]

    def _read(self, path: str, offset: int, length: int | None) -> bytes:
        if length is None:
            return self._read_file(path)[1][offset:]
        reading = self._mount.random_access
        reader = reading.open_reader(path)
        try:
            return reading.read_at(reader, offset, length)
        finally:
            reading.close_reader(reader)

    def _write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
        mount = self._mount
        if mount.is_flat and path.endswith("/"):
            return self.write_marker(path, options)
        if not self._keeps_content:
            start = source.tell()
            options = options._replace(size=source.seek(0, os.SEEK_END) - start)
            source.seek(start)
            if type(source) is io.BytesIO and "no_network" not in mount.features:
                options = options._replace(crc32=crc32(source.getbuffer()[start:]))
        return mount.writable.write(path, source, options)

    def write_marker(self, prefix: str, options: WriteOptions) -> Entry | None:
        native = self._mount.native
        if "write" in native and "mkdir" not in native:
            entry: Entry | None = native["write"](prefix, io.BytesIO(), options._replace(size=0))
            return entry
        self._mount.filesystem.makedirs(prefix)
        return None


def _or_marker(entries: Iterator[Entry], prefix: str) -> Iterator[Entry]:
    """Only its marker makes an empty directory exist."""
    is_empty = True
    for entry in entries:
        is_empty = False
        yield entry
    if is_empty and prefix:
        yield Entry(prefix, is_dir=True)


def _unchecksummed(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
    """The checksums on one side of a wrapper that changes bytes are false on the other."""

    def plain(argument: Any) -> Any:
        if isinstance(argument, Upload):
            return argument._replace(options=plain(argument.options))
        is_checked = isinstance(argument, WriteOptions | Part) and name != "complete_upload"
        return argument._replace(crc32=None) if is_checked else argument

    checked = with_entries(name, call, lambda entry: entry._replace(checksums=()))
    return (lambda *args: checked(*map(plain, args))) if OPERATIONS[name].changes else checked
