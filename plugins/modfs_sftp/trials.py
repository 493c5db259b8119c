"""Trying on a scratch file what servers that sit on a bucket get wrong.

There, each open for writing starts a new file, and bytes must come in order.
"""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Sequence

from modfs.plugin import UnsupportedOperationError
from modfs_sftp.diagnosis import explained
from modfs_sftp.names import beside
from modfs_sftp.protocol import (
    APPEND,
    CREATE,
    EXCLUSIVE,
    FSYNC,
    READ,
    WRITE,
    Message,
    name,
    string,
    uint64,
)
from modfs_sftp.reading import read_range
from modfs_sftp.session import ConnectionLostError, Server, Session


def reopens(server: Server, file: str) -> bool:
    """Say whether a file can be continued through several handles, in any order."""
    return _passes(server, "reopens", file, WRITE, offsets=(2, 1))


def require_appends(server: Server, file: str) -> None:
    try:
        appends = _passes(server, "appends", file, WRITE | APPEND | CREATE, offsets=(1,))
    except PermissionError:
        # A log may be open to all in a closed directory. Servers on buckets have no fsync.
        appends = FSYNC in server.session().extensions
    if not appends:
        message = "This server may lose a file's bytes when it is appended to: write it anew"
        raise UnsupportedOperationError(errno.ENOTSUP, message)


def _passes(server: Server, trial: str, file: str, flags: int, offsets: Sequence[int]) -> bool:
    if trial not in server.trials:
        server.trials[trial] = server.persist(lambda session: _try(session, file, flags, offsets))
    return server.trials[trial]


def _try(session: Session, file: str, flags: int, offsets: Sequence[int]) -> bool:
    scratch, content = beside(file), b"abc"[: len(offsets) + 1]

    def write(handle: bytes, at: int) -> None:
        session.call(Message.WRITE, handle, uint64(at), string(content[at : at + 1]))

    with contextlib.ExitStack() as cleanup:
        # What fails here would fail for any file, and tells nothing about the server.
        with explained(session, file):
            handle = session.open(scratch, WRITE | CREATE | EXCLUSIVE)
            cleanup.callback(lambda: session.send(Message.REMOVE, name(scratch)).attempt())
            try:
                write(handle, 0)
            finally:
                session.call(Message.CLOSE, handle)
        try:
            with contextlib.ExitStack() as handles:
                for offset in offsets:
                    handle = session.open(scratch, flags)
                    handles.callback(session.call, Message.CLOSE, handle)
                    write(handle, offset)
            # The length alone would not show a lost byte before a later one.
            with session.opened(scratch, READ) as handle:
                return read_range(session, handle, 0, len(content)) == content
        except ConnectionLostError:
            raise
        except OSError:
            return False
