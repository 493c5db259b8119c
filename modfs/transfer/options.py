"""What a caller can ask of a transfer."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

from modfs.host.uri import URILike
from modfs.plugin import TransferEvent
from modfs.storage.finding import LimitOptions
from modfs.transfer.report import Progress

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from datetime import datetime

URI: TypeAlias = URILike
Links: TypeAlias = Literal["keep", "follow", "skip"]


class RunOptions(TypedDict, total=False):
    """The keyword options of every run. None stands for the default."""

    jobs: int | None
    """How many files and parts to move at once. The default suits the stores."""
    bwlimit: float | None
    """Bytes per second, for the whole transfer."""
    progress: Callable[[Progress], object] | None
    """Called up to ten times a second and once at the end, in the calling thread."""
    on_event: Callable[[TransferEvent], object] | None
    """Called for each action, in the calling thread."""
    on_failure: Callable[[TransferEvent], object] | None
    """As `on_event`, for failures alone, which spares the cost of the other events."""


class CheckOptions(RunOptions, LimitOptions, total=False):
    """Those that choose the files."""

    exclude: str | Sequence[str] | None
    """Patterns in gitignore's syntax, relative to the source."""
    include: str | Sequence[str] | None
    """Patterns that take back exclusions. With no exclusion, only what they match is copied."""
    exclude_from: URI | Sequence[URI] | None
    """Files of patterns to exclude."""
    files: Iterable[str | os.PathLike[str]] | None
    """Take only these names, relative to the source, without listing the rest."""
    files_from: URI | None
    """A file of such names, each on a line or ended by NUL."""
    links: Links | None
    """What to do with symbolic links in the source. The default is `keep`."""
    at: datetime | float | None
    """Read a versioned source as it was at this time, or these seconds since 1970."""


class SyncOptions(CheckOptions, total=False):
    """The keyword options of `sync`."""

    max_delete: int | None
    """Delete nothing, and fail, if more files than this would go. It replaces the usual guard."""
    allow_empty: bool
    """Let a source that is empty, or nearly so, empty the destination."""
    quick: bool
    """Take files of equal size and time to be equal."""
    no_clobber: bool
    """Leave every file that the destination has as it is."""
    backup_dir: URI | None
    """Where to keep what is replaced or deleted, with the record that `undo` needs."""
    headers: Mapping[str, str] | None
    """Such as `Cache-Control`, for each copy. A sync also puts them on files that are equal."""
    metadata: Mapping[str, str] | None
    """The user's own pairs, likewise. Both are added to what a source has."""
    executor: Executor | None
    """Whose workers move the bytes. It is not shut down."""


class DeleteOptions(RunOptions, LimitOptions, total=False):
    """The keyword options of `delete`."""

    backup_dir: URI | None
    dry_run: bool


class TransferOptions(SyncOptions, total=False):
    """The keyword options of `copy` and `move`."""

    dry_run: bool
    """Report what would be done, and change nothing."""
