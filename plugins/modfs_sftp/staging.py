"""A file that is written under a temporary name, and then takes its target's in one step."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Callable

from modfs.plugin import Entry, WriteOptions, os_error
from modfs.toolkit.staging import Draft, aborting, check_length, first_mode
from modfs_sftp import names, trials
from modfs_sftp.diagnosis import explained
from modfs_sftp.durability import flush_names
from modfs_sftp.entries import describe
from modfs_sftp.pipeline import Pipeline
from modfs_sftp.protocol import (
    COPY_DATA,
    CREATE,
    EXCLUSIVE,
    FSYNC,
    WRITE,
    Message,
    RefusedError,
    Status,
    changes,
    name,
    uint64,
)
from modfs_sftp.reading import OpenFile, read_range
from modfs_sftp.session import ConnectionLostError, Server, Session, unrepeatable
from modfs_sftp.targets import Target

_COPIED_AT_ONCE = 8 * 2**20
"""The server answers nothing else while it copies."""


class StagedFile(Draft):
    def __init__(
        self, server: Server, target: Target, options: WriteOptions, stored: int | None = None
    ) -> None:
        """Create the file or, given the number of bytes that are `stored` in it, take it over."""
        self._server = server
        self._target = target
        self._options = options
        self._status: Status | None = None
        self._is_sealed = self._is_gone = False
        self._synced: OpenFile | None = None
        self._name = names.beside(target.file, options.write_id)
        if stored is None:
            self._pipeline = server.persist(self._create)
        else:
            self._pipeline = self._take_over(server.session(), stored)

    def write(self, data: bytes | memoryview) -> None:
        if self._is_sealed:
            raise os_error(errno.EBADF, "The file was closed when publishing it failed")
        size = self._pipeline.session.block_size
        for start in range(0, len(data), size):
            self._resuming(lambda: self._pipeline.make_room())
            self._pipeline.send(bytes(data[start : start + size]))

    def flush(self) -> None:
        self._resuming(lambda: self._pipeline.drain())

    def fill_from(self, source: OpenFile) -> None:
        """Start with the bytes of an open file."""
        (session, handle), pipeline, size = source.current(), self._pipeline, source.status.size
        for start in range(0, size, _COPIED_AT_ONCE):
            length = min(_COPIED_AT_ONCE, size - start)
            if COPY_DATA in session.extensions and session is pipeline.session:
                span = uint64(start), uint64(length)
                with explained(session, self._name), contextlib.suppress(EOFError):
                    session.call(COPY_DATA, handle, *span, pipeline.handle, uint64(start))
                pipeline.offset += length
            else:
                self.write(read_range(session, handle, start, length))
        self.flush()
        source.check_unchanged(session, handle)
        # Bytes that follow would turn what is missing into a hole.
        filled = self._pipeline.session.call(Message.FSTAT, self._pipeline.handle).status()
        check_length(filled.size, size)

    def prepare(self) -> None:
        self.seal(self._options.durable)

    def seal(self, durable: bool) -> int | None:
        if not self._is_sealed:
            self._resuming(lambda: self._finish(durable))
            self._is_sealed = True
        return self._status.size if self._status else None

    def commit(self, durable: bool) -> Entry | None:
        self._publish(durable)
        self._is_gone = True
        return describe(self._target.path, self._status) if self._status else None

    def sync(self) -> Entry | None:
        # Opened while the name is still ours alone: another writer may take the target's.
        self._synced = OpenFile(self._server, self._name[1:])
        self._synced.expect_at(self._target.file)
        return super().sync()

    def resume(self, base: Entry, options: WriteOptions) -> StagedFile:
        assert self._synced is not None
        target = self._target._replace(status=self._synced.status)
        draft = StagedFile(self._server, target, options._replace(durable=True))
        with aborting(draft.release):
            draft.fill_from(self._synced)
        self.release()
        return draft

    def close(self) -> None:
        """Free the handles, and leave the file."""
        self._pipeline.close()
        if self._synced is not None:
            self._synced.close()

    def release(self) -> None:
        closing = self._pipeline.close()
        self.close()
        if not self._is_gone:
            self._is_gone = True
            with contextlib.suppress(OSError):
                if closing:  # A server on a bucket creates the file only now.
                    closing.attempt()
            with contextlib.suppress(OSError):  # Listings hide what cannot be removed now.
                self._server.persist(lambda session: session.call(Message.REMOVE, name(self._name)))

    def _publish(self, durable: bool) -> None:
        session, file = self._server.session(), self._target.file
        if self._options.exclusive:
            with unrepeatable(), explained(session, file):
                names.link_exclusively(session, self._name, file)
                if durable:
                    flush_names(session, [file])
            return
        try:
            self._replace(session)
        except ConnectionLostError:
            session = self._server.session()
            # Its temporary name is gone if the rename went through, but also if it was cleared.
            if session.look(self._name):
                self._replace(session)
            elif (now := session.look(file)) is None or now != self._status:
                raise
        if durable:
            self._server.persist(lambda session: flush_names(session, [file]))

    def _create(self, session: Session) -> Pipeline:
        old = self._target.status
        mode = first_mode(self._options, old.mode if old else None)
        with explained(session, self._target.file):
            try:
                handle = session.open(self._name, WRITE | CREATE | EXCLUSIVE, mode)
            except RefusedError:
                if session.send(Message.REMOVE, name(self._name)).attempt() is None:
                    raise
                # An earlier attempt had left it.
                handle = session.open(self._name, WRITE | CREATE | EXCLUSIVE, mode)
        return Pipeline(session, handle, 0)

    def _take_over(self, session: Session, size: int) -> Pipeline:
        found = session.call(Message.LSTAT, name(self._name)).status().size
        if found > size:
            session.call(Message.SETSTAT, name(self._name), changes(size=size))
        return Pipeline(session, session.open(self._name, WRITE), size)

    def _replace(self, session: Session) -> None:
        with explained(session, self._target.file):
            try:
                names.replace(session, self._name, self._target.file)
            except FileNotFoundError:
                raise os_error(errno.EIO, "The temporary file was removed meanwhile") from None

    def _finish(self, durable: bool) -> None:
        self._pipeline.drain()
        session, handle, old = self._pipeline.session, self._pipeline.handle, self._target.status
        # These are not waited for: a server may refuse them, and keeps what it can hold.
        if old is not None and old.owner is not None:
            session.send(Message.FSETSTAT, handle, changes(owner=old.owner))
        if (mtime := names.seconds(self._options.attributes)) is not None:
            session.send(Message.FSETSTAT, handle, changes(mtime=mtime))
        mode = self._options.attributes.mode if self._options.attributes else None
        if mode is None and old is not None:
            mode = old.mode & 0o777
        if mode is not None:
            session.send(Message.FSETSTAT, handle, changes(mode=mode))
        needs_flush = durable or (old is not None and FSYNC in session.extensions)
        flush = session.send(FSYNC, handle) if needs_flush else None
        closing = self._pipeline.close()
        # By name and after the close, since only then does a server on a bucket store the file.
        asking = session.send(Message.LSTAT, name(self._name))
        for request in filter(None, (flush, closing)):
            request.result()
        reply = asking.attempt()
        self._status = reply.status() if reply else None
        if self._status is None or self._status.size != self._pipeline.offset:
            with contextlib.suppress(PermissionError):  # It may have answered out of order.
                self._status = session.look(self._name)

    def _resuming(self, step: Callable[[], None]) -> None:
        """A stream cannot be replayed, so a lost connection is mended here, once for each step."""
        try:
            with explained(self._pipeline.session, self._name):
                step()
        except ConnectionLostError:
            self._reopen()
            with explained(self._pipeline.session, self._name):
                step()

    def _reopen(self) -> None:
        old, session = self._pipeline, self._server.session()
        confirmed = old.unconfirmed[0][0] if old.unconfirmed else old.offset
        status = session.look(self._name)
        if not (status and status.size >= confirmed and trials.reopens(self._server, self._name)):
            raise old.session.loss()
        self._pipeline = Pipeline(session, session.open(self._name, WRITE), confirmed)
        for _, block, _ in old.unconfirmed:
            self._pipeline.send(block)
