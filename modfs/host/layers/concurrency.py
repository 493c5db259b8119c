"""Limiting the calls in flight: to the plugin's maximum, and to fewer while a store throttles."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

from modfs.errors import marks
from modfs.plugin import OPERATIONS, Table

LISTING_BATCH = 256


class _Held(threading.local):
    limits: tuple[ConcurrencyLimit, ...] = ()


_held = _Held()


class ConcurrencyLimit:
    """Halves its limit when the store says it is overloaded, and wins it back step by step."""

    def __init__(self, maximum: int | None) -> None:
        self._maximum = maximum or math.inf
        self._limit: float = self._maximum
        self._in_flight = 0
        self._waiting = 0
        self._cuts = 0
        self._lock = threading.RLock()
        self._vacancy = threading.Condition(self._lock)

    def wrap(self, table: Table) -> Table:
        return {
            name: (self._listing if OPERATIONS[name].lazy else self._call)(operation)
            for name, operation in table.items()
        }

    def _call(self, operation: Callable[..., Any]) -> Callable[..., Any]:
        def limited(*args: Any) -> Any:
            outer = _held.limits
            if self in outer:  # A write is reading its source from this very store.
                return operation(*args)
            with self._lock:
                # Inside one limit, ignore another's throttling, or two could block each other.
                while self._in_flight + 1 > (self._maximum if outer else self._limit):
                    self._wait()
                self._in_flight += 1
                cuts = self._cuts
            throttled = False
            try:
                _held.limits = (*outer, self)
                return operation(*args)
            except OSError as error:
                throttled = marks(error).throttled
                raise
            finally:
                _held.limits = outer
                self._leave(throttled, cuts)

        return limited

    def _wait(self) -> None:
        self._waiting += 1
        try:
            self._vacancy.wait(1.0)
        finally:
            self._waiting -= 1

    def _leave(self, throttled: bool, cuts_at_entry: int) -> None:
        with self._lock:
            if not throttled:
                self._limit = min(self._maximum, self._limit + 1 / self._limit)
            elif cuts_at_entry == self._cuts:  # Calls that were sent together count once.
                self._cuts += 1
                self._limit = max(1, min(self._limit, self._in_flight) / 2)
            self._in_flight -= 1
            if self._waiting:
                self._vacancy.notify(2)

    def _listing(self, operation: Callable[..., Any]) -> Callable[..., Any]:
        take = self._call(lambda entries: list(itertools.islice(entries, LISTING_BATCH)))

        def limited(prefix: str) -> Iterator[Any]:
            entries = operation(prefix)
            while batch := take(entries):
                yield from batch

        return limited
