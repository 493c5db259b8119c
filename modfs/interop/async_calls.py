"""Running a blocking call on the host's threads, and what cancelling it means."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from modfs.host import threads
from modfs.toolkit import retry

T = TypeVar("T")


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
        await asyncio.wait([outcome])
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
    try:
        await asyncio.wait([outcome])
    except asyncio.CancelledError:
        await _outlast(outcome)
        raise
    outcome.result()


async def _outlast(outcome: asyncio.Future[T]) -> None:
    while not outcome.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait([outcome])
    if not outcome.cancelled():
        outcome.exception()  # Cancellation is what the caller gets; asyncio need not log this.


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
