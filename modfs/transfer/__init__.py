"""Copy, move and sync between any two schemes: `run.py` shows the stages.

Each call gives a `Report`. A file that fails does not stop the others, and `TransferError` then
carries the report. So does a `KeyboardInterrupt`, as `.report`. A transfer that cannot start,
such as one from a missing source, raises the error of its cause.

The engine is imported only when a transfer starts.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, BinaryIO, Unpack

from modfs.transfer.options import URI, Links, SyncOptions, TransferOptions
from modfs.transfer.report import Failure, Progress, Report

if TYPE_CHECKING:
    from modfs.host.host import Host
    from modfs.plugin import TransferEvent

__all__ = [
    "URI",
    "Failure",
    "Links",
    "Progress",
    "Report",
    "SyncOptions",
    "TransferOptions",
    "copy",
    "copy_stream",
    "move",
    "read_stream",
    "rename",
    "sync",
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
