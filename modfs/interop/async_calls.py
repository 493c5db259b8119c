"""Running a blocking call on the host's threads, and what cancelling it means."""

from __future__ import annotations

import asyncio
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from modfs.host import threads
from modfs.toolkit import retry

T = TypeVar("T")

_GLANCES_AFTER_CTRL_C = 10


class StoppedError(BaseException):
    """Ends a call whose task was cancelled. No `except Exception` on the way may take it."""


class Stop(threading.Event):
    """Tells a call in another thread that its task was cancelled."""

    def check(self) -> None:
        if self.is_set():
            raise StoppedError

    def governing(self, call: Callable[[], T]) -> Callable[[], T]:
        """Give `call` in a form that stops waiting for its store once this is set."""

        def governed() -> T:
            with retry.cancelled_by(self):
                return call()

        return governed


async def ask(call: Callable[[], T]) -> T:
    """Run a call that changes nothing. Cancelling returns at once, and frees its thread soon."""
    stop = Stop()
    try:
        return await asyncio.wrap_future(_start(stop.governing(call)))
    except asyncio.CancelledError:
        stop.set()
        raise


async def act(call: Callable[[], T], stop: Stop | None = None) -> T:
    """Run a call that has effects. Cancelling waits for its end, so that none comes later."""
    running = _start(call)
    outcome = asyncio.wrap_future(running)
    try:
        # A loop misses a Ctrl-C that comes just as it goes to sleep, until something wakes it.
        while not outcome.done():
            await asyncio.wait([outcome], timeout=1)
    except asyncio.CancelledError:
        running.cancel()
        if stop:
            stop.set()
        await _outlast(outcome)
        raise
    return outcome.result()


async def clean_up(call: Callable[[], object]) -> None:
    """Run a call to its end, however often the task is cancelled meanwhile."""
    outcome = asyncio.wrap_future(_start(call))
    if cancelled := await _outlast(outcome):
        raise cancelled
    if outcome.done():
        outcome.result()


async def _outlast(outcome: asyncio.Future[T]) -> asyncio.CancelledError | None:
    """Wait through cancellations, and give the last. After Ctrl-C, wait only briefly."""
    cancelled, glances_left = None, _GLANCES_AFTER_CTRL_C
    while not outcome.done() and glances_left:
        try:
            await asyncio.wait([outcome], timeout=threads.GRACE_SECONDS / _GLANCES_AFTER_CTRL_C)
        except asyncio.CancelledError as error:
            cancelled = error
        glances_left -= _is_interrupted()
    # Cancellation is what the caller gets; asyncio need not log an error besides.
    outcome.add_done_callback(lambda done: done.cancelled() or done.exception())
    return cancelled


def _is_interrupted() -> bool:
    """`asyncio.run` turns Ctrl-C into a cancellation, and has no public way to tell them apart."""
    runner = getattr(getattr(signal.getsignal(signal.SIGINT), "func", None), "__self__", None)
    return bool(getattr(runner, "_interrupt_count", 0)) or threads.is_interrupted()


def _start(call: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

    threads.submit(run)
    return future
