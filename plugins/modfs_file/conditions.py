"""Taking a name only if it is free, or only if it holds a given version."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import time
from collections.abc import Iterator

from modfs.plugin import SourceChangedError, os_error
from modfs_file.targets import check_version, look

NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK)
LOCK_PATIENCE_SECONDS = 30


def rename_exclusively(name: str, file: str) -> None:
    try:
        os.link(name, file)
    except OSError as error:
        if error.errno not in NO_HARD_LINKS:
            raise
        with _locked(os.open(os.path.dirname(file), os.O_RDONLY | os.O_DIRECTORY)):
            if look(file) is not None:
                raise os_error(errno.EEXIST) from None
            os.rename(name, file)
    else:
        os.unlink(name)


@contextlib.contextmanager
def holding(file: str, version: str) -> Iterator[os.stat_result]:
    """Keep other conditional writers away from `file`, which must be at `version`."""
    try:
        try:
            descriptor = os.open(file, os.O_WRONLY | os.O_NONBLOCK)  # NFS locks only for writers.
        except OSError:
            descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        raise SourceChangedError from None
    with _locked(descriptor):
        check_version(os.fstat(descriptor), version)
        yield check_version(look(file), version)


@contextlib.contextmanager
def _locked(descriptor: int) -> Iterator[None]:
    """Lock `descriptor` against threads and processes alike, and close it afterwards."""
    try:
        deadline = time.monotonic() + LOCK_PATIENCE_SECONDS
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    message = "Another program keeps the file locked; try again when it is done"
                    raise os_error(errno.ETIMEDOUT, message) from None
                time.sleep(0.001)
        try:
            yield
        finally:
            # Closing would not be enough if a child was forked meanwhile.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    finally:
        os.close(descriptor)
