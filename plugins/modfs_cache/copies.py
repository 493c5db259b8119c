"""The blocks that the cache holds of one version of a file.

The index has a seal (16 bytes), a label for people (to byte 1024), and then an XXH3 hash of each
block (8 bytes, or zeros). A block counts only if it matches, so no order of writes matters.

Hashing would make warm reads half as fast. So a copy that was found whole is sealed with its
file's times, which any change moves, and with the machine's boot, since a power cut moves none.
On a filesystem whose times can miss a change, each read checks its blocks all the same.
"""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterator

from xxhash import xxh3_64_digest, xxh3_128_digest

from modfs_cache.folder import PAGE, SLOTS, Folder, first_lock, times_show_changes
from modfs_cache.locks import open_for_update

BLOCK = 256 * 2**10
_SEAL = 16
_TABLE = 1024
_HASH = 8
_ABSENT = bytes(_HASH)
_LONGEST_TICK_NS = 2 * 10**9


class Copy:
    """While it is open, it is not evicted. Any call may raise the disk's `OSError`."""

    def __init__(self, folder: Folder, name: str, size: int, label: str | None) -> None:
        """Without a `label`, only one that exists is opened."""
        self._folder, self.name, self.size = folder, name, size
        self.count = -(-size // BLOCK)
        self.locks, self._lock = folder.enter(), first_lock(name)
        self._sealed_at: tuple[int, ...] | None = None
        self._first_absent = 0
        self._trusts_times = times_show_changes(folder.path)
        self._closing = contextlib.ExitStack()
        self.fits = size + self.count * _HASH + 2 * PAGE <= folder.limit()
        """One that can never be whole takes only the room that is free."""
        try:
            self.locks.wait_for(self._lock, shared=True)
            self._closing.callback(self.locks.release, self._lock)
            if not self._open():
                if label is None:
                    raise FileNotFoundError(name)
                self._create(label)
        except BaseException:
            self._closing.close()
            raise

    def _open(self) -> bool:
        with contextlib.ExitStack() as opened, contextlib.suppress(FileNotFoundError):
            self._index = open_for_update(self._folder.file(self.name, "index"))
            opened.callback(os.close, self._index)
            self._data = open_for_update(self._folder.file(self.name, "data"))
            opened.callback(os.close, self._data)
            if os.fstat(self._data).st_size == self.size:
                self._closing.enter_context(opened.pop_all())
                return True
        return False

    def _create(self, label: str) -> None:
        with self._folder.room(self.locks, _TABLE + self.count * _HASH, self.fits):
            if self._open():
                return
            self._folder.remove(self.name)
            with open(self._folder.file(self.name, "data"), "xb", opener=open_for_update) as data:
                data.truncate(self.size)
            with open(self._folder.file(self.name, "index"), "xb", opener=open_for_update) as index:
                index.write(bytes(_SEAL) + label.encode(errors="replace")[: _TABLE - _SEAL])
            if not self._open():
                raise FileNotFoundError(self.name)

    def close(self) -> None:
        self._closing.close()

    def note_use(self) -> None:
        now = time.time_ns()
        with contextlib.suppress(OSError):
            os.utime(self._index, ns=(now, now))

    # Blocks

    def lock_of(self, block: int) -> int:
        return self._lock + 2 + block % (SLOTS - 2)

    def load(self, block: int) -> bytes | None:
        expected = os.pread(self._index, _HASH, _TABLE + block * _HASH)
        if expected in (b"", _ABSENT):
            return None
        data = os.pread(self._data, BLOCK, block * BLOCK)
        return data if self._hash(block, data) == expected else None

    def store(self, first: int, data: memoryview) -> None:
        blocks = (data[at : at + BLOCK] for at in range(0, len(data), BLOCK))
        hashes = b"".join(self._hash(first + at, block) for at, block in enumerate(blocks))
        with self._folder.room(self.locks, len(data), self.fits):
            done = 0
            while done < len(data):
                done += os.pwrite(self._data, data[done:], first * BLOCK + done)
            os.pwrite(self._index, hashes, _TABLE + first * _HASH)

    def _hash(self, block: int, data: bytes | memoryview) -> bytes:
        return xxh3_64_digest(data, self._lock + block)

    @property
    def has_every_block(self) -> bool:
        while (block := self._first_absent) < self.count:
            if os.pread(self._index, _HASH, _TABLE + block * _HASH) in (b"", _ABSENT):
                return False
            self._first_absent = block + 1
        return True

    # The whole

    @property
    def is_sealed(self) -> bool:
        state = self._state()
        if state != self._sealed_at and os.pread(self._index, _SEAL, 0) == _seal_of(state):
            self._sealed_at = state
        return state == self._sealed_at

    @property
    def was_sealed(self) -> bool:
        return self._sealed_at is not None

    @property
    def is_dropped(self) -> bool:
        return not os.fstat(self._index).st_nlink

    def read(self, offset: int, length: int) -> bytes | None:
        """The seal is looked at last, so that a change during the read shows."""
        if not self._trusts_times:
            return None
        data = os.pread(self._data, length, offset)
        return data if len(data) == length and self.is_sealed else None

    def read_into(self, offset: int, view: memoryview) -> bool:
        if not self._trusts_times:
            return False
        while view and (count := os.preadv(self._data, [view], offset)):
            view, offset = view[count:], offset + count
        return not view and self.is_sealed

    def judge(self, is_right: Callable[[Iterator[bytes]], bool]) -> None:
        """Seal a copy that has every block, or drop it if any is wrong."""
        with self.locks.holding(self._lock + 1):
            if self.is_sealed or self.is_dropped:
                return
            # A time in the past, which even a change within this tick will move.
            past = time.time_ns() - _LONGEST_TICK_NS
            os.utime(self._data, ns=(past, past))
            os.fchmod(self._data, 0o400)
            state, is_intact = self._state(), True

            def blocks() -> Iterator[bytes]:
                nonlocal is_intact
                for block in range(self.count):
                    if (data := self.load(block)) is None:
                        is_intact = False
                        return
                    yield data

            if os.fstat(self._data).st_size == self.size and is_right(blocks()) and is_intact:
                self._seal(state)
            else:
                self._drop()

    def _drop(self) -> None:
        with self._folder.room(self.locks, 0):
            if not self.is_dropped:
                self._folder.remove(self.name)

    def link(self, target: str) -> bool:
        if not (self._trusts_times or all(map(self.load, range(self.count)))):
            self._drop()
        with self._resealing() as is_sealed:
            if is_sealed:
                os.link(self._folder.file(self.name, "data"), target)
            return is_sealed

    def unlink(self, target: str) -> None:
        with self._resealing():
            os.unlink(target)

    @contextlib.contextmanager
    def _resealing(self) -> Iterator[bool]:
        """A change in the number of names moves one of the times."""
        with self.locks.holding(self._lock + 1):
            is_sealed, before = self.is_sealed and not self.is_dropped, self._state()
            yield is_sealed
            if is_sealed and (after := self._state())[1:] == before[1:]:
                self._seal(after)

    def _seal(self, state: tuple[int, ...]) -> None:
        if not _boot():
            os.fsync(self._data)
        os.pwrite(self._index, _seal_of(state), 0)

    def _state(self) -> tuple[int, ...]:
        status = os.fstat(self._data)
        return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def label_in(index: str) -> str:
    with open(index, "rb") as file:
        return file.read(_TABLE)[_SEAL:].rstrip(b"\0").decode(errors="replace")


def _seal_of(state: tuple[int, ...]) -> bytes:
    return xxh3_128_digest(f"{state} {_boot()}".encode())


@functools.cache
def _boot() -> str:
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read()
    return ""
