"""Giving a file its time, mode and owner."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import time
from stat import S_ISDIR, S_ISLNK

from modfs.plugin import Attributes, os_error

_CANNOT_HOLD = (errno.EPERM, errno.EACCES, errno.ENOTSUP, errno.ENOSYS)
_ACCESS_LIST = "system.posix_acl_access"


def set_attributes(file: str, attributes: Attributes) -> None:
    """Change an existing entry, and never what a link leads to."""
    status = os.lstat(file)
    refused = []
    if attributes.mode is not None and not S_ISLNK(status.st_mode):
        # A directory's setgid and sticky bits are the policy of the place, not part of a copy.
        kept = status.st_mode & 0o7000 if S_ISDIR(status.st_mode) else 0
        mode = attributes.mode & 0o777 | kept
        if mode != status.st_mode & 0o7777 and not _change_mode(file, mode):
            refused.append("mode")
    if attributes.mtime_ns not in (None, status.st_mtime_ns):
        assert attributes.mtime_ns is not None
        if not _change_times(file, status.st_atime_ns, attributes.mtime_ns):
            refused.append("time")
    if refused:
        raise os_error(errno.EPERM, f"The {' and '.join(refused)} may not be changed here")


def apply(file: int | str, attributes: Attributes) -> None:
    """Give a file that was just written the attributes of its origin, as far as it takes them."""
    if attributes.mode is not None:
        _change_mode(file, attributes.mode & 0o777)
    if attributes.mtime_ns is not None:
        _change_times(file, time.time_ns(), attributes.mtime_ns)


def _change_mode(file: int | str, mode: int) -> bool:
    try:
        os.chmod(file, mode)
    except OSError as error:
        if error.errno not in _CANNOT_HOLD:  # FAT and some shares have no modes.
            raise
        return False
    return True


def _change_times(file: int | str, atime_ns: int, mtime_ns: int) -> bool:
    try:
        os.utime(file, ns=(atime_ns, mtime_ns), follow_symlinks=isinstance(file, int))
    except OSError as error:
        if error.errno not in _CANNOT_HOLD:  # As on a share that is mounted for another user.
            raise
        return False
    return True


def inherit(file: int | str, old_file: str, old: os.stat_result) -> None:
    """Give a file what the one that it replaces would have kept, had it been written in place."""
    mode = old.st_mode & 0o777
    own = os.stat(file)
    if own.st_gid != old.st_gid and not _change_owner(file, -1, old.st_gid):
        mode &= 0o707 | mode << 3  # Another group gets no more than everyone had.
    _inherit_extended_attributes(file, old_file)
    _change_mode(file, mode)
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


def _inherit_extended_attributes(file: int | str, old_file: str) -> None:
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


def copy_extended_attributes(source: str, target: str) -> None:
    if sys.platform == "darwin":
        _copy_extended_attributes_on_macos(source, target)
    elif sys.platform == "linux":
        try:
            names = os.listxattr(source, follow_symlinks=False)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOSYS):
                raise
            return
        # A label is the policy of the place, and `mv` does not insist on it either.
        lost = [n for n in names if not _copy_one(source, target, n) and n != "security.selinux"]
        if lost:
            message = f"These extended attributes could not be kept: {', '.join(map(repr, lost))}"
            raise os_error(errno.ENOTSUP, message)


def _copy_one(source: str, target: str, name: str) -> bool:
    assert sys.platform == "linux"
    try:
        value = os.getxattr(source, name, follow_symlinks=False)
        try:
            os.setxattr(target, name, value, follow_symlinks=False)
        except PermissionError:
            # Even its owner may set them only on a file that can be written.
            mode = os.lstat(target).st_mode
            if mode & 0o200:
                raise
            os.chmod(target, mode & 0o7777 | 0o200)
            try:
                os.setxattr(target, name, value)
            finally:
                os.chmod(target, mode & 0o7777)
    except FileNotFoundError:
        raise
    except OSError:
        return False
    return True


def _copy_extended_attributes_on_macos(source: str, target: str) -> None:
    import ctypes

    copyfile = ctypes.CDLL(None, use_errno=True).copyfile
    only_attributes, no_following = 1 << 2, 3 << 18  # COPYFILE_XATTR and COPYFILE_NOFOLLOW
    if copyfile(os.fsencode(source), os.fsencode(target), None, only_attributes | no_following):
        raise os_error(ctypes.get_errno(), "The extended attributes could not be kept")
