"""Stopping and pacing a transfer's work.

All threads here are daemons, so that a stalled request cannot hold up Ctrl-C.
"""

from __future__ import annotations

import errno
import threading
import time
from collections.abc import Callable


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

    def try_admit(self, count: int) -> bool:
        """Let `count` bytes go now and be paid for later, unless earlier ones are still owed."""
        if self.bytes_per_second is None:
            return True
        with self._lock:
            now = time.monotonic()
            if self._paid_until > now:
                return False
            self._paid_until = max(self._paid_until, now - 0.05) + count / self.bytes_per_second
            return True

    def admit(self, count: int) -> None:
        """Wait until `count` more bytes may move."""
        if self.bytes_per_second is not None:
            with self._lock:
                now = time.monotonic()
                # A little credit makes up for the time between one wait and the next.
                self._paid_until = max(self._paid_until, now - 0.05) + count / self.bytes_per_second
                delay = self._paid_until - now
            if delay > 0:
                self.stop.wait(delay)
        if self.stop.is_set():
            raise StoppedError


class Meter:
    """Counts the bytes of the task that one thread is working on."""

    __slots__ = ("moved", "pace")

    def __init__(self, pace: Pace) -> None:
        self.pace = pace
        self.moved = 0

    def add(self, count: int) -> None:
        self.pace.admit(count)
        self.moved += count


def start_thread(function: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=function, name="modfs-transfer", daemon=True)
    thread.start()
    return thread
