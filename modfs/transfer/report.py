"""What a transfer tells its caller: progress while it runs, and a report at the end."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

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

    @property
    def bytes_sent(self) -> int:
        return self.bytes - self.bytes_reused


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
