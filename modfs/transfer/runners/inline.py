"""Performing tasks on the scheduler's own thread, for as long as the disks keep up.

Threads that only take turns at the interpreter are slower than one.
"""

from __future__ import annotations

import resource
import time
from collections.abc import Sequence

from modfs.transfer.control import Meter, Pace
from modfs.transfer.model import Task
from modfs.transfer.route import Route
from modfs.transfer.runners.inbox import Finished, Inbox
from modfs.transfer.work.perform import perform

_WAITS_TOLERATED = 3


class Inline:
    def __init__(self, inbox: Inbox, pace: Pace, route: Route) -> None:
        self._inbox = inbox
        self._meter = Meter(pace)
        self._route = route
        self._waits_left = _WAITS_TOLERATED

    @property
    def keeps_up(self) -> bool:
        """False once a disk has proved slow: cold, or across a network."""
        return self._waits_left > 0

    def submit(self, tasks: Sequence[Task]) -> None:
        self._inbox.put(Finished(tasks, perform(self._route, tasks, self._meter)))

    def submit_timed(self, tasks: Sequence[Task]) -> None:
        started, before = time.monotonic(), resource.getrusage(resource.RUSAGE_SELF)
        self.submit(tasks)
        elapsed, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_SELF)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        # On a busy machine the time passes too, but not in waits that the process asked for.
        if elapsed > max(cpu * 2.5, 0.01) and after.ru_nvcsw - before.ru_nvcsw > len(tasks) / 2:
            self._waits_left = max(self._waits_left - (1 if elapsed < 0.2 else 2), 0)
        else:
            self._waits_left = _WAITS_TOLERATED
