"""What `ls --versions` prints."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Iterator
from typing import TYPE_CHECKING

from modfs.cli.text import human_size, local_time, quoted, utc_time
from modfs.errors import os_error

if TYPE_CHECKING:
    from modfs.filesystem import ModularFileSystem
    from modfs.plugin import Revision


def revisions_at(fs: ModularFileSystem, uri: str, recursive: bool) -> Iterator[Revision]:
    """Give those of a file and of a directory: a name may have been both."""
    is_known = not fs.host.locate(uri).path
    with contextlib.suppress(FileNotFoundError, IsADirectoryError):
        yield from fs.history(uri)
        is_known = True
    for revision in fs.scan_history(uri, recursive):
        is_known = True
        yield revision
    if not (is_known or fs.isdir(uri)):
        raise fs.host.locate(uri).explain(os_error(errno.ENOENT))


def revision_record(revision: Revision) -> dict[str, object]:
    is_dir = revision.is_folder
    return {
        "path": revision.path.removesuffix("/"),
        "size": revision.size,
        "mtime": None if is_dir else utc_time(revision.mtime_ns),
        "is_dir": is_dir,
        "version_id": revision.version_id or None,
        "deleted": revision.deleted,
        "is_latest": revision.is_latest,
    }


def revision_line(revision: Revision, name: str, human: bool) -> str:
    """The time is rounded up, so that `--at` with it finds this very version."""
    width = 10 if human else 13
    if revision.is_folder:
        return f"{'-':>{width}}  {'-':<23}  {'-':<36}  {quoted(name)}"
    size = "deleted" if revision.deleted else human_size(revision.size) if human else revision.size
    milliseconds = -(-revision.mtime_ns // 10**6)
    time = f"{local_time(milliseconds * 10**6)}.{milliseconds % 1000:03}"
    return f"{size:>{width}}  {time}  {quoted(revision.version_id):<36}  {quoted(name)}"
