"""The threads that perform a transfer's tasks, within a limit on the bytes in flight."""

from __future__ import annotations

import functools
import queue
import resource
import threading
import time
from collections.abc import Sequence

from modfs.host.threads import start_thread
from modfs.transfer.control import Meter, Pace
from modfs.transfer.model import Result, Task
from modfs.transfer.route import MIB, Route
from modfs.transfer.runners.inbox import Finished, Inbox
from modfs.transfer.runners.tuner import ThreadTuner
from modfs.transfer.work.perform import perform

BYTES_IN_FLIGHT = 96 * MIB
_LIGHT = 2**16
"""So many bytes for each thread need no accounting."""
_LOCAL_THREADS = (4, 32)
_REMOTE_THREADS = (16, 256)


def descriptor_limit() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 2**20 if limit == resource.RLIM_INFINITY else limit


def _most_threads() -> int:
    """Each holds a connection, which takes three descriptors, and a file or two."""
    return max(descriptor_limit() // 8, 2)


class Threads:
    def __init__(self, inbox: Inbox, pace: Pace, jobs: int | None, meters: list[Meter]) -> None:
        """Each thread adds its meter to `meters`."""
        self._inbox = inbox
        self._pace = pace
        self._jobs = jobs
        self._meters = meters
        self._tuner = ThreadTuner(min(jobs or 1, _most_threads()))
        self._active = self._tuner.threads
        """The threads of a higher rank rest."""
        self._turn = threading.Condition()
        self._queue: queue.SimpleQueue[tuple[Route, Sequence[Task], int] | None]
        self._queue = queue.SimpleQueue()
        self._submitted = 0
        self._finished: list[int] = []
        """By each thread, which alone changes its count."""
        self._vacancy = threading.Condition()
        self._in_flight = 0
        self._capacity = BYTES_IN_FLIGHT
        if pace.bytes_per_second is not None:  # Or each request would crawl, and time out.
            self._capacity = min(BYTES_IN_FLIGHT, int(pace.bytes_per_second * 4))

    def suit(self, route: Route, at_once: int = 0) -> None:
        """Allow as many threads as these stores can keep busy."""
        if self._jobs is None:
            first, most = _LOCAL_THREADS if route.is_local else _REMOTE_THREADS
            # A thread beyond a store's limit works on the other side meanwhile.
            limits = ((it.max_concurrency or most) + 1 for it in (route.source, route.target))
            self._tuner.allow(at_once or first, min(most, *limits, _most_threads()))
            self.review()

    def submit(self, route: Route, tasks: Sequence[Task], held: int) -> None:
        """`held` is the batch's share of the bytes in flight."""
        self._submitted += 1
        self._queue.put((route, tasks, held))
        if len(self._finished) < self._active:
            self._start_enough()

    def review(self) -> None:
        """Try more threads or fewer. Call it often."""
        # More threads would not get past the limits on bytes.
        is_held_back = self._pace.bytes_per_second or self._in_flight > self._capacity * 0.75
        tasks_wait = not (self._queue.empty() or is_held_back)
        clocks = time.monotonic(), time.process_time()
        self._tuner.review(*clocks, sum(self._finished), tasks_wait=tasks_wait)
        if self._active != self._tuner.threads:
            with self._turn:
                self._active = self._tuner.threads
                self._turn.notify_all()
            self._start_enough()

    def close(self) -> None:
        with self._turn:
            self._active = len(self._finished)
            self._turn.notify_all()
        for _ in self._finished:
            self._queue.put(None)

    def _start_enough(self) -> None:
        unfinished = self._submitted - sum(self._finished)
        for rank in range(len(self._finished), min(self._active, unfinished)):
            self._finished.append(0)
            try:
                start_thread(functools.partial(self._work, rank))
            except RuntimeError:  # The system allows no more.
                self._finished.pop()
                if not rank:
                    raise
                self._active = self._tuner.threads = self._tuner.most = rank
                return

    def _work(self, rank: int) -> None:
        meter, inbox, waiting = Meter(self._pace), self._inbox, self._queue
        meter.announce = lambda news: inbox.put(Finished(tasks, [news], is_final=False))
        self._meters.append(meter)
        while (item := waiting.get()) is not None:
            route, tasks, held = item
            results: Sequence[Result] | BaseException
            if is_heavy := held > _LIGHT:
                self._reserve(held)
            try:
                results = perform(route, tasks, meter)
            except BaseException as error:
                results = error
            if is_heavy:
                self._release(held)
            self._finished[rank] += 1
            # Waking the scheduler for every small file would cost more than the file.
            inbox.put(Finished(tasks, results), wake=is_heavy or waiting.empty())
            if rank >= self._active:
                with self._turn:
                    self._turn.wait_for(lambda: rank < self._active)

    def _reserve(self, count: int) -> None:
        with self._vacancy:
            while self._in_flight and self._in_flight + count > self._capacity:
                if self._pace.stop.is_set():
                    break
                self._vacancy.wait(0.2)
            self._in_flight += count

    def _release(self, count: int) -> None:
        with self._vacancy:
            self._in_flight -= count
            self._vacancy.notify(4)
