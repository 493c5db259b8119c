"""The cache's folder, and the bound on its size. Format 1 is `DIR/v1-UID/`, which holds:

locks                       the locks, and in its first 16 bytes the room that is in use
files/PLACE-VERSION.data    a file's blocks, each at its own offset
files/PLACE-VERSION.index   see `copies`. Its time is that of the last use.
changes                     see `changes`
files/RECORD.json           for `max_age`: the entry that the store last gave, and when
lent/RANDOM/                the names that `local_path` gives out, while their lock is held
"""

from __future__ import annotations

import contextlib
import errno
import functools
import mmap
import os
import shutil
import stat
import struct
import time
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from modfs.plugin import os_error
from modfs_cache.locks import Locks, locks_at

FORMAT = 1
PAGE = 4096
SLOTS = 2**26
"""The locks of each name. The first says that it is in use."""
_LEDGER = 0
_COUNT = struct.Struct("<qq")
"""A number and its complement, so that damage shows."""
_MOST_HEADROOM = 2**30
_REST_SECONDS = 1.0


class Stored(NamedTuple):
    used_ns: int
    name: str
    room: int
    inode: int


def first_lock(name: str) -> int:
    spread = zlib.crc32(name.encode()) << 4 | zlib.adler32(name.encode()) % 16
    return (spread + 1) * SLOTS


class Folder:
    def __init__(self, directory: str, size: int | None) -> None:
        self._directory = directory
        self.path = os.path.join(directory, f"v{FORMAT}-{os.geteuid()}")
        self._size = size
        self._full_until = 0.0

    def file(self, name: str, kind: str) -> str:
        return f"{self.path}/files/{name}.{kind}"

    def enter(self) -> Locks:
        """Make the folder, or see that it is still this user's alone."""
        if not os.path.isdir(f"{self.path}/files"):
            for path in (self._directory, self.path):
                os.makedirs(path, 0o700, exist_ok=True)
            self._require_private()
            os.makedirs(f"{self.path}/files", 0o700, exist_ok=True)
        self._require_private()
        return locks_at(f"{self.path}/locks")

    def _require_private(self) -> None:
        status = os.lstat(self.path)
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            raise PermissionError(errno.EACCES, "It is not a folder of this user's", self.path)
        if status.st_mode & 0o077:
            os.chmod(self.path, 0o700)

    def limit(self) -> int:
        disk = os.statvfs(self.path)
        return self._size or disk.f_blocks * disk.f_frsize // 10

    @contextlib.contextmanager
    def room(self, locks: Locks, wanted: int, may_evict: bool = True) -> Iterator[None]:
        """Count bytes before they are written. A kill leaves the count too high, until a survey."""
        wanted = -(-wanted // PAGE) * PAGE
        with locks.holding(_LEDGER):
            used, check = _COUNT.unpack(os.pread(locks.descriptor, 16, 0).ljust(16, b"\0"))
            if check != ~used or (wanted and used + wanted > self._allowance(used)):
                used = self._make_room(locks, wanted, may_evict)
            _record(locks, used + wanted)
            yield

    def _allowance(self, used: int) -> int:
        """Whatever `size` says, others keep some of the disk."""
        disk = os.statvfs(self.path)
        headroom = min(disk.f_blocks * disk.f_frsize // 20, _MOST_HEADROOM)
        return min(self.limit(), used + disk.f_bavail * disk.f_frsize - headroom)

    def _make_room(self, locks: Locks, wanted: int, may_evict: bool) -> int:
        if time.monotonic() >= self._full_until:
            stored = self.survey()
            used = sum(it.room for it in stored)
            allowance = self._allowance(used)
            if may_evict and wanted <= allowance < used + wanted:
                # A tenth at a time, or each new file would cost a survey.
                used = self._evict(locks, stored, min(allowance - wanted, allowance * 9 // 10))
            _record(locks, used)
            if used + wanted <= allowance:
                return used
            self._full_until = time.monotonic() + _REST_SECONDS * may_evict
        raise os_error(errno.ENOSPC, "The cache has no room")

    def survey(self) -> list[Stored]:
        """Give all that takes room, the least recently used first."""
        found: dict[str, Stored] = {}
        with os.scandir(f"{self.path}/files") as files:
            for file in files:
                with contextlib.suppress(FileNotFoundError):
                    name, _, kind = file.name.partition(".")
                    status = file.stat(follow_symlinks=False)
                    used_ns, _, room, inode = found.get(name) or (0, name, 0, 0)
                    if kind == "data":
                        inode = status.st_ino if status.st_nlink > 1 else 0
                    else:
                        used_ns = status.st_mtime_ns
                    found[name] = Stored(used_ns, name, room + status.st_blocks * 512, inode)
        return sorted(found.values())

    def clear(self) -> None:
        """Remove all that is not in use."""
        locks = self.enter()
        with locks.holding(_LEDGER):
            _record(locks, self._evict(locks, self.survey(), -1))

    def _evict(self, locks: Locks, stored: list[Stored], target: int) -> int:
        self.sweep(locks)
        lent = self._lent_inodes() if any(it.inode for it in stored) else set()
        used = sum(it.room for it in stored)
        for _, name, room, inode in stored:
            if used <= target:
                break
            with locks.trying(first_lock(name)) as is_idle:
                if is_idle and inode not in lent:
                    self.remove(name)
                    used -= room
        return used

    def remove(self, name: str) -> None:
        for kind in ("index", "data", "json"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.file(name, kind))

    def sweep(self, locks: Locks) -> None:
        """Remove what killed processes had borrowed."""
        with contextlib.suppress(FileNotFoundError):
            for name in os.listdir(f"{self.path}/lent"):
                with locks.trying(first_lock(name)) as is_abandoned:
                    if is_abandoned:
                        shutil.rmtree(f"{self.path}/lent/{name}", ignore_errors=True)

    def _lent_inodes(self) -> set[int]:
        inodes = set()
        for folder, _, names in os.walk(f"{self.path}/lent"):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    inodes.add(os.lstat(f"{folder}/{name}").st_ino)
        return inodes


@functools.cache
def times_show_changes(folder: str) -> bool:
    """Try a store to a mapped page, which moves no time on tmpfs."""
    probe = f"{folder}/probe-{os.urandom(8).hex()}"
    with contextlib.suppress(OSError), open(probe, "x+b", buffering=0) as file:
        os.unlink(probe)
        file.write(b"0")
        os.utime(file.fileno(), ns=(0, 0))
        with mmap.mmap(file.fileno(), 1) as page:
            page[0] += 1
        return os.fstat(file.fileno()).st_mtime_ns != 0
    return False


def _record(locks: Locks, used: int) -> None:
    os.pwrite(locks.descriptor, _COUNT.pack(used, ~used), 0)
