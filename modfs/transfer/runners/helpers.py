"""Copying batches of small local files in helper processes."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from modfs.storage.packing import pack_entry, unpack_entry
from modfs.transfer import processes
from modfs.transfer.control import Meter, Pace
from modfs.transfer.model import Again, Copy, Done
from modfs.transfer.runners.inbox import Finished, Inbox
from modfs.transfer.spec import RouteSpec
from modfs.transfer.work.perform import perform

_MOST_HELPERS = 3
"""More would only wait for the one process that lists."""
_BATCHES_AHEAD = 4


def start_helpers(inbox: Inbox, spec: RouteSpec) -> list[Helper]:
    helpers = []
    with contextlib.suppress(Exception):
        for _ in range(min(processes.spare_cores(), _MOST_HELPERS)):
            helpers.append(Helper(inbox, spec))
    return helpers


class Helper:
    def __init__(self, inbox: Inbox, spec: RouteSpec) -> None:
        self._inbox = inbox
        self._batches: deque[Sequence[Copy]] = deque()
        self._lock = threading.Lock()
        self.is_ready = False
        self.process = processes.HelperProcess(_serve, spec)
        self.process.listen(self._hear)

    def submit(self, copies: Sequence[Copy]) -> bool:
        """Say whether the helper had room for these."""
        with self._lock:
            if not self.is_ready or len(self._batches) >= _BATCHES_AHEAD:
                return False
            self._batches.append(copies)
        self.process.send([_pack(copy) for copy in copies])
        return True

    def _hear(self, replies: Iterator[Any]) -> None:
        self.is_ready = next(replies, False)
        for reply in replies:
            results = [Again() if result is None else Done._make(result) for result in reply]
            self._inbox.put(Finished(self._batches.popleft(), results))
        with self._lock:
            self.is_ready = False
        while self._batches:
            lost = self._batches.popleft()
            self._inbox.put(Finished(lost, [Again()] * len(lost)))


def _serve(batches: Iterator[Any], spec: RouteSpec) -> Iterator[Any]:
    route, meter = spec.route(), Meter(Pace())
    yield True
    for batch in batches:
        results = perform(route, [_unpack(*packed) for packed in batch], meter)
        yield [result[:] if type(result) is Done else None for result in results]


def _pack(copy: Copy) -> tuple[Any, ...]:
    source, path, reason, serial, old, is_equal, twin, _ = copy
    return pack_entry(source), path, reason, serial, old and pack_entry(old), is_equal, twin


def _unpack(source: Any, path: str, reason: str, serial: int, old: Any, *rest: Any) -> Copy:
    return Copy(unpack_entry(source), path, reason, serial, old and unpack_entry(old), *rest)
