"""Stopping, pacing and overlapping a transfer's work.

All threads here are daemons, so that a stalled request cannot hold up Ctrl-C.
"""

from __future__ import annotations

import errno
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Generic, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class StoppedError(OSError):
    """The transfer was told to stop. An `OSError`, so that plugins let it through."""

    def __init__(self, *args: object) -> None:
        super().__init__(errno.ECANCELED, "The transfer was stopped")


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


class Call(Generic[_Result]):
    """A function that runs on a thread of its own."""

    def __init__(self, function: Callable[[_Item], _Result], argument: _Item) -> None:
        self._error: BaseException | None = None

        def run() -> None:
            try:
                self._result = function(argument)
            except BaseException as error:
                self._error = error

        self.thread = start_thread(run)

    def result(self) -> _Result:
        self.thread.join()
        if self._error is not None:
            raise self._error
        return self._result


def overlapped(
    function: Callable[[_Item], _Result], items: Iterable[_Item], width: int
) -> Generator[_Result, None, None]:
    """As `map`, with up to `width` calls under way. None outlives the generator."""
    if width <= 1:
        yield from map(function, items)
        return
    calls: deque[Call[_Result]] = deque()
    try:
        for item in items:
            calls.append(Call(function, item))
            if len(calls) == width:
                yield calls.popleft().result()
        while calls:
            yield calls.popleft().result()
    finally:
        for call in calls:
            call.thread.join()
