"""Waiting for a store: repeating calls that failed in passing, and noting who is kept waiting."""

from __future__ import annotations

import errno
import functools
import itertools
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from modfs.errors import os_error
from modfs.host import threads
from modfs.plugin import OPERATIONS, Table
from modfs.toolkit.paths import is_temporary
from modfs.toolkit.retry import Patience, is_cancelled

_MAY_ASK_NOBODY = {
    *("locate", "folds_names", "is_cached_view", "part_sizes", "flush_caches", "close"),
    *("open_writer", "write_chunk", "flush_writer", "prepare_writer", "abort_writer"),
    *("close_reader", "close_region", "abort_upload", "unmet_features"),
}
"""Their success is no sign of life."""
_BATCHES = {"read_files", "write_files"}
_CLEAN_UP = {"abort_writer", "abort_upload", "close_reader", "close", "delete"}


class Wait(NamedTuple):
    """Calls are in flight to a store."""

    store: str
    seconds: float
    """For how long they have been, with none succeeding."""
    trouble: str | None
    """The passing error that is being retried."""
    is_reading_source: bool
    """A write is held up by what it reads, such as a limit on bandwidth, and not by the store."""


class Retrying:
    """One store's patience, and the calls that are waiting for it."""

    def __init__(self, retries: int | None) -> None:
        self.patience = Patience(retries)
        self._waiting: dict[object, tuple[float, object]] = {}
        self._left_behind: threads.Task[Any] | None = None

    def wait(self, store: str) -> Wait | None:
        calls = self._waiting.copy().values()
        if not calls:
            return None
        since = max(min(started for started, _ in calls), self.patience.answered_at or 0.0)
        sources = [source for _, source in calls if source is not None]
        return Wait(store, time.monotonic() - since, self.patience.trouble, _is_read(sources))

    def wrap(self, table: Table, low_latency: bool = False) -> Table:
        def wrapped(name: str, operation: Callable[..., Any]) -> Callable[..., Any]:
            facts = OPERATIONS[name]
            attempting = self.patience.call if facts.replayable else self.patience.lend
            if facts.source_at is not None:
                attempting = functools.partial(self._rewinding, facts.source_at)
            call: Callable[..., Any]
            call = functools.partial(attempting, _beginning(operation) if facts.lazy else operation)
            if not low_latency:
                call = self._watched(name, call)
                if name in _CLEAN_UP:
                    call = self._hurried(name, call)
            if facts.lazy:
                return _listing(call, None if low_latency else self._watched(name, next))
            return call

        return {name: wrapped(name, operation) for name, operation in table.items()}

    def _rewinding(self, position: int, operation: Callable[..., Any], *args: Any) -> Any:
        source = args[position]
        start, attempts = source.tell(), itertools.count()

        def attempt() -> Any:
            if next(attempts):
                source.seek(start)
            return operation(*args)

        return self.patience.call(attempt)

    def _watched(self, name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        is_sign_of_life, is_batch = name not in _MAY_ASK_NOBODY, name in _BATCHES
        source_at = OPERATIONS[name].source_at

        def watched(*args: Any) -> Any:
            key, started = object(), time.monotonic()
            try:
                self._waiting[key] = (started, None if source_at is None else args[source_at])
                result = call(*args)
            except FileNotFoundError:
                self.patience.note_answer()
                raise
            finally:
                self._waiting.pop(key, None)
            if is_batch and not any(result):  # It keeps its errors to itself.
                self.patience.note_silence(started)
            elif is_sign_of_life:
                self.patience.note_answer()
            return result

        return watched

    def _hurried(self, name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        """Clean-up is wanted even once the work is cancelled, but not at any price in time."""

        def clean_up(*args: Any) -> Any:
            is_urgent = (threads.is_interrupted() or is_cancelled()) and not sys.is_finalizing()
            if not is_urgent or (name == "delete" and not is_temporary(args[0])):
                return call(*args)
            task = threads.detach(call, *args)
            if self._left_behind is None or self._left_behind.done:
                task.wait(threads.GRACE_SECONDS)
                self._left_behind = None if task.done else task
            if not task.done:
                raise os_error(errno.ECANCELED, "The store did not answer the clean-up in time")
            return task.outcome()

        return clean_up


def _is_read(sources: list[object]) -> bool:
    """Say whether any thread is inside a `read` of one of `sources`."""
    tops = sys._current_frames().values() if sources else ()
    frames = (frame for top in tops for frame, _ in traceback.walk_stack(top))
    readers = (f.f_locals.get("self") for f in frames if f.f_code.co_name.startswith("read"))
    return any(reader is source for reader in readers for source in sources)


def _beginning(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Entries come in any order, so a listing can start over only before its first."""

    def begin(prefix: str) -> tuple[list[Any], Iterator[Any]]:
        entries = iter(operation(prefix))
        return list(itertools.islice(entries, 1)), entries

    return begin


def _listing(begin: Callable[..., Any], advance: Callable[..., Any] | None) -> Callable[..., Any]:
    def listing(prefix: str) -> Iterator[Any]:
        first, rest = begin(prefix)
        yield from first
        yield from iter(lambda: advance(rest, None), None) if advance else rest

    return listing
