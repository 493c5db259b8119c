"""Recovering the real error. SFTP has one status for "absent" and one for nearly all else."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Iterator

from modfs.plugin import os_error
from modfs.toolkit.paths import refuse_respelling
from modfs_sftp.protocol import STATVFS, Message, RefusedError, name
from modfs_sftp.session import Session

_LONGEST_NAME = 255
_NEARLY_FULL = 2**20


def parent(file: str) -> str:
    return file.rstrip("/").rpartition("/")[0] or "/"


def ancestors(file: str) -> Iterator[str]:
    while file != "/":
        file = parent(file)
        yield file


@contextlib.contextmanager
def explained(session: Session, file: str) -> Iterator[None]:
    """Sharpen the errors that any request about `file` can meet."""
    refuse_respelling(session.software, file)
    try:
        yield
    except FileNotFoundError:
        raise _why_absent(session, file) from None
    except RefusedError as error:
        raise _why_refused(session, file, error) from None
    except EOFError:
        raise os_error(errno.EPROTO, "The server reported an end of file out of turn") from None
    except OSError as error:
        longest = max(map(len, file.encode(errors="surrogateescape").split(b"/")))
        if error.errno == errno.EINVAL and longest > _LONGEST_NAME:
            raise os_error(errno.ENAMETOOLONG) from None
        raise


def no_home_shorthand(session: Session, code: int) -> OSError:
    home = session.call(Message.REALPATH, name(".")).only_name()
    return os_error(code, f"Paths are absolute and ~ is not expanded. The home folder is {home!r}")


def _is_below_a_file(session: Session, file: str) -> bool:
    requests = [session.send(Message.STAT, name(above)) for above in ancestors(file)]
    for request in requests:
        if reply := request.attempt():
            return not reply.status().is_dir
    return False


def _why_absent(session: Session, file: str) -> OSError:
    if _is_below_a_file(session, file):
        return os_error(errno.ENOTDIR)
    if f"{file}/".startswith("/~/") and session.look("/~") is None:
        return no_home_shorthand(session, errno.ENOENT)
    return os_error(errno.ENOENT)


def _why_refused(session: Session, file: str, error: RefusedError) -> OSError:
    if _is_below_a_file(session, file):
        return os_error(errno.ENOTDIR)
    if STATVFS in session.extensions and (
        disk := session.send(STATVFS, name(parent(file))).attempt()
    ):
        _, unit, blocks, _, free, inodes, _, free_inodes, _, flags = (
            disk.uint64() for _ in range(10)
        )
        if flags & 1:
            return os_error(errno.EROFS)
        if (blocks and free * unit < _NEARLY_FULL) or (inodes and not free_inodes):
            return os_error(errno.ENOSPC)
    return os_error(errno.EIO, error.strerror)
