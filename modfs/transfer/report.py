"""What a transfer tells its caller: progress while it runs, and a report at the end."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from datetime import datetime

    from modfs.plugin import TransferEvent

MOST_FAILURES_KEPT = 1000


class Failure(NamedTuple):
    """One thing that a transfer could not do."""

    uri: str
    """With secrets masked."""
    reason: str
    error: BaseException


@dataclass(slots=True)
class Report:
    """Counts of files and links. A dry run counts what it would do."""

    copied: int = 0
    skipped: int = 0
    deleted: int = 0
    """Removed from the destination. The sources of a move are not counted."""
    failed: int = 0
    bytes: int = 0
    """The sizes of the copied files, added up."""
    unverified: int = 0
    """Copied files that only their length could vouch for."""
    whole_directories: int = 0
    """Moved by one rename, and too large to be worth counting: `copied` leaves their files out."""
    sources_kept: int = 0
    """Files that a move copied and did not remove, because it failed or was stopped."""
    failures: list[Failure] = field(default_factory=list, repr=False)
    """The first `MOST_FAILURES_KEPT`. Events tell of all."""
    updated: int = 0
    """Equal files that were given a new time or mode."""
    not_kept: dict[str, int] = field(default_factory=dict)
    """For `time`, `mode` and `extended attributes`, how many names the destination refused it."""
    bytes_reused: int = 0
    """Of `bytes`, those that the destination had already, in an old version or name."""
    backup_run: str | None = None
    """The id under which the backup folder has recorded this run, if it changed anything."""

    @property
    def bytes_sent(self) -> int:
        return self.bytes - self.bytes_reused


@dataclass(slots=True)
class Comparison:
    """What `check` found, counted in names. It is true only if the two sides are equal."""

    same: int = 0
    different: int = 0
    missing: int = 0
    """Only in the first."""
    extra: int = 0
    """Only in the second."""
    failed: int = 0
    """Could not be compared."""
    differences: list[TransferEvent] = field(default_factory=list, repr=False)
    """The first `MOST_FAILURES_KEPT` that are different, missing or extra. Events tell of all."""
    failures: list[Failure] = field(default_factory=list, repr=False)

    def __bool__(self) -> bool:
        return not (self.different or self.missing or self.extra or self.failed)


class RecordedRun(NamedTuple):
    """A run in a backup folder."""

    id: str
    started: datetime
    command: str
    sources: list[str]
    targets: list[str]
    undoes: str | None
    """For an undo, the id of the run that it took back."""
    counts: dict[str, int] | None
    """The files `added`, `replaced`, `deleted` and `failed`. None unless the run has ended."""


class Progress(NamedTuple):
    """Files to compare or copy. Those skipped at sight are only counted in `skipped`."""

    files_done: int = 0
    files_total: int = 0
    bytes_done: int = 0
    bytes_total: int = 0
    """Leaves out streams of unknown length."""
    skipped: int = 0
    deleted: int = 0
    failed: int = 0
    scanning: bool = True
    """While True, the totals may grow."""
