"""What kind of filesystem a file is on, and so how far it can be trusted."""

from __future__ import annotations

import functools
import os
import re
import sys
import time
from typing import NamedTuple

_GENERATING = ["proc", "sysfs", "cgroup", "cgroup2", "configfs", "debugfs", "securityfs", "tracefs"]
_FAT = ["exfat", "msdos", "vfat"]
_LOCAL = (
    "apfs|bcachefs|btrfs|erofs|exfat|ext2|ext3|ext4|f2fs|hfs|hfsplus|iso9660|jfs|msdos"
    "|nilfs2|ntfs3|overlay|ramfs|reiserfs|rootfs|squashfs|tmpfs|ubifs|udf|vfat|xfs|zfs"
)
_FUSE_WITH_OWN_DATA = [
    "fuseblk",
    "fuse.ceph-fuse",
    "fuse.fuse-overlayfs",
    "fuse.glusterfs",
    "fuse.juicefs",
]

_REMEMBERED_SECONDS = 5
"""A device's number goes to another mount once it is free."""


class Kind(NamedTuple):
    is_local: bool
    """Only this kernel writes to it, and it tells of a failed write before `close`."""
    is_generated: bool
    """Its files are made up as they are read."""
    is_fuse: bool
    is_view: bool
    """It may show another store, such as a bucket, which takes each file whole and in order."""
    may_lack_ctime: bool
    may_fold: bool


_known: dict[int, tuple[Kind, float]] = {}


def kind_of(file: str, device: int) -> Kind:
    known = _known.get(device)
    if known is None or known[1] < time.monotonic():
        kind = _classify(_type_of(file, device))
        known = _known[device] = kind, time.monotonic() + _REMEMBERED_SECONDS
    return known[0]


def is_view(file: str) -> bool:
    """Ask afresh, for a path that need not exist."""
    directory = nearest_directory(os.path.realpath(file))
    device = os.stat(directory).st_dev
    _known.pop(device, None)
    return kind_of(directory, device).is_view


def nearest_directory(file: str) -> str:
    while not os.path.isdir(file):
        file = os.path.dirname(file.rstrip("/")) or "/"
    return file


@functools.cache
def _classify(name: str) -> Kind:
    is_fuse, is_local = "fuse" in name, name in _LOCAL.split("|")
    return Kind(
        is_local=is_local,
        is_generated=name in _GENERATING,
        is_fuse=is_fuse,
        is_view=is_fuse and name not in _FUSE_WITH_OWN_DATA,
        may_lack_ctime=is_fuse or name in _FAT,
        may_fold=not is_local or name in (*_FAT, "apfs", "hfs", "hfsplus", "ntfs3"),
    )


def _type_of(file: str, device: int) -> str:
    if sys.platform == "darwin":
        return _type_on_macos(file)
    try:
        with open("/proc/self/mountinfo", "rb") as table:
            mounts = [line.split(b" ") for line in table]
    except OSError:
        return ""
    number = b"%d:%d" % (os.major(device), os.minor(device))
    found = [fields for fields in mounts if fields[2] == number]
    if not found:  # btrfs and overlayfs give their files numbers of their own.
        path = os.fsencode(os.path.realpath(file)) + b"/"
        above = (fields for fields in mounts if path.startswith(_mount_point(fields)))
        found = sorted(above, key=lambda fields: len(_mount_point(fields)))
    return os.fsdecode(found[-1][found[-1].index(b"-") + 1]) if found else ""


def _mount_point(fields: list[bytes]) -> bytes:
    point = re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), fields[4])
    return point.rstrip(b"/") + b"/"


def _type_on_macos(file: str) -> str:
    import ctypes

    system = ctypes.CDLL(None)
    statfs = system.statfs64 if os.uname().machine == "x86_64" else system.statfs
    answer = ctypes.create_string_buffer(4096)
    statfs(os.fsencode(nearest_directory(file)), answer)
    return answer.raw[72:88].partition(b"\0")[0].decode()  # f_fstypename
