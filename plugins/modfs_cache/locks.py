"""Numbered locks among threads and processes, each a byte of one file.

POSIX record locks end with their process and are not inherited by `fork`. But they belong to the
whole process, and closing any descriptor of the file drops them all. So a process opens the file
once, never closes it, and settles among its own threads.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import threading
import time
from collections.abc import Iterator

from modfs.plugin import os_error
from modfs.toolkit import retry

PATIENCE_SECONDS = 30.0
"""A holder may be suspended. After so long, whoever waits does without the cache."""
_EXCLUSIVE = -1


class Waiting:
    def __init__(self) -> None:
        self._since = time.monotonic()

    def pause(self) -> bool:
        """Sleep, the longer the longer it has lasted. Say whether it is worth trying again."""
        waited = time.monotonic() - self._since
        retry.sleep(min(0.0002 + waited / 8, 0.05))
        return waited < PATIENCE_SECONDS


class Locks:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.forget()

    def forget(self) -> None:
        # A finaliser may close a reader at any moment, even in here.
        self._mutex = threading.RLock()
        self._holders: dict[int, int] = {}

    def take(self, number: int, shared: bool = False) -> bool:
        with self._mutex:
            holders = self._holders.get(number, 0)
            if holders and (holders == _EXCLUSIVE or not shared):
                return False
            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            try:
                fcntl.lockf(self.descriptor, kind | fcntl.LOCK_NB, 1, number)
            except (BlockingIOError, PermissionError):
                return False
            self._holders[number] = holders + 1 if shared else _EXCLUSIVE
            return True

    def wait_for(self, number: int, shared: bool = False) -> None:
        waiting = Waiting()
        while not self.take(number, shared):
            if not waiting.pause():
                raise os_error(errno.EBUSY, "Another process keeps the cache locked")

    def release(self, number: int) -> None:
        with self._mutex:
            holders = self._holders.pop(number, 0)
            if holders > 1:
                self._holders[number] = holders - 1
            elif holders:
                fcntl.lockf(self.descriptor, fcntl.LOCK_UN, 1, number)

    @contextlib.contextmanager
    def holding(self, number: int) -> Iterator[None]:
        self.wait_for(number)
        try:
            yield
        finally:
            self.release(number)

    @contextlib.contextmanager
    def trying(self, number: int) -> Iterator[bool]:
        is_taken = self.take(number)
        try:
            yield is_taken
        finally:
            if is_taken:
                self.release(number)


_opened: dict[tuple[int, int], Locks] = {}
_opening = threading.RLock()


def locks_at(path: str) -> Locks:
    """In a file that cannot be written, only shared locks can be taken."""
    with _opening:
        with contextlib.suppress(FileNotFoundError, KeyError):
            status = os.stat(path)
            return _opened[status.st_dev, status.st_ino]
        descriptor = open_for_update(path, os.O_CREAT)
        status = os.fstat(descriptor)
        return _opened.setdefault((status.st_dev, status.st_ino), Locks(descriptor))


def open_for_update(path: str, flags: int = 0) -> int:
    """Settle for reading where writing is not allowed."""
    try:
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW | (flags & ~os.O_WRONLY), 0o600)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)


def _after_fork() -> None:
    global _opening
    _opening = threading.RLock()
    for locks in _opened.values():
        locks.forget()


os.register_at_fork(after_in_child=_after_fork)
