"""Getting bytes and names onto stable storage."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import sys
from collections.abc import Iterable, Iterator, Sequence

_FEW_FILES = 8
"""Up to so many are flushed one by one, to avoid waiting for what other programs have written."""


def flush(descriptor: int) -> None:
    if sys.platform == "darwin":
        # There, fsync leaves the bytes in the drive's cache. Network filesystems have only fsync.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def flush_path(file: str) -> None:
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except PermissionError:
        os.sync()  # What may be written but not read gives no descriptor to flush.
        return
    try:
        flush(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Pipes, and some filesystems' directories, have no cache.
            raise
    finally:
        os.close(descriptor)


def flush_names(files: Iterable[str]) -> None:
    """Flush the directories that lead to `files`, since any of them may be new."""
    parents = {os.path.dirname(file) for file in files}
    ancestors = {above for parent in parents for above in _ancestors(parent)}
    for directory in parents:
        with contextlib.suppress(FileNotFoundError):
            flush_path(directory)
    for directory in ancestors - parents:
        if os.access(directory, os.R_OK | os.W_OK):  # Otherwise we made nothing in it.
            flush_path(directory)


def _ancestors(directory: str) -> Iterator[str]:
    while not os.path.ismount(directory):
        directory = os.path.dirname(directory)
        yield directory


def sync_files(files: Sequence[str]) -> None:
    if sys.platform == "linux" and len(files) > _FEW_FILES:
        _flush_filesystems(files)
        return
    resolved = [os.path.realpath(file) for file in files]
    for file in resolved:
        # A name that was renamed away or removed lives on only in its directory.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if not os.path.islink(file):  # Still a link only if it loops.
                flush_path(file)
    flush_names([*resolved, *(file.rstrip("/") or "/" for file in files)])


def _flush_filesystems(files: Sequence[str]) -> None:
    import ctypes

    directories = {}
    for directory in {file.rpartition("/")[0] or "/" for file in files}:
        while not os.path.isdir(directory):
            directory = os.path.dirname(directory)
        directories[os.stat(directory).st_dev] = directory
    syncfs = ctypes.CDLL(None, use_errno=True).syncfs
    for directory in directories.values():
        try:
            descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        except PermissionError:
            os.sync()
            return
        try:
            if syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finally:
            os.close(descriptor)
