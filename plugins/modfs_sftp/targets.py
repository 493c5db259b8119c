"""Finding what a write would land on, and whether it may."""

from __future__ import annotations

import errno
import posixpath
from typing import NamedTuple

from modfs.plugin import UnsupportedOperationError, WriteOptions, os_error
from modfs_sftp.diagnosis import explained
from modfs_sftp.protocol import WRITE, Message, Status, name
from modfs_sftp.session import Session

_MOST_LINKS = 40


class Target(NamedTuple):
    path: str
    file: str
    """The absolute path, after any links that are to be followed."""
    status: Status | None


def resolve(session: Session, path: str, options: WriteOptions) -> Target:
    file = "/" + path
    for _ in range(_MOST_LINKS):
        with explained(session, file):
            status = session.look(file)
        if status is None or not status.is_link or options.exclusive or not options.follow_link:
            return Target(path, file, status)
        text = session.call(Message.READLINK, name(file)).only_name()
        file = posixpath.join(posixpath.dirname(file), text)
    raise os_error(errno.ELOOP)


def claim(session: Session, path: str, options: WriteOptions) -> Target:
    """Resolve `path`, and fail now if the write is bound to be refused."""
    _, file, status = resolve(session, path, options)
    if status is not None and options.exclusive:
        raise os_error(errno.EEXIST)
    if status is None or status.is_link:
        return Target(path, file, None)
    if status.is_dir:
        raise os_error(errno.EISDIR)
    if not status.is_file:
        raise UnsupportedOperationError("Pipes and devices cannot be written over SFTP")
    # A rename would not ask. A copy brings its own mode, and must update read-only mirrors.
    if options.attributes is None and not status.mode & 0o222:
        session.send(Message.CLOSE, session.open(file, WRITE))
    return Target(path, file, status)
