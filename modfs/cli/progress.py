"""Progress of a transfer: one redrawn line on a terminal, a plain line now and then in a log."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

from modfs.cli.output import Output, results_are_piped
from modfs.cli.text import Status, counted, duration, human_size

if TYPE_CHECKING:
    from modfs.transfer import Progress

# A short transfer ends before it has to import rich.
FIRST_DRAWING_SECONDS = 0.4
FIRST_LOG_LINE_SECONDS = 5.0
_LONGEST_LOG_GAP_SECONDS = 60.0
# A store that never answers fails within this time, and its one line should stand alone.
_SILENT_START_SECONDS = 20.0
_RATE_WINDOW_SECONDS = 10.0
_T = TypeVar("_T")


class Meter:
    """Turns a transfer's counts into a `Status`, with the rate over the last few seconds."""

    def __init__(self, started: float) -> None:
        self._samples = deque([(started, 0, 0)])

    def record(self, now: float, progress: Progress) -> None:
        self._samples.append((now, progress.bytes_done, progress.files_done))
        while len(self._samples) > 2 and now - self._samples[1][0] >= _RATE_WINDOW_SECONDS:
            self._samples.popleft()

    def status(self, progress: Progress) -> Status:
        (then, bytes_then, files_then), now = self._samples[0], self._samples[-1][0]
        span = max(now - then, 1e-3)
        byte_rate = max(progress.bytes_done - bytes_then, 0) / span
        file_rate = (progress.files_done - files_then) / span
        more = "+" if progress.scanning else ""
        sized = 0 < progress.bytes_total >= progress.bytes_done
        done, total, rate = (
            (progress.bytes_done, progress.bytes_total, byte_rate)
            if sized or progress.bytes_done
            else (progress.files_done, progress.files_total, file_rate)
        )
        known = not progress.scanning and 0 < total >= done and (sized or not progress.bytes_done)
        of_bytes = f"/{human_size(progress.bytes_total)}{more}" if sized else ""
        return Status(
            fraction=done / total if known else None,
            bytes=human_size(progress.bytes_done) + of_bytes,
            files=f"{progress.files_done:,}/{counted(progress.files_total, 'file')}{more}",
            rate=f"{human_size(byte_rate)}/s",
            time_left=f"{duration((total - done) / rate)} left" if known and rate else "",
            skipped=f"{progress.skipped:,} skipped" if progress.skipped else "",
            deleted=f"{progress.deleted:,} deleted" if progress.deleted else "",
            failed=f"{progress.failed:,} failed" if progress.failed else "",
        )


class ProgressDisplay:
    """Shows the counts that `update` is given, as often as suits standard error."""

    def __init__(self, output: Output, *, may_draw: bool) -> None:
        self._output = output
        self._draws = may_draw and output.can_redraw
        self._draw: Callable[[Status], str] | None = None
        self._started = monotonic()
        self._meter = Meter(self._started)
        self._due = FIRST_DRAWING_SECONDS if self._draws else FIRST_LOG_LINE_SECONDS

    def update(self, progress: Progress) -> None:
        now = monotonic()
        self._meter.record(now, progress)
        elapsed = now - self._started
        if elapsed < self._due:
            return
        status = self._meter.status(progress)
        if not self._draws:
            if not any(progress[:-1]) and elapsed < _SILENT_START_SECONDS:
                return
            self._due = elapsed + min(elapsed, _LONGEST_LOG_GAP_SECONDS)
            percent = "" if status.fraction is None else f"{int(status.fraction * 100)}%"
            self._output.message("Progress: " + ", ".join(filter(None, (percent, *status[1:]))))
            return
        if self._draw is None:
            from modfs.cli.drawing import StatusPainter

            self._draw = StatusPainter().draw
        self._output.show_status(self._draw(status))


def counting(output: Output, names: Iterable[_T]) -> Iterator[_T]:
    """Pass a listing on. On a terminal, a long one shows how far it has come."""
    due = monotonic() + FIRST_DRAWING_SECONDS
    may_draw = output.can_redraw and not results_are_piped()
    for count, name in enumerate(names, 1):
        if not count % 100 and monotonic() >= due:
            due = monotonic() + 0.1
            output.flush()
            if may_draw:
                output.show_status(f"{count:,} listed")
        yield name
    output.clear_status()
