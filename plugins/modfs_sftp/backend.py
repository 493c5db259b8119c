"""The operations of `sftp` and `ssh`. Paths are absolute, less their leading slash."""

from __future__ import annotations

import contextlib
import errno
import importlib.util
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from modfs.plugin import (
    UNKNOWN_SIZE,
    Attributes,
    Backend,
    ConfigError,
    Entry,
    Origin,
    Part,
    PluginError,
    Reader,
    Secret,
    Sink,
    Upload,
    WriteOptions,
    os_error,
)
from modfs.toolkit.retry import outwait_second
from modfs.toolkit.staging import Writer, WriterOperations, write_whole
from modfs_sftp import durability, entries, names, uploads, writers
from modfs_sftp.addresses import parse_authority
from modfs_sftp.protocol import FSYNC, HARDLINK, POSIX_RENAME
from modfs_sftp.reading import OpenFile, read_range
from modfs_sftp.session import Server

if importlib.util.find_spec("paramiko") is None:
    raise PluginError("SFTP needs an extra package: pip install 'modfs[sftp]'")

_NEEDED_EXTENSIONS = {
    "atomic_rename": POSIX_RENAME,
    "atomic_write": POSIX_RENAME,
    "durable_write": FSYNC,
    "exclusive_write": HARDLINK,
}
_ON_BUCKETS = ("rclone", "AWS_SFTP")
"""How servers greet that have no hard links, and no files that can be opened a second time."""
_LACKING_ON_BUCKETS = {
    "append_in_place",
    "atomic_rename",
    "atomic_write",
    "exclusive_write",
    "pinned_read",
}


class SftpBackend(WriterOperations, Backend):
    """Files on an SSH server."""

    api = (1, 1)
    features = frozenset(
        {
            "append_in_place",
            "keeps_attributes",
            "machine_root",
            "pinned_read",
            "real_directories",
            *_NEEDED_EXTENSIONS,
        }
    )
    max_concurrency = 32

    def __init__(
        self,
        authority: str,
        key_file: Path | None = None,
        passphrase: Secret | None = None,
        password: Secret | None = None,
        known_hosts: Path | None = None,
        accept_new_host_key: bool | None = None,
        ssh_config: Path | None = None,
        connect_timeout: float = 12.0,
        timeout: float = 60.0,
    ) -> None:
        from modfs_sftp.connection import Connection, Route, find_hops
        from modfs_sftp.login import Secrets

        if min(connect_timeout, timeout) <= 0:
            raise ConfigError("connect_timeout and timeout must be positive numbers of seconds")
        address, typed_password = parse_authority(authority)
        super().__init__(address.host)
        route = Route(
            find_hops(address, ssh_config, key_file, known_hosts, accept_new_host_key),
            Secrets(typed_password or password, passphrase),
            connect_timeout,
        )
        # The guarantees depend on the server, so it is asked now.
        self._server = Server(lambda: Connection(route), timeout)
        weakref.finalize(self, self._server.close)
        session = self._server.session()
        # Cloned machines share a key, and each user of one server may be shown another root.
        self._identity = " ".join(
            [
                f"sftp:{session.host_key}",
                *(f"{hop.user}@{hop.host}:{hop.port}" for hop in route.hops),
            ]
        )
        self.features = self.features - {
            feature
            for feature, extension in _NEEDED_EXTENSIONS.items()
            if extension not in session.extensions
        }
        self._on_bucket = session.software.startswith(_ON_BUCKETS)
        if self._on_bucket:
            self.features -= _LACKING_ON_BUCKETS

    def stat(self, path: str) -> Entry:
        return entries.stat(self._server.session(), path)

    def list_dir(self, prefix: str) -> Iterator[Entry]:
        return entries.list_dir(self._server.session(), prefix)

    def locate(self, path: str) -> tuple[str, str]:
        return self._identity, entries.true_spelling(self._server.session(), "/" + path).lstrip("/")

    def folds_names(self, prefix: str) -> bool:
        return entries.folds_names(self._server.session(), prefix)

    def unmet_features(self, path: str) -> frozenset[str]:
        """Such a server keeps a time, and ignores a mode."""
        return frozenset({"keeps_attributes"} if self._on_bucket else ())

    def read_file(self, path: str) -> tuple[Entry, bytes]:
        with contextlib.closing(OpenFile(self._server, path)) as file:
            data = file.read_all()
        return file.entry._replace(size=len(data)), data

    def read_live(self, path: str, offset: int, length: int) -> bytes:
        with contextlib.closing(OpenFile(self._server, path)) as file:
            return read_range(*file.current(), offset, length)

    def open_reader(self, path: str) -> Reader:
        file = OpenFile(self._server, path)
        return Reader(file.entry, file, sequential=file.entry.size == UNKNOWN_SIZE)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        return self._ready_for(reader, length).read(offset, length)

    def stream_range(
        self, reader: Reader, offset: int, length: int, buffer: memoryview, sink: Sink
    ) -> None:
        self._ready_for(reader, length).stream(offset, length, sink)

    def _ready_for(self, reader: Reader, length: int) -> OpenFile:
        file: OpenFile = reader.handle
        if self._on_bucket and length < reader.entry.size:  # Each seek opens the name anew.
            outwait_second(reader.entry)
        return file

    def close_reader(self, reader: Reader) -> None:
        reader.handle.close()

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
        return write_whole(self.open_writer(path, options), source, options.size)

    def open_writer(self, path: str, options: WriteOptions) -> Writer:
        return writers.open_writer(self._server, path, options)

    def begin_upload(self, path: str, options: WriteOptions) -> str:
        return uploads.begin(self._server, path, options)

    def upload_part(self, upload: Upload, part: Part, source: BinaryIO) -> Part:
        return uploads.store_part(self._server.session(), upload, part, source)

    def confirm_parts(self, upload: Upload, parts: Sequence[Part]) -> list[Part]:
        return uploads.confirm_parts(self._server.session(), upload, parts)

    def complete_upload(self, upload: Upload, parts: Sequence[Part]) -> Entry | None:
        return uploads.complete(self._server, upload, parts)

    def abort_upload(self, upload: Upload) -> None:
        uploads.abort(self._server.session(), upload)

    def sync_files(self, paths: Sequence[str]) -> None:
        if "durable_write" in self.features:
            durability.flush_files(self._server.session(), ["/" + path for path in paths])

    def delete(self, path: str) -> None:
        names.delete(self._server.session(), "/" + path)

    def mkdir(self, path: str) -> None:
        session = self._server.session()
        if self._on_bucket and session.look("/" + path):  # The server would call it a success.
            raise os_error(errno.EEXIST)
        names.mkdir(session, "/" + path)

    def rmdir(self, path: str) -> None:
        names.rmdir(self._server.session(), "/" + path)

    def rename(self, source: str, target: str) -> None:
        names.rename(self._server.session(), "/" + source, "/" + target)

    def copy(self, origin: Origin, path: str, options: WriteOptions) -> Entry | None:
        return writers.copy(self._server, origin.entry, path, options)

    def set_attributes(self, path: str, attributes: Attributes) -> None:
        names.set_attributes(self._server.session(), "/" + path, attributes)

    def read_link(self, path: str) -> str | None:
        return names.read_link(self._server.session(), "/" + path)

    def make_link(self, path: str, text: str) -> None:
        names.make_link(self._server.session(), "/" + path, text)

    def close(self) -> None:
        self._server.close()
