"""Stopping and pacing a transfer's work."""

from __future__ import annotations

import errno
import threading
import time
from collections.abc import Callable

from modfs.transfer.model import Begun


class StoppedError(OSError):
    """The transfer was told to stop. An `OSError`, so that plugins let it through."""

    def __init__(self, *args: object) -> None:
        super().__init__(errno.ECANCELED, "The transfer was stopped")


class RefusalError(Exception):
    """A guard stopped the transfer. The caller receives it as a `TransferError`."""


class Pace:
    """What all of a transfer's threads obey: the signal to stop, and the limit on bytes."""

    def __init__(self, bytes_per_second: float | None = None) -> None:
        self.stop = threading.Event()
        self.bytes_per_second = bytes_per_second
        self._lock = threading.Lock()
        self._paid_until = 0.0

    def check(self) -> None:
        if self.stop.is_set():
            raise StoppedError

    def step(self, size: int) -> int:
        """Give the size of a piece that the limit lets through several times a second."""
        if self.bytes_per_second is None:
            return size
        return min(size, max(int(self.bytes_per_second / 4), 2**14))

    def try_admit(self, count: int) -> bool:
        """Let `count` bytes go now and be paid for later, unless earlier ones are still owed."""
        if is_free := self._paid_until <= time.monotonic():
            self._charge(count)
        return is_free

    def admit(self, count: int) -> None:
        """Wait until `count` more bytes may move."""
        if self.bytes_per_second is not None:
            self.stop.wait(self._charge(count))
        self.check()

    def _charge(self, count: int) -> float:
        """Give the seconds until all is paid for."""
        if self.bytes_per_second is None:
            return 0
        with self._lock:
            now = time.monotonic()
            # A little credit makes up for the time between one wait and the next.
            self._paid_until = max(self._paid_until, now - 0.05) + count / self.bytes_per_second
            return self._paid_until - now


class Meter:
    """What a task tells while it runs: the bytes that it has moved, and an upload it has begun."""

    __slots__ = ("announce", "moved", "pace")

    def __init__(self, pace: Pace) -> None:
        self.pace = pace
        self.moved = 0
        self.announce: Callable[[Begun], object] = lambda _: None

    def add(self, count: int) -> None:
        self.pace.admit(count)
        self.moved += count
