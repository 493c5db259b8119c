"""The handles behind `open_writer`, and whole files written or copied through them."""

from __future__ import annotations

import contextlib
from typing import BinaryIO

from modfs.plugin import DeclinedError, Entry, SourceChangedError, WriteOptions
from modfs_sftp.diagnosis import explained
from modfs_sftp.durability import flush_files, flush_names
from modfs_sftp.entries import describe
from modfs_sftp.pipeline import Pipeline
from modfs_sftp.protocol import APPEND, COPY_DATA, CREATE, FSYNC, WRITE, Message
from modfs_sftp.reading import OpenFile
from modfs_sftp.session import Server, unrepeatable
from modfs_sftp.staging import StagedFile
from modfs_sftp.targets import Target, claim

_CHUNK_SIZE = 2**20


class ReplacingWriter:
    """After a sync, it goes on in a copy, so that what was synced stays whole under the name."""

    def __init__(self, server: Server, path: str, target: Target, options: WriteOptions) -> None:
        self._server = server
        self._path = path
        self._target = target
        self._options = options
        self._staged: StagedFile | None = StagedFile(server, target, options)
        self._synced: OpenFile | None = None

    def write(self, data: bytes | memoryview) -> None:
        self.staged().write(data)

    def flush(self) -> None:
        if self._staged is not None:
            self._staged.flush()

    def sync(self) -> None:
        if self._staged is None:
            return
        self._staged.prepare(durable=True)
        # Opened while the name is still ours alone: another writer may take the target's.
        synced = OpenFile(self._server, self._staged.name[1:])
        try:
            synced.expect_at(self._target.file)
            self._staged.publish(durable=True)
        except BaseException:
            synced.close()
            raise
        self._staged, self._synced = None, synced
        self._target = self._target._replace(status=synced.status)
        # The copy needs a new name: OpenSSH refuses to copy between handles opened under one.
        self._options = self._options._replace(exclusive=False, durable=True, write_id=None)

    def prepare(self) -> None:
        if self._staged is not None:
            self._staged.prepare(durable=self._options.durable)

    def commit(self) -> Entry | None:
        staged, status = self._staged, self._target.status
        if staged is not None:
            staged.publish(durable=self._options.durable)
            self._staged, status = None, staged.final_status
        self._release_synced()
        return describe(self._path, status) if status else None

    def abort(self) -> None:
        self._release_synced()
        staged, self._staged = self._staged, None
        if staged is not None:
            with contextlib.suppress(OSError):  # Listings hide what cannot be removed now.
                staged.discard()

    def staged(self) -> StagedFile:
        if self._staged is None:
            assert self._synced is not None
            staged = StagedFile(self._server, self._target, self._options)
            try:
                copy_content(self._synced, staged)
            except BaseException:
                with contextlib.suppress(OSError):
                    staged.discard()
                raise
            self._staged = staged
            self._release_synced()
        return self._staged

    def _release_synced(self) -> None:
        synced, self._synced = self._synced, None
        if synced is not None:
            synced.close()


class AppendingWriter:
    """Adds to the file in place. What was written stays written, so nothing is ever sent twice."""

    def __init__(self, server: Server, target: Target, options: WriteOptions) -> None:
        self._server = server
        self._file = target.file
        self._options = options
        self._pipeline: Pipeline | None = None
        self._is_finished = False
        if target.status is not None:
            self._opened()
        else:
            # A new file appears with its first bytes. This shows now whether it will be able to.
            StagedFile(server, target, options).discard()

    def write(self, data: bytes | memoryview) -> None:
        pipeline = self._opened()
        size = pipeline.session.block_size
        with unrepeatable(), explained(pipeline.session, self._file):
            for start in range(0, len(data), size):
                # One at a time: after a refused block, a later one would close the gap unseen.
                pipeline.send(bytes(data[start : start + size]))
                pipeline.drain()

    def flush(self) -> None:
        """Nothing is held back."""

    def sync(self) -> None:
        pipeline = self._opened()
        with explained(pipeline.session, self._file):
            pipeline.session.call(FSYNC, pipeline.handle)
            flush_names(pipeline.session, [self._file])

    def prepare(self) -> None:
        if self._pipeline is not None:
            self.commit()

    def commit(self) -> None:
        if not self._is_finished:
            pipeline = self._opened()
            with unrepeatable(), explained(pipeline.session, self._file):
                if closing := pipeline.close():
                    closing.result()
                if self._options.durable:
                    flush_files(pipeline.session, [self._file])
            self._is_finished = True

    def abort(self) -> None:
        if self._pipeline is not None:
            self._pipeline.close()

    def _opened(self) -> Pipeline:
        if self._pipeline is None or not self._pipeline.session.is_open:
            session = self._server.session()
            with explained(session, self._file):
                handle = session.open(self._file, WRITE | APPEND | CREATE)
                # Some servers ignore APPEND and go by the offset.
                size = session.call(Message.FSTAT, handle).status().size
            self._pipeline = Pipeline(session, handle, max(size, 0))
        return self._pipeline


Writer = ReplacingWriter | AppendingWriter


def open_writer(server: Server, path: str, options: WriteOptions) -> Writer:
    target = claim(server.session(), path, options)
    if options.append and not options.exclusive:
        return AppendingWriter(server, target, options)
    return ReplacingWriter(server, path, target, options)


def write(server: Server, path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
    writer = open_writer(server, path, options)
    try:
        size = 0
        while data := source.read(_CHUNK_SIZE):
            writer.write(memoryview(data))
            size += len(data)
        if options.size not in (None, size):
            raise SourceChangedError(f"The source gave {size} bytes instead of {options.size}")
        return writer.commit()
    except BaseException:
        writer.abort()
        raise


def copy(server: Server, origin: Entry, path: str, options: WriteOptions) -> Entry | None:
    if COPY_DATA not in server.session().extensions or options.append:
        raise DeclinedError
    try:
        source = OpenFile(server, origin.path)
    except FileNotFoundError:
        raise SourceChangedError from None
    with contextlib.closing(source):
        if source.entry.size < 0:
            raise DeclinedError
        if (source.entry.size, source.entry.mtime_ns) != (origin.size, origin.mtime_ns):
            raise SourceChangedError
        options = options._replace(attributes=options.attributes or source.entry.attributes)
        writer = ReplacingWriter(server, path, claim(server.session(), path, options), options)
        try:
            copy_content(source, writer.staged())
            return writer.commit()
        except BaseException:
            writer.abort()
            raise


def copy_content(source: OpenFile, staged: StagedFile) -> None:
    session, handle = source.current()
    staged.fill_from(session, handle, source.status.size)
    source.check_unchanged(session, handle)
