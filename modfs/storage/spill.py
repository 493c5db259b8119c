"""Collections that move to a temporary file when they outgrow their share of memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, Generic, TypeVar

from modfs.host.forks import no_fork

if TYPE_CHECKING:
    import sqlite3

MOST_HELD = 100_000
SPOOL_CHUNK = 5_000
_KEYS_PER_STATEMENT = 900  # Old versions of SQLite take 999 parameters.

_Value = TypeVar("_Value")


def batched(items: Iterable[_Value], size: int) -> Iterator[list[_Value]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def encoded(name: str) -> bytes:
    """Names may hold surrogates, which SQLite refuses as text."""
    return name.encode("utf-8", "surrogatepass")


def select_in(
    database: sqlite3.Connection, statement: str, keys: Sequence[bytes], *first: object
) -> Iterator[Any]:
    """Run a statement that ends in `IN`, for any number of keys."""
    for batch in batched(keys, _KEYS_PER_STATEMENT):
        marks = ",".join("?" * len(batch))
        with no_fork():
            rows = database.execute(f"{statement} ({marks})", (*first, *batch)).fetchall()
        yield from rows


class SpillMap(Generic[_Value]):
    """A mapping from names to anything but None, for one thread."""

    def __init__(self) -> None:
        self._held: dict[str, _Value] = {}
        self._database: sqlite3.Connection | None = None
        self._spilled = 0

    def put(self, key: str, value: _Value) -> None:
        self._held[key] = value
        if len(self._held) > MOST_HELD:
            with no_fork():
                self._spill()

    def update(self, pairs: Iterable[tuple[str, _Value]]) -> None:
        self._held.update(pairs)
        if len(self._held) > MOST_HELD:
            with no_fork():
                self._spill()

    def get(self, key: str) -> _Value | None:
        value = self._held.get(key)
        return self._fetch([key]).get(key) if value is None and self._spilled else value

    def get_many(self, keys: Sequence[str]) -> list[_Value | None]:
        found, held = self._fetch(keys) if self._spilled else {}, self._held
        return [held.get(key, found.get(key)) for key in keys]

    def take_many(self, keys: Sequence[str]) -> list[_Value | None]:
        """Give the values and forget them."""
        found = self._fetch(keys) if self._spilled else None
        pop = self._held.pop
        if not found:
            return [pop(key, None) for key in keys]
        self._forget(list(found))
        return [pop(key, found.pop(key, None)) for key in keys]

    def items(self) -> Iterator[tuple[str, _Value]]:
        yield from self._held.items()
        last = b""
        while self._database is not None:
            with no_fork():
                query = "SELECT key FROM map WHERE key >= ? ORDER BY key LIMIT 1000"
                keys = [key for (key,) in self._database.execute(query, (last,))]
            if not keys:
                return
            found = self._fetch([key.decode("utf-8", "surrogatepass") for key in keys])
            yield from (pair for pair in found.items() if pair[0] not in self._held)
            last = keys[-1] + b"\0"

    def drain(self, size: int = 1000) -> Iterator[list[tuple[str, _Value]]]:
        """Take everything in batches, including whatever is added meanwhile."""
        while self._held or self._spilled:
            if self._held:
                count = min(size, len(self._held))
                batch = [self._held.popitem() for _ in range(count)]
                if self._spilled:
                    self._forget([key for key, _ in batch])
                yield batch
            else:
                assert self._database is not None
                with no_fork():
                    rows = self._database.execute("SELECT key FROM map LIMIT ?", (size,)).fetchall()
                found = self._fetch([key.decode("utf-8", "surrogatepass") for (key,) in rows])
                self._forget(list(found))
                yield list(found.items())

    def close(self) -> None:
        self._held = {}
        self._spilled = 0
        if self._database is not None:
            with no_fork():
                self._database.close()
            self._database = None

    def _spill(self) -> None:
        import pickle
        import sqlite3

        if self._database is None:
            # The empty name asks for a temporary file, which is unlinked at once.
            self._database = sqlite3.connect("")
            self._database.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000;"
                "CREATE TABLE map (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID"
            )
        held, self._held = self._held, {}
        rows = ((encoded(key), pickle.dumps(held[key])) for key in sorted(held))
        self._database.executemany("INSERT OR REPLACE INTO map VALUES (?, ?)", rows)
        (self._spilled,) = self._database.execute("SELECT count(*) FROM map").fetchone()

    def _fetch(self, keys: Sequence[str]) -> dict[str, _Value]:
        import pickle

        assert self._database is not None
        statement = "SELECT key, value FROM map WHERE key IN"
        rows = select_in(self._database, statement, [encoded(key) for key in keys])
        return {key.decode("utf-8", "surrogatepass"): pickle.loads(value) for key, value in rows}

    def _forget(self, keys: Sequence[str]) -> None:
        assert self._database is not None
        rows = ((encoded(key),) for key in keys)
        with no_fork():
            statement = "DELETE FROM map WHERE key = ?"
            self._spilled -= self._database.executemany(statement, rows).rowcount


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
