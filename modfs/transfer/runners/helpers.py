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
from typing import IO, Any

from modfs.host.threads import start_thread
from modfs.plugin import Attributes, Checksum, Entry
from modfs.transfer.control import Meter, Pace
from modfs.transfer.model import Again, Copy, Done
from modfs.transfer.runners.inbox import Finished, Inbox
from modfs.transfer.runners.spec import RouteSpec
from modfs.transfer.work.perform import perform

_MOST_HELPERS = 3
"""More would only wait for the one process that lists."""
_BATCHES_AHEAD = 4
# A new interpreter, since a fork would copy the caller's memory, locks and open connections.
_PROGRAM = (
    "import marshal, sys; sys.path[:] = marshal.load(sys.stdin.buffer);"
    "from modfs.transfer.runners.helpers import serve; serve()"
)


def start_helpers(inbox: Inbox, spec: RouteSpec) -> list[Helper]:
    # In a frozen or embedding program, `sys.executable` is that program.
    if not os.path.basename(sys.executable or "").lower().startswith("python"):
        return []
    helpers = []
    with contextlib.suppress(Exception):
        greeting = marshal.dumps(list(map(str, sys.path))) + pickle.dumps(spec)
        for _ in range(min(_core_count() - 1, _MOST_HELPERS)):
            helpers.append(Helper(inbox, greeting))
    return helpers


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Helper:
    def __init__(self, inbox: Inbox, greeting: bytes) -> None:
        import subprocess

        self._inbox = inbox
        self._batches: deque[Sequence[Copy]] = deque()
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
        self._send(greeting)

    def submit(self, copies: Sequence[Copy]) -> bool:
        """Say whether the helper had room for these."""
        with self._lock:
            if not self._is_ready or len(self._batches) >= _BATCHES_AHEAD:
                return False
            self._batches.append(copies)
        self._send(_frame([_pack(copy) for copy in copies]))
        return True

    def _send(self, data: bytes) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # The listener hears of its death too.
            self._process.stdin.write(data)
            self._process.stdin.flush()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as replies, contextlib.suppress(EOFError, ValueError, OSError):
            self._is_ready = _read_frame(replies)
            while True:
                results = [Again() if it is None else _new(Done, it) for it in _read_frame(replies)]
                self._inbox.put(Finished(self._batches.popleft(), results))
        with self._lock:
            self._is_ready = False
        while self._batches:
            lost = self._batches.popleft()
            self._inbox.put(Finished(lost, [Again()] * len(lost)))

    def close(self) -> None:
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
    route, meter = pickle.load(requests).route(), Meter(Pace())
    reply: Any = True
    while True:
        replies.write(_frame(reply))
        replies.flush()
        results = perform(route, [_unpack(*packed) for packed in _read_frame(requests)], meter)
        reply = [tuple(result) if type(result) is Done else None for result in results]


# Named tuples take five times as long through pickle as plain ones through marshal.
_new = tuple.__new__


def _pack(copy: Copy) -> tuple[Any, ...]:
    return _pack_entry(copy.source), copy[1:4], copy.old and _pack_entry(copy.old), copy[5:]


def _pack_entry(entry: Entry) -> tuple[Any, ...]:
    checksums = entry.checksums and [it[:] for it in entry.checksums]
    return entry[:5], entry.attributes and entry.attributes[:], checksums, entry[7:]


def _unpack(source: Any, head: Any, old: Any, tail: Any) -> Copy:
    return _new(Copy, (_unpack_entry(*source), *head, old and _unpack_entry(*old), *tail))


def _unpack_entry(head: Any, attributes: Any, checksums: Any, tail: Any) -> Entry:
    attributes = attributes and _new(Attributes, attributes)
    checksums = checksums and tuple(map(Checksum._make, checksums))
    return _new(Entry, (*head, attributes, checksums, *tail))


def _frame(value: Any) -> bytes:
    data = marshal.dumps(value)
    return len(data).to_bytes(4) + data


def _read_frame(stream: IO[bytes]) -> Any:
    return marshal.loads(stream.read(int.from_bytes(stream.read(4))))
