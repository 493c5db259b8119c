"""A file that is written under a temporary name, and then takes its target's in one step."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Callable

from modfs.plugin import SourceChangedError, WriteOptions, os_error
from modfs_sftp import names
from modfs_sftp.diagnosis import explained
from modfs_sftp.durability import flush_names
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
from modfs_sftp.reading import read_range
from modfs_sftp.session import ConnectionLostError, Server, Session, unrepeatable
from modfs_sftp.targets import Target

_COPIED_AT_ONCE = 8 * 2**20
"""The server answers nothing else while it copies."""


class StagedFile:
    def __init__(
        self, server: Server, target: Target, options: WriteOptions, stored: int | None = None
    ) -> None:
        """Create the file or, given the number of bytes that are `stored` in it, take it over."""
        self._server = server
        self._target = target
        self._options = options
        self._is_prepared = False
        self.final_status: Status | None = None
        self.name = names.beside(target.file, options.write_id)
        self._mode = options.attributes.mode if options.attributes else None
        if self._mode is None and target.status is not None:
            self._mode = target.status.mode & 0o777
        if stored is None:
            self._pipeline = server.persist(self._create)
        else:
            self._pipeline = self._take_over(server.session(), stored)

    def write(self, data: bytes | memoryview) -> None:
        if self._is_prepared:
            raise os_error(errno.EBADF, "The file was closed when publishing it failed")
        size = self._pipeline.session.block_size
        for start in range(0, len(data), size):
            self._resuming(lambda: self._pipeline.make_room())
            self._pipeline.send(bytes(data[start : start + size]))

    def flush(self) -> None:
        self._resuming(lambda: self._pipeline.drain())

    def fill_from(self, session: Session, handle: bytes, size: int) -> None:
        """Start with the first `size` bytes of an open file."""
        pipeline = self._pipeline
        for start in range(0, size, _COPIED_AT_ONCE):
            length = min(_COPIED_AT_ONCE, size - start)
            if COPY_DATA in session.extensions and session is pipeline.session:
                span = uint64(start), uint64(length)
                with explained(session, self.name), contextlib.suppress(EOFError):
                    session.call(COPY_DATA, handle, *span, pipeline.handle, uint64(start))
                pipeline.offset += length
            else:
                self.write(read_range(session, handle, start, length))
        self.flush()
        if self._pipeline.session.call(Message.FSTAT, self._pipeline.handle).status().size != size:
            raise SourceChangedError

    def prepare(self, *, durable: bool) -> None:
        """Do all that can fail short of publishing, and free the handle."""
        if not self._is_prepared:
            self._resuming(lambda: self._finish(durable))
            self._is_prepared = True

    def publish(self, *, durable: bool) -> None:
        self.prepare(durable=durable)
        session, file = self._server.session(), self._target.file
        if self._options.exclusive:
            with unrepeatable(), explained(session, file):
                names.link_exclusively(session, self.name, file)
                if durable:
                    flush_names(session, [file])
            return
        try:
            self._replace(session)
        except ConnectionLostError:
            session = self._server.session()
            # Its temporary name is gone if the rename went through, but also if it was cleared.
            if session.look(self.name):
                self._replace(session)
            elif (now := session.look(file)) is None or now != self.final_status:
                raise
        if durable:
            self._server.persist(lambda session: flush_names(session, [file]))

    def release(self) -> None:
        self._pipeline.close()

    def discard(self) -> None:
        self.release()
        with contextlib.suppress(FileNotFoundError):
            self._server.persist(lambda session: session.call(Message.REMOVE, name(self.name)))

    def _create(self, session: Session) -> Pipeline:
        # Open to nobody whom the final mode shuts out, and close to it in case SETSTAT is refused.
        mode = None if self._mode is None else self._mode | 0o600
        if mode is not None and self._target.status is not None:
            mode &= 0o707 | mode << 3  # Its group is not yet the old file's.
        with explained(session, self._target.file):
            try:
                handle = session.open(self.name, WRITE | CREATE | EXCLUSIVE, mode)
            except RefusedError:
                if session.send(Message.REMOVE, name(self.name)).attempt() is None:
                    raise
                # An earlier attempt had left it.
                handle = session.open(self.name, WRITE | CREATE | EXCLUSIVE, mode)
        return Pipeline(session, handle, 0)

    def _take_over(self, session: Session, size: int) -> Pipeline:
        found = session.call(Message.LSTAT, name(self.name)).status().size
        if found < size:
            raise os_error(errno.EIO, "The temporary file has lost parts; start the copy again")
        if found > size:
            session.call(Message.SETSTAT, name(self.name), changes(size=size))
        return Pipeline(session, session.open(self.name, WRITE), size)

    def _replace(self, session: Session) -> None:
        with explained(session, self._target.file):
            try:
                names.replace(session, self.name, self._target.file)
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
        if self._mode is not None:
            session.send(Message.FSETSTAT, handle, changes(mode=self._mode))
        needs_flush = durable or (old is not None and FSYNC in session.extensions)
        flush = session.send(FSYNC, handle) if needs_flush else None
        status = session.send(Message.FSTAT, handle)
        for request in filter(None, (flush, self._pipeline.close())):
            request.result()
        reply = status.attempt()
        self.final_status = reply.status() if reply else None

    def _resuming(self, step: Callable[[], None]) -> None:
        """A stream cannot be replayed, so a lost connection is mended here, once for each step."""
        try:
            with explained(self._pipeline.session, self.name):
                step()
        except ConnectionLostError:
            self._reopen()
            with explained(self._pipeline.session, self.name):
                step()

    def _reopen(self) -> None:
        old, session = self._pipeline, self._server.session()
        confirmed = old.unconfirmed[0][0] if old.unconfirmed else old.offset
        status = session.look(self.name)
        if status is None or status.size < confirmed:
            raise old.session.loss()
        self._pipeline = Pipeline(session, session.open(self.name, WRITE), confirmed)
        for _, block, _ in old.unconfirmed:
            self._pipeline.send(block)
