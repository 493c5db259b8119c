"""Helper processes, which put the other cores to work on local files.

Threads cannot: such work is many short system calls, with the interpreter's lock in between.
A helper is only a means of speed. Whatever it fails at, or dies over, is done without it.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

from modfs.host.threads import start_thread

# A new interpreter, since a fork would copy the caller's memory, locks and open connections.
_PROGRAM = (
    "import gc, marshal, sys; gc.set_threshold(50_000);"
    "sys.path[:] = marshal.load(sys.stdin.buffer);"
    "from modfs.transfer.processes import serve; serve()"
)

Service = Callable[..., Iterator[Any]]
"""A module's function. It takes the messages and its arguments, and gives the replies."""


def spare_cores() -> int:
    # In a frozen or embedding program, `sys.executable` is that program.
    if not os.path.basename(sys.executable or "").lower().startswith("python"):
        return 0
    return (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1) - 1


class HelperProcess:
    """Messages and replies are whatever `marshal` takes."""

    def __init__(self, service: Service, *arguments: Any) -> None:
        import subprocess

        self._greeting = marshal.dumps(list(map(str, sys.path))) + pickle.dumps(
            (service, arguments)
        )
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the caller.
        )

    def listen(self, hear: Callable[[Iterator[Any]], object]) -> None:
        """Have a thread pass `hear` the replies, which end when the helper does."""

        def converse() -> None:
            assert self._process.stdout is not None
            self._write(self._greeting)
            with self._process.stdout as replies:
                hear(_frames(replies))

        self.listener = start_thread(converse)

    def send(self, message: Any) -> None:
        """Only once it has replied."""
        self._write(_frame(message))

    def close(self) -> None:
        assert self._process.stdin is not None
        self._process.kill()
        self._process.wait()
        self.listener.join(1)
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()

    def _write(self, data: bytes) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # The listener hears of its death too.
            self._process.stdin.write(data)
            self._process.stdin.flush()


def serve() -> None:
    """The helper's whole life. It ends with its pipes, so it cannot outlive a killed run."""
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A plugin may print.
    service, arguments = pickle.load(requests)
    for reply in service(_frames(requests), *arguments):
        replies.write(_frame(reply))
        replies.flush()


def _frame(value: Any) -> bytes:
    data = marshal.dumps(value)
    return len(data).to_bytes(4) + data


def _frames(stream: IO[bytes]) -> Iterator[Any]:
    with contextlib.suppress(EOFError, ValueError, OSError):
        while True:
            yield marshal.loads(stream.read(int.from_bytes(stream.read(4))))
