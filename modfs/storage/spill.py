"""Collections that move to a temporary file when they outgrow their share of memory."""

from __future__ import annotations

import itertools
import marshal
import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, Generic, TypeVar

MOST_HELD = 100_000
SPOOL_CHUNK = 5_000

_Value = TypeVar("_Value")


def batched(items: Iterable[_Value], size: int) -> Iterator[list[_Value]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def encoded(name: str) -> bytes:
    """Names may hold surrogates, which SQLite refuses as text."""
    return name.encode("utf-8", "surrogatepass")


class SpillMap(Generic[_Value]):
    """A mapping from names to anything but None, for one thread.

    Past `MOST_HELD` names it needs about 30 bytes of memory for each.
    """

    def __init__(
        self,
        pack: Callable[[_Value], Any] = lambda value: value,
        unpack: Callable[[Any], _Value] = lambda packed: packed,
    ) -> None:
        """`pack` gives a value in a form that `marshal` takes, unless it has one already."""
        self._pack, self._unpack = pack, unpack
        self._held: dict[str, _Value] = {}
        self._log: _Log | None = None

    def put(self, key: str, value: _Value) -> None:
        self._held[key] = value
        if len(self._held) > MOST_HELD:
            self._spill()

    def update(self, pairs: Iterable[tuple[str, _Value]]) -> None:
        self._held.update(pairs)
        if len(self._held) > MOST_HELD:
            self._spill()

    def get(self, key: str) -> _Value | None:
        value = self._held.get(key)
        if value is None and self._log is not None and (packed := self._log.find(key)) is not None:
            return self._unpack(packed)
        return value

    def get_many(self, keys: Sequence[str]) -> list[_Value | None]:
        return list(map(self._held.get if self._log is None else self.get, keys))

    def take_many(self, keys: Sequence[str]) -> list[_Value | None]:
        """Give the values and forget them."""
        values = [self._held.pop(key, None) for key in keys]
        if self._log is not None:
            for index, key in enumerate(keys):
                packed = self._log.find(key, forget=True)
                if packed is not None and values[index] is None:
                    values[index] = self._unpack(packed)
        return values

    def items(self) -> Iterator[tuple[str, _Value]]:
        yield from self._held.items()
        for key, packed in self._log.items() if self._log else ():
            if key not in self._held:
                yield key, self._unpack(packed)

    def drain(self, size: int = 1000) -> Iterator[list[tuple[str, _Value]]]:
        """Take everything in batches, including whatever is added meanwhile."""
        while True:
            if self._log is None:
                batch = [self._held.popitem() for _ in range(min(size, len(self._held)))]
            else:
                self._spill()
                batch = [(key, self._unpack(packed)) for key, packed in self._log.take_next(size)]
            if not batch:
                return
            yield batch

    def close(self) -> None:
        log, self._log, self._held = self._log, None, {}
        if log is not None:
            log.close()

    def _spill(self) -> None:
        self._log = self._log or _Log()
        held, self._held = self._held, {}
        for keys in batched(held, 5000):
            self._log.add([(key, self._pack(held[key])) for key in keys])


class _Log:
    """Records in a file, with an open-addressed table of their numbers.

    SQLite would take three times as long, which doubled the time for each file of a large tree.
    """

    def __init__(self) -> None:
        import tempfile

        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._offsets = array("q", [0])
        self._hashes = array("q")
        self._is_live = bytearray()
        self._table = array("i", [-1])
        self._first_live = 0

    def close(self) -> None:
        self._file.close()

    def add(self, pairs: Sequence[tuple[str, Any]]) -> None:
        first = len(self._hashes)
        for key, _ in pairs:
            self.find(key, forget=True)
        records = list(map(marshal.dumps, pairs))
        self._file.write(b"".join(records))
        self._file.flush()
        self._offsets.extend(itertools.accumulate(map(len, records), initial=self._offsets.pop()))
        self._hashes.extend([hash(key) for key, _ in pairs])
        self._is_live += b"\1" * len(pairs)
        if 2 * len(self._hashes) > len(self._table):
            self._table, first = array("i", [-1]) * (2 << len(self._hashes).bit_length()), 0
        table, mask = self._table, len(self._table) - 1
        for number in range(first, len(self._hashes)):
            slot = self._hashes[number] & mask
            while table[slot] >= 0:
                slot = slot + 1 & mask
            table[slot] = number

    def find(self, key: str, *, forget: bool = False) -> Any:
        table, hashed = self._table, hash(key)
        mask = len(table) - 1
        slot = hashed & mask
        while (number := table[slot]) >= 0:
            if self._hashes[number] == hashed and self._is_live[number]:
                found, packed = self._read(number)
                if found == key:
                    self._is_live[number] = not forget
                    return packed
            slot = slot + 1 & mask
        return None

    def items(self) -> Iterator[tuple[str, Any]]:
        return (self._read(number) for number, is_live in enumerate(self._is_live) if is_live)

    def take_next(self, count: int) -> list[tuple[str, Any]]:
        taken: list[tuple[str, Any]] = []
        while len(taken) < count and (number := self._is_live.find(1, self._first_live)) >= 0:
            self._is_live[number], self._first_live = False, number + 1
            taken.append(self._read(number))
        return taken

    def _read(self, number: int) -> tuple[str, Any]:
        start, end = self._offsets[number], self._offsets[number + 1]
        pair: tuple[str, Any] = marshal.loads(os.pread(self._file.fileno(), end - start, start))
        return pair


class Spool(Generic[_Value]):
    """A stack that can also be read from the bottom."""

    def __init__(self, chunk: int = 0) -> None:
        self._chunk = chunk or SPOOL_CHUNK
        self._held: list[_Value] = []
        self._file: IO[bytes] | None = None
        self._chunks: list[int] = []

    def __len__(self) -> int:
        return len(self._held) + len(self._chunks) * self._chunk

    def __iter__(self) -> Iterator[_Value]:
        for offset in self._chunks:
            yield from self._load(offset)
        yield from self._held

    def append(self, value: _Value) -> None:
        self._held.append(value)
        if len(self._held) == 2 * self._chunk:
            self._store()

    def pop(self) -> _Value:
        if not self._held:
            assert self._file is not None
            offset = self._chunks.pop()
            self._held = self._load(offset)
            self._file.truncate(offset)
        return self._held.pop()

    def drain(self) -> Iterator[_Value]:
        """Take everything, newest first."""
        while self:
            yield self.pop()

    def close(self) -> None:
        self._held, self._chunks = [], []
        if self._file is not None:
            self._file.close()
            self._file = None

    def _store(self) -> None:
        import pickle
        import tempfile

        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._chunks.append(self._file.seek(0, 2))
        pickle.dump(self._held[: self._chunk], self._file)
        del self._held[: self._chunk]

    def _load(self, offset: int) -> list[_Value]:
        import pickle

        assert self._file is not None
        self._file.seek(offset)
        chunk: list[_Value] = pickle.load(self._file)
        return chunk
