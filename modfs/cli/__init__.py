"""The `modfs` command. It parses and prints; the library does the work.

Start-up time counts, so each command is a module that is imported only when it runs.
"""

from __future__ import annotations

import os
import signal
import sys

INTERRUPTED = 128 + signal.SIGINT
_SECONDS_TO_WIND_DOWN = 0.5


def main() -> None:
    """Run the command in `sys.argv`, and end the process with its status."""
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    # A signal that the caller chose to ignore, as nohup does, stays ignored.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, interrupt)
    try:
        from modfs.cli.app import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = INTERRUPTED
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN if status == INTERRUPTED else signal.SIG_DFL)
    if status == INTERRUPTED:
        status = 128 + received[0] if received else status
        _exit_soon(status)
    sys.exit(status)


def _exit_soon(status: int) -> None:
    """Python waits for its threads at exit, and one may be stuck on a silent server."""
    import threading

    deadline = threading.Timer(_SECONDS_TO_WIND_DOWN, os._exit, [status])
    deadline.daemon = True
    deadline.start()
