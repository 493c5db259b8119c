"""Having the workers of an `Executor` move the bytes. All else stays with the client."""

from __future__ import annotations

import concurrent.futures
import contextlib
import os
import pickle
import threading
from collections import OrderedDict, deque
from typing import TYPE_CHECKING, Any, NamedTuple

from modfs.errors import PluginError
from modfs.host.location import Location, parent_prefix
from modfs.transfer import parts, sameness
from modfs.transfer.control import Meter, Pace
from modfs.transfer.engine import RefusalError
from modfs.transfer.mover import Mover
from modfs.transfer.route import MIB, Manner, Route, place_of
from modfs.transfer.tasks import Copy, CopyInOrder, SendPart
from modfs.transfer.workers import Perform, Receive, Workers, attempt

if TYPE_CHECKING:
    from modfs.host.host import Host
    from modfs.transfer.destinations import Pairing
    from modfs.transfer.lane import Lane

_BATCH_FILES = 200
_BATCH_BYTES = 32 * MIB
_BATCHES_AHEAD = 64
_SUBMISSIONS = 3
_ROUTES_KEPT = 8


class _End(NamedTuple):
    """What a worker must find at one end, to be sure that it sees what the client sees."""

    uri: str
    store: str
    witness: str | None = None
    """The path of a file that the client wrote in a local target."""
    stamp: tuple[int, int | None] | None = None
    """The size and time of a local source."""


class _Brief(NamedTuple):
    name: str
    host: Host
    """It pickles as its explicit configuration, without what came from files or variables."""
    machine: str
    source: _End
    target: _End
    manner: Manner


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
        self._finished: deque[concurrent.futures.Future[Any]] = deque()
        self._is_broken = False
        run.runs.register()
        name = lane.route.write_id(next(run.serials))
        source, target = _end_of(pairing.source), _end_of(pairing.target)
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
        self._brief = _Brief(name, run.host, os.uname().nodename, source, target, lane.route.manner)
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
        while self._finished:
            self._collect(self._finished.popleft())
        ahead = self._run.settings.jobs or _BATCHES_AHEAD
        while self._waiting and (self._is_broken or len(self._futures) < ahead):
            # A short queue is spread over the workers, and a long one saves round trips.
            most = min(_BATCH_FILES, max(len(self._waiting) // 8, 8))
            batch: list[_Item] = []
            size = 0
            while self._waiting and len(batch) < most and size < _BATCH_BYTES:
                batch.append(self._waiting.popleft())
                size += min(batch[-1].size, _BATCH_BYTES)
            self._submit(batch, 1)

    def _submit(self, batch: list[_Item], submission: int) -> None:
        workers = self._run.workers
        if not self._is_broken and submission <= _SUBMISSIONS:
            self._run.pace.admit(sum(map(self._paced_size, batch)))
            tasks = [(item.task, item.held) for item in batch]
            try:
                # The serial keeps an executor from taking a repeat for a call that it has done.
                future = self._executor.submit(
                    run_batch, self._brief, tasks, next(self._run.serials)
                )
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
        self._finished.append(future)
        self._run.workers.wake()

    def _collect(self, future: concurrent.futures.Future[Any]) -> None:
        batch, submission = self._futures.pop(future)
        try:
            results = future.result()
        except (Exception, concurrent.futures.CancelledError):
            # A worker died, or is blind. Every task can be repeated, if need be by the client.
            self._submit(batch, submission + 1)
            return
        for item, result in zip(batch, results, strict=True):
            self._run.workers.deliver(item.receive, item.task, result)

    def _cancel(self) -> None:
        for future in list(self._futures):
            future.cancel()


def _end_of(location: Location) -> _End:
    return _End(str(location.absolute_uri), place_of(location.mount, "").store)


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


def run_batch(brief: _Brief, tasks: list[tuple[Any, int]], serial: int) -> list[Any]:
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
        workers.suit(mover.route.source, mover.route.target)
        for index, (_, held) in enumerate(tasks):
            workers.put(
                lambda at, meter: perform(tasks[at][0], meter), index, results.setdefault, held
            )
        while workers.outstanding:
            for receive, index, result in workers.collect(0.05):
                receive(index, _portable(result))
    return [results[index] for index in range(len(tasks))]


def _mover_for(brief: _Brief) -> Mover:
    """Keep a run's connections from one batch to the next."""
    with _lock:
        if brief.name not in _movers:
            source, target = (_reach(brief, end) for end in (brief.source, brief.target))
            _movers[brief.name] = Mover(Route(source.mount, target.mount, brief.manner))
            while len(_movers) > _ROUTES_KEPT:
                _movers.popitem(last=False)
        return _movers[brief.name]


def _reach(brief: _Brief, end: _End) -> Location:
    location = brief.host.locate(end.uri)
    mount = location.mount
    # Another machine has a disk of its own name, which may still be a shared one.
    by_name = not mount.low_latency or os.uname().nodename == brief.machine
    visible = not by_name or place_of(mount, "").store == end.store
    try:
        if visible and end.witness is not None:
            visible = sameness.sees(mount, end.witness)
        elif visible and end.stamp is not None:
            entry = mount.filesystem.stat(location.path)
            visible = by_name or (entry.size, entry.mtime_ns) == end.stamp
        elif visible and end is brief.source:
            mount.filesystem.stat(location.path)
    except OSError as error:
        cause = error.strerror or error
        raise RefusalError(f"The workers cannot reach {location.shown}: {cause}") from None
    if not visible:
        raise RefusalError(
            f"The workers do not see {location.shown} as this process does; use storage that "
            "they share, with the same configuration, or do without them"
        )
    return location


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
