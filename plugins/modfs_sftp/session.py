"""An SFTP session that many threads share, each with many requests in flight.

paramiko's own client serves one thread, fails a listing over a name that is not UTF-8, and hides
the server's extensions.
"""

from __future__ import annotations

import contextlib
import copy
import errno
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from modfs.plugin import os_error, retryable
from modfs_sftp.protocol import (
    LIMITS,
    Message,
    Reply,
    Status,
    changes,
    failure,
    name,
    string,
    uint32,
)

if TYPE_CHECKING:
    from modfs_sftp.connection import Connection

_SAFE_BLOCK_SIZE = 32_768
"""What every server must take. A larger one is used only if the server offers it."""
_LARGEST_BLOCK_SIZE = 7 * 32_768
_LARGEST_REPLY = 2**24
_LOST = "The connection to the server was lost"

_Result = TypeVar("_Result")


class ConnectionLostError(ConnectionResetError):
    """The request may or may not have taken effect."""


@contextlib.contextmanager
def unrepeatable() -> Iterator[None]:
    """Keep the host from retrying a request whose second run would not be like its first."""
    try:
        yield
    except ConnectionLostError as error:
        message = f"{error.strerror}, and the change may or may not have been made"
        raise os_error(errno.ECONNRESET, message) from None


class Request:
    """A request that was sent."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._packet: bytes | None = None
        self._answered = threading.Event()

    def answer(self, packet: bytes | None) -> None:
        self._packet = packet
        self._answered.set()

    def result(self) -> Reply:
        """Wait for the reply. Raise `EOFError` at the end of a file or listing."""
        while not self._answered.wait(0.5):
            self._session.check_progress()
        if self._packet is None:
            raise self._session.loss()
        reply = Reply(self._packet, 5)
        if self._packet[0] == Message.STATUS and (code := reply.uint32()):
            raise failure(code, reply)
        return reply

    def attempt(self) -> Reply | None:
        """As `result`, with None for a refusal."""
        try:
            return self.result()
        except ConnectionLostError:
            raise
        except (OSError, EOFError):
            return None


class Session:
    def __init__(self, connection: Connection, timeout: float) -> None:
        self.host_key = connection.host_key
        self.software = connection.software
        self._connection = connection
        self._timeout = timeout
        self._process = os.getpid()
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Request] = {}
        self._sending = threading.Lock()
        self._received = memoryview(b"")
        self._has_heard = False
        self._active_at = time.monotonic()
        self._why_closed: str | None = None
        try:
            self.extensions = self._greet()
            threading.Thread(target=self._listen, name="modfs-sftp", daemon=True).start()
            self.block_size = self._ask_block_size()
        except BaseException:
            self.close()
            raise

    @property
    def is_open(self) -> bool:
        return self._why_closed is None and self._process == os.getpid()

    def send(self, message: Message | bytes, *fields: bytes) -> Request:
        """Send a message, or the extension of that name. A lost connection shows in the result."""
        request = Request(self)
        if isinstance(message, bytes):
            fields, message = (string(message), *fields), Message.EXTENDED
        if self.is_open:
            with self._sending:
                number = next(self._numbers) & 0xFFFF_FFFF
                if not self._waiting:
                    self._active_at = time.monotonic()
                self._waiting[number] = request
                self._write(message, uint32(number), *fields)
        if not self.is_open:
            request.answer(None)
        return request

    def call(self, message: Message | bytes, *fields: bytes) -> Reply:
        return self.send(message, *fields).result()

    def open(self, file: str, flags: int, mode: int | None = None) -> bytes:
        """Give the handle as a field for further requests."""
        return string(
            self.call(Message.OPEN, name(file), uint32(flags), changes(mode=mode)).string()
        )

    @contextlib.contextmanager
    def opened(self, file: str, flags: int) -> Iterator[bytes]:
        handle = self.open(file, flags)
        try:
            yield handle
        finally:
            self.send(Message.CLOSE, handle)

    def look(self, file: str, message: Message = Message.LSTAT) -> Status | None:
        try:
            return self.call(message, name(file)).status()
        except FileNotFoundError:
            return None

    def check_progress(self) -> None:
        if time.monotonic() - self._active_at > self._timeout:
            self.close(f"The server did not answer for {self._timeout:g} s (see `timeout`)")

    def loss(self) -> OSError:
        return retryable(ConnectionLostError(errno.ECONNRESET, self._why_closed or _LOST))

    def close(self, why: str = _LOST) -> None:
        if not self.is_open:
            return
        self._why_closed = why
        with contextlib.suppress(KeyError):
            while True:
                self._waiting.popitem()[1].answer(None)
        self._connection.close()

    def _greet(self) -> frozenset[bytes]:
        self._connection.channel.settimeout(self._timeout)
        self._write(Message.INIT, uint32(3))
        packet = self._read(patient=False)
        if packet is None and not self._has_heard:
            raise self.loss()
        if packet is None or packet[:5] != bytes([Message.VERSION]) + uint32(3):
            raise os_error(
                errno.EPROTO,
                "The server does not speak SFTP version 3. Its shell may be printing a greeting",
            )
        reply, extensions = Reply(packet, 5), set()
        while reply:
            extensions.add(reply.string())
            reply.string()
        return frozenset(extensions)

    def _ask_block_size(self) -> int:
        limits = self.send(LIMITS).attempt() if LIMITS in self.extensions else None
        if not limits:
            return _SAFE_BLOCK_SIZE
        _, read, write = limits.uint64(), limits.uint64(), limits.uint64()
        return min(read or _SAFE_BLOCK_SIZE, write or _SAFE_BLOCK_SIZE, _LARGEST_BLOCK_SIZE)

    def _write(self, message: Message, *fields: bytes) -> None:
        packet = b"".join((uint32(1 + sum(map(len, fields))), bytes([message]), *fields))
        try:
            self._connection.channel.sendall(memoryview(packet))  # type: ignore[arg-type]
        except BaseException as error:
            self.close()  # Half a packet would garble all that follows.
            if not isinstance(error, Exception):
                raise

    def _read(self, *, patient: bool) -> bytes | None:
        """Give the next packet, or None if there will be none."""
        head = self._take(4, patient)
        if head is None:
            return None
        self._has_heard, length = True, int.from_bytes(head)
        return self._take(length, patient) if length <= _LARGEST_REPLY else None

    def _take(self, count: int, patient: bool) -> bytes | None:
        pieces = []
        while count > len(self._received):
            try:
                # Asked for less than it holds, paramiko would move all the rest.
                data = self._connection.channel.recv(2**30)
            except TimeoutError:
                if patient and self.is_open:
                    continue
                return None
            if not data:
                return None
            pieces.append(self._received)
            count -= len(self._received)
            self._received, self._active_at = memoryview(data), time.monotonic()
        pieces.append(self._received[:count])
        self._received = self._received[count:]
        return b"".join(pieces)

    def _listen(self) -> None:
        try:
            with contextlib.suppress(Exception):  # Each waiting request reports the loss.
                while (packet := self._read(patient=True)) is not None:
                    self._waiting.pop(int.from_bytes(packet[1:5])).answer(packet)
        finally:
            self.close()


class Server:
    """Gives the current session, and a new one once that is lost."""

    def __init__(self, connect: Callable[[], Connection], timeout: float) -> None:
        self._connect = connect
        self._timeout = timeout
        self._lock = threading.Lock()
        try:
            self._session = Session(connect(), timeout)
        except TimeoutError as error:
            # A server that has never answered is not waited for a second time.
            raise os_error(errno.ETIMEDOUT, error.strerror) from None
        self._failure: OSError | None = None
        self.trials: dict[str, bool] = {}
        """What the server was seen to do right or wrong."""

    def session(self) -> Session:
        if not self._session.is_open:
            earlier = self._failure
            with self._lock:
                if self._failure is not None and self._failure is not earlier:
                    # Threads that waited for one attempt share its end, and do not each repeat it.
                    raise copy.copy(self._failure)
                if not self._session.is_open:
                    self._reconnect()
        return self._session

    def persist(self, step: Callable[[Session], _Result]) -> _Result:
        """Repeat `step` once on a new session. The host cannot replay the calls on a writer."""
        try:
            return step(self.session())
        except ConnectionLostError:
            return step(self.session())

    def close(self) -> None:
        self._session.close()

    def _reconnect(self) -> None:
        try:
            self._session = Session(self._connect(), self._timeout)
        except OSError as error:
            self._failure = copy.copy(error)
            raise
        self._failure = None
