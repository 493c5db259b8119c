"""Backoff: how long to wait between attempts, how long to go on, and how to be told to stop.

The host repeats every operation that can be repeated. A plugin needs `repeat` only inside one that
cannot, such as `write_chunk`, where it knows how to resume its stream.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from modfs.plugin import Entry, SourceChangedError, marks, os_error

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 5.0
RETRIES = 6
"""For a store that has never answered, whose address may simply be wrong."""
UNREACHABLE_SECONDS = 10.0
"""Counted retries end after this long without any answer."""
PATIENCE_SECONDS = 120.0
"""How long a store that has answered before may be throttling or away."""
REST_SECONDS = 10.0
"""After patience is spent, calls fail promptly for this long. Then the store is tried afresh."""

_GLANCE_SECONDS = 0.02
_NO_ANSWER = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ETIMEDOUT)

_T = TypeVar("_T")


class Flag(Protocol):
    """A `threading.Event`, for one."""

    def is_set(self) -> bool: ...


_flags: ContextVar[tuple[Flag, ...]] = ContextVar("modfs_cancelling", default=())
_lent: ContextVar[Patience] = ContextVar("modfs_patience")


@contextlib.contextmanager
def cancelled_by(event: Flag) -> Iterator[None]:
    """Inside, and in tasks handed to the host's threads, waiting ends once `event` is set."""
    token = _flags.set((*_flags.get(), event))
    try:
        yield
    finally:
        _flags.reset(token)


def is_cancelled() -> bool:
    """Say whether the caller no longer wants this thread to wait for a store."""
    return any(flag.is_set() for flag in _flags.get())


def can_be_cancelled() -> bool:
    return bool(_flags.get())


def check_cancelled() -> None:
    if is_cancelled():
        raise os_error(errno.ECANCELED)


def pause(attempt: int) -> None:
    """Wait before the next attempt, or raise `OSError` with `ECANCELED`."""
    import random

    longest = min(LONGEST_PAUSE_SECONDS, FIRST_PAUSE_SECONDS * 2 ** min(attempt, 16))
    # The shared generator is the program's own, and may be seeded alike in many workers.
    sleep(random.SystemRandom().uniform(longest / 2, longest))


def sleep(seconds: float) -> None:
    """As `time.sleep`, or raise `OSError` with `ECANCELED`."""
    for _ in range(int(seconds / _GLANCE_SECONDS)):
        check_cancelled()
        time.sleep(_GLANCE_SECONDS)
    time.sleep(seconds % _GLANCE_SECONDS)
    check_cancelled()


def outwait_second(entry: Entry) -> None:
    """Within the second of its last change, a file can be replaced without a sign."""
    left = (entry.mtime_ns or 0) / 10**9 + 1.05 - time.time()
    if 0 < left < 2:
        sleep(left)


def repeat(call: Callable[[], _T]) -> _T:
    """Call until no `retryable` error comes, with the patience of the store being served."""
    return (_lent.get(None) or Patience()).call(call)


class Patience:
    """How long one store is waited for, by all threads together.

    With `retries`, each call is repeated that often instead.
    """

    def __init__(self, retries: int | None = None) -> None:
        self._retries = retries
        self.answered_at: float | None = None
        """The `time.monotonic()` of the store's last proper answer."""
        self.trouble: str | None = None
        """The last passing error since then."""
        self._is_there = False
        self._trouble_since = self._failed_at = 0.0
        self._rests_until = 0.0
        self._is_silent = False

    def note_answer(self) -> None:
        self.answered_at = time.monotonic()
        self._is_there, self.trouble, self._rests_until = True, None, 0.0

    def note_silence(self, started: float) -> None:
        """Count a call that achieved nothing since `started` as a timeout, if it took long."""
        if time.monotonic() - max(started, self.answered_at or 0) > UNREACHABLE_SECONDS:
            self._note_failure(os_error(errno.ETIMEDOUT), started)

    def lend(self, operation: Callable[..., _T], *args: Any) -> _T:
        """Call once, and let `repeat` inside the call draw on this patience."""
        token = _lent.set(self)
        try:
            return operation(*args)
        finally:
            _lent.reset(token)

    def call(self, operation: Callable[..., _T], *args: Any) -> _T:
        began = started = time.monotonic()
        # Any other trouble shows at once, so an attempt costs nothing and may find it over.
        if self._is_silent and began < self._rests_until:
            refusal = os_error(errno.ETIMEDOUT, f"The store has stopped answering ({self.trouble})")
            marks(refusal).passing = True
            raise refusal
        failing_since = 0.0
        for attempt in itertools.count():
            try:
                return operation(*args)
            except OSError as error:
                noted = marks(error)
                noted.after_retry |= attempt > 0
                if not noted.retryable:
                    raise
                if isinstance(error, SourceChangedError):
                    # The store is well, and a file that keeps changing will go on doing so.
                    goes_on = attempt < (RETRIES if self._retries is None else self._retries)
                else:
                    self._note_failure(error, started)
                    failing_since = failing_since or self._trouble_since
                    goes_on = self._allows_retry(error, attempt, began, started, failing_since)
                if not goes_on:
                    # A call that waits on this one, such as a write that reads from here, must
                    # not start over.
                    noted.retryable = False
                    raise
            pause(attempt)
            started = time.monotonic()
        raise AssertionError("unreachable")

    def _note_failure(self, error: OSError, started: float) -> None:
        now = time.monotonic()
        is_old_news = started - self._failed_at > REST_SECONDS or 0 < self._rests_until < started
        self._is_silent = isinstance(error, TimeoutError)
        if self.trouble is None or is_old_news:
            # A timeout ends a silence, but the call may have been moving bytes long before that.
            quiet_since = max(started, self.answered_at or 0, now - PATIENCE_SECONDS / 2)
            self._trouble_since = quiet_since if self._is_silent else now
            self._rests_until = 0.0
        self._failed_at = now
        self._is_there |= marks(error).throttled
        self.trouble = error.strerror or str(error) or type(error).__name__

    def _allows_retry(
        self, error: OSError, attempt: int, began: float, started: float, since: float
    ) -> bool:
        now = time.monotonic()
        if self._retries is None and self._is_there and PATIENCE_SECONDS:
            # Another timeout is not begun if most of it would lie past the deadline.
            then = now + (min(now - started, PATIENCE_SECONDS / 2) / 2 if self._is_silent else 0)
            is_spent = then - self._trouble_since >= PATIENCE_SECONDS
            # The clean-up after a call that timed out late must still find the store at rest.
            if is_spent and (self._is_silent or not self._rests_until):
                self._rests_until = now + REST_SECONDS
            # Other calls may succeed all the while, and this one still has to end.
            return not self._rests_until and then - since < PATIENCE_SECONDS
        unanswered = error.errno in _NO_ANSWER or isinstance(error, TimeoutError)
        if attempt and unanswered and now - began > UNREACHABLE_SECONDS:
            return False
        return attempt < (RETRIES if self._retries is None else self._retries)
