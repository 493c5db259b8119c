"""Putting one whole file under its name, as safely as the plugin's operations allow."""

from __future__ import annotations

import contextlib
import errno
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, cast

from modfs.errors import SourceChangedError, UnsupportedOperationError, os_error
from modfs.host.derived.directories import Directories
from modfs.host.derived.listing import Listing
from modfs.host.derived.native import Native, slot
from modfs.host.derived.outcomes import Outcomes, Sent, WrongOutcomeError
from modfs.plugin import (
    DeclinedError,
    Entry,
    Origin,
    Part,
    Upload,
    WriteOptions,
    temporary_name,
    temporary_owner,
)
from modfs.toolkit import checksums, retry
from modfs.toolkit.paths import parent_prefix
from modfs.toolkit.staging import new_write_id, pour

SPOOL_IN_MEMORY = 32 * 2**20
WRITE_ATTEMPTS = 4
"""A wrong outcome may be a racing writer's file. A store at fault gives one every time."""


def new_spool() -> BinaryIO:
    import tempfile

    return cast(BinaryIO, tempfile.SpooledTemporaryFile(SPOOL_IN_MEMORY))


def _is_at_hand(source: BinaryIO) -> bool:
    """Say whether reading `source` takes no call to a plugin."""
    import tempfile

    return type(source) in (io.BytesIO, io.BufferedRandom, tempfile.SpooledTemporaryFile)


def _digest(source: BinaryIO, start: int, algorithm: str) -> str | None:
    is_known = algorithm in checksums.ALGORITHMS and not algorithm.endswith("-parts")
    if not is_known or source.closed or not _is_at_hand(source):
        return None
    source.seek(start)
    running = checksums.new_hash(algorithm)
    pour(source, running.update, None)
    return running.hexdigest()


class Publishing:
    """The plugin's own ways to publish, with conditions and outcomes checked and parents made."""

    directories: Directories
    """Set by the mount, since directories in turn need a way to write their markers."""

    def __init__(self, native: Native, listing: Listing) -> None:
        self._native = native
        self._table = native.table
        self.listing = listing
        self.outcomes = Outcomes(native, listing)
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
            if self.listing.is_directory(path):
                raise os_error(errno.EEXIST)
        return options if options.write_id else options._replace(write_id=new_write_id())

    def require(self, feature: str, ability: str) -> None:
        if feature not in self._native.features:
            scheme = self._native.scheme
            raise UnsupportedOperationError(f"{scheme} cannot {ability} (it lacks {feature})")

    def create(
        self, path: str, options: WriteOptions, call: Callable[[], Any], *, finishes: bool = True
    ) -> Any:
        """Run an operation that creates `path`, or begins to."""
        if options.if_version is None:
            return self.directories.with_parents(path, call, finishes=finishes)
        try:
            return call()
        except FileNotFoundError:
            raise SourceChangedError(
                "The file is gone, so it is not the expected version"
            ) from None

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
        if self.outcomes.are_proven:
            return entries
        return [
            entry if entry and not Sent(len(data), options.crc32).difference(entry) else None
            for entry, (_, data, options) in zip(entries, files, strict=True)
        ]

    def _write(
        self, path: str, source: BinaryIO, options: WriteOptions, *, finishes: bool = True
    ) -> Entry | None:
        start, is_used = source.tell(), False

        def send() -> Any:
            nonlocal is_used
            if is_used:
                source.seek(start)
            is_used = True
            return self._table["write"](path, source, options)

        attempts_left = 1 if options.exclusive or options.if_version else WRITE_ATTEMPTS
        while True:
            reply = self.create(path, options, send, finishes=finishes)
            if reply is None and not source.closed:
                taken = source.tell() - start
                if 0 < taken < (options.size or 0):
                    raise self._native.broke("write", f"read only {taken} of {options.size} bytes")
            if self.outcomes.are_proven:
                return self.outcomes.entry_in(reply, path)
            sent = Sent(options.size, options.crc32, lambda kind: _digest(source, start, kind))
            try:
                return self.outcomes.checked(reply, path, options, sent)
            except WrongOutcomeError:
                if source.closed or not (attempts_left := attempts_left - 1):
                    raise
            retry.pause(WRITE_ATTEMPTS - attempts_left - 2)  # Racing writers must fall out of step.

    def _write_staged(self, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
        staging = parent_prefix(path) + temporary_name(options.write_id)
        start = source.tell()
        try:
            self._write(staging, source, options, finishes=False)
            self._table["rename"](staging, path)
        except BaseException as error:
            with contextlib.suppress(Exception):
                self._native.optional("delete")(staging)
            self.directories.drop_parents(path)
            if not isinstance(error, DeclinedError):
                raise
            source.seek(start)
            with self._spooled(source, options.size) as spool:
                return self._write(path, spool, options)
        self.directories.keep_parents(path)
        if options.durable:
            self._native.optional("sync_files")([path])
        return None

    @contextlib.contextmanager
    def _spooled(self, source: BinaryIO, size: int | None) -> Iterator[BinaryIO]:
        if _is_at_hand(source):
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
        reply = self.create(path, options, lambda: self._table["copy"](origin, path, options))
        size = origin.entry.size
        return self.outcomes.checked(reply, path, options, Sent(None if size < 0 else size))

    def _reaches(self, origin: Origin) -> bool:
        across = "copies_across_authorities" in self._native.features
        return across or origin.authority == self._native.authority

    @slot()
    def begin_upload(self, path: str, options: WriteOptions) -> str:
        if "begin_upload" not in self._table:
            raise DeclinedError
        return self.begin_admitted_upload(path, self.admit(path, options))

    def begin_admitted_upload(self, path: str, options: WriteOptions) -> str:
        begin = self._table["begin_upload"]
        upload_id: str = self.create(path, options, lambda: begin(path, options), finishes=False)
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
        size = sum(part.size for part in parts)
        options = upload.options._replace(size=size)
        crcs = [(part.crc32, part.size) for part in parts if part.crc32 is not None]
        if options.crc32 is None and len(crcs) == len(parts):
            options = options._replace(crc32=checksums.combine_crcs(crcs))
        upload, sent = upload._replace(options=options), Sent(size, options.crc32)
        write_id = options.write_id or temporary_owner(temporary_name(upload.id))
        if self.outcomes.can_look_first and write_id:
            staged = self.outcomes.staged(upload.path, write_id)
            # An earlier attempt may have left it longer, for the plugin to cut.
            if staged is not None and staged.size <= size:
                sent.require(staged)
        reply = self.create(
            upload.path, options, lambda: self._table["complete_upload"](upload, parts)
        )
        return self.outcomes.checked(reply, upload.path, options, sent)

    @slot()
    def abort_upload(self, upload: Upload) -> None:
        self._table["abort_upload"](upload)
        self.directories.drop_parents(upload.path)
