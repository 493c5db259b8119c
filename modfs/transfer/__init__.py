"""Copy, move and sync between any two schemes: `run.py` shows the stages.

Each call gives a `Report`. A file that fails does not stop the others, and `TransferError` then
carries the report. So does a `KeyboardInterrupt`, as `.report`. A transfer that cannot start,
such as one from a missing source, raises the error of its cause.

The engine is imported only when a transfer starts.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, BinaryIO, Unpack

from modfs.transfer.options import (
    URI,
    CheckOptions,
    DeleteOptions,
    Links,
    RunOptions,
    SyncOptions,
    TransferOptions,
)
from modfs.transfer.report import Comparison, Failure, Progress, RecordedRun, Report

if TYPE_CHECKING:
    import threading

    from modfs.host.host import Host
    from modfs.plugin import TransferEvent

__all__ = [
    "URI",
    "CheckOptions",
    "Comparison",
    "DeleteOptions",
    "Failure",
    "Links",
    "Progress",
    "RecordedRun",
    "Report",
    "RunOptions",
    "SyncOptions",
    "TransferOptions",
    "backup_runs",
    "check",
    "copy",
    "copy_stream",
    "delete",
    "move",
    "read_stream",
    "rename",
    "sync",
    "undo",
    "watch",
]


def copy(
    host: Host,
    sources: URI | Sequence[URI],
    dst: URI,
    recursive: bool = False,
    **options: Unpack[TransferOptions],
) -> Report:
    """Copy files, or with `recursive` directories too, whatever the destination holds.

    A `dst` that ends in `/`, or is `.` or `..`, means "into". So does an existing directory when
    the source is a file. Otherwise `dst` is the copy's own name. Several sources need "into".
    """
    from modfs.transfer import commands

    return commands.copy(host, sources, dst, options, recursive=recursive, moves=False)


def move(
    host: Host,
    sources: URI | Sequence[URI],
    dst: URI,
    recursive: bool = True,
    **options: Unpack[TransferOptions],
) -> Report:
    """As `copy`, removing each source once its copy is verified and durable."""
    from modfs.transfer import commands

    return commands.copy(host, sources, dst, options, recursive=recursive, moves=True)


def rename(host: Host, src: URI, dst: URI) -> None:
    """Give a file or directory the exact name `dst`, on any scheme. Fails as `os.replace` does."""
    from modfs.transfer import commands

    commands.rename(host, src, dst)


def sync(
    host: Host,
    src: URI,
    dst: URI,
    delete: bool = False,
    dry_run: bool = False,
    **options: Unpack[SyncOptions],
) -> Report:
    """Give `dst` the contents of `src`, copying only what differs."""
    from modfs.transfer import commands

    return commands.sync(host, src, dst, delete, {**options, "dry_run": dry_run})


def watch(
    host: Host,
    src: URI,
    dst: URI,
    delete: bool,
    stop: threading.Event,
    on_pass: Callable[[Report], object] | None = None,
    **options: Unpack[SyncOptions],
) -> Report:
    """Sync a local folder whenever it changes. Once `stop` is set, give a last pass's report."""
    from modfs.transfer.watching import loop

    return loop.watch(host, src, dst, delete, stop, on_pass, options)


def check(
    host: Host, src: URI, dst: URI, download: bool = False, **options: Unpack[CheckOptions]
) -> Comparison:
    """Compare the content of two files or trees. Files that fail are counted, and do not raise."""
    from modfs.transfer import checking

    return checking.check(host, src, dst, download, options)


def delete(
    host: Host,
    uris: URI | Sequence[URI],
    recursive: bool = False,
    missing_ok: bool = False,
    **options: Unpack[DeleteOptions],
) -> Report:
    """Remove files, or with `recursive` trees. Under a size or age filter, directories stay."""
    from modfs.transfer import deleting

    return deleting.delete(host, uris, options, recursive=recursive, missing_ok=missing_ok)


def undo(
    host: Host,
    backup_dir: URI,
    run: str | None = None,
    dry_run: bool = False,
    **options: Unpack[RunOptions],
) -> Report:
    """Take back the latest run in a backup folder, or the one whose id starts with `run`."""
    from modfs.transfer import undoing

    return undoing.undo(host, backup_dir, run, dry_run, options)


def backup_runs(host: Host, backup_dir: URI) -> list[RecordedRun]:
    """Give the runs in a backup folder, the latest last."""
    from modfs.transfer.backups.record import runs_in

    return runs_in(host.locate(backup_dir))


def copy_stream(
    host: Host,
    source: BinaryIO,
    dst: URI,
    size_hint: int | None = None,
    *,
    allow_empty: bool = False,
    headers: Mapping[str, str] | None = None,
    metadata: Mapping[str, str] | None = None,
    dry_run: bool = False,
    bwlimit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    on_event: Callable[[TransferEvent], object] | None = None,
    on_failure: Callable[[TransferEvent], object] | None = None,
) -> Report:
    """Store all that `source` gives as the file `dst`. `size_hint` lets parts suit the size."""
    from modfs.transfer import streams

    options = TransferOptions(
        allow_empty=allow_empty,
        headers=headers,
        metadata=metadata,
        dry_run=dry_run,
        bwlimit=bwlimit,
        progress=progress,
        on_event=on_event,
        on_failure=on_failure,
    )
    return streams.copy_stream(host, source, dst, size_hint, options)


def read_stream(
    host: Host,
    src: URI,
    target: BinaryIO,
    *,
    dry_run: bool = False,
    bwlimit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    on_event: Callable[[TransferEvent], object] | None = None,
    on_failure: Callable[[TransferEvent], object] | None = None,
) -> Report:
    """Write the file `src` to `target`, and raise the cause itself if that fails.

    Bytes cannot be taken back, so damage to a large file is reported after they were written.
    """
    from modfs.transfer import streams

    options = TransferOptions(
        dry_run=dry_run,
        bwlimit=bwlimit,
        progress=progress,
        on_event=on_event,
        on_failure=on_failure,
    )
    return streams.read_stream(host, src, target, options)
