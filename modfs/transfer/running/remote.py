"""Having the workers of an `Executor` move the bytes. All else stays with the client."""

from __future__ import annotations

import concurrent.futures
import contextlib
import itertools
import os
import pickle
import threading
from collections import OrderedDict, deque
from typing import TYPE_CHECKING, Any, NamedTuple

from modfs.errors import PluginError
from modfs.host.location import Location
from modfs.toolkit.paths import parent_prefix
from modfs.transfer import sameness
from modfs.transfer.control import Meter, Pace, RefusalError
from modfs.transfer.moving import parts
from modfs.transfer.moving.mover import Mover
from modfs.transfer.route import MIB
from modfs.transfer.running.briefs import Brief
from modfs.transfer.running.workers import Perform, Receive, Workers, attempt
from modfs.transfer.tasks import Copy, CopyInOrder, SendPart

if TYPE_CHECKING:
    from modfs.transfer.destinations import Pairing
    from modfs.transfer.running.lane import Lane

_BATCH_FILES = 200
_BATCH_BYTES = 32 * MIB
_BATCHES_AHEAD = 64
_SUBMISSIONS = 3
_WORKER_THREADS = 48
_ROUTES_KEPT = 8


class _Item(NamedTuple):
    task: Copy | CopyInOrder | SendPart
    size: int
    receive: Receive
    perform_here: Perform
    held: int


