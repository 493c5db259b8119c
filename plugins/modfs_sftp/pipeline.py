"""Writing to one handle without waiting for each reply."""

from __future__ import annotations

from collections import deque

from modfs_sftp.protocol import NO_HANDLE, Message, string, uint64
from modfs_sftp.session import Request, Session

_BYTES_IN_FLIGHT = 2 * 2**20


class Pipeline:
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
