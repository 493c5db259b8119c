"""Carrying out the steps of a plan between one source and one target, and keeping count."""

from __future__ import annotations

import contextlib
import io
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from modfs.host import uri as uris
from modfs.host.location import Location
from modfs.plugin import Attributes, WriteOptions
from modfs.redaction import redact
from modfs.storage.spill import Spool
from modfs.transfer.control import Meter, StoppedError
from modfs.transfer.moving.mover import Mover
from modfs.transfer.route import blame_target, is_flat, is_native
from modfs.transfer.running.engine import MOST_OUTSTANDING, Run
from modfs.transfer.running.workers import attempt
from modfs.transfer.tasks import (
    Copy,
    Done,
    Fail,
    MakeDirectory,
    MakeLink,
    Moved,
    NeedsParts,
    Skip,
    Step,
    Unlock,
)

if TYPE_CHECKING:
    from modfs.transfer.records.journal import Pair
    from modfs.transfer.running.lane import Lane

_BARRIER_FILES = 100_000
_BARRIER_SECONDS = 10.0


class Job:
    """One file, or one tree."""

    def __init__(self, lane: Lane, source: Location, target: Location, *, moves: bool) -> None:
        self.lane = lane
        self.run: Run = lane.run
        self.mover: Mover = lane.mover
        self.source = source
        self.target = target
        self.source_uri = _namer(source)
        self.target_uri = _namer(target)
        self.pair: Pair | None = None
        """Where the journal keeps this job's equal files."""
        self.moved: Spool[Moved] | None = Spool() if moves else None
        self.needs_durability = moves
        self._dry_run = self.run.settings.dry_run
        self._is_durable = "durable_write" in target.mount.features
        self._has_barrier = is_native(target.mount, "sync_files")
        self._cut = len(target.prefix)
        self._unsynced: list[str] = []
        self._equal: list[tuple[str, str, str, int]] = []
        self._settles_ns = 0
        self._barrier_due = time.monotonic() + _BARRIER_SECONDS

    def carry_out(self, steps: Sequence[Step]) -> None:
        run = self.run
        copies: list[Copy] = []
        for step in steps:
            if type(step) is Copy:
                copies.append(step)
            elif type(step) is Skip:
                run.report.skipped += 1
                if run.is_observed:
                    source, target = self.source_uri(step.source_path), self.target_uri(step.path)
                    run.note("skip", source, target, step.size, step.reason)
            elif type(step) is Fail:
                self.fail(step.source_path, step.path, step.error, step.at_target)
            elif self.target.mount.low_latency or type(step) is Unlock:
                self._arranged(step, attempt(self._arrange, step, Meter(run.pace)))
            else:
                run.workers.put(self._arrange, step, self._arranged)
        if copies:
            run.files_total += len(copies)
            run.bytes_total += sum(copy.source.size for copy in copies if copy.source.size > 0)
            self.lane.send(copies, self.receive)
        run.drain(MOST_OUTSTANDING)

    def receive(self, task: Copy, result: Done | NeedsParts | Exception) -> None:
        if type(result) is NeedsParts:
            self.lane.send_large(self, task._replace(reason=result.reason, old=None))
            return
        run, source = self.run, task.source
        if type(result) is not Done:
            assert isinstance(result, Exception)
            self._failed(task, result)
            return
        action, size, reason, verified, source_version, target_version, settles_ns = result
        report = run.report
        run.files_done += 1
        run.bytes_done += size
        if size != source.size:
            run.bytes_total += size - max(source.size, 0)
        if action == "skip":
            report.skipped += 1
        else:
            report.copied += 1
            report.bytes += size
            report.unverified += not verified
        self.lane.failures_in_a_row = 0
        if self.moved is not None and action != "move":
            version = source_version if verified else None
            self._retire_later(Moved(source.path, task.path, version, source.link))
        if (
            self.pair
            and source_version
            and target_version
            and (self._is_durable or action == "skip")
        ):
            # A write does not tell the store's time, so our own clock stands in for it.
            seen_ns = (source.attributes is None and source.mtime_ns) or time.time_ns()
            self._equal.append((task.path[self._cut :], source_version, target_version, seen_ns))
            if settles_ns > self._settles_ns:
                self._settles_ns = settles_ns
        self._unsynced.append(task.path)
        if run.is_observed:
            action = action if self.moved is None else "move"
            run.note(action, self.source_uri(source.path), self.target_uri(task.path), size, reason)

    def fail(self, source_path: str, path: str, error: Exception, at_target: bool) -> None:
        """A `source_path` of "" is none."""
        if isinstance(error, StoppedError):
            return
        culprit = self.target.at(path) if at_target else self.source.at(source_path)
        source = self.source_uri(source_path) if source_path or not at_target else None
        self.run.fail(culprit.shown, culprit.explain(error), source, self.target_uri(path))

    def poll(self) -> None:
        """Keep what a kill would cost, and the lists' memory, within bounds."""
        if len(self._unsynced) >= _BARRIER_FILES or time.monotonic() > self._barrier_due:
            self.barrier()

    @staticmethod
    def barrier_for(jobs: Sequence[Job]) -> None:
        """Pass one barrier for single files that all go to one store."""
        for job in jobs[1:]:
            jobs[0]._unsynced += job._unsynced
        for job in jobs[:1]:
            job.barrier()

    def barrier(self) -> None:
        """Make what was written durable, and only then let the journal vouch for it."""
        unsynced, equal, self._unsynced, self._equal = self._unsynced, self._equal, [], []
        if self._dry_run:
            return
        if self._has_barrier and unsynced and (equal or self.needs_durability):
            if self.run.pace.stop.is_set():
                return  # It could take far longer than Ctrl-C may.
            try:
                self.target.mount.filesystem.sync_files(unsynced)
            except OSError as error:
                self.fail("", self.target.path, error, at_target=True)
                self.run.lost_writes = True
                return
        if equal and self.pair is not None:
            self.run.journal.record(self.pair, equal)
            # An edit that follows the run must not share the tick of the run's last write.
            if 0 < (remaining := self._settles_ns - time.time_ns()) < 50_000_000:
                time.sleep(remaining / 1e9)
        self._barrier_due = time.monotonic() + _BARRIER_SECONDS

    def _retire_later(self, moved: Moved) -> None:
        assert self.moved is not None
        self.moved.append(moved)
        self.run.report.sources_kept += not self._dry_run

    def _failed(self, task: Copy, error: Exception) -> None:
        run = self.run
        if run.pace.stop.is_set():
            return
        at_target = getattr(error, "at_target", False)
        self.lane.give_up_if_hopeless(error, self.target if at_target else self.source, at_target)
        run.files_done += 1
        run.bytes_total -= max(task.source.size, 0)
        self.fail(task.source.path, task.path, error, at_target)

    def _arrange(self, step: MakeDirectory | MakeLink | Unlock, meter: Meter) -> None:
        mount = self.target.mount
        if self._dry_run:
            return
        if isinstance(step, MakeLink):
            assert step.source.link is not None
            mount.filesystem.make_link(step.path, step.source.link)
            return
        if isinstance(step, MakeDirectory):
            if is_flat(mount) and is_native(mount, "write") and not is_native(mount, "mkdir"):
                # `makedirs` would look first, and mark no directory that holds anything.
                mount.native["write"](step.path, io.BytesIO(), WriteOptions(size=0, crc32=0))
            else:
                mount.filesystem.makedirs(step.path)
        if step.mode is not None:
            with contextlib.suppress(PermissionError):
                mount.filesystem.set_attributes(step.path, Attributes(mode=step.mode))

    def _arranged(self, step: Any, result: BaseException | None) -> None:
        run, is_link = self.run, isinstance(step, MakeLink)
        if result is not None:
            if not isinstance(result, Exception) or step.path == self.target.prefix:
                raise self.target.explain(result)  # Every file would fail for the same reason.
            self.fail(step.source.path if is_link else "", step.path, blame_target(result), True)
            return
        self._unsynced.append(step.path)
        if is_link:
            run.report.copied += 1
            source = self.source_uri(step.source.path)
            run.note("link", source, self.target_uri(step.path), 0, step.reason)
            if self.moved is not None:
                self._retire_later(Moved(step.source.path, step.path, None, step.source.link))
        elif isinstance(step, MakeDirectory):
            run.note("mkdir", None, self.target_uri(step.path), 0, "new")


def _namer(root: Location) -> Callable[[str], str]:
    """Give the function from a path at or below `root` to its URI, with secrets masked."""
    cut, stem = len(root.prefix), redact(uris.as_directory(root.uri))
    if uris.is_quoted(root.uri):
        return lambda path: root.at(path).shown
    shown = root.shown
    return lambda path: stem + path[cut:] if len(path) > cut else shown
