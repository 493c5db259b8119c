"""Having the workers of a `concurrent.futures.Executor` move the bytes.

Every task can be repeated, so whatever the workers do not answer comes back as `Again`.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import itertools
import os
import pickle
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Sequence
from typing import Any

from modfs.errors import PluginError, marks
from modfs.host.threads import map_ordered
from modfs.transfer.control import Meter, Pace, RefusalError
from modfs.transfer.model import Again, Copy, Result, SendPart, Stream
from modfs.transfer.route import MIB, Route
from modfs.transfer.runners.inbox import Finished, Inbox
from modfs.transfer.spec import RouteSpec
from modfs.transfer.work.perform import perform

Portable = Copy | SendPart | Stream

_BATCH_FILES = 200
_BATCH_BYTES = 32 * MIB
_BATCHES_AHEAD = 64
_WORKER_THREADS = 48
_ROUTES_KEPT = 8
_SILENCE_SECONDS = 5.0


class ExecutorRunner:
    """Refuses at once if the workers cannot see both ends."""

    def __init__(
        self,
        executor: concurrent.futures.Executor,
        inbox: Inbox,
        pace: Pace,
        spec: RouteSpec,
        ahead: int | None,
    ) -> None:
        self._executor = executor
        self._inbox = inbox
        self._pace = pace
        self._spec = spec
        self._ahead = ahead or _BATCHES_AHEAD
        self._serials = itertools.count()
        self._waiting: deque[Portable] = deque()
        self._futures: dict[concurrent.futures.Future[Any], list[Portable]] = {}
        self._heard_at = time.monotonic()
        self._is_lost = False
        self._greet()

    def submit(self, task: Portable) -> None:
        if isinstance(task, SendPart):
            task = task._replace(file=task.file._replace(reader=None))
        self._waiting.append(task)

    def review(self) -> None:
        """Send what the limits allow. Call it often."""
        if self._futures and self._has_no_workers():
            self.close()
        most_bytes = min(_BATCH_BYTES, (self._pace.bytes_per_second or _BATCH_BYTES * 4) / 4)
        while self._waiting and (self._is_lost or len(self._futures) < self._ahead):
            # A short queue is spread over the workers, and a long one saves round trips.
            most = min(_BATCH_FILES, max(len(self._waiting) // 8, 8))
            batch, size = [], 0
            for task in itertools.islice(self._waiting, most):
                batch.append(task)
                if (size := size + _size_of(task)) >= most_bytes:
                    break
            if not (self._is_lost or self._pace.try_admit(sum(map(self._paced_size, batch)))):
                return
            self._send([self._waiting.popleft() for _ in batch])

    def close(self) -> None:
        self._is_lost = True
        for future in list(self._futures):
            future.cancel()
            self._collect(future)

    def _greet(self) -> None:
        try:
            future = self._executor.submit(run_batch, self._spec, [], next(self._serials))
            while not (concurrent.futures.wait([future], 0.05).done or self._has_no_workers()):
                self._pace.check()
            future.result(0)
        except (concurrent.futures.BrokenExecutor, TimeoutError):
            self._is_lost = True
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise RefusalError(
                f"The workers cannot be sent this filesystem ({error}); "
                "define its plugins and hooks in a module that they can import"
            ) from error

    def _has_no_workers(self) -> bool:
        """A pool fails its futures. Dask keeps them for workers that may never come."""
        if time.monotonic() - self._heard_at < _SILENCE_SECONDS:
            return False
        self._heard_at = time.monotonic()
        count_threads = getattr(getattr(self._executor, "_client", None), "nthreads", None)
        try:
            return count_threads is not None and not count_threads()
        except Exception:  # The scheduler has gone too.
            return True

    def _paced_size(self, task: Portable) -> int:
        """A large file comes back to be divided, and a copy in the store costs no bandwidth."""
        size = _size_of(task)
        if isinstance(task, SendPart):
            return 0 if task.file.in_store else size
        is_free = isinstance(task, Copy) and (self._spec.policy.in_store or size > 8 * MIB)
        return 0 if is_free else size

    def _send(self, batch: list[Portable]) -> None:
        if not self._is_lost:
            try:
                # The serial keeps an executor from taking a repeat for a call that it has done.
                future = self._executor.submit(run_batch, self._spec, batch, next(self._serials))
            except Exception:
                self._is_lost = True
            else:
                self._futures[future] = batch
                future.add_done_callback(self._collect)
                return
        self._inbox.put(Finished(batch, [Again()] * len(batch)))

    def _collect(self, future: concurrent.futures.Future[Any]) -> None:
        """On whichever thread ends the future."""
        self._heard_at = time.monotonic()
        if (batch := self._futures.pop(future, None)) is not None:
            results = [Again()] * len(batch)
            with contextlib.suppress(Exception, concurrent.futures.CancelledError):
                results = future.result(0)
            self._inbox.put(Finished(batch, results))


def _size_of(task: Portable) -> int:
    if isinstance(task, SendPart):
        return task.part.size
    return max((task.copy if isinstance(task, Stream) else task).source.size, 0)


# In the worker

_routes: OrderedDict[str, Route] = OrderedDict()
_lock = threading.Lock()


def run_batch(spec: RouteSpec, tasks: Sequence[Portable], serial: int) -> list[Result]:
    route = _route_for(spec)
    # A batch is over before a number of threads could be found by trial.
    width = max(route.source.width(_WORKER_THREADS), route.target.width(_WORKER_THREADS))
    return list(map_ordered(functools.partial(_perform_one, route), tasks, width))


def _perform_one(route: Route, task: Portable) -> Result:
    (result,) = perform(route, [task], Meter(Pace()))
    if isinstance(result, Exception):
        try:
            pickle.loads(pickle.dumps(result))
        except Exception:  # It would not survive the way back.
            substitute = PluginError(f"{type(result).__name__}: {result}")
            marks(substitute).side = marks(result).side
            return substitute
    return result


def _route_for(spec: RouteSpec) -> Route:
    """Keep a run's connections from one batch to the next."""
    with _lock:
        if spec.name not in _routes:
            _routes[spec.name] = spec.route()
            while len(_routes) > _ROUTES_KEPT:
                _routes.popitem(last=False)
        return _routes[spec.name]


def _forget_parent() -> None:
    global _lock
    _lock = threading.Lock()
    _routes.clear()


os.register_at_fork(after_in_child=_forget_parent)
