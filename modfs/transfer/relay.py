"""The way back to the caller: events, progress, Ctrl-C and the final report."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import queue
import threading
import time
from collections.abc import Callable

from modfs.errors import TransferError
from modfs.host.host import Host
from modfs.host.threads import start_thread
from modfs.plugin import TransferEvent
from modfs.toolkit.retry import cancelled_by
from modfs.transfer.control import Pace, RefusalError
from modfs.transfer.ledger import Ledger
from modfs.transfer.report import Report
from modfs.transfer.settings import Settings

_PROGRESS_SECONDS = 0.1
_GRACE_SECONDS = 1.1


class Relay:
    """Made on the calling thread, on which all callbacks run."""

    def __init__(self, host: Host, settings: Settings) -> None:
        """The host must have located a URI, to load its hooks."""
        self._settings = settings
        self._listeners = list(filter(None, [settings.on_event]))
        if host.hooks.observes_transfers:
            self._listeners.append(host.hooks.transfer_event)
        self.pace = Pace(settings.bwlimit)
        self.ledger = Ledger(
            self.pace, self._post, is_observed=bool(self._listeners), dry_run=settings.dry_run
        )
        self._is_apart = False
        self._mail: queue.SimpleQueue[list[TransferEvent] | None] = queue.SimpleQueue()
        self._delivered = threading.Semaphore(0)
        self._progress_due = time.monotonic() + _PROGRESS_SECONDS
        self._error: BaseException | None = None

    def run_apart(self, body: Callable[[], object]) -> Report:
        """Run `body` on another thread, so that Ctrl-C never lands in the middle of anything."""
        self._is_apart = True
        try:
            start_thread(lambda: self._supervise(body))
            while self._receive(max(self._progress_due - time.monotonic(), 0.001)):
                self.show_progress()
            self.show_progress(now=True)
        except BaseException as error:
            self.pace.stop.set()
            try:
                self._receive_the_rest(is_heard=isinstance(error, KeyboardInterrupt))
            except KeyboardInterrupt as again:
                error = again
            raise self._with_report(error) from error.__cause__
        return self._conclude()

    def run_here(self, body: Callable[[], object]) -> Report:
        """For work on the caller's own file, which only Ctrl-C on its thread can interrupt."""
        try:
            body()
        except (KeyboardInterrupt, RefusalError) as error:
            self._error = error
        self.ledger.flush()
        self.show_progress(now=True)
        return self._conclude()

    def show_progress(self, *, now: bool = False) -> None:
        if now or time.monotonic() >= self._progress_due:
            if self._settings.progress is not None:
                self._settings.progress(self.ledger.progress())
            self._progress_due = time.monotonic() + _PROGRESS_SECONDS

    # On the calling thread

    def _receive(self, seconds: float) -> bool:
        """Say whether the run goes on."""
        try:
            events = self._mail.get(timeout=seconds)
        except queue.Empty:
            return True
        if events is None:
            self._mail.put(None)
            return False
        self._deliver(events)
        self._delivered.release()
        return True

    def _receive_the_rest(self, *, is_heard: bool) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        with contextlib.suppress(queue.Empty):
            while events := self._mail.get(timeout=max(deadline - time.monotonic(), 0.001)):
                with contextlib.suppress(Exception):
                    self._deliver(events if is_heard else [])

    def _deliver(self, events: list[TransferEvent]) -> None:
        for event in events:
            for listener in self._listeners:
                listener(event)
            if event.action == "fail" and self._settings.on_failure is not None:
                self._settings.on_failure(event)

    def _with_report(self, error: BaseException) -> BaseException:
        if isinstance(error, KeyboardInterrupt):
            report = self.ledger.report
            vars(error)["report"] = dataclasses.replace(report, failures=list(report.failures))
        return error

    def _conclude(self) -> Report:
        report, error = self.ledger.report, self._error
        if isinstance(error, RefusalError):
            raise TransferError(str(error), report) from None
        if error is not None:
            raise self._with_report(error)
        if not report.failed:
            return report
        first = report.failures[0]
        others = f" (and {report.failed - 1:,} more failed)" if report.failed > 1 else ""
        raise TransferError(f"{first.uri}: {first.reason}{others}", report) from first.error

    # On the run's thread

    def _post(self, events: list[TransferEvent]) -> None:
        if not self._is_apart:
            self._deliver(events)
            return
        self._mail.put(events)
        while not (self.pace.stop.is_set() or self._delivered.acquire(timeout=0.05)):
            pass

    def _supervise(self, body: Callable[[], object]) -> None:
        report = self.ledger.report
        try:
            with cancelled_by(self.pace.stop):
                body()
        except BaseException as error:
            self.pace.stop.set()
            began = report.copied or report.updated or report.deleted or report.failed
            if began and isinstance(error, OSError) and error.errno != errno.ECANCELED:
                uri = str(error.filename or "")
                self.ledger.fail(uri, error, None, uri)
            else:
                self._error = error
        finally:
            self.ledger.scanning = False
            self.ledger.flush()
            self._mail.put(None)
