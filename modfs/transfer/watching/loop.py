"""Deciding when to run a pass, and over which names."""

from __future__ import annotations

import contextlib
import errno
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from modfs.errors import TransferError, UnsupportedOperationError, marks
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.plugin import Entry, TransferEvent, os_error
from modfs.storage import remove, walk
from modfs.transfer import commands
from modfs.transfer.filters import Filter
from modfs.transfer.lists import NameList
from modfs.transfer.options import URI
from modfs.transfer.report import Progress, Report
from modfs.transfer.route import naming
from modfs.transfer.settings import Settings, settings_from
from modfs.transfer.watching.events import happenings
from modfs.transfer.watching.snapshot import Snapshot
from modfs.transfer.watching.writers import OpenFiles

QUIET_SECONDS = 5.0
"""Deletions wait until no name has come or gone for so long."""
RESCAN_SECONDS = 30.0
"""The system does not say when it has dropped events, and a share sends none."""
_RESCAN_SHARE = 0.05
_LONGEST_RETRY_SECONDS = 30.0
_MOST_NAMES = 2000
"""For more, listing the destination is cheaper than asking for each."""
_EVERYTHING = "."


def watch(
    host: Host,
    src: URI,
    dst: URI,
    delete: bool,
    stop: threading.Event,
    on_pass: Callable[[Report], object] | None,
    options: Mapping[str, Any],
) -> Report:
    settings, source, target = settings_from(host, options), host.locate(src), host.locate(dst)
    if not source.mount.features >= {"machine_root", "no_network"} or source.mount.view:
        raise source.explain(UnsupportedOperationError("Only a local folder can be watched"))
    is_by_patterns = settings.filter is None or settings.filter.is_by_patterns
    if settings.dry_run or settings.at is not None or not is_by_patterns:
        raise ValueError("A watch takes no dry_run, at, list of files, or size or age filter")
    if not (walk.look(source) or Entry("", is_dir=True)).is_dir:
        raise source.explain(os_error(errno.ENOTDIR, "A watch needs a directory"))
    with contextlib.closing(happenings(source)) as events:
        next(events)  # Watching starts before the first look, so that nothing falls between.
        mirror = _Mirror(host, source, target, delete, settings, on_pass)
        mirror.begin()
        while not stop.is_set():
            mirror.tick(next(events))
    return mirror.end()


class _Mirror:
    def __init__(
        self,
        host: Host,
        source: Location,
        target: Location,
        delete: bool,
        settings: Settings,
        on_pass: Callable[[Report], object] | None,
    ) -> None:
        self._host = host
        self._ends = source, target
        self._deletes = delete
        self._settings = settings
        self._on_pass = on_pass
        self._snapshot = Snapshot(source, settings, keeps_links="make_link" in target.mount.native)
        self._open_files = OpenFiles(source)
        self._owed: set[str] = set()
        """The names of the passes that failed."""
        self._retry_due = self._retry_seconds = self._rescan_due = self._rescan_allowed = 0.0
        self._deletions_due: float | None = None

    def begin(self) -> None:
        """What fails at once for a lasting reason is most likely a mistake in the command."""
        self._look(None)
        try:
            self._pass({_EVERYTHING}, deletes=self._may_delete())
        except OSError as error:
            is_refusal = isinstance(error, TransferError) and not error.report.failed
            if is_refusal or not (isinstance(error, TransferError) or _is_outage(error)):
                raise
            self._note_failure(error, {_EVERYTHING}, self._deletes)

    def tick(self, told: set[str] | None) -> None:
        if self._settings.progress is not None:  # It is also how a task is cancelled.
            self._settings.progress(Progress(scanning=False))
        if told is None:
            self._rescan_due = self._rescan_allowed
        names = self._look(None if time.monotonic() >= self._rescan_due else told or set())
        ready = self._open_files.ready()
        names = {name for name in names if not self._open_files.holds_back(name)} | ready
        if self._owed and time.monotonic() >= self._retry_due:
            names, self._owed = names | self._owed, set()
        if names:
            self._attempt(names, deletes=False)
        if self._deletions_due is not None and time.monotonic() >= self._deletions_due:
            self._deletions_due = None
            self._attempt({_EVERYTHING}, deletes=True)

    def end(self) -> Report:
        """The copies come first, since a guard that refuses deletions would hold them back too."""
        self._open_files.is_last_chance = True
        if self._deletes:
            with contextlib.suppress(TransferError):
                self._pass({_EVERYTHING}, deletes=False)
        return self._pass({_EVERYTHING}, deletes=self._may_delete(), is_last=True)

    def _may_delete(self) -> bool:
        """An empty source is suspect in a sync, but a watch often starts before the first file."""
        target = self._ends[1]
        if not self._deletes or self._snapshot.has_files:
            return self._deletes
        with naming(target):
            return remove.holds_anything(target)

    def _look(self, told: set[str] | None) -> set[str]:
        started = time.monotonic()
        changes = self._snapshot.look_at(told)
        now = time.monotonic()
        if told is None:
            self._rescan_allowed = now + (now - started) / _RESCAN_SHARE
            self._rescan_due = max(now + RESCAN_SECONDS, self._rescan_allowed)
        is_postponed = changes.has_new_names and self._deletions_due is not None
        if self._deletes and (changes.has_removals or is_postponed):
            self._deletions_due = now + QUIET_SECONDS
        return changes.names

    def _attempt(self, names: set[str], *, deletes: bool) -> None:
        try:
            self._pass(names, deletes=deletes)
        except OSError as error:
            self._note_failure(error, names, deletes)
        else:
            self._retry_seconds *= bool(self._owed)

    def _pass(self, names: set[str], *, deletes: bool, is_last: bool = False) -> Report:
        settings = self._settings
        if not (is_whole := _EVERYTHING in names or "" in names or len(names) > _MOST_NAMES):
            chosen = settings.filter or Filter([], [])
            settings = settings._replace(filter=chosen.only(NameList(names, must_exist=False)))
        assert is_whole or not deletes
        report = None
        try:
            report = commands.mirror(self._host, *self._ends, deletes, settings, [self._open_files])
        except TransferError as error:
            report = error.report
            raise
        finally:
            if report is not None and self._on_pass is not None and not is_last:
                self._on_pass(report)
        if is_whole:
            self._owed = set()
        return report

    def _note_failure(self, error: OSError, names: set[str], deletes: bool) -> None:
        is_told = isinstance(error, TransferError) and error.report.failed
        if not is_told:
            uri = str(error.filename or self._ends[1].shown)
            event = TransferEvent("fail", None, uri, 0, error.strerror or str(error), error)
            for listener in filter(None, (self._settings.on_event, self._settings.on_failure)):
                listener(event)
        if isinstance(error, TransferError) and not is_told:
            return  # A guard would say the same until the source changes.
        self._retry_seconds = min(max(2 * self._retry_seconds, 1), _LONGEST_RETRY_SECONDS)
        self._retry_due = time.monotonic() + self._retry_seconds
        if deletes:
            self._deletions_due = self._retry_due + QUIET_SECONDS
        self._owed |= names


def _is_outage(error: OSError) -> bool:
    return isinstance(error, ConnectionError | TimeoutError) or marks(error).passing
