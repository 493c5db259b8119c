"""Getting bytes and names onto stable storage."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import sys
from collections.abc import Iterable, Iterator, Sequence

from modfs_file.mounts import kind_of, nearest_directory

_FEW_FILES = 8
"""Up to so many are flushed one by one, to avoid waiting for what other programs have written."""


def flush(descriptor: int, *, through_drive: bool = True) -> None:
    if sys.platform == "darwin" and through_drive:
        # There, fsync leaves the bytes in the drive's cache. Network filesystems have only fsync.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def flush_path(file: str, *, through_drive: bool = True) -> None:
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except PermissionError:
        os.sync()  # What may be written but not read gives no descriptor to flush.
        return
    try:
        flush(descriptor, through_drive=through_drive)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Pipes, and some filesystems' directories, have no cache.
            raise
    finally:
        os.close(descriptor)


def flush_names(files: Iterable[str], contents: Iterable[str] = ()) -> None:
    """Flush `contents`, and the directories that lead to `files`, since any of them may be new."""
    parents = {os.path.dirname(file) for file in files}
    ancestors = {above for parent in parents for above in _ancestors(parent)} - parents
    # Without the right to write in an ancestor, we made nothing in it.
    ours = (above for above in ancestors if os.access(above, os.R_OK | os.W_OK))
    devices: dict[int, str] = {}
    for path in (*contents, *parents, *ours):
        # A name that was renamed away or removed lives on only in its directory.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            flush_path(path, through_drive=False)
            if sys.platform == "darwin":
                devices[os.stat(path).st_dev] = path
    for path in devices.values():  # This empties the drive's whole cache, which takes long.
        flush_path(path)


def _ancestors(directory: str) -> Iterator[str]:
    while not os.path.ismount(directory):
        directory = os.path.dirname(directory)
        yield directory


def sync_files(files: Sequence[str]) -> None:
    if sys.platform == "linux" and len(files) > _FEW_FILES:
        files = _flush_filesystems(files)
    resolved = [os.path.realpath(file) for file in files]
    contents = [file for file in resolved if not os.path.islink(file)]  # Such a link loops.
    flush_names([*resolved, *(file.rstrip("/") or "/" for file in files)], contents)


def _flush_filesystems(files: Sequence[str]) -> list[str]:
    """Flush each filesystem as a whole, and give the files on those that would ignore it."""
    import ctypes

    directories, on_fuse = {}, set()
    for parent in {file.rpartition("/")[0] for file in files}:
        directory = nearest_directory(parent)
        device = os.stat(directory).st_dev
        if kind_of(directory, device).is_fuse:  # The kernel passes on only `fsync`.
            on_fuse.add(parent)
        else:
            directories[device] = directory
    syncfs = ctypes.CDLL(None, use_errno=True).syncfs
    for directory in directories.values():
        try:
            descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        except PermissionError:
            os.sync()
            break
        try:
            if syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finally:
            os.close(descriptor)
    return [file for file in files if file.rpartition("/")[0] in on_fuse] if on_fuse else []
