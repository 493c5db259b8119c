"""The errors for what servers answer. The words are ours: a server's may quote a signed URL."""

from __future__ import annotations

import errno
from http.client import responses

from modfs.plugin import os_error
from modfs.toolkit import curl, failures


def status_error(status: int) -> OSError:
    message = f"The server answered {status} {responses.get(status, '')}".rstrip()
    if status in (401, 403):
        message += ": credentials are missing, wrong or expired"
    # A GET has no argument that the caller could have got wrong.
    return os_error(errno.EIO, message) if status == 400 else failures.status_error(status, message)


def cut_short() -> OSError:
    return curl.Peer().interrupted()
