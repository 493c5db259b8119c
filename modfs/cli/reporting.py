"""What a person or a script is told while cp, mv, sync or rm runs, and when it ends."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import click

from modfs.cli.entries import event_line, event_record
from modfs.cli.output import OutputError, results_are_piped
from modfs.cli.progress import ProgressDisplay
from modfs.cli.session import Session
from modfs.cli.text import counted, duration, human_size
from modfs.errors import TransferError
from modfs.transfer import Progress, Report

if TYPE_CHECKING:
    from modfs.plugin import TransferEvent

_FAILURES_NAMED_IN_SUMMARY = 3


class Reporter:
    def __init__(
        self,
        session: Session,
        verb: str,
        *,
        dry_run: bool,
        as_json: bool,
        quiet: bool,
        verbose: bool,
    ) -> None:
        """`verb` is `copied`, `moved`, `restored` or `deleted`."""
        if quiet and verbose:
            raise click.UsageError("--quiet and --verbose contradict each other")
        self._session = session
        self._verb = verb
        self._dry_run = dry_run
        self._as_json = as_json
        self._quiet = quiet
        self._verbose = verbose
        self._lists_actions = as_json or verbose or (dry_run and not quiet)
        self._progress = Progress()
        self._lost_output: OutputError | None = None
        self._started = time.monotonic()
        # A pager or `jq` at the pipe's end draws on the same terminal.
        may_draw = not (self._lists_actions and results_are_piped())
        self._new_display = functools.partial(ProgressDisplay, session.output, may_draw=may_draw)
        self._display = self._new_display()
        self._is_between_passes = False
        self.backup_dir: str | None = None

    def run(self, transfer: Callable[[], Report], cures: Mapping[int, str] | None = None) -> None:
        """Run `transfer`, which was given the `listeners`, and sum it up."""
        try:
            report = transfer()
        except KeyboardInterrupt as interrupt:
            self._note_interrupt(getattr(interrupt, "report", None) or self._last_known())
            raise
        except (OutputError, click.UsageError):
            raise
        except TransferError as error:
            report = error.report or Report()
            # One that only sums up the failed files is raised from the first of them.
            if error.__cause__ is None or not self._session.failed:
                self._session.fail(error)
            report.failed = report.failed or 1
        except Exception as error:
            self._session.fail(error, cures=cures)
            report = Report(failed=1)
        self._finish(report)

    def listeners(self) -> dict[str, Callable[..., None]]:
        """Give the engine's keywords. It builds no events for what nobody is shown."""
        events = "on_event" if self._lists_actions else "on_failure"
        return {events: self.on_event, "progress": self.on_progress}

    def on_progress(self, progress: Progress) -> None:
        self._progress = progress
        if self._lists_actions:
            self._print(self._session.output.flush)
        if self._is_between_passes and progress == Progress(scanning=False):
            self._started, self._display = time.monotonic(), self._new_display()
        elif not self._quiet:
            self._display.update(progress)

    def on_pass(self, report: Report) -> None:
        """Sum up one pass of a watch."""
        if self.backup_dir and not self._quiet:
            self._session.say(f"Each pass is a run of its own: {self._undo_command()} --list")
        self.backup_dir = None
        if report.copied or report.updated or report.deleted or not self._is_between_passes:
            self._finish(report)
        self._session.output.clear_status()
        self._is_between_passes = True

    def on_event(self, event: TransferEvent) -> None:
        if event.action == "fail":
            from modfs.cli.messages import event_failure

            self._session.complain(event_failure(event), event.error)
        if not self._lists_actions or (event.action == "skip" and not self._verbose):
            return
        if self._as_json:
            self._print(self._session.output.record, event_record(event))
        elif event.action != "fail":
            self._print(self._session.output.line, event_line(event))

    def _print(self, printer: Callable[..., None], *arguments: Any) -> None:
        """Only a dry run stops when its output is lost: `| head` must not halve a transfer."""
        try:
            printer(*arguments)
        except OutputError as error:
            if self._dry_run:
                raise
            self._lost_output = self._lost_output or error

    def _last_known(self) -> Report:
        """A second Ctrl-C, or one before the engine started, brings no report."""
        seen = self._progress
        copied = max(seen.files_done - seen.failed, 0)
        return Report(copied, seen.skipped, seen.deleted, seen.failed, seen.bytes_done)

    def _note_interrupt(self, report: Report) -> None:
        self._session.done_so_far = self._summary(report)
        if not self._dry_run:
            self._session.done_so_far += ". Run the same command to finish"
        if self._as_json:
            self._print(self._session.output.record, _counts(report))

    def _finish(self, report: Report) -> None:
        if self._as_json:
            self._print(self._session.output.record, _counts(report))
        self._print(self._session.output.flush)
        moved = report.copied or report.whole_directories
        did_something = (
            moved or report.updated or report.skipped or report.deleted or report.failed > 1
        )
        if not self._quiet and (did_something or not report.failed):
            self._session.say(self._summary(report))
        elif self._dry_run:  # Elsewhere -n means no-clobber, and copies.
            self._session.say("Dry run, nothing was changed")
        if report.backup_run and self.backup_dir and not self._quiet:
            command = f"{self._undo_command()} --run {report.backup_run}"
            self._session.say(f"To take this back: {command}")
        if self._lost_output and not self._lost_output.reader_left:
            raise self._lost_output

    def _undo_command(self) -> str:
        import shlex

        return f"modfs undo {shlex.quote(self.backup_dir or '')}"

    def _summary(self, report: Report) -> str:
        verb = "copied" if report.sources_kept else self._verb
        size = human_size(report.bytes)
        if report.bytes_reused:
            size += (
                f": {human_size(report.bytes_sent)} sent, {human_size(report.bytes_reused)} reused"
            )
        parts = [f"{counted(report.copied, 'file')} {verb} ({size})"]
        if verb == "deleted":
            parts = [f"{counted(report.deleted, 'file')} deleted"]
        if report.whole_directories:
            parts.append(f"{counted(report.whole_directories, 'folder')} {self._verb} whole")
        parts += [
            f"{count:,} {word}"
            for count, word in (
                (report.sources_kept, "of them still at the source"),
                (report.unverified, "unverified"),
                (report.updated, "updated"),
                *((count, f"without their {name}") for name, count in report.not_kept.items()),
                (report.skipped, "skipped"),
                (report.deleted * (verb != "deleted"), "deleted"),
                (report.failed, "failed"),
            )
            if count
        ]
        if self._dry_run:
            summary = "Dry run, nothing was changed. Planned: " + ", ".join(parts)
        else:
            summary = f"{', '.join(parts)} in {duration(time.monotonic() - self._started)}"
        if named := [failure.uri for failure in report.failures[:_FAILURES_NAMED_IN_SUMMARY]]:
            others = report.failed - len(named)
            summary += f". Failed: {', '.join(named)}" + (f" and {others:,} more" if others else "")
        return summary


def _counts(report: Report) -> dict[str, object]:
    names = ("copied", "updated", "skipped", "deleted", "failed", "bytes", "bytes_reused")
    recorded = ("backup_run",) if report.backup_run else ()
    return {name: getattr(report, name) for name in (*names, *recorded)}
