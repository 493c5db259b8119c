"""The progress line of a terminal. Only this module imports rich."""

from __future__ import annotations

import os
import sys

from rich.console import Console
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from modfs.cli.text import Status

_GAP = "  "
_NARROWEST_BAR = 8
_WIDEST_BAR = 24


class StatusPainter:
    """Renders a status to text, and leaves it to `Output` to keep it below the other lines."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, force_terminal=True)

    def draw(self, status: Status) -> str:
        # The last column stays free, or the terminal could wrap, and a redraw would scroll.
        width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        self._console.width = width
        words = _words(status)
        bar_width = min(width - len(words) - len(_GAP), _WIDEST_BAR)
        line = Table.grid(padding=(0, len(_GAP)))
        if bar_width < _NARROWEST_BAR:
            line.add_row(words)
        else:
            total = None if status.fraction is None else 1
            line.add_row(ProgressBar(total, status.fraction or 0, bar_width), words)
        with self._console.capture() as capture:
            self._console.print(line)
        return capture.get().partition("\n")[0]


def _words(status: Status) -> Text:
    percent = "" if status.fraction is None else f"{int(status.fraction * 100):>3}%"
    parts = [
        (percent, "bold"),
        (status.bytes, "green"),
        (status.files, ""),
        (status.rate, "magenta"),
        (status.time_left, "cyan"),
        (status.failed, "bold red"),
        (status.deleted, "dim"),
        (status.skipped, "dim"),
    ]
    gap = Text(_GAP, no_wrap=True, overflow="ellipsis")
    return gap.join(Text(part, style) for part, style in parts if part)
