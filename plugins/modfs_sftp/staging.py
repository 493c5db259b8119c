"""A file that is written under a temporary name, and then takes its target's in one step."""

from __future__ import annotations

import contextlib
import errno
import posixpath
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from modfs.plugin import SourceChangedError, UnsupportedOperationError, WriteOptions, os_error
from modfs_sftp import names
from modfs_sftp.diagnosis import explained
from modfs_sftp.durability import flush_names
from modfs_sftp.protocol import (
    COPY_DATA,
    CREATE,
    EXCLUSIVE,
    FSYNC,
    NO_HANDLE,
    WRITE,
    Message,
    Status,
    changes,
    name,
    string,
    uint64,
)
from modfs_sftp.reading import read_range
from modfs_sftp.session import ConnectionLostError, Request, Server, Session, unrepeatable

_MOST_LINKS = 40
_BYTES_IN_FLIGHT = 2 * 2**20
_COPIED_AT_ONCE = 8 * 2**20
"""The server answers nothing else while it copies."""


class Target(NamedTuple):
    file: str
    """The absolute path, after any links that are to be followed."""
    status: Status | None


def claim(session: Session, path: str, options: WriteOptions) -> Target:
    """Find what a write would land on, and fail now if it is bound to be refused."""
    file = "/" + path
    for _ in range(_MOST_LINKS):
        with explained(session, file):
            status = session.look(file)
        if status is None:
            return Target(file, None)
        if options.exclusive:
            raise os_error(errno.EEXIST)
        if status.is_dir:
            raise os_error(errno.EISDIR)
        if not status.is_link:
            break
        if not options.follow_link:
            return Target(file, None)
        text = session.call(Message.READLINK, name(file)).only_name()
        file = posixpath.join(posixpath.dirname(file), text)
    else:
        raise os_error(errno.ELOOP)
    if not status.is_file:
        raise UnsupportedOperationError("Pipes and devices cannot be written over SFTP")
    # A rename would not ask. A copy brings its own mode, and must update read-only mirrors.
    if options.attributes is None and not status.mode & 0o222:
        session.send(Message.CLOSE, session.open(file, WRITE))
    return Target(file, status)


class Pipeline:
    """Writes to one handle, without waiting for each reply."""

    def __init__(self, session: Session, handle: bytes, offset: int) -> None:
        self.session = session
        self.handle = handle
        self.offset = offset
        self.unconfirmed: deque[tuple[int, bytes, Request]] = deque()

    def send(self, block: bytes) -> None:
        request = self.session.send(Message.WRITE, self.handle, uint64(self.offset), string(block))
        self.unconfirmed.append((self.offset, block, request))
        self.offset += len(block)

    def make_room(self) -> None:
        self.drain(_BYTES_IN_FLIGHT // self.session.block_size)

    def drain(self, down_to: int = 0) -> None:
        # A refused write stays first in line, so that nothing later can succeed around its hole.
        while len(self.unconfirmed) > down_to:
            self.unconfirmed[0][2].result()
            self.unconfirmed.popleft()

    def close(self) -> Request | None:
        handle, self.handle = self.handle, NO_HANDLE
        return self.session.send(Message.CLOSE, handle) if handle != NO_HANDLE else None


class StagedFile:
    def __init__(self, server: Server, target: Target, options: WriteOptions) -> None:
        self._server = server
        self._target = target
        self._options = options
        self._is_prepared = False
        self.final_status: Status | None = None
        self.name = names.beside(target.file, options.write_id)
        self._mode = options.attributes.mode if options.attributes else None
        if self._mode is None and target.status is not None:
            self._mode = target.status.mode & 0o777
        session = server.session()
        with explained(session, target.file):
            if options.write_id:
                session.send(Message.REMOVE, name(self.name))  # What an earlier attempt left.
            # Private until its final mode is set. A plain new file leaves that to the umask.
            mode = None if self._mode is None else 0o600
            self._pipeline = Pipeline(
                session, session.open(self.name, WRITE | CREATE | EXCLUSIVE, mode), 0
            )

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
            flush_names(session, [file])

    def discard(self) -> None:
        self._pipeline.close()
        with contextlib.suppress(FileNotFoundError):
            self._server.session().call(Message.REMOVE, name(self.name))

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
