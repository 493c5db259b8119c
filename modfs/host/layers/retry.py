"""Repeating calls that failed in passing. This is the only place where a request is retried."""

from __future__ import annotations

import errno
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

from modfs.errors import marks
from modfs.plugin import OPERATIONS, Table

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 5.0
UNREACHABLE_SECONDS = 10.0
"""After this long, a store that does not answer gets no further attempt."""

_NO_ANSWER = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ETIMEDOUT)


def wrap(table: Table, retries: int) -> Table:
    def wrapped(name: str, operation: Callable[..., Any]) -> Callable[..., Any]:
        if not OPERATIONS[name].replayable or not retries:
            return operation
        if OPERATIONS[name].lazy:
            return _listing(operation, retries)
        if (position := OPERATIONS[name].source_at) is not None:
            return _rewinding(operation, retries, position)
        return plain(operation, retries)

    return {name: wrapped(name, operation) for name, operation in table.items()}


def pause(attempt: int) -> None:
    import random

    longest = min(LONGEST_PAUSE_SECONDS, FIRST_PAUSE_SECONDS * 2 ** min(attempt, 16))
    # The shared generator is the program's own, and may be seeded alike in many workers.
    time.sleep(random.SystemRandom().uniform(longest / 2, longest))


def plain(operation: Callable[..., Any], retries: int) -> Callable[..., Any]:
    def retrying(*args: Any) -> Any:
        started = time.monotonic()
        try:
            return operation(*args)
        except OSError as error:
            if not marks(error).retryable:
                raise
            first_error = error
        return _repeat(lambda: operation(*args), first_error, retries, started)

    return retrying


def _repeat(call: Callable[[], Any], error: OSError, retries: int, started: float) -> Any:
    for attempt in range(retries):
        unanswered = error.errno in _NO_ANSWER or isinstance(error, TimeoutError)
        if attempt and unanswered and time.monotonic() - started > UNREACHABLE_SECONDS:
            break
        pause(attempt)
        try:
            return call()
        except OSError as later:
            # An earlier attempt may have taken effect, and be the very cause of this error.
            marks(later).after_retry = True
            if not marks(later).retryable:
                raise
            error = later
    # A call that waits on this one, such as a write that reads from here, must not start over.
    marks(error).retryable = False
    raise error


def _rewinding(operation: Callable[..., Any], retries: int, position: int) -> Callable[..., Any]:
    def retrying(*args: Any) -> Any:
        source = args[position]
        start, started = source.tell(), time.monotonic()
        try:
            return operation(*args)
        except OSError as error:
            if not marks(error).retryable:
                raise
            first_error = error

        def again() -> Any:
            source.seek(start)
            return operation(*args)

        return _repeat(again, first_error, retries, started)

    return retrying


def _listing(operation: Callable[..., Any], retries: int) -> Callable[..., Any]:
    """Entries come in any order, so a listing can start over only before its first."""

    def begin(prefix: str) -> tuple[list[Any], Iterator[Any]]:
        entries = iter(operation(prefix))
        return list(itertools.islice(entries, 1)), entries

    retrying_begin = plain(begin, retries)

    def retrying(prefix: str) -> Iterator[Any]:
        first, rest = retrying_begin(prefix)
        yield from first
        yield from rest

    return retrying
