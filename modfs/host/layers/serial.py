"""One thread for a backend with `max_concurrency = 1`, so that a naive plugin is safe."""

from __future__ import annotations

import functools
import itertools
import pickle
import queue
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from modfs.host.threads import Task
from modfs.plugin import OPERATIONS, Table

LISTING_BATCH = 1000
SPILL_BYTES = 4 * 2**20


class _Listing:
    """A plugin's iterator, which can be run to its end early to make way for another call."""

    def __init__(self, entries: Iterable[Any]) -> None:
        self._entries = iter(entries)
        self._spill: IO[bytes] | None = None
        self._error: Exception | None = None

    def take(self) -> list[Any]:
        if self._spill is None:
            return list(itertools.islice(self._entries, LISTING_BATCH))
        if self._error is not None:
            raise self._error
        batch: list[Any] = pickle.load(self._spill)
        return batch

    def set_aside(self) -> None:
        spill = tempfile.SpooledTemporaryFile(SPILL_BYTES)  # noqa: SIM115
        try:
            while batch := self.take():
                pickle.dump(batch, spill)
            pickle.dump([], spill)
            spill.seek(0)
        except Exception as error:
            self._error = error
        self._spill = spill

    def close(self) -> None:
        if self._spill is not None:
            self._spill.close()
        if close := getattr(self._entries, "close", None):
            close()


class OwnThread:
    def __init__(self, name: str) -> None:
        self._tasks: queue.SimpleQueue[Task[Any] | None] = queue.SimpleQueue()
        self._running_listing: _Listing | None = None
        self._thread = threading.Thread(target=_serve, args=(self._tasks,), name=name, daemon=True)
        self._thread.start()
        self._ending = weakref.finalize(self, self._tasks.put, None)
        self._ending.atexit = False

    def wrap(self, table: Table) -> Table:
        return {
            name: functools.partial(
                self._listing if name in OPERATIONS and OPERATIONS[name].lazy else self.call,
                operation,
            )
            for name, operation in table.items()
        }

    def call(self, operation: Callable[..., Any], *args: Any) -> Any:
        return self._run(self._alone, operation, *args)

    def _run(self, function: Callable[..., Any], *args: Any) -> Any:
        # A finaliser may still call once the thread has been collected along with it.
        is_gone = sys.is_finalizing() or not self._ending.alive
        if is_gone or threading.current_thread() is self._thread:
            return function(*args)
        task = Task(functools.partial(function, *args))
        self._tasks.put(task)
        try:
            return task.outcome()
        finally:
            task.cancel()

    def _alone(self, operation: Callable[..., Any], *args: Any) -> Any:
        """A half-read listing may hold the plugin's only cursor or connection: finish it first."""
        listing, self._running_listing = self._running_listing, None
        if listing is not None:
            listing.set_aside()
        return operation(*args)

    def _listing(self, operation: Callable[..., Any], prefix: str) -> Iterator[Any]:
        def begin() -> tuple[_Listing, list[Any]]:
            listing = _Listing(operation(prefix))
            batch = listing.take()
            if len(batch) == LISTING_BATCH:
                self._running_listing = listing
            return listing, batch

        listing, batch = self.call(begin)
        if len(batch) < LISTING_BATCH:
            yield from batch
            return
        try:
            while batch:
                yield from batch
                batch = self._run(listing.take)
        finally:
            # The collector may run this on any thread, at any moment, so it must not wait.
            self._tasks.put(Task(functools.partial(self._end, listing)))

    def _end(self, listing: _Listing) -> None:
        if self._running_listing is listing:
            self._running_listing = None
        listing.close()


def _serve(tasks: queue.SimpleQueue[Task[Any] | None]) -> None:
    while (task := tasks.get()) is not None:
        task.run()
        del task
