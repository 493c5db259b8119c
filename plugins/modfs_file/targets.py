"""Finding what a write would land on, and whether it may."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable
from stat import S_ISDIR, S_ISLNK, S_ISREG
from typing import NamedTuple, TypeVar

from modfs.plugin import SourceChangedError, UnsupportedOperationError, WriteOptions, os_error
from modfs_file.entries import is_generated, version_of
from modfs_file.mounts import is_view
from modfs_file.spelling import file_of

_MOST_LINKS = 40  # As Linux.
_MOST_RACES = 8

_Result = TypeVar("_Result")


class Target(NamedTuple):
    path: str
    file: str
    """The absolute path, after any links that are to be followed."""
    status: os.stat_result | None
    """What is there now."""
    in_place: bool = False
    """True for what cannot be replaced: a device, a pipe, a generated file, a descriptor."""
    descriptor: int | None = None
    """The open descriptor of this process that a path such as /dev/stdout names."""

    @property
    def directory(self) -> str:
        return self.file[: self.file.rindex("/") + 1]


def in_directory(file: str, create: Callable[[], _Result]) -> _Result:
    """Create a file whose directory was there when the write began.

    It held nothing that has a name, so another writer's failure may have removed it since.
    """
    for _ in range(_MOST_RACES):
        try:
            return create()
        except FileNotFoundError:
            with contextlib.suppress(FileNotFoundError, FileExistsError):
                os.makedirs(os.path.dirname(file))
    return create()


def look(file: str) -> os.stat_result | None:
    try:
        return os.lstat(file)
    except FileNotFoundError:
        return None


def resolve(path: str, follow_link: bool) -> Target:
    file = file_of(path)
    for _ in range(_MOST_LINKS):
        status = look(file)
        if status is None:
            return Target(path, file, None)
        if (descriptor := _own_descriptor(file)) is not None:
            return Target(path, file, status, True, descriptor)
        mode = status.st_mode
        if not S_ISLNK(mode):
            in_place = is_generated(file, status) if S_ISREG(mode) else not S_ISDIR(mode)
            return Target(path, file, status, in_place)
        if not follow_link and file not in ("/dev/stdout", "/dev/stderr"):
            return Target(path, file, status)
        file = os.path.join(os.path.dirname(file), os.readlink(file))
    raise os_error(errno.ELOOP)


def _own_descriptor(file: str) -> int | None:
    directory, _, name = file.rpartition("/")
    if directory.endswith("/fd") and os.path.realpath(directory) == os.path.realpath("/dev/fd"):
        return int(name) if name.isdecimal() else None
    return None


def claim(path: str, options: WriteOptions) -> Target:
    """Resolve `path`, and fail now if the write is bound to be refused."""
    target = resolve(path, options.follow_link and not options.exclusive)
    status = target.status
    if options.if_version is not None and is_view(target.file):
        raise UnsupportedOperationError("This mount cannot check a version and write in one step")
    if status is None:
        if target.file.endswith("/"):
            raise os_error(errno.EISDIR)
    elif options.exclusive:
        raise os_error(errno.EEXIST)
    elif S_ISDIR(status.st_mode):
        raise os_error(errno.EISDIR)
    elif (
        # A rename would not ask. A copy brings its own mode, and must update read-only mirrors.
        options.attributes is None
        and S_ISREG(status.st_mode)
        and not os.access(target.file, os.W_OK, effective_ids=True)
    ):
        read_only = os.statvfs(target.file).f_flag & os.ST_RDONLY
        raise os_error(errno.EROFS if read_only else errno.EACCES)
    if options.if_version is not None:
        check_version(status, options.if_version)
    return target


def check_version(status: os.stat_result | None, version: str) -> os.stat_result:
    if status is None or version_of(status) != version:
        raise SourceChangedError
    return status
