"""Putting one whole file under its name, as safely as the plugin's operations allow."""

from __future__ import annotations

import contextlib
import errno
import io
import os
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, BinaryIO, cast

from modfs.errors import SourceChangedError, UnsupportedOperationError, os_error
from modfs.host.derived.listing import Listing
from modfs.host.derived.native import Native, slot
from modfs.plugin import DeclinedError, Entry, Origin, Part, Upload, WriteOptions, temporary_name
from modfs.toolkit.paths import parent_prefix

SPOOL_IN_MEMORY = 32 * 2**20
COPY_CHUNK = 2**20


def new_spool() -> BinaryIO:
    import tempfile

    return cast(BinaryIO, tempfile.SpooledTemporaryFile(SPOOL_IN_MEMORY))


def pour(source: IO[bytes], write: Callable[[memoryview], object], size: int | None) -> None:
    """Hand on all of `source`, which must be `size` bytes long if that is given."""
    done = 0
    while data := source.read(COPY_CHUNK):
        write(memoryview(data))
        done += len(data)
    if size not in (None, done):
        raise SourceChangedError(f"The source gave {done} bytes instead of {size}")


def new_write_id() -> str:
    return os.urandom(8).hex()


class Publishing:
    """The plugin's own ways to publish, with conditions checked and parents made."""

    make_parents: Callable[[str], bool]
    """Set by the mount, since directories in turn need a way to write their markers."""

    def __init__(self, native: Native, listing: Listing) -> None:
        self._native = native
        self._table = native.table
        self._listing = listing
        self._atomic = "atomic_write" in native.features

    def admit(self, path: str, options: WriteOptions) -> WriteOptions:
        """Refuse what cannot be written as asked, before any byte is."""
        if path[-1:] in ("", "/"):
            raise os_error(errno.EISDIR, "A file needs a name, and this names a directory")
        if options.durable:
            self.require("durable_write", "promise that a write is on stable storage")
        if not options.exclusive and options.if_version is None:
            return options
        if options.if_version is not None:
            self.require("conditional_write", "check a version and write in one step")
        if options.exclusive:
            self.require("exclusive_write", "promise that a file is created only once")
            if self._listing.is_directory(path):
                raise os_error(errno.EEXIST)
        return options if options.write_id else options._replace(write_id=new_write_id())

    def require(self, feature: str, ability: str) -> None:
        if feature not in self._native.features:
            scheme = self._native.scheme
            raise UnsupportedOperationError(f"{scheme} cannot {ability} (it lacks {feature})")

    def call(self, name: str, path: str, options: WriteOptions, *args: Any) -> Any:
        """Run an operation that creates `path`."""
        try:
            return self._table[name](*args)
        except FileNotFoundError:
            if not self._recover(path, options):
                raise
        return self._table[name](*args)

    def _recover(self, path: str, options: WriteOptions) -> bool:
        if options.if_version is not None:
            raise SourceChangedError(
                "The file is gone, so it is not the expected version"
            ) from None
        return self.make_parents(path)

    def published(self, entry: Any, path: str) -> Entry | None:
        """Plugins may give anything that is not an `Entry` for "unknown", as `write` calls do."""
        return (
            self._native.checked_entry("write", entry, path) if isinstance(entry, Entry) else None
        )

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
        conditional = options.exclusive or options.if_version is not None
        staged = not (self._atomic or conditional or path.endswith("/")) and "rename" in self._table
        # The plugin's one thread cannot also serve the source, and a torn write cannot be undone.
        if self._native.serial or not (self._atomic or staged):
            with self._spooled(source, options.size) as spool:
                return (self._write_staged if staged else self._write)(path, spool, options)
        return (self._write_staged if staged else self._write)(path, source, options)

    @slot()
    def write_files(
        self, files: Sequence[tuple[str, bytes, WriteOptions]]
    ) -> Sequence[Entry | None]:
        if not (files and self._atomic):
            return [None] * len(files)
        entries: Sequence[Entry | None] = self._table["write_files"](files)
        if len(entries) != len(files):
            raise self._native.broke("write_files", "must give one answer for each file")
        return entries

    def _write(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
        start = source.tell()
        try:
            entry = self._table["write"](path, source, options)
        except FileNotFoundError:
            if not self._recover(path, options):
                raise
            source.seek(start)
            entry = self._table["write"](path, source, options)
        if entry is None and not source.closed:
            taken = source.tell() - start
            if 0 < taken < (options.size or 0):
                raise self._native.broke("write", f"read only {taken} of {options.size} bytes")
        return self.published(entry, path)

    def _write_staged(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
        staging = parent_prefix(path) + temporary_name(options.write_id)
        start = source.tell()
        try:
            self._write(staging, source, options)
            self._table["rename"](staging, path)
        except BaseException as error:
            with contextlib.suppress(Exception):
                self._native.optional("delete")(staging)
            if not isinstance(error, DeclinedError):
                raise
            source.seek(start)
            with self._spooled(source, options.size) as spool:
                return self._write(path, spool, options)
        if options.durable:
            self._native.optional("sync_files")([path])
        return None

    @contextlib.contextmanager
    def _spooled(self, source: BinaryIO, size: int | None) -> Iterator[BinaryIO]:
        import tempfile

        if type(source) in (io.BytesIO, io.BufferedRandom, tempfile.SpooledTemporaryFile):
            yield source
            return
        with new_spool() as spool:
            pour(source, spool.write, size)
            spool.seek(0)
            yield spool

    @slot(lambda can: can.writes)
    def copy(self, origin: Origin, path: str, options: WriteOptions) -> Entry | None:
        if "copy" not in self._table or not self._reaches(origin):
            raise DeclinedError
        options = self.admit(path, options)
        return self.published(self.call("copy", path, options, origin, path, options), path)

    def _reaches(self, origin: Origin) -> bool:
        across = "copies_across_authorities" in self._native.features
        return across or origin.authority == self._native.authority

    @slot()
    def begin_upload(self, path: str, options: WriteOptions) -> str:
        if "begin_upload" not in self._table:
            raise DeclinedError
        return self.begin_admitted_upload(path, self.admit(path, options))

    def begin_admitted_upload(self, path: str, options: WriteOptions) -> str:
        upload_id: str = self.call("begin_upload", path, options, path, options)
        return upload_id

    @slot()
    def upload_part(self, upload: Upload, part: Part, source: BinaryIO) -> Part:
        if not self._native.serial:
            return self._stored("upload_part", upload, part, source)
        with self._spooled(source, part.size) as spool:
            return self._stored("upload_part", upload, part, spool)

    @slot()
    def copy_part(self, upload: Upload, part: Part, origin: Origin) -> Part:
        if "copy_part" not in self._table or not self._reaches(origin):
            raise DeclinedError
        return self._stored("copy_part", upload, part, origin)

    def _stored(self, name: str, upload: Upload, part: Part, content: object) -> Part:
        stored = self._table[name](upload, part, content)
        if not isinstance(stored, Part) or stored[:3] != part[:3]:
            raise self._native.broke(name, "must give the Part that it received, with its token")
        return stored

    @slot()
    def complete_upload(self, upload: Upload, parts: Sequence[Part]) -> Entry | None:
        options = upload.options._replace(size=sum(part.size for part in parts))
        if options.crc32 is None:
            options = options._replace(crc32=_combined_crc32(parts))
        upload = upload._replace(options=options)
        entry = self.call("complete_upload", upload.path, options, upload, parts)
        return self.published(entry, upload.path)


def _combined_crc32(parts: Sequence[Part]) -> int | None:
    from zlib_ng import zlib_ng

    crc32 = 0
    for part in parts:
        if part.crc32 is None:
            return None
        crc32 = zlib_ng.crc32_combine(crc32, part.crc32, part.size)
    return crc32
