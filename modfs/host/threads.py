"""The threads that overlap requests.

`ThreadPoolExecutor` does not fit: it hangs in a forked child, deadlocks when its tasks wait for
each other, refuses work in `atexit` handlers, and delays Ctrl-C until every request has ended.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import itertools
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from modfs.host import forks
from modfs.toolkit import retry

MAX_THREADS = 64
GRACE_SECONDS = 1.5
"""After Ctrl-C, how long the calls in flight are waited for, and then the clean-up."""

_T = TypeVar("_T")
_Item = TypeVar("_Item")


class Task(Generic[_T]):
    """A call that runs once, on whichever thread gets to it first, in its maker's context."""

    __slots__ = ("_call", "_claim", "_context", "_error", "_is_unwanted", "_unfinished", "_value")
    _value: _T

    def __init__(self, call: Callable[[], _T]) -> None:
        self._call: Callable[[], _T] | None = call
        self._error: BaseException | None = None
        self._context = contextvars.copy_context()
        self._is_unwanted = False
        self._claim = threading.Lock()
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    @property
    def done(self) -> bool:
        return self._call is None

    def run(self) -> None:
        if not self._claim.acquire(blocking=False):
            return
        try:
            self._value = self._context.run(self._run_cancellably)
        except BaseException as error:
            self._error = error
        finally:
            self._finish()

    def _run_cancellably(self) -> _T:
        assert self._call is not None
        with retry.cancelled_by(self):
            return self._call()

    def is_set(self) -> bool:
        return self._is_unwanted

    def cancel(self) -> None:
        """Keep the call from starting. One that has started stops waiting for its store."""
        self._is_unwanted = not self.done
        if self._claim.acquire(blocking=False):
            self._error = InterruptedError("The call was cancelled")
            self._finish()

    def wait(self, seconds: float | None = None) -> None:
        # Threads are frozen once the interpreter finalises, so the wait would never end.
        if self.done or sys.is_finalizing():
            return
        if seconds is None:
            with self._unfinished:
                pass
        elif self._unfinished.acquire(timeout=max(0.0, seconds)):
            self._unfinished.release()

    def outcome(self) -> _T:
        """Wait for another thread to run the call."""
        self.wait()
        if self._error is not None:
            raise self._error
        return self._value

    def result(self) -> _T:
        """As `outcome`, but run the call here if nobody has started it."""
        self.run()
        return self.outcome()

    def _finish(self) -> None:
        self._call = None
        self._unfinished.release()


class _Pool:
    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._tasks: queue.SimpleQueue[Task[Any]] = queue.SimpleQueue()
        self._idle: deque[None] = deque()
        self._started = itertools.count()

    def put(self, task: Task[Any]) -> None:
        self._tasks.put(task)
        try:
            self._idle.pop()
        except IndexError:
            if next(self._started) < MAX_THREADS and not sys.is_finalizing():
                # If no thread can start, the task runs when its result is asked for.
                with contextlib.suppress(RuntimeError):
                    threading.Thread(target=self._work, name="modfs", daemon=True).start()

    def _work(self) -> None:
        while True:
            self._tasks.get().run()
            if len(self._idle) < MAX_THREADS:
                self._idle.append(None)


_POOL = _Pool()


def submit(call: Callable[..., _T], *args: Any) -> Task[_T]:
    task = Task(functools.partial(call, *args))
    _POOL.put(task)
    return task


def map_ordered(call: Callable[[_Item], _T], items: Iterable[_Item], width: int) -> Iterator[_T]:
    """As `map`, with up to `width` calls in flight. None is left running when this ends."""
    if width <= 1:
        yield from map(call, items)
        return
    running: deque[Task[_T]] = deque()
    try:
        for item in items:
            running.append(submit(call, item))
            if len(running) >= width:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        stop(running)


def stop(tasks: Iterable[Task[Any]]) -> None:
    """Cancel the tasks, and wait for those that have started: after Ctrl-C, only briefly."""
    remaining = list(tasks)
    for task in remaining:
        task.cancel()
    deadline = time.monotonic() + GRACE_SECONDS if is_interrupted() else None
    for task in remaining:
        task.wait(deadline and deadline - time.monotonic())


def detach(call: Callable[..., _T], *args: Any) -> Task[_T]:
    """Start a call that nothing cancels, on a thread of its own: the pool's may all be stuck."""
    task = contextvars.Context().run(Task, functools.partial(call, *args))
    try:
        threading.Thread(target=task.run, name="modfs", daemon=True).start()
    except RuntimeError:  # No thread can start any more.
        task.run()
    return task


def is_interrupted() -> bool:
    """Say whether this thread is unwinding from Ctrl-C, or from an exit such as a signal's."""
    error, seen = sys.exception(), set()
    while error is not None and id(error) not in seen:
        if isinstance(error, KeyboardInterrupt | SystemExit):
            return True
        seen.add(id(error))
        error = error.__context__
    return False


def start_thread(function: Callable[[], object]) -> threading.Thread:
    """Start a thread for long work, which neither holds up the exit nor outlasts a cancellation."""
    context = contextvars.copy_context()
    thread = threading.Thread(target=context.run, args=(function,), name="modfs", daemon=True)
    thread.start()
    return thread
