"""One run of the engine: its threads, its counts, and its way back to the caller.

A coordinator thread scans, plans, keeps the journal and receives the workers' results. The calling
thread only passes on events and progress, so that Ctrl-C never lands in the middle of anything.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from modfs.errors import TransferError
from modfs.plugin import TransferEvent
from modfs.transfer.control import Pace, RefusalError, StoppedError, start_thread
from modfs.transfer.records.runs import Runs
from modfs.transfer.report import MOST_FAILURES_KEPT, Failure, Progress, Report
from modfs.transfer.running.workers import Perform, Receive, Workers
from modfs.transfer.settings import Settings

if TYPE_CHECKING:
    from modfs.host.host import Host
    from modfs.transfer.records.journal import Journal

MOST_OUTSTANDING = 20_000
"""Planning pauses while so many tasks wait."""
_PROGRESS_SECONDS = 0.1
_POLL_SECONDS = 0.02
_WORKERS_GRACE_SECONDS = 0.7
_COORDINATOR_GRACE_SECONDS = 1.1
_Result = TypeVar("_Result")


class Run:
    def __init__(self, host: Host, settings: Settings) -> None:
        self.host = host
        self.settings = settings
        self.report = Report()
        self.pace = Pace(settings.bwlimit)
        self.runs = Runs()
        self.workers = Workers(self.pace, settings.jobs)
        self.serials = itertools.count(1)
        self.closing = contextlib.ExitStack()
        """Unwound on the coordinator when the run ends."""
        self.pollers: list[Callable[[], object]] = []
        """Called whenever the coordinator looks for results."""
        self.scanning = True
        self.lost_writes = False
        """Whether a barrier failed, so that no copy can be trusted."""
        self.files_total = self.files_done = self.bytes_total = self.bytes_done = 0
        self.is_observed = False
        """False if only failures are worth an event."""
        self._journal: Journal | None = None
        self._mail: queue.SimpleQueue[list[TransferEvent] | Callable[[], None] | None]
        self._mail = queue.SimpleQueue()
        self._delivered = threading.Semaphore(0)
        self._listeners: list[Callable[[TransferEvent], object]] = []
        self._unsent: list[TransferEvent] = []
        self._error: BaseException | None = None
        self._bytes_shown = 0

    # On the calling thread

    def execute(self, body: Callable[[Run], object]) -> Report:
        """Run `body` on the coordinator. The host must have located a URI, to load its hooks."""
        if self.settings.on_event is not None:
            self._listeners.append(self.settings.on_event)
        if self.host.hooks.observes_transfers:
            self._listeners.append(self.host.hooks.transfer_event)
        self.is_observed = bool(self._listeners)
        try:
            start_thread(lambda: self._coordinate(body))
            self._relay()
        except BaseException as error:
            self.pace.stop.set()
            try:
                self._relay_the_rest(isinstance(error, KeyboardInterrupt))
            except KeyboardInterrupt as again:
                error = again
            vars(error)["report"] = self._snapshot()
            raise error from error.__cause__
        return self._conclude()

    def _relay(self) -> None:
        progress, due = self.settings.progress, time.monotonic() + _PROGRESS_SECONDS
        while True:
            with contextlib.suppress(queue.Empty):
                mail = self._mail.get(timeout=max(due - time.monotonic(), 0.001))
                if mail is None:
                    self._mail.put(None)
                    break
                if isinstance(mail, list):
                    self._deliver(mail)
                else:
                    mail()
            if time.monotonic() >= due:
                if progress is not None:
                    progress(self._progress())
                due = time.monotonic() + _PROGRESS_SECONDS
        if progress is not None:
            progress(self._progress())

    def _relay_the_rest(self, listening: bool) -> None:
        deadline = time.monotonic() + _COORDINATOR_GRACE_SECONDS
        with contextlib.suppress(queue.Empty):
            while mail := self._mail.get(timeout=max(deadline - time.monotonic(), 0.001)):
                with contextlib.suppress(Exception):
                    self._deliver(mail if listening and isinstance(mail, list) else [])

    def _deliver(self, events: list[TransferEvent]) -> None:
        for event in events:
            for listener in self._listeners:
                listener(event)
            if event.action == "fail" and self.settings.on_failure is not None:
                self.settings.on_failure(event)
        self._delivered.release()

    def _progress(self) -> Progress:
        moved = min(self.bytes_done + self.workers.bytes_under_way, self.bytes_total)
        self._bytes_shown = max(self._bytes_shown, moved, self.bytes_done)
        report = self.report
        return Progress(
            *(self.files_done, self.files_total, self._bytes_shown, self.bytes_total),
            *(report.skipped, report.deleted, report.failed, self.scanning),
        )

    def _snapshot(self) -> Report:
        return dataclasses.replace(self.report, failures=list(self.report.failures))

    def _conclude(self) -> Report:
        report, error = self.report, self._error
        if isinstance(error, RefusalError):
            raise TransferError(str(error), report) from None
        if isinstance(error, KeyboardInterrupt):
            vars(error)["report"] = report
        if error is not None:
            raise error
        if not report.failed:
            return report
        first = report.failures[0]
        others = f" (and {report.failed - 1:,} more failed)" if report.failed > 1 else ""
        raise TransferError(f"{first.uri}: {first.reason}{others}", report) from first.error

    # On a worker

    def on_caller(self, function: Callable[[], _Result]) -> _Result:
        """Use the caller's file on the caller's thread, where Ctrl-C can end a blocked call."""
        replies: queue.SimpleQueue[tuple[_Result] | Exception] = queue.SimpleQueue()

        def errand() -> None:
            try:
                replies.put((function(),))
            except Exception as error:
                replies.put(error)

        self._mail.put(errand)
        while True:
            self.pace.check()
            with contextlib.suppress(queue.Empty):
                reply = replies.get(timeout=_POLL_SECONDS)
                break
        if isinstance(reply, Exception):
            raise reply
        return reply[0]

    # On the coordinator

    @property
    def journal(self) -> Journal:
        if self._journal is None:
            from modfs.transfer.records.journal import Journal

            self._journal = Journal(read_only=self.settings.dry_run)
        return self._journal

    def pump(self, patience: float = 0) -> None:
        """Receive the results that are in, waiting up to `patience` for the first."""
        self._receive(patience)
        self.pace.check()
        for poll in self.pollers:
            poll()
        self.pass_on_events()

    def drain(self, down_to: int = 0) -> None:
        self.pump()
        while self.workers.outstanding > down_to:
            self.pump(_POLL_SECONDS)

    def each(self, perform: Perform, tasks: Iterable[Any], receive: Receive, held: int = 0) -> None:
        """Have the workers do all of `tasks`, a few at a time, and wait for them."""
        for task in tasks:
            self.workers.put(perform, task, receive, held)
            if self.workers.outstanding > (2000 if not held else 20):
                self.drain(self.workers.outstanding // 2)
        self.drain()

    def note(
        self, action: str, source: str | None, target: str | None, size: int = 0, reason: str = ""
    ) -> None:
        if self.is_observed:
            event = (action, source, target, size, reason, None, self.settings.dry_run)
            self._unsent.append(tuple.__new__(TransferEvent, event))

    def fail(self, uri: str, error: Exception, source: str | None, target: str | None) -> None:
        reason = isinstance(error, OSError) and error.strerror
        reason = str(reason or error) or type(error).__name__
        self.report.failed += 1
        if len(self.report.failures) < MOST_FAILURES_KEPT:
            self.report.failures.append(Failure(uri, reason, error))
        if self.is_observed or self.settings.on_failure is not None:
            dry_run = self.settings.dry_run
            self._unsent.append(TransferEvent("fail", source, target, 0, reason, error, dry_run))

    def pass_on_events(self) -> None:
        """Wait until they are delivered, so that a slow listener slows the run."""
        if self._unsent:
            events, self._unsent = self._unsent, []
            self._mail.put(events)
            while not (self._delivered.acquire(timeout=0.05) or self.pace.stop.is_set()):
                pass

    def _receive(self, patience: float) -> None:
        for receive, task, result in self.workers.collect(patience):
            if isinstance(result, BaseException) and not isinstance(result, Exception):
                raise result
            receive(task, result)

    def _coordinate(self, body: Callable[[Run], object]) -> None:
        clean = False
        try:
            with self.closing:
                try:
                    body(self)
                    self.drain()
                    clean = not self.report.failed and self.settings.executor is None
                except BaseException as error:
                    self._abandon(error)
        except BaseException as error:
            self._error = self._error or error
        finally:
            self.scanning = False
            self.workers.close()
            try:
                if self._journal is not None:
                    self._journal.close()
                self.runs.finish(clean=clean)
            finally:
                if self._unsent:
                    self._mail.put(self._unsent)
                self._mail.put(None)

    def _abandon(self, error: BaseException) -> None:
        """Stop the workers, and count what they finish in the short time that they get."""
        self.pace.stop.set()
        deadline = time.monotonic() + _WORKERS_GRACE_SECONDS
        while self.workers.outstanding and time.monotonic() < deadline:
            with contextlib.suppress(Exception):
                self._receive(_POLL_SECONDS)
        report = self.report
        began = report.copied or report.deleted or report.failed
        if began and isinstance(error, OSError) and not isinstance(error, StoppedError):
            uri = str(error.filename or "")
            self.fail(uri, error, None, uri)
        else:
            self._error = error
