"""Describing what is on disk: entries, versions, and the tick of their timestamps."""

from __future__ import annotations

import errno
import itertools
import operator
import os
import sys
import time
from collections.abc import Iterator
from stat import S_ISDIR, S_ISLNK, S_ISREG

from modfs.plugin import UNKNOWN_SIZE, Attributes, Entry, Versions
from modfs_file.mounts import kind_of
from modfs_file.spelling import IS_UTF8, file_of, from_system

FINE_TICK_NS = 20_000_000
"""The kernel's slowest clock tick, plus the 10 ms to which exFAT rounds."""
COARSE_TICK_NS = 2_000_000_000 + FINE_TICK_NS
"""FAT counts in steps of two seconds; HFS+, ext3 and some network filesystems in steps of one."""

_CLOCK_REALTIME_COARSE = 5  # The clock with which Linux stamps files.
_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_VERSION = "%x-%x-%x-%x"
_VERSION_FIELDS = operator.attrgetter("st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
_NAME = operator.attrgetter("name")
_CHILDREN_AT_ONCE = 2000
_new = tuple.__new__  # Twice as fast as a named tuple's constructor, and every listed file pays.


def version_of(status: os.stat_result) -> str:
    return _VERSION % _VERSION_FIELDS(status)


def is_in_tick(entry: Entry) -> bool:
    """Say whether the kernel's clock has yet to pass the file's last change."""
    if sys.platform != "linux":
        return False
    changed = entry.settles_ns - FINE_TICK_NS
    return 0 <= changed - time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) <= FINE_TICK_NS


def wait_out_tick(entry: Entry) -> None:
    """Wait the few milliseconds after which any further edit must show in the version."""
    while is_in_tick(entry):
        time.sleep(0.001)


def is_generated(file: str, status: os.stat_result) -> bool:
    """Say whether a regular file is made up as it is read, like those in /proc and /sys."""
    # Only the type tells: sparse files and FUSE mounts report no blocks either.
    return not status.st_blocks and kind_of(file, status.st_dev).is_generated


def describe(path: str, status: os.stat_result, link: str | None = None) -> Entry:
    mode = status.st_mode
    mtime_ns = status.st_mtime_ns
    attributes = _new(Attributes, (mtime_ns, mode & 0o777, (), ()))
    if S_ISREG(mode) and (status.st_blocks or not is_generated(file_of(path), status)):
        size, changed = status.st_size, status.st_ctime_ns
        version: str | None = _VERSION % (size, mtime_ns, changed, status.st_ino)
        if changed == mtime_ns and kind_of(file_of(path), status.st_dev).may_lack_ctime:
            version = None  # An edit whose time was put back would leave no trace.
        settles = changed + (FINE_TICK_NS if changed % 1_000_000_000 else COARSE_TICK_NS)
        inode = f"{status.st_dev:x}-{status.st_ino:x}" if status.st_nlink > 1 else None
        return _new(
            Entry,
            (path, size, mtime_ns, False, version, attributes, (), link, False, settles, inode, ()),
        )
    if S_ISDIR(mode):
        return Entry(path, 0, mtime_ns, True, None, attributes, (), link)
    return Entry(path, UNKNOWN_SIZE, mtime_ns, False, None, attributes, (), link, not S_ISREG(mode))


def stat(path: str) -> Entry:
    status = os.lstat(file_of(path))
    if S_ISLNK(status.st_mode):
        return _describe_link(path, status, _LEADS_NOWHERE)
    return describe(path, status)


def list_dir(prefix: str) -> Iterator[Entry]:
    # Through a descriptor, the kernel looks up one name for each entry instead of a whole path.
    directory = os.open(file_of(prefix), os.O_RDONLY | os.O_DIRECTORY)
    try:
        # A scan of the descriptor rewinds it when closed, even in a forked child that shares it.
        with os.scandir(file_of(prefix)) as children:
            for child in children:
                name = child.name
                path = prefix + (name if IS_UTF8 else from_system(name))
                try:
                    status = os.lstat(name, dir_fd=directory)
                    if S_ISLNK(status.st_mode):
                        # A link into a closed directory is itself in plain view.
                        entry = _describe_link(path, status, (*_LEADS_NOWHERE, errno.EACCES))
                    else:
                        entry = describe(path, status)
                except FileNotFoundError:
                    continue
                yield entry
    finally:
        os.close(directory)


def list_versions(prefix: str) -> Iterator[Versions]:
    """All loops here run in C: an unchanged sync does little else."""
    directory = os.open(file_of(prefix), os.O_RDONLY | os.O_DIRECTORY)
    try:
        kind = kind_of(file_of(prefix), os.fstat(directory).st_dev)
        is_plain = IS_UTF8 and not (kind.may_lack_ctime or kind.is_generated)
        with os.scandir(directory) as children:
            while chunk := list(itertools.islice(children, _CHILDREN_AT_ONCE)):
                files = (
                    [it for it in chunk if it.is_file(follow_symlinks=False)] if is_plain else []
                )
                versions = map(_VERSION.__mod__, map(_VERSION_FIELDS, map(os.DirEntry.stat, files)))
                rest = () if len(files) == len(chunk) else set(chunk).difference(files)
                others = [stat(prefix + from_system(child.name)) for child in rest]
                yield Versions(list(map(_NAME, files)), list(versions), others)
    finally:
        os.close(directory)


def lasting_version(version: str) -> str:
    """Leave out the ctime."""
    size_and_time, _, inode = version.rsplit("-", 2)
    return f"{size_and_time}-{inode}"


def _describe_link(path: str, own: os.stat_result, dead_ends: tuple[int, ...]) -> Entry:
    text = from_system(os.readlink(file_of(path)))
    try:
        return describe(path, os.stat(file_of(path)), text)
    except OSError as error:
        if error.errno not in dead_ends:
            raise
    return Entry(path, 0, own.st_mtime_ns, link=text, special=True)
