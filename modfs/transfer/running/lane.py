"""Getting the files of one pair of stores to whoever moves them."""

from __future__ import annotations

import errno
import os
import resource
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from modfs.errors import marks
from modfs.host.location import Location
from modfs.plugin import LayerContext
from modfs.storage.spill import batched
from modfs.transfer.control import Meter
from modfs.transfer.moving import batches
from modfs.transfer.moving.batches import Batches
from modfs.transfer.moving.mover import Mover
from modfs.transfer.route import MIB, Manner, Route, is_flat
from modfs.transfer.running.engine import Run
from modfs.transfer.running.workers import BYTES_IN_FLIGHT, Receive, attempt, descriptor_limit
from modfs.transfer.tasks import Copy, Done, NeedsParts

if TYPE_CHECKING:
    from modfs.transfer.running.briefs import Brief
    from modfs.transfer.running.helpers import Helper
    from modfs.transfer.running.job import Job
    from modfs.transfer.running.remote import Remote

HELPERS_FROM = 1500
"""So many small local files suggest that a helper process will earn its start."""
_LARGE_FILES_AT_ONCE = 12
_BATCH_FILES = 32
_FEWEST_IN_BATCHES = 8
_FIRST_BATCHES = 2
_FIRST_PARTS = 4
_MOST_BATCHES = 8
"""Each counts as this share of the bytes in flight, which bounds the connections too."""
_INLINE_SIZE = MIB // 4
_INLINE_FILES = 100
_WAITS_TOLERATED = 3
_STORE_FAILURES_TOLERATED = 8
_DENIALS_TOLERATED = 100


