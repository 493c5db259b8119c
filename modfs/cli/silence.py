"""Telling the user that a store keeps the command waiting."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from time import monotonic
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modfs.host.host import Host

SILENCE_SECONDS = 10.0
_GLANCES = 20
"""How often to look within that time."""
_LEAST_MOVEMENT = 512
"""Fewer bytes between two glances are a connection's keep-alives."""
_TCP_BYTES = slice(120, 136)
"""`tcpi_bytes_acked` and `tcpi_bytes_received` in Linux's `struct tcp_info`."""


@contextlib.contextmanager
def announcing_silence(host: Host, say: Callable[[str], None]) -> Iterator[None]:
    over = threading.Event()
    threading.Thread(target=_watch, args=(host, say, over), name="modfs", daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _watch(host: Host, say: Callable[[str], None], over: threading.Event) -> None:
    traffic = _Traffic()
    due: dict[str, float] = {}
    while not over.wait(SILENCE_SECONDS / _GLANCES):
        waits = [wait for wait in host.waits() if wait.seconds > SILENCE_SECONDS / _GLANCES]
        due = {wait.store: due.get(wait.store, SILENCE_SECONDS) for wait in waits}
        if not waits:
            continue
        # One long request gives no answer until it ends, however well it is going.
        still_for = traffic.still_seconds(any(wait.is_reading_source for wait in waits))
        for wait in waits:
            seconds = wait.seconds if wait.trouble else min(wait.seconds, still_for)
            if seconds >= due[wait.store]:
                due[wait.store] += 3 * SILENCE_SECONDS
                state = f"has been failing ({wait.trouble})" if wait.trouble else "has not answered"
                say(f"modfs: {wait.store} {state} for {seconds:.0f} s. Still waiting")


class _Traffic:
    """Whether this process's connections move, whichever library holds them."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}
        self._moved_at = monotonic()

    def still_seconds(self, is_excused: bool) -> float:
        before, self._counts = self._counts, dict(_bytes_by_connection())
        moved = sum(abs(count - before.get(key, 0)) for key, count in self._counts.items())
        if is_excused or moved >= _LEAST_MOVEMENT:
            self._moved_at = monotonic()
        return monotonic() - self._moved_at


def _bytes_by_connection() -> Iterator[tuple[int, int]]:
    if sys.platform != "linux" or not os.path.isdir("/proc/self/fd"):
        return
    import socket
    import struct

    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError, struct.error):  # It is no TCP socket.
            borrowed = socket.socket(fileno=descriptor)
            try:
                facts = borrowed.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_BYTES.stop)
            finally:
                borrowed.detach()
            yield descriptor, sum(struct.unpack("QQ", facts[_TCP_BYTES]))
