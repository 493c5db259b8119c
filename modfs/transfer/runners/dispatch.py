"""Cutting tasks into batches, and choosing the runner for each.

| Work | Batch | Runner |
|---|---|---|
| Bytes, with `executor=` | up to 200 | the executor |
| Small files, with `read_files` or `write_files` | 32 | threads |
| Small files, disk to disk | 100 | inline; helpers if they are many; threads if a disk is slow |
| Directories and links on a disk | all | inline, before the files |
| Anything else | 1 | threads |
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from modfs.host.host import Host
from modfs.storage.spill import batched
from modfs.transfer.control import Pace
from modfs.transfer.model import (
    Complete,
    Copy,
    CopyPrefix,
    FinishDirectory,
    Link,
    MakeDirectory,
    Retire,
    SendPart,
    Stream,
    Task,
    Unlock,
)
from modfs.transfer.route import MIB, Route, Transfer
from modfs.transfer.runners.inbox import Inbox
from modfs.transfer.runners.inline import Inline
from modfs.transfer.runners.threads import BYTES_IN_FLIGHT, Threads, descriptor_limit
from modfs.transfer.settings import Settings
from modfs.transfer.work import batches, parts

if TYPE_CHECKING:
    from modfs.transfer.runners.executor import ExecutorRunner
    from modfs.transfer.runners.helpers import Helper

HELPERS_FROM = 1500
"""So many small local files suggest that a helper process will earn its start."""
INLINE_FILES = 100
_INLINE_SIZE = MIB // 4
_BATCH_FILES = 32
_FEWEST_IN_BATCHES = 8
_FIRST_BATCHES = 2
_MOST_BATCHES = 8
"""Each counts as this share of the bytes in flight, which bounds the connections too."""
_FIRST_PARTS = 4
_PARTS_AHEAD = 32


class Dispatch:
    """The runners of one route. All results arrive in `inbox`."""

    def __init__(
        self,
        host: Host,
        transfer: Transfer,
        settings: Settings,
        pace: Pace,
        inbox: Inbox,
        threads: Threads,
    ) -> None:
        """`transfer` is the route's first."""
        route = self._route = transfer.route
        self.inbox = inbox
        self._host = host
        self._transfer = transfer
        self._threads = threads
        self._closing = contextlib.ExitStack()
        is_tuned = settings.jobs is not None or settings.bwlimit
        self._inline = Inline(inbox, pace, route)
        self._copies_inline = route.is_local and not is_tuned
        self._batches = not is_tuned and batches.suits(route)
        self._helpers: list[Helper] | None = None
        self._small_files = 0
        self._executor: ExecutorRunner | None = None
        threads.suit(route, _FIRST_BATCHES if self._batches else 0)
        # A rename moves no bytes, and could not be repeated after a worker's death.
        if settings.executor and not (settings.dry_run or route.policy.renames):
            from modfs.transfer.runners.executor import ExecutorRunner
            from modfs.transfer.spec import spec_with_proof

            with contextlib.ExitStack() as stack:
                spec = stack.enter_context(spec_with_proof(host, transfer))
                self._executor = ExecutorRunner(settings.executor, inbox, pace, spec, settings.jobs)
                stack.callback(self._executor.close)
                self._closing = stack.pop_all()
        self.parts_ahead = _PARTS_AHEAD if self._executor is None else _PARTS_AHEAD**2

    def close(self) -> None:
        self._closing.close()

    def review(self) -> None:
        self._threads.review()
        if self._executor is not None:
            self._executor.review()

    def submit(self, tasks: Sequence[Task], between: Callable[[], object]) -> None:
        """Call `between` after each batch that has kept this thread busy."""
        copies = [task for task in tasks if type(task) is Copy]
        if len(copies) < len(tasks):
            for task in tasks:
                if type(task) is not Copy:
                    self._submit_other(task)
        if self._executor is not None:
            for copy in copies:
                self._submit_other(copy)
        elif self._copies_inline:
            self._submit_local(copies, between)
        elif self._batches:
            self._submit_batches(copies)
        else:
            self.submit_alone(copies)

    def submit_alone(self, tasks: Sequence[Task]) -> None:
        """Each to a thread of this process."""
        route = self._route
        if tasks and self._batches:
            # Parts are many times the work of a small file, and few of them fill a fast link.
            is_small = (type(it) is Copy and it.source.size <= route.whole_limit for it in tasks)
            is_mixed = any(is_small) or any(isinstance(it, Retire | MakeDirectory) for it in tasks)
            self._threads.suit(route, 0 if is_mixed else _FIRST_PARTS)
        for task in tasks:
            self._threads.submit(route, [task], _bytes_held(route, task))

    def _submit_other(self, task: Task) -> None:
        if self._executor is not None and isinstance(task, Copy | SendPart | Stream):
            copy = task if isinstance(task, Copy) else getattr(task, "copy", None)
            if not (copy and copy.source.special):  # A pipe is this machine's own.
                return self._executor.submit(task)
        if self._is_instant(task):
            return self._inline.submit([task])
        return self.submit_alone([task])

    def _is_instant(self, task: Task) -> bool:
        """Say whether a step goes before the files that follow it, for its order or its speed."""
        route = self._route
        if isinstance(task, MakeDirectory):
            return route.target.low_latency and (route.is_local or task.source.version is None)
        return isinstance(task, Unlock) or (
            route.target.low_latency and isinstance(task, Link | FinishDirectory)
        )

    def _submit_batches(self, copies: list[Copy]) -> None:
        small = list(filter(batches.fits, copies))
        if len(small) < _FEWEST_IN_BATCHES:
            return self.submit_alone(copies)
        for batch in batched(small, min(_BATCH_FILES, max(descriptor_limit() // 32, 1))):
            self._threads.submit(self._route, batch, BYTES_IN_FLIGHT // _MOST_BATCHES)
        return self.submit_alone([copy for copy in copies if not batches.fits(copy)])

    def _submit_local(self, copies: list[Copy], between: Callable[[], object]) -> None:
        self.submit_alone([copy for copy in copies if copy.source.size > _INLINE_SIZE])
        small = [copy for copy in copies if copy.source.size <= _INLINE_SIZE]
        self._small_files += len(small)
        if self._helpers is None and self._small_files >= HELPERS_FROM and self._inline.keeps_up:
            self._helpers = self._start_helpers()
        for batch in batched(small, INLINE_FILES):
            if not self._inline.keeps_up:
                self.submit_alone(batch)
            elif not any(helper.submit(batch) for helper in self._helpers or ()):
                self._inline.submit_timed(batch)
                between()

    def _start_helpers(self) -> list[Helper]:
        from modfs.transfer.runners.helpers import start_helpers
        from modfs.transfer.spec import spec_for

        route = self._route
        # A rename cannot be repeated, and a layer expects to see every call.
        if route.policy.renames or route.source.has_layers or route.target.has_layers:
            return []
        helpers = start_helpers(self.inbox, spec_for(self._host, self._transfer))
        for helper in helpers:
            self._closing.callback(helper.process.close)
        return helpers


def _bytes_held(route: Route, task: Task) -> int:
    """Give a task's share of the bytes in flight."""
    if isinstance(task, Copy):
        size = task.source.size
        if size > route.whole_limit:
            return 8 * MIB if task.old is not None else MIB
        # A whole file arrives in pieces, which are then joined.
        return size if route.source_is_near else 2 * size
    if isinstance(task, SendPart):
        return parts.bytes_held(route, task)
    if isinstance(task, Stream | CopyPrefix):
        size, most = task.copy.source.size, 24 * MIB if route.target_is_near else 80 * MIB
        return min(2 * size, most) if size >= 0 else most
    if isinstance(task, Retire):
        return 0 if task.source_version else min(task.source.size, 2 * MIB)
    if isinstance(task, Complete):
        return 8 * MIB
    return 0 if isinstance(task, Link | MakeDirectory | FinishDirectory) else MIB
