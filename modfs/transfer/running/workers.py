"""The threads that do a transfer's work, within a limit on the bytes in flight."""

from __future__ import annotations

import queue
import resource
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from modfs.transfer.control import Meter, Pace, StoppedError, start_thread
from modfs.transfer.route import MIB
from modfs.transfer.running.width import Width

if TYPE_CHECKING:
    from modfs.host.mount import Mount

Perform: TypeAlias = Callable[[Any, Meter], Any]
"""Takes a task, on a worker."""
Receive: TypeAlias = Callable[[Any, Any], object]
"""Takes the task and its result or exception, on the thread that coordinates."""

BYTES_IN_FLIGHT = 96 * MIB
LIGHT = 2**16
"""So many bytes for each thread need no accounting."""
_LOCAL_THREADS = (4, 32)
_REMOTE_THREADS = (16, 256)


def descriptor_limit() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 2**20 if limit == resource.RLIM_INFINITY else limit


def _most_threads() -> int:
    """Each holds a connection, which takes three descriptors, and a file or two."""
    return max(descriptor_limit() // 8, 2)


def attempt(perform: Perform, task: Any, meter: Meter) -> Any:
    """Give the result or the exception, which keeps no buffer alive."""
    try:
        if meter.pace.stop.is_set():
            return StoppedError()
        return perform(task, meter)
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        return error


class Workers:
    def __init__(self, pace: Pace, jobs: int | None) -> None:
        self._pace = pace
        self._jobs = jobs
        self._width = Width(min(jobs or 1, _most_threads()))
        self._active = self._width.threads
        """The threads of a higher rank rest."""
        self._turn = threading.Condition()
        self._collected = 0
        self._queue: queue.SimpleQueue[tuple[Perform, Any, Receive, int] | None]
        self._queue = queue.SimpleQueue()
        self._done: deque[tuple[Receive, Any, Any]] = deque()
        self._news = threading.Event()
        self._meters: list[Meter] = []
        self._vacancy = threading.Condition()
        self._in_flight = 0
        self._capacity = BYTES_IN_FLIGHT
        if pace.bytes_per_second is not None:  # Or each request would crawl, and time out.
            self._capacity = min(BYTES_IN_FLIGHT, int(pace.bytes_per_second * 4))
        self.outstanding = 0
        """Tasks whose results have not been collected, wherever they run."""

    @property
    def bytes_under_way(self) -> int:
        return sum(meter.moved for meter in self._meters)

    def suit(self, *mounts: Mount, at_once: int = 0) -> None:
        """Allow as many threads as these stores can keep busy."""
        if self._jobs is not None:
            return
        remote = [mount for mount in mounts if not mount.low_latency]
        first, most = _REMOTE_THREADS if remote else _LOCAL_THREADS
        # A thread beyond a store's limit works on the other side meanwhile.
        most = min(most, *((mount.max_concurrency or most) + 1 for mount in mounts))
        most = min(most, _most_threads())
        self._width.allow(at_once or first, most)
        self._review()

    def put(self, perform: Perform, task: Any, receive: Receive, held: int = 0) -> None:
        """`held` is the task's share of the bytes in flight."""
        self.outstanding += 1
        self._queue.put((perform, task, receive, held))
        if len(self._meters) < self._active and len(self._meters) < self.outstanding:
            self._start()

    def deliver(self, receive: Receive, task: Any, result: Any) -> None:
        """Take the result of an outstanding task that ran elsewhere. For any thread."""
        self._done.append((receive, task, result))

    def wake(self) -> None:
        """End the wait in `collect`. For any thread."""
        self._news.set()

    def collect(self, patience: float) -> Iterator[tuple[Receive, Any, Any]]:
        if patience and not self._done:
            self._news.wait(patience)
        self._news.clear()
        self._review()
        for _ in range(len(self._done)):
            self.outstanding -= 1
            self._collected += 1
            yield self._done.popleft()

    def close(self) -> None:
        with self._turn:
            self._active = len(self._meters)
            self._turn.notify_all()
        for _ in self._meters:
            self._queue.put(None)

    def _start(self) -> None:
        meter, rank = Meter(self._pace), len(self._meters)
        try:
            start_thread(lambda: self._work(meter, rank))
        except RuntimeError:  # The system allows no more.
            if not self._meters:
                raise
            self._width.threads = self._width.most = len(self._meters)
        else:
            self._meters.append(meter)

    def _review(self) -> None:
        width, waiting = self._width, self._queue.qsize()
        # More threads would not get past the limits on bytes.
        held_back = self._pace.bytes_per_second or self._in_flight > self._capacity * 0.75
        tasks_wait = waiting > 0 and not held_back
        finished = self._collected + len(self._done)
        width.review(time.monotonic(), time.process_time(), finished, tasks_wait=tasks_wait)
        if self._active != width.threads:
            with self._turn:
                self._active = width.threads
                self._turn.notify_all()
        while len(self._meters) < min(width.threads, self.outstanding) and waiting:
            self._start()

    def _work(self, meter: Meter, rank: int) -> None:
        tasks, done = self._queue, self._done
        while (item := tasks.get()) is not None:
            perform, task, receive, held = item
            if held > LIGHT:
                self._reserve(held)
            result = attempt(perform, task, meter)
            meter.moved = 0
            done.append((receive, task, result))
            if held > LIGHT:
                self._release(held)
            # Waking the coordinator for every small file would cost more than the file.
            if held > LIGHT or tasks.empty():
                self._news.set()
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