class Lane:
    def __init__(self, run: Run, source: Location, target: Location, manner: Manner) -> None:
        self.run = run
        self.route = Route(source.mount, target.mount, manner)
        self.mover = Mover(self.route)
        self.remote: Remote | None = None
        self.failures_in_a_row = 0
        self._ends = (source, target)
        self._store_failures = 0
        self._store_exists = False
        self._waiting: deque[tuple[Job, Copy]] = deque()
        self._large_files = 0
        # Threads that only take turns at the interpreter are slower than one.
        inline = self.route.is_local and run.settings.jobs is None and not run.settings.bwlimit
        self._waits_left = _WAITS_TOLERATED if inline else 0
        self._small_files = 0
        self._helpers: list[Helper] | None = None
        tuned = run.settings.jobs is not None or run.settings.bwlimit
        self._batches = Batches(self.mover) if not tuned and batches.suits(self.route) else None
        self._batch_size = min(_BATCH_FILES, max(descriptor_limit() // 32, 1))
        at_once = _FIRST_BATCHES if self._batches else 0
        run.workers.suit(source.mount, target.mount, at_once=at_once)

    def brief(self) -> Brief:
        from modfs.transfer.running.briefs import Brief, end_of

        run, (source, target) = self.run, map(end_of, self._ends)
        name = self.route.write_id(next(run.serials))
        return Brief(name, run.host, os.uname().nodename, source, target, self.route.manner)

    def send(self, copies: Sequence[Copy], receive: Receive) -> None:
        if self._batches is not None and self.remote is None:
            copies = self._send_batches(self._batches, copies, receive)
        self._send_singly(copies, receive)

    def _send_batches(self, mover: Batches, copies: Sequence[Copy], receive: Receive) -> list[Copy]:
        """Give the files that suit no batch."""

        def receive_batch(batch: list[Copy], results: list[Done | None] | Exception) -> None:
            if isinstance(results, Exception):
                results = [results] * len(batch)  # type: ignore[list-item]
            outcomes = list(zip(batch, results, strict=True))
            for copy, result in outcomes:
                if result is not None:
                    receive(copy, result)
            self._send_singly([copy for copy, result in outcomes if result is None], receive)

        small: list[Copy] = []
        others: list[Copy] = []
        for copy in copies:
            fits = copy.old is None and 0 <= copy.source.size <= batches.LARGEST_FILE
            (small if fits else others).append(copy)
        if len(small) < _FEWEST_IN_BATCHES:
            return list(copies)
        for batch in batched(small, self._batch_size):
            self.run.workers.put(mover.copy, batch, receive_batch, BYTES_IN_FLIGHT // _MOST_BATCHES)
        return others

    def _send_singly(self, copies: Sequence[Copy], receive: Receive) -> None:
        if copies and self._batches is not None:
            # Parts are many times the work of a small file, and few of them fill a fast link.
            only_large = all(copy.source.size > self.route.whole_limit for copy in copies)
            at_once = _FIRST_PARTS if only_large else 0
            self.run.workers.suit(self.route.source, self.route.target, at_once=at_once)
        small, put, perform = [], self.run.workers.put, self.mover.copy
        for copy in copies:
            if self.remote is not None:
                self.remote.put(copy, copy.source.size, receive, perform, self._held(copy))
            elif self._waits_left and copy.source.size <= _INLINE_SIZE:
                small.append(copy)
            else:
                put(perform, copy, receive, self._held(copy))
        self._small_files += len(small)
        if self._helpers is None and self._small_files >= HELPERS_FROM:
            self._helpers = self._start_helpers()
        for batch in batched(small, _INLINE_FILES):
            if not self._waits_left:
                self._send_singly(batch, receive)
            elif not any(helper.take(batch, receive) for helper in self._helpers or ()):
                self._copy_here(batch, receive)

    def send_large(self, job: Job, task: Copy) -> None:
        self._waiting.append((job, task))
        self._start_large()

    def end_large(self) -> None:
        self._large_files -= 1
        self._start_large()
        if not self._large_files:
            self.route.drop_buffers()

    def give_up_if_hopeless(self, error: Exception, location: Location, at_target: bool) -> None:
        """Raise if every further file would fail in the same way."""
        self.failures_in_a_row += 1
        if self.failures_in_a_row == 1:
            self._store_failures = 0
        # The host has retried a silent or overloaded store for seconds already.
        is_full = at_target and getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        is_down = isinstance(error, ConnectionError | TimeoutError)
        self._store_failures += is_full or is_down or marks(error).throttled
        hopeless = self._store_failures >= _STORE_FAILURES_TOLERATED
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
        # A whole file arrives in pieces, which are then joined.
        return size if self.route.source.low_latency else 2 * size

    def _start_helpers(self) -> list[Helper]:
        from modfs.transfer.running.helpers import start_helpers

        # A rename cannot be repeated, and a layer expects to see every call.
        if self.route.manner.renames or any(map(self._has_layer, self._ends)):
            return []
        return start_helpers(self, self.brief())

    def _has_layer(self, end: Location) -> bool:
        mount = end.mount
        settings = {"read_only": False, "retries": 0, "max_concurrency": mount.max_concurrency}
        context = LayerContext(mount.scheme, mount.authority, settings)
        return self.run.host.hooks.wrap_backend(mount.native, context) != dict(mount.native)

    def _copy_here(self, copies: Sequence[Copy], receive: Receive) -> None:
        """Turn to threads if the disk proves slow: cold, or across a network."""
        perform, meter = self.mover.copy, Meter(self.run.pace)
        started, before = time.monotonic(), resource.getrusage(resource.RUSAGE_SELF)
        for copy in copies:
            result = attempt(perform, copy, meter)
            if type(result) is not Done and not isinstance(result, Exception | NeedsParts):
                raise result
            receive(copy, result)
        elapsed, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_SELF)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        # On a busy machine the time passes too, but not in waits that the process asked for.
        if elapsed > max(cpu * 2.5, 0.01) and after.ru_nvcsw - before.ru_nvcsw > len(copies) / 2:
            self._waits_left = max(self._waits_left - (1 if elapsed < 0.2 else 2), 0)
        else:
            self._waits_left = _WAITS_TOLERATED
        self.run.pump()

    def _start_large(self) -> None:
        from modfs.transfer.running.uploads import LargeFile

        while self._waiting and self._large_files < _LARGE_FILES_AT_ONCE:
            self._large_files += 1
            LargeFile(*self._waiting.popleft()).start()
