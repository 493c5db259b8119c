"""The one scheduling loop: steps go out to the runners, and results come back to the ledger."""

from __future__ import annotations

import contextlib
import errno
import time
from collections import deque
from collections.abc import Iterable, Sequence

from modfs.errors import marks
from modfs.transfer.control import Meter, Pace
from modfs.transfer.journal.uploads import Uploads
from modfs.transfer.large import Steps, large_file
from modfs.transfer.ledger import Ledger
from modfs.transfer.model import (
    Abort,
    Again,
    Copy,
    Done,
    MakeDirectory,
    Note,
    Piece,
    Remove,
    Result,
    RetireDirectories,
    Step,
    Task,
    TooLarge,
)
from modfs.transfer.route import Transfer
from modfs.transfer.runners.dispatch import Dispatch

MOST_OUTSTANDING = 20_000
"""Planning pauses while so many names wait."""
_LARGE_FILES_AT_ONCE = 12
_POLL_SECONDS = 0.02
_GRACE_SECONDS = 0.7
_STORE_FAILURES_TOLERATED = 8
_DENIALS_TOLERATED = 100


class Scheduler:
    """For one transfer, on the run's thread."""

    def __init__(
        self, transfer: Transfer, dispatch: Dispatch, ledger: Ledger, uploads: Uploads, pace: Pace
    ) -> None:
        self._transfer = transfer
        self._route = transfer.route
        self._dispatch = dispatch
        self._ledger = ledger
        self._uploads = uploads
        self._pace = pace
        self._outstanding = 0
        self._large: dict[int, tuple[Copy, Steps[Done], Meter]] = {}
        self._waiting: deque[Copy] = deque()
        self._outlook = _Outlook(transfer, ledger)

    def execute(self, steps: Iterable[Sequence[Step]]) -> None:
        """Carry out all the steps, and wait for them. An exception stops the whole run."""
        try:
            for some in steps:
                self._submit_steps(some)
                self._wait(MOST_OUTSTANDING)
            self._wait(0)
        except BaseException:
            self._wind_down()
            raise

    def _submit_steps(self, steps: Sequence[Step]) -> None:
        self._ledger.note([step for step in steps if isinstance(step, Note)])
        tasks = [step for step in steps if not isinstance(step, Note)]
        sizes = [task.source.size for task in tasks if type(task) is Copy]
        self._ledger.expect(len(sizes), sum(size for size in sizes if size > 0))
        self._submit(tasks)

    def _submit(self, tasks: Sequence[Task]) -> None:
        self._outstanding += _weight(tasks)
        self._dispatch.submit(tasks, self._collect)

    def _wait(self, down_to: int) -> None:
        self._collect()
        while self._outstanding + len(self._waiting) > down_to:
            self._collect(_POLL_SECONDS)

    def _collect(self, patience: float = 0) -> None:
        self._receive(patience)
        self._pace.check()
        self._dispatch.review()
        self._ledger.tick()

    def _receive(self, patience: float) -> None:
        for tasks, results, is_final in self._dispatch.inbox.take(patience):
            if isinstance(results, BaseException):
                raise results
            self._outstanding -= _weight(tasks) * is_final
            for task, result in zip(tasks, results, strict=True):
                if type(result) is Done and type(task) is Copy:
                    self._outlook.failures_in_a_row = 0
                    self._ledger.record(task, result)
                else:
                    self._follow_up(task, result)

    def _follow_up(self, task: Task, result: Result) -> None:
        if isinstance(result, Again):
            self._outstanding += 1
            self._dispatch.submit_alone([task])
        elif isinstance(result, TooLarge):
            self._waiting.append(result.copy)
            self._start_large_files()
        elif isinstance(task, Piece):
            self._resume(task.serial, result)
        elif isinstance(task, Abort):
            if isinstance(result, Done):  # One that resists waits for another run.
                self._uploads.forget(task.upload.write_id)
        else:
            self._conclude(task, result)

    def _conclude(self, task: Task, result: Result) -> None:
        if not isinstance(result, Exception):
            self._outlook.failures_in_a_row = 0
        elif self._pace.stop.is_set():
            return
        else:
            self._outlook.give_up_if_hopeless(task, result)
        self._ledger.record(task, result)

    # Large files

    def _start_large_files(self) -> None:
        while self._waiting and len(self._large) < _LARGE_FILES_AT_ONCE:
            copy, meter = self._waiting.popleft(), Meter(self._pace)
            steps = large_file(self._route, copy, self._uploads, meter, self._dispatch.parts_ahead)
            self._large[copy.serial] = copy, steps, meter
            self._ledger.meters.append(meter)
            self._resume(copy.serial, None)

    def _resume(self, serial: int, result: Result | None) -> None:
        copy, steps, meter = self._large[serial]
        ending: Result
        try:
            tasks = steps.send(result)
            while tasks and all(isinstance(task, Abort) for task in tasks):  # Nobody waits for it.
                self._submit(tasks)
                tasks = steps.send(None)
        except StopIteration as end:
            ending = end.value
        except Exception as error:
            ending = error
        else:
            return self._submit(tasks)
        del self._large[serial]
        self._ledger.meters.remove(meter)
        self._conclude(copy, ending)
        if result is not None:  # Or the caller is starting them already.
            self._start_large_files()
        if not self._large:
            self._route.drop_buffers()
        return None

    def _wind_down(self) -> None:
        """Stop the runners, and count what they finish in the short time that they get."""
        self._pace.stop.set()
        self._waiting.clear()
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._outstanding and time.monotonic() < deadline:
            with contextlib.suppress(Exception):
                self._receive(_POLL_SECONDS)
        for _, steps, _ in self._large.values():
            steps.close()


def _weight(tasks: Sequence[Task]) -> int:
    """Count the names in tasks, of which those that remove many come alone."""
    if len(tasks) == 1 and isinstance(tasks[0], Remove | RetireDirectories):
        return len(tasks[0][0])
    return len(tasks)


class _Outlook:
    """Tells a bad file from a store at which every further file would fail in the same way."""

    def __init__(self, transfer: Transfer, ledger: Ledger) -> None:
        self._transfer = transfer
        self._ledger = ledger
        self.failures_in_a_row = 0
        self._store_failures = 0
        self._store_exists = False

    def give_up_if_hopeless(self, task: Task, error: Exception) -> None:
        transfer, at_target = self._transfer, marks(error).side == "target"
        self.failures_in_a_row += 1
        if self.failures_in_a_row == 1:
            self._store_failures = 0
        # The host has waited for a silent or overloaded store already.
        is_full = at_target and getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        is_down = isinstance(error, ConnectionError | TimeoutError) or marks(error).throttled
        self._store_failures += is_full or is_down
        is_root = isinstance(task, MakeDirectory) and task.path == transfer.target.prefix
        if (
            self._store_failures >= _STORE_FAILURES_TOLERATED
            or is_root
            or isinstance(task, Remove | RetireDirectories)
            or (at_target and transfer.route.target.is_flat and self._is_closed_to_us(error))
        ):
            raise (transfer.target if at_target else transfer.source).explain(error)

    def _is_closed_to_us(self, error: Exception) -> bool:
        if isinstance(error, FileNotFoundError) and not self._store_exists:
            self._store_exists = True
            try:
                self._transfer.route.target.filesystem.stat("")
            except OSError as answer:
                return isinstance(answer, FileNotFoundError)
        is_denied = isinstance(error, PermissionError) and not self._ledger.report.copied
        return is_denied and self.failures_in_a_row >= _DENIALS_TOLERATED
