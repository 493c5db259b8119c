"""Giving a file its time, mode and owner."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import time
from stat import S_ISDIR, S_ISLNK

from modfs.plugin import Attributes

_CANNOT_HOLD = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)
_ACCESS_LIST = "system.posix_acl_access"


def set_attributes(file: str, attributes: Attributes) -> None:
    """Change an existing entry, and never what a link leads to."""
    status = os.lstat(file)
    if attributes.mode is not None and not S_ISLNK(status.st_mode):
        # A directory's setgid and sticky bits are the policy of the place, not part of a copy.
        kept = status.st_mode & 0o7000 if S_ISDIR(status.st_mode) else 0
        mode = attributes.mode & 0o777 | kept
        if mode != status.st_mode & 0o7777:
            change = set_own_mode if status.st_uid == os.geteuid() else os.chmod
            change(file, mode)
    if attributes.mtime_ns is not None and attributes.mtime_ns != status.st_mtime_ns:
        os.utime(file, ns=(status.st_atime_ns, attributes.mtime_ns), follow_symlinks=False)


def apply(file: int | str, attributes: Attributes) -> None:
    """Give a file that was just written the attributes of its origin."""
    if attributes.mode is not None:
        set_own_mode(file, attributes.mode & 0o777)
    if attributes.mtime_ns is not None:
        os.utime(file, ns=(time.time_ns(), attributes.mtime_ns))


def set_own_mode(file: int | str, mode: int) -> None:
    try:
        os.chmod(file, mode)
    except OSError as error:
        if error.errno not in _CANNOT_HOLD:  # FAT and some shares have no modes.
            raise


def inherit(file: int | str, old_file: str, old: os.stat_result) -> None:
    """Give a file what the one that it replaces would have kept, had it been written in place."""
    mode = old.st_mode & 0o777
    own = os.stat(file)
    if own.st_gid != old.st_gid and not _change_owner(file, -1, old.st_gid):
        mode &= 0o707 | mode << 3  # Another group gets no more than everyone had.
    _copy_extended_attributes(file, old_file)
    set_own_mode(file, mode)
    if own.st_uid != old.st_uid:
        _change_owner(file, old.st_uid, -1)


def _change_owner(file: int | str, user: int, group: int) -> bool:
    try:
        os.chown(file, user, group)
    except OSError as error:
        if error.errno not in (*_CANNOT_HOLD, errno.EINVAL):  # EINVAL: not mapped in a container.
            raise
        return False
    return True


def _copy_extended_attributes(file: int | str, old_file: str) -> None:
    # With an access list, the group's bits are only its mask: alone they could grant more.
    if sys.platform == "linux":
        names = []
        with contextlib.suppress(OSError):
            names = os.listxattr(old_file)
            if _ACCESS_LIST not in names:
                os.removexattr(file, _ACCESS_LIST)  # The directory's default may have given one.
        for name in names:
            if name.startswith("user.") or name in (_ACCESS_LIST, "security.selinux"):
                with contextlib.suppress(OSError):
                    os.setxattr(file, name, os.getxattr(old_file, name))
