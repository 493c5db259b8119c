"""Bringing files and their names to the server's stable storage."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Sequence

from modfs_sftp.diagnosis import ancestors
from modfs_sftp.protocol import FSYNC, READ, WRITE, Message, changes, name, string, uint32
from modfs_sftp.session import Session

_OPEN_AT_ONCE = 64


def flush_names(session: Session, files: Iterable[str]) -> None:
    """Flush every directory above `files`, since any of them may be new."""
    directories = sorted({above for file in files for above in ancestors(file)})
    _flush(session, directories, are_files=False)


def flush_files(session: Session, files: Sequence[str]) -> None:
    requests = [(file, session.send(Message.LSTAT, name(file))) for file in files]
    regular, directories = [], []
    for file, request in requests:
        try:
            status = request.result().status()
        except FileNotFoundError:
            continue  # Only its removal is left to flush.
        if status.is_file:
            regular.append(file)
        elif status.is_dir:
            directories.append(file)
    _flush(session, regular, are_files=True)
    _flush(session, directories, are_files=False)
    flush_names(session, files)


def _flush(session: Session, paths: Sequence[str], *, are_files: bool) -> None:
    for start in range(0, len(paths), _OPEN_AT_ONCE):
        openings = [
            (path, session.send(Message.OPEN, name(path), uint32(READ), changes()))
            for path in paths[start : start + _OPEN_AT_ONCE]
        ]
        flushes, unreadable = [], []
        for path, opening in openings:
            if reply := opening.attempt():
                handle = string(reply.string())
                flushes.append(session.send(FSYNC, handle))
                session.send(Message.CLOSE, handle)
            else:
                unreadable.append(path)
        for flush in flushes:
            try:
                flush.result()
            except OSError as error:
                # Some filesystems have nothing to flush for a directory, and say so.
                if are_files or error.errno not in (errno.EINVAL, errno.ENOTSUP):
                    raise
        for path in unreadable if are_files else ():
            with session.opened(path, WRITE) as handle:
                session.call(FSYNC, handle)
