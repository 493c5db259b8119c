"""Reading one version of a file, with many requests in flight."""

from __future__ import annotations

import errno
import threading
import time
from collections import deque
from collections.abc import Iterator

from modfs.plugin import (
    UNKNOWN_SIZE,
    Sink,
    SourceChangedError,
    UnsupportedOperationError,
    os_error,
    retryable,
)
from modfs_sftp.diagnosis import explained
from modfs_sftp.entries import describe, stat
from modfs_sftp.protocol import NO_HANDLE, READ, Message, RefusedError, Status, uint32, uint64
from modfs_sftp.session import Request, Server, Session

REQUESTS_IN_FLIGHT = 64
_STREAMED_IN_FLIGHT = 2 * 2**20
"""For each of the ranges that a download streams at once."""
_SETTLING_SECONDS = 2
_SAMPLE_SIZE = 4096


def read_range(session: Session, handle: bytes, offset: int, length: int) -> bytes:
    """Give fewer than `length` bytes only at the end of the file."""
    return b"".join(_pieces(session, handle, offset, length, REQUESTS_IN_FLIGHT))


def _pieces(
    session: Session, handle: bytes, offset: int, length: int, ahead: int
) -> Iterator[bytes]:
    def ask(start: int, size: int) -> tuple[int, int, Request]:
        return start, size, session.send(Message.READ, handle, uint64(start), uint32(size))

    end = offset + length
    requests: deque[tuple[int, int, Request]] = deque()
    while requests or offset < end:
        while offset < end and len(requests) < ahead:
            requests.append(ask(offset, min(session.block_size, end - offset)))
            offset += session.block_size
        start, size, request = requests.popleft()
        try:
            data = request.result().string()
        except EOFError:
            break
        if not 0 < len(data) <= size:
            raise os_error(errno.EPROTO, "The server sent another length than was asked")
        yield data
        if len(data) < size:
            requests.appendleft(ask(start + len(data), size - len(data)))


class OpenFile:
    """The handle keeps a replaced file's bytes. An edit in place shows in the size or the time."""

    def __init__(self, server: Server, path: str) -> None:
        self._server = server
        self._file = "/" + path
        self._lock = threading.Lock()
        self._sample = (0, b"")
        session = server.session()
        entry = stat(session, path)
        if entry.is_dir:
            raise os_error(errno.EISDIR)
        if entry.special and entry.attributes is not None:
            # Opening a pipe would block the server, and every other request with it.
            raise UnsupportedOperationError("Pipes and devices cannot be read over SFTP")
        with explained(session, self._file):
            self._opened = session, session.open(self._file, READ)
        try:
            self.status = self._first_status(*self._opened)
        except BaseException:
            self.close()
            raise
        self._is_settled = time.time() - (self.status.mtime or 0) > _SETTLING_SECONDS
        self.entry = describe(path, self.status, entry.link)

    def read(self, offset: int, length: int) -> bytes:
        pieces: list[memoryview] = []
        self.stream(offset, length, lambda _, data: pieces.append(data), REQUESTS_IN_FLIGHT)
        return b"".join(pieces)

    def stream(self, offset: int, length: int, sink: Sink, ahead: int = 0) -> None:
        """`ahead` counts the requests in flight."""
        session, handle = self.current()
        ahead = ahead or _STREAMED_IN_FLIGHT // session.block_size
        at, sample, has_size = offset, b"", self.status.size != UNKNOWN_SIZE
        try:
            for data in _pieces(session, handle, offset, length, ahead):
                sample = sample or data[:_SAMPLE_SIZE]
                sink(at, memoryview(data))
                at += len(data)
        except RefusedError:
            if has_size:
                self.check_unchanged(session, handle)
            raise
        if has_size:
            self.check_unchanged(session, handle)
            if at < offset + length:
                raise SourceChangedError
        if sample:
            self._sample = (offset, sample)

    def read_all(self) -> bytes:
        try:
            return self.read(0, 2**62 if self.status.size == UNKNOWN_SIZE else self.status.size)
        except SourceChangedError as error:
            raise retryable(error) from None  # Nothing was handed out, so the next version will do.

    def check_unchanged(self, session: Session, handle: bytes) -> None:
        now = session.call(Message.FSTAT, handle).status()
        if (now.size, now.mtime) != (self.status.size, self.status.mtime):
            raise SourceChangedError

    def expect_at(self, file: str) -> None:
        """Prepare for a rename to `file`, where its last bytes will identify it if need be."""
        if self.status.size > 0:
            length = min(self.status.size, _SAMPLE_SIZE)
            self.read(self.status.size - length, length)
        self._file, self._is_settled = file, True

    def close(self) -> None:
        session, handle = self._opened
        self._opened = session, NO_HANDLE
        if handle != NO_HANDLE:
            session.send(Message.CLOSE, handle)

    def _first_status(self, session: Session, handle: bytes) -> Status:
        status = session.call(Message.FSTAT, handle).status()
        if status.size == 0 and read_range(session, handle, 0, 1):
            status = session.call(Message.FSTAT, handle).status()
            return status._replace(size=status.size or UNKNOWN_SIZE)  # As the files in /proc.
        return status

    def current(self) -> tuple[Session, bytes]:
        with self._lock:
            session, handle = self._opened
            if handle == NO_HANDLE:
                raise os_error(errno.EBADF)
            if not session.is_open:
                self._opened = self._reopen()
            return self._opened

    def _reopen(self) -> tuple[Session, bytes]:
        """The handle went with its connection, so only the name is left to go by."""
        offset, sample = self._sample
        if sample and not self._is_settled:
            raise SourceChangedError(
                "The connection was lost, and the file is too new to tell whether it changed"
            )
        session = self._server.session()
        try:
            handle = session.open(self._file, READ)
        except FileNotFoundError:
            raise SourceChangedError from None
        try:
            self.check_unchanged(session, handle)
            if read_range(session, handle, offset, len(sample)) != sample:
                raise SourceChangedError
        except BaseException:
            session.send(Message.CLOSE, handle)
            raise
        return session, handle
