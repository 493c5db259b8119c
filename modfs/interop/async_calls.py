"""Running a blocking call on the host's threads, and what cancelling it means."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from modfs.host import threads

T = TypeVar("T")


class StoppedError(BaseException):
    """Ends a call whose task was cancelled. No `except Exception` on the way may take it."""


class Stop(threading.Event):
    """Tells a call in another thread that its task was cancelled."""

    def check(self) -> None:
        if self.is_set():
            raise StoppedError


async def ask(call: Callable[[], T]) -> T:
    """Run a call that changes nothing. Cancelling returns at once."""
    return await asyncio.wrap_future(_start(call))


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

    threads.submit(contextvars.copy_context().run, run)
    return future
