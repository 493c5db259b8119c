"""The two streams: results on standard output; messages and progress on standard error."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import threading
from collections.abc import Mapping
from typing import TextIO

from modfs.cli.text import printable

_ERASE_LINE = "\r\x1b[K"


class OutputError(Exception):
    """Standard output took no more. Not an `OSError`, so that no store gets the blame."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(cause.strerror)
        self.reader_left = cause.errno == errno.EPIPE


class Output:
    """All that a command prints. A status line stays below the other lines on a terminal."""

    def __init__(self) -> None:
        self.results_on_terminal = _is_terminal(sys.stdout)
        self.can_redraw = _is_terminal(sys.stderr) and os.getenv("TERM") != "dumb"
        self._status_shown = False
        self._lock = threading.RLock()

    def line(self, text: str) -> None:
        """Print one line of results."""
        encoding = sys.stdout.encoding if sys.stdout else "utf-8"
        self.write(f"{printable(text)}\n".encode(encoding, "backslashreplace"))

    def record(self, fields: Mapping[str, object]) -> None:
        self.line(json_text(fields))

    def write(self, data: bytes | memoryview) -> int:
        """Print bytes as they are. With `flush`, this makes an `Output` a binary file."""
        if sys.stdout is None:
            raise OutputError(OSError(errno.EBADF, "It is closed"))
        if self.results_on_terminal:
            self.clear_status()
        try:
            # Under PYTHONUNBUFFERED the stream is raw, and may take only a part.
            taken = sys.stdout.buffer.write(data)
            while taken < len(data):
                taken += sys.stdout.buffer.write(data[taken:])
        except OSError as error:
            raise _give_up(error) from error
        if self.results_on_terminal:
            self.flush()
        return taken

    def flush(self) -> None:
        try:
            if sys.stdout is not None:
                sys.stdout.flush()
        except OSError as error:
            raise _give_up(error) from error

    def message(self, text: str) -> None:
        """Print one line for the person watching."""
        with self._lock:
            self.clear_status()
            _tell(printable(text) + "\n")

    def show_status(self, drawing: str) -> None:
        """Replace the status line with `drawing`, which must fit the terminal's width."""
        with self._lock:
            self._status_shown = True
            _tell(f"\r{drawing}\x1b[K")

    def clear_status(self) -> None:
        with self._lock:
            if self._status_shown:
                self._status_shown = False
                _tell(_ERASE_LINE)

    def erase_typed_interrupt(self) -> None:
        """Take back the `^C` that the terminal echoed, so that the next line starts cleanly."""
        self._status_shown = self.can_redraw
        self.clear_status()


def json_text(value: object) -> str:
    import json

    return json.dumps(value, default=str)


def results_are_piped() -> bool:
    import stat

    try:
        return sys.stdout is not None and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    except OSError:
        return False


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def _tell(text: str) -> None:
    """Losing a message must not stop a transfer, and there is nowhere left to report it."""
    try:
        if sys.stderr is not None:
            sys.stderr.write(text)
            sys.stderr.flush()
    except OSError:
        _silence(sys.stderr)


def _give_up(error: OSError) -> OutputError:
    _silence(sys.stdout)
    return OutputError(error)


def _silence(stream: TextIO) -> None:
    """Python flushes the stream again at exit, and would complain of the same failure."""
    with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
