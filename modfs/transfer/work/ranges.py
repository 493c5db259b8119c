"""A range of a file as the source of one part."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import TypeAlias

from modfs.errors import SourceChangedError
from modfs.plugin import Part
from modfs.storage.verify import DamagedError
from modfs.toolkit.checksums import Hash, crc32
from modfs.transfer.route import blame_source, blaming

ReadInto: TypeAlias = Callable[[int, memoryview], int]


class RangeSource(io.RawIOBase):
    """It can seek, and holds one chunk at a time. Every pass gives the same bytes, or fails."""

    def __init__(
        self, read_into: ReadInto, part: Part, buffer: memoryview, digest: Hash | None = None
    ) -> None:
        self._read_into = read_into
        self._buffer = buffer
        self._offset = part.offset
        self._size = part.size
        self._step = len(buffer)
        self._digest = digest
        self._position = 0
        self._index = -1
        self._chunk = buffer[:0]
        self._running_crc32 = [0]
        self.on_progress: Callable[[int], object] | None = None
        """Told of each byte when it is first handed out."""
        self._handed_out = 0

    def crc32(self) -> int:
        """Of the whole range, which is read for it as far as it has not been."""
        for index in range(len(self._running_crc32) - 1, -(-self._size // self._step)):
            self._load(index)
        return self._running_crc32[-1]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        end = self._size if size is None or size < 0 else min(self._position + size, self._size)
        pieces = []
        while self._position < end:
            index, start = divmod(self._position, self._step)
            if index != self._index:
                for skipped in range(min(len(self._running_crc32) - 1, index), index + 1):
                    self._load(skipped)
            pieces.append(bytes(self._chunk[start : start + end - self._position]))
            self._position += len(pieces[-1])
        if self.on_progress is not None:
            self.on_progress(max(end - self._handed_out, 0))
            self._handed_out = max(end, self._handed_out)
        return b"".join(pieces)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def _load(self, index: int) -> None:
        start = index * self._step
        length = min(self._step, self._size - start)
        self._index, data = -1, self._buffer[:length]
        with blaming(blame_source):
            if self._read_into(self._offset + start, data) != length:
                raise SourceChangedError
        running = crc32(data, self._running_crc32[index])
        if index + 1 == len(self._running_crc32):
            self._running_crc32.append(running)
            if self._digest is not None:
                self._digest.update(data)
        elif running != self._running_crc32[index + 1]:
            raise blame_source(DamagedError())
        self._index, self._chunk = index, data
