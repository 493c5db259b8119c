"""The journal: which files were last equal, and which uploads are unfinished.

It is only a cache. Whatever goes wrong with it, a call gives the answer of an empty journal.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from modfs.plugin import Part
from modfs.storage.spill import encoded, select_in
from modfs.transfer.records.runs import cache_folder
from modfs.transfer.tasks import Place, SentPart, StoredUpload

FILE_NAME = "journal-1.sqlite"
MOST_BYTES = 2**30
KEPT_DAYS = 90
_PATIENCE_SECONDS = 1

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS pairs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, places BLOB UNIQUE, used_day INTEGER);
CREATE TABLE IF NOT EXISTS equal (
    pair INTEGER, name BLOB, versions TEXT, seen_ns INTEGER,
    PRIMARY KEY (pair, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS uploads (
    write_id TEXT PRIMARY KEY, run TEXT, store BLOB, place BLOB, mount BLOB, path BLOB,
    follow_link INTEGER, upload_id TEXT, source TEXT, day INTEGER);
CREATE INDEX IF NOT EXISTS uploads_by_place ON uploads (store, place);
CREATE TABLE IF NOT EXISTS parts (
    write_id TEXT, number INTEGER, offset INTEGER, size INTEGER, crc32 INTEGER, token TEXT,
    md5 TEXT, PRIMARY KEY (write_id, number)) WITHOUT ROWID;
PRAGMA user_version = 1;
COMMIT;
"""

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def _forgiving(
    method: Callable[Concatenate[Journal, sqlite3.Connection, _Parameters], _Result],
) -> Callable[Concatenate[Journal, _Parameters], _Result | None]:
    """Run a method as one transaction, and give None if that fails."""

    @functools.wraps(method)
    def call(
        self: Journal, /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> _Result | None:
        database = self.database
        if database is None:
            return None
        try:
            with database:
                return method(self, database, *args, **kwargs)
        except (sqlite3.Error, ValueError, TypeError, AttributeError) as error:
            self.give_up(error)  # Damage can also show as a value of the wrong type.
            return None

    return call


class Pair(NamedTuple):
    """Two trees, whichever of them is the source."""

    id: int
    stem: str
    """The last directories that both roots share. They count as part of the names, so that a sync
    of two subfolders finds what a sync of the whole trees recorded."""
    swapped: bool

    def versions(self, source: str, target: str) -> str:
        if self.swapped:
            source, target = target, source
        return f"{len(source)} {source} {target}"


class Journal:
    """For one thread. Other processes may use the same file."""

    def __init__(self, *, read_only: bool = False) -> None:
        self._file = os.path.join(cache_folder(), FILE_NAME)
        self._read_only = read_only
        self._today = int(time.time() // 86400)
        self.database: sqlite3.Connection | None = None
        if read_only and not os.path.exists(self._file):
            return
        for _ in range(2):
            try:
                self._open()
                return
            except (sqlite3.Error, OSError) as error:
                if not self.give_up(error):
                    return

    def close(self) -> None:
        if not self._read_only:
            self._expire()
        if self.database is not None:
            self.database.close()
            self.database = None

    def give_up(self, error: Exception) -> bool:
        """Go on without the journal, and remove a damaged one. Say whether it was removed."""
        import logging

        logging.getLogger("modfs.transfer").info("Not using the journal %s: %s", self._file, error)
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code == sqlite3.SQLITE_BUSY or isinstance(error, UnicodeEncodeError):
            return False
        if self.database is not None:
            self.database.close()
            self.database = None
        damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
        if damaged and not self._read_only and not isinstance(error, OSError):
            with contextlib.suppress(OSError):
                os.unlink(self._file)
                return True
        return False

    def _open(self) -> None:
        if not self._read_only:
            # It holds the names of the user's files.
            os.makedirs(os.path.dirname(self._file), 0o700, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.close(os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        self.database = sqlite3.connect(
            self._file, timeout=_PATIENCE_SECONDS, isolation_level="IMMEDIATE"
        )
        # No WAL, which breaks on a shared home folder. A power cut may then damage the file.
        self.database.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -16000")
        if not self.database.execute("PRAGMA user_version").fetchone()[0] and not self._read_only:
            self.database.executescript(_SCHEMA)

    # Equal files

    @_forgiving
    def pair(self, database: sqlite3.Connection, source: Place, target: Place) -> Pair | None:
        stem, sides = _split_stem(source, target)
        places = encoded(repr(sorted(sides)))
        query = "SELECT id, used_day FROM pairs WHERE places = ?"
        row = database.execute(query, (places,)).fetchone()
        if not self._read_only and (row is None or row[1] != self._today):
            database.execute(
                "INSERT INTO pairs VALUES (NULL, ?, ?)"
                " ON CONFLICT (places) DO UPDATE SET used_day = excluded.used_day",
                (places, self._today),
            )
            row = database.execute(query, (places,)).fetchone()
        return row and Pair(row[0], stem, sides[0] > sides[1])

    @_forgiving
    def look_up(
        self, database: sqlite3.Connection, pair: Pair, names: Sequence[str]
    ) -> list[str | None]:
        """Give each name's `Pair.versions` when it was last equal."""
        return _column(database, "versions", pair, names)

    @_forgiving
    def last_seen(
        self, database: sqlite3.Connection, pair: Pair, names: Sequence[str]
    ) -> list[int | None]:
        """Give the time up to which each name's attributes are known to have been copied."""
        return _column(database, "CAST(seen_ns AS INTEGER)", pair, names)

    @_forgiving
    def record(
        self, database: sqlite3.Connection, pair: Pair, files: Iterable[tuple[str, str, str, int]]
    ) -> None:
        """Note names as equal, each with its source's and its target's version and `last_seen`."""
        number, stem, versions = pair.id, pair.stem, pair.versions
        rows = [
            (number, (stem + name).encode("utf-8", "surrogatepass"), versions(*both), seen_ns)
            for name, *both, seen_ns in files
            if abs(seen_ns) < 2**63  # SQLite's integers end in the year 2262.
        ]
        rows.sort()
        database.executemany("INSERT OR REPLACE INTO equal VALUES (?, ?, ?, ?)", rows)

    @_forgiving
    def prune(
        self, database: sqlite3.Connection, pair: Pair, count: int, names: Iterable[Sequence[str]]
    ) -> None:
        """Forget all but the `count` files of a tree, once the rest outweighs the work."""
        stem = encoded(pair.stem)
        within, bounds = "pair = ? AND name >= ? AND name < ?", (pair.id, stem, stem + b"\xff")
        (rows,) = database.execute(f"SELECT count(*) FROM equal WHERE {within}", bounds).fetchone()
        if rows <= count * 1.25 + 20:
            return
        database.execute("CREATE TEMP TABLE kept (name BLOB PRIMARY KEY) WITHOUT ROWID")
        keys = ((stem + encoded(name),) for batch in names for name in batch)
        database.executemany("INSERT OR IGNORE INTO kept VALUES (?)", keys)
        database.execute(f"DELETE FROM equal WHERE {within} AND name NOT IN kept", bounds)
        database.execute("DROP TABLE kept")

    @_forgiving
    def _expire(self, database: sqlite3.Connection) -> None:
        oldest = self._today - KEPT_DAYS
        query = "SELECT id, used_day FROM pairs ORDER BY used_day, id LIMIT 100"
        for number, day in database.execute(query).fetchall():
            if day >= oldest and (day == self._today or os.path.getsize(self._file) < MOST_BYTES):
                break
            database.execute("DELETE FROM equal WHERE pair = ?", (number,))
            database.execute("DELETE FROM pairs WHERE id = ?", (number,))
            database.commit()
        query = "SELECT write_id FROM uploads WHERE day < ?"
        for (write_id,) in database.execute(query, (oldest,)).fetchall():
            self.forget_upload(write_id)

    # Unfinished uploads

    @_forgiving
    def add_upload(self, database: sqlite3.Connection, upload: StoredUpload) -> bool:
        names = map(encoded, (*upload.place, upload.mount, upload.path))
        details = (upload.follow_link, upload.upload_id, upload.source, self._today)
        row = (upload.write_id, upload.run, *names, *details)
        database.execute("INSERT OR REPLACE INTO uploads VALUES (?,?,?,?,?,?,?,?,?,?)", row)
        return True

    @_forgiving
    def uploads(
        self, database: sqlite3.Connection, store: str, place: str | None = None
    ) -> list[StoredUpload]:
        query = "SELECT * FROM uploads WHERE store = ?" + (" AND place = ?" * (place is not None))
        keys = [encoded(key) for key in (store, place) if key is not None]
        uploads = []
        for row in database.execute(query, keys).fetchall():
            write_id, run, _, at, mount, path, follow_link, upload_id, source, day = (
                value.decode("utf-8", "surrogatepass") if isinstance(value, bytes) else value
                for value in row
            )
            stored = StoredUpload(write_id, run, Place(store, at), mount, path, bool(follow_link))
            age = self._today - int(day)
            uploads.append(stored._replace(upload_id=upload_id, source=source, age_days=age))
        return uploads

    @_forgiving
    def adopt_upload(self, database: sqlite3.Connection, upload: StoredUpload, run: str) -> bool:
        """Take over a dead run's upload, unless another run got there first."""
        statement = "UPDATE uploads SET run = ?, day = ? WHERE write_id = ? AND run = ?"
        values = (run, self._today, upload.write_id, upload.run)
        return database.execute(statement, values).rowcount == 1

    @_forgiving
    def add_part(self, database: sqlite3.Connection, write_id: str, sent: SentPart) -> None:
        row = (write_id, *sent.part, sent.md5)
        database.execute("INSERT OR REPLACE INTO parts VALUES (?,?,?,?,?,?,?)", row)

    @_forgiving
    def parts(self, database: sqlite3.Connection, write_id: str) -> list[SentPart]:
        rows = database.execute("SELECT * FROM parts WHERE write_id = ?", (write_id,))
        return [SentPart(Part(*row[1:6]), row[6]) for row in rows]

    @_forgiving
    def forget_upload(self, database: sqlite3.Connection, write_id: str) -> None:
        database.execute("DELETE FROM parts WHERE write_id = ?", (write_id,))
        database.execute("DELETE FROM uploads WHERE write_id = ?", (write_id,))


def _column(
    database: sqlite3.Connection, column: str, pair: Pair, names: Sequence[str]
) -> list[Any]:
    stem = pair.stem
    keys = [(stem + name).encode("utf-8", "surrogatepass") for name in names]
    query = f"SELECT name, {column} FROM equal WHERE pair = ? AND name IN"
    return list(map(dict(select_in(database, query, keys, pair.id)).get, keys))


def _split_stem(source: Place, target: Place) -> tuple[str, list[tuple[str, str]]]:
    first, second = source.path.split("/"), target.path.split("/")
    shared: list[str] = []
    while first and second and first[-1] == second[-1]:
        shared.insert(0, first.pop())
        second.pop()
    return "/".join(shared), [(source.store, repr(first)), (target.store, repr(second))]
