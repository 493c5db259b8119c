"""Getting the files of one pair of stores to whoever moves them."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from modfs.host.location import Location
from modfs.transfer.control import Meter
from modfs.transfer.engine import Run
from modfs.transfer.mover import Mover
from modfs.transfer.route import MIB, Route, is_flat
from modfs.transfer.tasks import Copy
from modfs.transfer.workers import Receive, attempt

if TYPE_CHECKING:
    from modfs.transfer.job import Job
    from modfs.transfer.remote import Remote

_LARGE_FILES_AT_ONCE = 12
_INLINE_SIZE = MIB // 4
_INLINE_FILES = 100
_WAITS_TOLERATED = 3
_UNANSWERED_TOLERATED = 8
_DENIALS_TOLERATED = 100


class Lane:
    def __init__(self, run: Run, route: Route) -> None:
        self.run = run
        self.route = route
        self.mover = Mover(route)
        self.remote: Remote | None = None
        self.failures_in_a_row = 0
        self._unanswered = 0
        self._store_exists = False
        self._waiting: deque[tuple[Job, Copy]] = deque()
        self._large_files = 0
        # Threads that only take turns at the interpreter are slower than one.
        inline = route.is_local and run.settings.jobs is None and run.settings.bwlimit is None
        self._waits_left = _WAITS_TOLERATED if inline else 0
        run.workers.suit(route.source, route.target)

    def send(self, copies: Sequence[Copy], receive: Receive) -> None:
        if self.remote is not None:
            for copy in copies:
                self.remote.put(copy, copy.source.size, receive, self.mover.copy, self._held(copy))
            return None
        small, put, perform = [], self.run.workers.put, self.mover.copy
        for copy in copies:
            if self._waits_left and copy.source.size <= _INLINE_SIZE:
                small.append(copy)
            else:
                put(perform, copy, receive, self._held(copy))
        for start in range(0, len(small), _INLINE_FILES):
            if not self._waits_left:
                return self.send(small[start:], receive)
            self._copy_here(small[start : start + _INLINE_FILES], receive)
        return None

    def send_large(self, job: Job, task: Copy) -> None:
        self._waiting.append((job, task))
        self._start_large()

    def end_large(self) -> None:
        self._large_files -= 1
        self._start_large()

    def give_up_if_hopeless(self, error: Exception, location: Location, at_target: bool) -> None:
        """Raise if every further file would fail in the same way."""
        self.failures_in_a_row += 1
        if self.failures_in_a_row == 1:
            self._unanswered = 0
        # The host has retried such an error for seconds already.
        self._unanswered += isinstance(error, ConnectionError | TimeoutError)
        hopeless = self._unanswered >= _UNANSWERED_TOLERATED
        if at_target and is_flat(location.mount):
            if isinstance(error, FileNotFoundError) and not self._store_exists:
                try:
                    location.mount.filesystem.stat("")
                except FileNotFoundError:
                    hopeless = True
                except OSError:
                    pass
                self._store_exists = True
            never_wrote = not self.run.report.copied and isinstance(error, PermissionError)
            hopeless |= never_wrote and self.failures_in_a_row >= _DENIALS_TOLERATED
        if hopeless:
            raise location.explain(error)

    def _held(self, copy: Copy) -> int:
        size = copy.source.size
        if size > self.route.whole_limit:
            return 8 * MIB if copy.old is not None else 0
        return size

    def _copy_here(self, copies: Sequence[Copy], receive: Receive) -> None:
        """Turn to threads if the disk proves slow: cold, or across a network."""
        perform, meter = self.mover.copy, Meter(self.run.pace)
        started, cpu = time.monotonic(), time.process_time()
        for copy in copies:
            result = attempt(perform, copy, meter)
            if isinstance(result, BaseException) and not isinstance(result, Exception):
                raise result
            receive(copy, result)
        elapsed = time.monotonic() - started
        if elapsed > 0.02 and elapsed > (time.process_time() - cpu) * 2.5:
            self._waits_left = max(self._waits_left - (1 if elapsed < 0.2 else 2), 0)
        else:
            self._waits_left = _WAITS_TOLERATED
        self.run.pump()

    def _start_large(self) -> None:
        from modfs.transfer.uploads import LargeFile

        while self._waiting and self._large_files < _LARGE_FILES_AT_ONCE:
            self._large_files += 1
            LargeFile(*self._waiting.popleft()).start()
