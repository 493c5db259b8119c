"""Asking Linux who else has a file open. It grants a lease only if nobody is in the way."""

from __future__ import annotations

import fcntl
import os
import signal
import sys
from stat import S_ISREG

from modfs_file.mounts import kind_of


def is_being_written(file: str) -> bool | None:
    if sys.platform != "linux":
        return None
    try:
        # Looked at first, since opening wakes a pipe's writer and costs a mount a request.
        status = os.stat(file)
        if not S_ISREG(status.st_mode) or not kind_of(file, status.st_dev).is_local:
            return None
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError:
        return None
    try:
        return has_writer(descriptor)
    finally:
        os.close(descriptor)


def has_writer(descriptor: int) -> bool | None:
    """For a regular file on a local disk, open for reading."""
    return _is_refused(descriptor, fcntl.F_RDLCK)


def is_open_elsewhere(descriptor: int) -> bool | None:
    """Say whether anyone else has the file open or mapped, even only for reading."""
    return _is_refused(descriptor, fcntl.F_WRLCK)


def _is_refused(descriptor: int, lease: int) -> bool | None:
    if sys.platform != "linux":
        return None
    try:
        # Whoever opens the file meanwhile has us signalled, and SIGIO would end the process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, lease)
        # Closing would not be enough if another thread has forked meanwhile.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
