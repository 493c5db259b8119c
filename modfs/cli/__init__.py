"""The `modfs` command. It parses and prints; the library does the work.

Start-up time counts, so each command is a module that is imported only when it runs.
"""

from __future__ import annotations

import gc
import os
import signal
import sys

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Together under two seconds, however stuck a request is.
_SECONDS_TO_CLEAN_UP = 1.5
_SECONDS_TO_EXIT = 0.3
# Imports and listings make many objects and no cycles, so the default of 700 only costs time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main() -> None:
    """Run the command in `sys.argv`, and end the process with its status."""
    received: list[int] = []
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)

    def interrupt(number: int, _frame: object) -> None:
        if not received:
            signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_TO_CLEAN_UP)
        received.append(number)
        raise KeyboardInterrupt

    # A signal that the caller chose to ignore, as nohup does, stays ignored.
    handled = [n for n in _STOP_SIGNALS if signal.getsignal(n) is not signal.SIG_IGN]
    try:
        for number in handled:
            signal.signal(number, interrupt)
        from modfs.cli.app import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    for number in (*handled, signal.SIGALRM):
        signal.signal(number, signal.SIG_IGN if received else signal.SIG_DFL)
    if received:
        status = 128 + received[0]
        _exit_soon(status)
    gc.freeze()  # The collections at exit would take a fifth of a short command's time.
    sys.exit(status)


def _exit_soon(status: int) -> None:
    """Exiting waits for threads and for the output's reader, and either may be stuck."""
    import contextlib
    import threading

    from modfs.cli.output import Output, OutputError

    deadline = threading.Timer(_SECONDS_TO_EXIT, os._exit, [status])
    deadline.daemon = True
    deadline.start()
    with contextlib.suppress(OutputError):
        Output().flush()