class Remote:
    """Refuses at once if the workers cannot see both ends."""

    def __init__(self, lane: Lane, pairing: Pairing) -> None:
        run = self._run = lane.run
        assert run.settings.executor is not None
        self._executor = run.settings.executor
        self._waiting: deque[_Item] = deque()
        self._futures: dict[concurrent.futures.Future[Any], tuple[list[_Item], int]] = {}
        self._is_broken = False
        run.runs.register()
        brief = lane.brief()
        name, source, target = brief.name, brief.source, brief.target
        if pairing.source.mount.low_latency and not pairing.entry.special:
            entry = pairing.source.mount.filesystem.stat(pairing.source.path)
            source = source._replace(stamp=(entry.size, entry.mtime_ns))
        if pairing.target.mount.low_latency and not lane.route.manner.in_order:
            prefix = _nearest_directory(pairing.target)
            try:
                hidden = sameness.witness(pairing.target.mount, prefix, name)
                path = prefix + run.closing.enter_context(hidden)
            except OSError as error:
                pairing.target.explain(error)
                raise
            target = target._replace(witness=path)
        self._brief = brief._replace(source=source, target=target)
        run.closing.callback(self._cancel)
        self._greet()
        run.pollers = [*run.pollers, self._poll]

    def put(
        self,
        task: Copy | CopyInOrder | SendPart,
        size: int,
        receive: Receive,
        perform_here: Perform,
        held: int,
    ) -> None:
        self._run.workers.outstanding += 1
        self._waiting.append(_Item(task, max(size, 0), receive, perform_here, held))

    def _greet(self) -> None:
        try:
            future = self._executor.submit(run_batch, self._brief, [], 0)
            while not concurrent.futures.wait([future], 0.05).done:
                self._run.pace.check()
            future.result()
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise RefusalError(
                f"The workers cannot be sent this filesystem ({error}); "
                "define its plugins and hooks in a module that they can import"
            ) from error

    def _poll(self) -> None:
        ahead = self._run.settings.jobs or _BATCHES_AHEAD
        pace = self._run.pace
        most_bytes = min(_BATCH_BYTES, (pace.bytes_per_second or _BATCH_BYTES * 4) / 4)
        while self._waiting and (self._is_broken or len(self._futures) < ahead):
            # A short queue is spread over the workers, and a long one saves round trips.
            most = min(_BATCH_FILES, max(len(self._waiting) // 8, 8))
            batch, size = [], 0
            for item in itertools.islice(self._waiting, most):
                batch.append(item)
                if (size := size + item.size) >= most_bytes:
                    break
            if not (self._is_broken or pace.try_admit(sum(map(self._paced_size, batch)))):
                return
            self._submit([self._waiting.popleft() for _ in batch], 1)

    def _submit(self, batch: list[_Item], submission: int) -> None:
        workers = self._run.workers
        if not self._is_broken and submission <= _SUBMISSIONS:
            tasks = [(item.task, item.held) for item in batch]
            try:
                # The serial keeps an executor from taking a repeat for a call that it has done.
                serial = next(self._run.serials)
                future = self._executor.submit(run_batch, self._brief, tasks, serial)
            except Exception:
                self._is_broken = True
            else:
                self._futures[future] = batch, submission
                future.add_done_callback(self._note_finished)
                return
        for item in batch:
            workers.outstanding -= 1
            workers.put(item.perform_here, item.task, item.receive, item.held)

    def _paced_size(self, item: _Item) -> int:
        """A large file comes back to be divided, and a copy in the store costs no bandwidth."""
        if isinstance(item.task, SendPart):
            return 0 if item.task.upload.server_side else item.size
        if isinstance(item.task, Copy) and (self._brief.manner.server_side or item.size > 8 * MIB):
            return 0
        return item.size

    def _note_finished(self, future: concurrent.futures.Future[Any]) -> None:
        """On whichever thread ends the future."""
        workers = self._run.workers
        workers.deliver(self._collect, future, None)
        workers.wake()

    def _collect(self, future: concurrent.futures.Future[Any], _: None) -> None:
        batch, submission = self._futures.pop(future)
        workers = self._run.workers
        workers.outstanding += 1  # The notice itself was none of the tasks.
        try:
            results = future.result()
        except Exception:
            # A worker died, or is blind. Every task can be repeated, if need be by the client.
            if not self._run.pace.stop.is_set():
                self._submit(batch, submission + 1)
            return
        workers.outstanding -= len(batch)
        for item, result in zip(batch, results, strict=True):
            item.receive(item.task, result)

    def _cancel(self) -> None:
        for future in list(self._futures):
            future.cancel()


def _nearest_directory(location: Location) -> str:
    prefix = location.prefix
    while prefix:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return location.mount.filesystem.stat(prefix).path
        prefix = parent_prefix(prefix)
    return prefix


# In the worker

_movers: OrderedDict[str, Mover] = OrderedDict()
_lock = threading.Lock()


def run_batch(brief: Brief, tasks: list[tuple[Any, int]], serial: int) -> list[Any]:
    """Give each task's result or exception."""
    mover = _mover_for(brief)

    def perform(task: Copy | CopyInOrder | SendPart, meter: Meter) -> Any:
        if isinstance(task, SendPart):
            return parts.send_part(mover.route, task, meter)
        if isinstance(task, CopyInOrder):
            return mover.copy_in_order(task.copy, meter)
        return mover.copy(task, meter)

    pace = Pace()
    if mover.route.is_local:
        return [_portable(attempt(perform, task, Meter(pace))) for task, _ in tasks]
    results: dict[int, Any] = {}
    with contextlib.closing(Workers(pace, None)) as workers:
        # A batch is over before a number of threads could be found by trial.
        workers.suit(mover.route.source, mover.route.target, at_once=_WORKER_THREADS)
        for index, (_, held) in enumerate(tasks):
            workers.put(
                lambda at, meter: perform(tasks[at][0], meter), index, results.setdefault, held
            )
        while workers.outstanding:
            for receive, index, result in workers.collect(0.05):
                receive(index, _portable(result))
    return [results[index] for index in range(len(tasks))]


def _mover_for(brief: Brief) -> Mover:
    """Keep a run's connections from one batch to the next."""
    with _lock:
        if brief.name not in _movers:
            _movers[brief.name] = brief.mover()
            while len(_movers) > _ROUTES_KEPT:
                _movers.popitem(last=False)
        return _movers[brief.name]


def _portable(result: Any) -> Any:
    """Replace an exception that would not survive the way back."""
    if isinstance(result, BaseException):
        try:
            pickle.loads(pickle.dumps(result))
        except Exception:
            return PluginError(f"{type(result).__name__}: {result}")
    return result


def _forget_parent() -> None:
    global _lock
    _lock = threading.Lock()
    _movers.clear()


os.register_at_fork(after_in_child=_forget_parent)
