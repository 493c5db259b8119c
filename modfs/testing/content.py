"""Bytes to store, and sources that break."""

from __future__ import annotations

import io
import random
from typing import Any, BinaryIO


def noise(size: int, seed: int = 0) -> bytes:
    """Give repeatable bytes in which no shifted or repeated range looks right."""
    return random.Random(seed).randbytes(size)


OLD = b"old \x00\xff\r\n content\n"
NEW = b"new \xfe\x00\n\r content\n"
"""As long as `OLD`, so that only the bytes tell them apart."""


class InterruptedWorkError(Exception):
    """Stands for a failure in the user's code."""


def breaking_source(data: bytes) -> BinaryIO:
    """Give a source that yields half of `data`, then fails like a broken disk."""
    return io.BufferedReader(_BreakingFile(data))


class _BreakingFile(io.RawIOBase):
    def __init__(self, data: bytes) -> None:
        self._data = io.BytesIO(data)
        self._limit = len(data) // 2

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return self._data.seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int:
        if (left := self._limit - self._data.tell()) <= 0:
            raise OSError("The source broke half-way")
        return self._data.readinto(memoryview(buffer)[:left])
