"""Creating, moving and removing names, with the errors that the system calls would give."""

from __future__ import annotations

import errno

from modfs.plugin import (
    Attributes,
    DeclinedError,
    UnsupportedOperationError,
    os_error,
    temporary_name,
)
from modfs_sftp.diagnosis import explained, no_home_shorthand, parent
from modfs_sftp.entries import list_dir
from modfs_sftp.protocol import HARDLINK, POSIX_RENAME, Message, RefusedError, changes, name
from modfs_sftp.session import Session, unrepeatable


def beside(file: str, write_id: str | None = None) -> str:
    return f"{parent(file).rstrip('/')}/{temporary_name(write_id)}"


def mkdir(session: Session, directory: str) -> None:
    if directory == "/~" and session.look(directory) is None:
        raise no_home_shorthand(session, errno.EINVAL)
    with unrepeatable(), explained(session, directory):
        try:
            session.call(Message.MKDIR, name(directory), changes())
        except (RefusedError, PermissionError):
            if session.look(directory):
                raise os_error(errno.EEXIST) from None
            raise


def rmdir(session: Session, directory: str) -> None:
    with unrepeatable(), explained(session, directory + "/."):
        # Some servers would remove a file too.
        if (status := session.look(directory)) and not status.is_dir:
            raise os_error(errno.ENOTDIR)
        try:
            session.call(Message.RMDIR, name(directory))
        except RefusedError:
            _refuse_if_filled(session, directory)
            raise


def delete(session: Session, file: str) -> None:
    with explained(session, file):
        try:
            session.call(Message.REMOVE, name(file))
        except (RefusedError, PermissionError):
            if (status := session.look(file)) and status.is_dir:
                raise os_error(errno.EISDIR) from None
            raise


def rename(session: Session, source: str, target: str) -> None:
    with unrepeatable():
        with explained(session, source):
            moved = session.call(Message.LSTAT, name(source)).status()
        # A server on top of an object store would move the files one by one.
        if moved.is_dir and target.startswith(source + "/"):
            raise os_error(errno.EINVAL, "A directory cannot move into itself")
        with explained(session, target):
            replaced = session.look(target)
            if replaced and moved.is_dir != replaced.is_dir:
                raise os_error(errno.ENOTDIR if moved.is_dir else errno.EISDIR)
            try:
                replace(session, source, target)
            except RefusedError:
                if replaced and replaced.is_dir:
                    _refuse_if_filled(session, target)
                # Most often the two are on different disks, which the status does not tell.
                raise DeclinedError from None


def replace(session: Session, source: str, target: str) -> None:
    if POSIX_RENAME in session.extensions:
        session.call(POSIX_RENAME, name(source), name(target))
        return
    try:
        session.call(Message.RENAME, name(source), name(target))
    except RefusedError:
        status = session.look(target)
        if status is None:
            raise
        if source != target:
            _replace_in_steps(session, source, target, status.is_dir)


def link_exclusively(session: Session, source: str, target: str) -> None:
    try:
        session.call(HARDLINK, name(source), name(target))
    except (RefusedError, PermissionError, UnsupportedOperationError) as error:
        if session.look(target):
            raise os_error(errno.EEXIST) from None
        if isinstance(error, RefusedError):
            raise
        message = "Exclusive creation needs hard links, which the server refuses here"
        raise UnsupportedOperationError(message) from None
    session.send(Message.REMOVE, name(source)).attempt()


def read_link(session: Session, file: str) -> str | None:
    with explained(session, file):
        if not session.call(Message.LSTAT, name(file)).status().is_link:
            return None
        return session.call(Message.READLINK, name(file)).only_name()


def make_link(session: Session, file: str, text: str) -> None:
    staged = beside(file)
    with explained(session, file):
        if (status := session.look(file)) and status.is_dir:
            raise os_error(errno.EISDIR)
        # OpenSSH takes these two in the reverse of the draft's order, and other servers follow it.
        try:
            session.call(Message.SYMLINK, name(text), name(staged))
        except UnsupportedOperationError:
            raise UnsupportedOperationError("This server takes no symbolic links") from None
        try:
            replace(session, staged, file)
        except BaseException:
            session.send(Message.REMOVE, name(staged))
            raise


def set_attributes(session: Session, file: str, attributes: Attributes) -> None:
    with explained(session, file):
        wanted = changes(mode=attributes.mode, mtime=seconds(attributes))
        try:
            session.call(Message.SETSTAT, name(file), wanted)
        except (UnsupportedOperationError, RefusedError):
            raise os_error(errno.EPERM, "The server refuses to set the time or mode") from None


def seconds(attributes: Attributes | None) -> int | None:
    if attributes is None or attributes.mtime_ns is None:
        return None
    return min(max(attributes.mtime_ns // 10**9, 0), 2**32 - 1)


def _replace_in_steps(session: Session, source: str, target: str, is_dir: bool) -> None:
    """Plain SFTP renames onto nothing, so the old file steps aside until the new one is there."""
    if is_dir:
        _refuse_if_filled(session, target)
    aside = beside(target)
    session.call(Message.RENAME, name(target), name(aside))
    try:
        session.call(Message.RENAME, name(source), name(target))
    except BaseException:
        session.call(Message.RENAME, name(aside), name(target))
        raise
    session.send(Message.RMDIR if is_dir else Message.REMOVE, name(aside)).attempt()


def _refuse_if_filled(session: Session, directory: str) -> None:
    for _ in list_dir(session, directory[1:] + "/" if directory != "/" else ""):
        raise os_error(errno.ENOTEMPTY)
