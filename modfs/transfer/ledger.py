"""The one place that counts, makes events, and lets the journal vouch for a file."""

from __future__ import annotations

import contextlib
import errno
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from modfs.errors import marks
from modfs.plugin import TransferEvent
from modfs.storage.remove import IN_USE
from modfs.storage.spill import Spool, batched
from modfs.transfer.control import Meter, Pace
from modfs.transfer.journal.equal import EqualFiles, Equality
from modfs.transfer.model import (
    BEHIND_A_LINK,
    Copy,
    Done,
    Fail,
    FinishDirectory,
    Link,
    MakeDirectory,
    Note,
    Remove,
    Removed,
    Result,
    Retire,
    RetireDirectories,
    SkipMany,
    Task,
    Unlock,
)
from modfs.transfer.report import MOST_FAILURES_KEPT, Failure, Progress, Report
from modfs.transfer.route import Transfer
from modfs.transfer.versions import SECOND_NS, await_tick

_BARRIER_FILES = 100_000
_BARRIER_SECONDS = 10.0
"""These two keep what a kill would cost, and the lists' memory, within bounds."""
_T = TypeVar("_T")


class Ledger:
    """For one thread, except that any may ask for the progress."""

    def __init__(
        self,
        pace: Pace,
        deliver: Callable[[list[TransferEvent]], object],
        *,
        is_observed: bool,
        dry_run: bool,
    ) -> None:
        """Unless it `is_observed`, only failures are worth an event."""
        self.report = Report()
        self.scanning = True
        self.is_open_ended = False
        """Whether more bytes may come than were expected, as from a stream."""
        self.meters: list[Meter] = []
        """Of all that is under way."""
        self._pace = pace
        self._deliver = deliver
        self.is_observed = is_observed
        self._dry_run = dry_run
        self._files_total = self._files_done = self._bytes_total = self._bytes_done = 0
        self._bytes_shown = 0
        self._events: list[TransferEvent] = []

    # The whole run

    def progress(self) -> Progress:
        under_way = sum(meter.moved for meter in list(self.meters))
        moved = self._bytes_done + under_way
        if not self.is_open_ended:
            moved = min(moved, self._bytes_total)
        self._bytes_shown = max(self._bytes_shown, moved, self._bytes_done)
        report = self.report
        return Progress(
            *(self._files_done, self._files_total, self._bytes_shown, self._bytes_total),
            *(report.skipped, report.deleted, report.failed, self.scanning),
        )

    def scanning_until_the_end(self, plan: Iterable[_T], is_last: bool) -> Iterator[_T]:
        """Pass a plan on. The totals may grow until the run's last plan has ended."""
        yield from plan
        self.scanning = not is_last

    def expect(self, files: int, size: int) -> None:
        self._files_total += files
        self._bytes_total += size

    def handed_back(self) -> Iterator[list[Copy]]:
        """Take the `differing`. They stay in the totals until just before they come anew."""
        for copies in batched(self.differing.drain(), 500):
            self.expect(-len(copies), -sum(max(it.source.size, 0) for it in copies))
            yield copies

    def count(self, done: Done, expected_size: int) -> None:
        """Count a file that was expected."""
        action, size, _, verified, _, _, _, not_kept, reused = done
        report = self.report
        self._files_done += 1
        self._bytes_done += size
        if size != expected_size:
            self._bytes_total += size - max(expected_size, 0)
        if action == "skip":
            report.skipped += 1
        elif action == "update":
            report.updated += 1
        else:
            report.copied += 1
            report.bytes += size
            report.bytes_reused += reused
            report.unverified += not verified
        if not_kept:
            self._count_not_kept(not_kept)

    def count_renamed_tree(self, sizes: Sequence[int] | None) -> None:
        """`sizes` is None for a tree that is too large to be worth counting."""
        self.report.whole_directories += sizes is None
        self.report.copied += len(sizes or ())
        self.report.bytes += (size := sum(sizes or ()))
        source, target = self._transfer.source.shown, self._transfer.target.shown
        self.tell("move", source, target, size, "the whole directory")

    def tell(
        self, action: str, source: str | None, target: str | None, size: int, reason: str
    ) -> None:
        if self.is_observed:
            event = TransferEvent(action, source, target, size, reason, None, self._dry_run)
            self._events.append(event)

    def fail(self, uri: str, error: Exception, source: str | None, target: str | None) -> None:
        reason = isinstance(error, OSError) and error.strerror
        reason = str(reason or error) or type(error).__name__
        self.report.failed += 1
        if len(self.report.failures) < MOST_FAILURES_KEPT:
            self.report.failures.append(Failure(uri, reason, error))
        self._events.append(TransferEvent("fail", source, target, 0, reason, error, self._dry_run))

    def flush(self) -> None:
        """Hand over the events, and wait for them, so that a slow listener slows the run."""
        if self._events:
            events, self._events = self._events, []
            self._deliver(events)

    def _count_not_kept(self, names: Sequence[str]) -> None:
        for name in names:
            self.report.not_kept[name] = self.report.not_kept.get(name, 0) + 1

    # One transfer at a time

    def open(self, transfer: Transfer, equal_files: EqualFiles | None) -> None:
        self._transfer = transfer
        self._equal_files = equal_files
        self._moves = transfer.route.policy.moves
        self._is_durable = "durable_write" in transfer.route.target.features
        self._failed_before = self.report.failed
        self._unsynced: list[str] = []
        self._equal: list[Equality] = []
        self._settles_ns = 0
        self._barrier_due = time.monotonic() + _BARRIER_SECONDS
        self.moved: Spool[Retire] = Spool()
        """The sources of a move whose copies are in place."""
        self.differing: Spool[Copy] = Spool()
        """The copies that were handed back, under `Policy.asks_first`."""
        self.undeleted: Spool[str] = Spool()
        self.lost_writes = False
        """Whether a barrier failed, so that no copy can be trusted."""

    def close(self) -> None:
        closing = contextlib.closing
        with closing(self.moved), closing(self.differing), closing(self.undeleted):
            self.barrier()
        if self._equal_files is not None and not self._pace.stop.is_set():
            self._equal_files.record_folders()

    @property
    def is_flawless(self) -> bool:
        return self.report.failed == self._failed_before

    def note(self, steps: Sequence[Note]) -> None:
        """Take the steps that need no work."""
        names = self._transfer
        for step in steps:
            if isinstance(step, Fail):
                self._fail_name(*step)
                continue
            if isinstance(step, SkipMany):
                self.report.skipped += step.files
                continue
            self.report.skipped += 1
            if self.is_observed:
                source = None if step.source_path is None else names.source_uri(step.source_path)
                self.tell("skip", source, names.target_uri(step.path), step.size, step.reason)

    def record(self, task: Task, result: Result) -> None:
        if type(task) is Copy and type(result) is Done:
            self._record_copy(task, result)
        elif isinstance(result, Exception):
            self._record_failure(task, result)
        elif isinstance(result, Removed):
            assert isinstance(task, Remove | RetireDirectories)
            self._record_removals(task, result)
        elif isinstance(task, Retire):
            assert isinstance(result, Done)
            self.report.sources_kept -= not task.source.is_dir
            self._record_not_kept(task.path, result.not_kept)
        elif isinstance(task, Link | MakeDirectory | FinishDirectory | Unlock):
            assert isinstance(result, Done)
            self._record_arrangement(task, result)

    def tick(self) -> None:
        if len(self._unsynced) >= _BARRIER_FILES or time.monotonic() > self._barrier_due:
            self.barrier()
        self.flush()

    def barrier(self) -> None:
        """Make what was written durable, and only then let the journal vouch for it."""
        unsynced, equal, self._unsynced, self._equal = self._unsynced, self._equal, [], []
        route = self._transfer.route
        is_needed = equal or route.policy.moves or route.policy.deletes
        if unsynced and is_needed and "sync_files" in route.target.native:
            if self._pace.stop.is_set():
                return  # It could take far longer than Ctrl-C may.
            try:
                route.target.filesystem.sync_files(unsynced)
            except OSError as error:
                self._fail_name(None, self._transfer.target.path, error, at_target=True)
                self.lost_writes = True
                return
        if equal and self._equal_files is not None:
            self._equal_files.record(equal)
            # An edit that follows the run must not share the tick of the run's last write.
            await_tick(self._settles_ns)
        self._barrier_due = time.monotonic() + _BARRIER_SECONDS

    def _record_copy(self, copy: Copy, done: Done) -> None:
        source, action = copy.source, done.action
        if action == "differs":
            self.differing.append(copy._replace(old=None, reason=done.reason))
            return
        self.count(done, source.size)
        if not self._dry_run:
            self._record_written(copy, done)
            if self._moves and action != "move":
                version = done.source_version if done.verified else None
                self._retire_later(Retire(source, copy.path, version, done.target_version))
        if self.is_observed:
            reason = done.reason + f"; {done.reused:,} bytes reused" * bool(done.reused)
            reason += "".join(f"; its {name} is not kept" for name in done.not_kept)
            uris = self._transfer.source_uri(source.path), self._transfer.target_uri(copy.path)
            self.tell("move" if self._moves else action, *uris, done.size, reason)

    def _record_written(self, step: Copy | MakeDirectory, done: Done) -> None:
        self._unsynced.append(step.path)
        ours, theirs = done.source_version, done.target_version
        # A crash can take a file's bytes and leave its timestamps, but no other kind of version.
        is_safe = self._is_durable or not done.settles_ns or done.action in ("skip", "")
        if ours and theirs and is_safe and self._equal_files is not None:
            now, listed = time.time_ns(), step.source.mtime_ns or 0
            # Within the listed second, another change would not show. A write does not tell the
            # store's time, so our own clock stands in for it.
            source_seen = listed if 0 <= listed <= now - SECOND_NS else 0
            target_seen = max(now, (step.old and step.old.mtime_ns) or 0)
            name = step.path[len(self._transfer.target.prefix) :]
            self._equal.append(Equality(name, ours, theirs, source_seen, target_seen))
            self._settles_ns = max(self._settles_ns, done.settles_ns)

    def _record_arrangement(
        self, step: Link | MakeDirectory | FinishDirectory | Unlock, done: Done
    ) -> None:
        source = None
        if isinstance(step, Link):
            self.report.copied += 1
            source = self._transfer.source_uri(step.source.path)
            if not self._dry_run:
                self._unsynced.append(step.path)
                if self._moves:
                    self._retire_later(Retire(step.source, step.path, stays_a_link=True))
        elif isinstance(step, MakeDirectory) and not self._dry_run:
            self._record_written(step, done)
        self._count_not_kept(done.not_kept)
        if done.action:
            self.tell(done.action, source, self._transfer.target_uri(step.path), 0, done.reason)

    def _retire_later(self, step: Retire) -> None:
        """What was reached through a link to a directory stays, and only the link goes."""
        is_linked_tree = self._transfer.is_tree and self._transfer.root.link is not None
        if step.source.link != BEHIND_A_LINK and not is_linked_tree:
            self.moved.append(step)
            self.report.sources_kept += 1

    def _record_removals(self, step: Remove | RetireDirectories, removed: Removed) -> None:
        if isinstance(step, RetireDirectories):
            self._count_not_kept(removed.not_kept)
            for path, error in removed.errors.items():
                self._fail_name(path, step.paths[path], error, at_target=False)
            return
        for path, size in step.sizes.items():
            if (failure := removed.errors.get(path)) is None:
                self.report.deleted += step.is_counted and not path.endswith("/")
                self.tell("delete", None, self._transfer.target_uri(path), size, step.reason)
                continue
            self.undeleted.append(path)
            # Somebody else has written in the directory meanwhile.
            is_refilled = path.endswith("/") and failure.errno in IN_USE[:2]
            if step.is_counted and not is_refilled:
                self._fail_name(None, path, failure, at_target=True)

    def _record_not_kept(self, path: str, names: Sequence[str]) -> None:
        self._count_not_kept(names)
        for name in names:
            self.tell(
                "update", None, self._transfer.target_uri(path), 0, f"its {name} are not kept"
            )

    def _record_failure(self, task: Task, error: Exception) -> None:
        at_target = marks(error).side == "target"
        if isinstance(task, Copy):
            self._files_done += 1
            self._bytes_total -= max(task.source.size, 0)
        if isinstance(task, Copy | Link | Retire):
            self._fail_name(task.source.path, task.path, error, at_target)
        elif isinstance(task, MakeDirectory | FinishDirectory | Unlock):
            self._fail_name(None, task.path, error, at_target=True)

    def _fail_name(
        self, source_path: str | None, path: str, error: Exception, at_target: bool
    ) -> None:
        if self._pace.stop.is_set() and getattr(error, "errno", None) == errno.ECANCELED:
            return
        names = self._transfer
        blames_source = source_path is not None and not at_target
        culprit = names.source_at(source_path or "") if blames_source else names.target_at(path)
        source = None if source_path is None else names.source_uri(source_path)
        self.fail(culprit.shown, culprit.explain(error), source, names.target_uri(path))
