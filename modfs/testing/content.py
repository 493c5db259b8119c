"""Bytes to store, and sources that break."""

from __future__ import annotations

import io
import random
from typing import Any


def noise(size: int, seed: int = 0) -> bytes:
    """Give repeatable bytes in which no shifted or repeated range looks right."""
    return random.Random(seed).randbytes(size)


OLD = b"old \x00\xff\r\n content\n"
NEW = b"new \xfe\x00\n\r content\n"
"""As long as `OLD`, so that only the bytes tell them apart."""


class InterruptedWorkError(Exception):
    """Stands for a failure in the user's code."""


class BreakingSource(io.BytesIO):
    """Gives the first half of its bytes, then fails like a broken disk."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._limit = len(data) // 2

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0 or self.tell() + size > self._limit:
            raise OSError("The source broke half-way")
        return super().read(size)

    read1 = read

    def readinto(self, buffer: Any, /) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
