"""The errors for what servers answer. The words are ours: a server's may quote a signed URL."""

from __future__ import annotations

import errno

from modfs.plugin import os_error
from modfs.toolkit import curl, failures


def status_error(status: int) -> OSError:
    error = failures.status_error(status)
    # A GET has no argument that the caller could have got wrong.
    return os_error(errno.EIO, error.strerror) if status == 400 else error


def cut_short() -> OSError:
    return curl.Peer().interrupted()
