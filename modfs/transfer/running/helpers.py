"""Helper processes, which put the other cores to work on many small local files.

Threads cannot: such a copy is a dozen short system calls, with the interpreter's lock in between.
A helper is only a means of speed. Whatever it fails at, or dies over, is done again without it.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import pickle
import sys
import threading
from collections import deque
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, Any

from modfs.plugin import Attributes, Entry
from modfs.transfer.control import Meter, Pace, start_thread
from modfs.transfer.running.briefs import Brief
from modfs.transfer.tasks import Copy, Done

if TYPE_CHECKING:
    from modfs.transfer.running.lane import Lane
    from modfs.transfer.running.workers import Receive

_MOST_HELPERS = 3
"""More would only wait for the one process that lists."""
_BATCHES_AHEAD = 4
# A new interpreter, since a fork would copy the caller's memory, locks and open connections.
_PROGRAM = (
    "import marshal, sys; sys.path[:] = marshal.load(sys.stdin.buffer);"
    "from modfs.transfer.running.helpers import serve; serve()"
)


def start_helpers(lane: Lane, brief: Brief) -> list[Helper]:
    # In a frozen or embedding program, `sys.executable` is that program.
    if not os.path.basename(sys.executable or "").lower().startswith("python"):
        return []
    helpers = []
    with contextlib.suppress(Exception):
        greeting = marshal.dumps(list(map(str, sys.path))) + pickle.dumps(brief)
        for _ in range(min(_core_count() - 1, _MOST_HELPERS)):
            helpers.append(Helper(lane, greeting))
    return helpers


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Helper:
    def __init__(self, lane: Lane, greeting: bytes) -> None:
        import subprocess

        self._lane = lane
        self._batches: deque[tuple[Sequence[Copy], Receive]] = deque()
        self._lock = threading.Lock()
        self._is_ready = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the caller.
        )
        self._listener = start_thread(self._listen)
        lane.run.closing.callback(self._close)
        self._send(greeting)

    def take(self, copies: Sequence[Copy], receive: Receive) -> bool:
        """Say whether the helper had room for these."""
        with self._lock:
            if not self._is_ready or len(self._batches) >= _BATCHES_AHEAD:
                return False
            self._batches.append((copies, receive))
        self._lane.run.workers.outstanding += 1
        self._send(_frame([_pack(copy) for copy in copies]))
        return True

    def _send(self, data: bytes) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # The listener hears of its death too.
            self._process.stdin.write(data)
            self._process.stdin.flush()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        workers = self._lane.run.workers
        with self._process.stdout as replies, contextlib.suppress(EOFError, ValueError, OSError):
            self._is_ready = _read_frame(replies)
            while True:
                results = _read_frame(replies)
                workers.deliver(self._receive, self._batches.popleft(), results)
                workers.wake()
        with self._lock:
            self._is_ready = False
        while self._batches:
            batch = self._batches.popleft()
            workers.deliver(self._receive, batch, [None] * len(batch[0]))

    def _receive(self, batch: tuple[Sequence[Copy], Receive], results: list[Any]) -> None:
        copies, receive = batch
        for copy, result in zip(copies, results, strict=True):
            if result is None:
                self._lane.run.workers.put(self._lane.mover.copy, copy, receive)
            else:
                receive(copy, tuple.__new__(Done, result))

    def _close(self) -> None:
        assert self._process.stdin is not None
        self._process.kill()
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        self._process.wait()
        self._listener.join(1)


def serve() -> None:
    """The helper's whole life. It ends with its input, so it cannot outlive a killed run."""
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A plugin may print.
    brief: Brief = pickle.load(requests)
    copy, meter = brief.mover().copy, Meter(Pace())
    results: Any = True
    while True:
        replies.write(_frame(results))
        replies.flush()
        results = []
        for packed in _read_frame(requests):
            try:
                result = copy(_unpack(*packed), meter)
            except Exception:
                results.append(None)
            else:
                results.append(tuple(result) if type(result) is Done else None)


# Named tuples take five times as long through pickle as plain ones through marshal.


def _pack(copy: Copy) -> tuple[Any, ...]:
    source, path, reason, serial, old = copy
    return _pack_entry(source), path, reason, serial, old and _pack_entry(old)


def _pack_entry(entry: Entry) -> tuple[Any, ...]:
    return entry[:5], entry.attributes and entry.attributes[:], entry[7:]


def _unpack(source: Any, path: str, reason: str, serial: int, old: Any) -> Copy:
    fields = (_unpack_entry(*source), path, reason, serial, old and _unpack_entry(*old))
    return tuple.__new__(Copy, fields)


def _unpack_entry(head: Any, attributes: Any, tail: Any) -> Entry:
    attributes = attributes and tuple.__new__(Attributes, attributes)
    return tuple.__new__(Entry, (*head, attributes, (), *tail))


def _frame(value: Any) -> bytes:
    data = marshal.dumps(value)
    return len(data).to_bytes(4) + data


def _read_frame(stream: IO[bytes]) -> Any:
    return marshal.loads(stream.read(int.from_bytes(stream.read(4))))
