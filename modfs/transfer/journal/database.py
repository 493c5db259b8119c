"""The journal's file. It is only a cache: whatever goes wrong, it answers as an empty one would."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeAlias, TypeVar

from modfs.host.forks import no_fork
from modfs.transfer.journal.runs import cache_folder

if TYPE_CHECKING:
    import sqlite3

FILE_NAME = "journal-1.sqlite"
MOST_BYTES = 2**30
KEPT_DAYS = 90
_PATIENCE_SECONDS = 1
_VERSION = 3

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
DROP TABLE IF EXISTS equal;
CREATE TABLE equal (
    pair INTEGER, name BLOB, versions TEXT, first_seen_ns INTEGER, second_seen_ns INTEGER,
    PRIMARY KEY (pair, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS folders (
    pair INTEGER, name BLOB, digests TEXT, PRIMARY KEY (pair, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pairs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, places BLOB UNIQUE, used_day INTEGER);
CREATE TABLE IF NOT EXISTS uploads (
    write_id TEXT PRIMARY KEY, run TEXT, store BLOB, place BLOB, mount BLOB, path BLOB,
    follow_link INTEGER, upload_id TEXT, source TEXT, day INTEGER);
CREATE INDEX IF NOT EXISTS uploads_by_place ON uploads (store, place);
CREATE TABLE IF NOT EXISTS parts (
    write_id TEXT, number INTEGER, offset INTEGER, size INTEGER, crc32 INTEGER, token TEXT,
    digest TEXT, PRIMARY KEY (write_id, number)) WITHOUT ROWID;
PRAGMA user_version = {_VERSION};
COMMIT;
"""

Connection: TypeAlias = "sqlite3.Connection"


class _HasJournal(Protocol):
    @property
    def journal(self) -> Journal: ...


_Owner = TypeVar("_Owner", bound=_HasJournal)
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def forgiving(
    method: Callable[Concatenate[_Owner, Connection, _Parameters], _Result],
) -> Callable[Concatenate[_Owner, _Parameters], _Result | None]:
    """Run a method as one transaction, and give None if that fails."""

    @functools.wraps(method)
    def call(
        self: _Owner, /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> _Result | None:
        return self.journal.transact(lambda database: method(self, database, *args, **kwargs))

    return call


class Journal:
    """For one thread, and opened on first use. Other processes may use the same file."""

    def __init__(self, *, read_only: bool = False) -> None:
        self.read_only = read_only
        self.today = int(time.time() // 86400)
        self._file = ""
        self._database: Connection | None = None

    def transact(self, work: Callable[[Connection], _Result]) -> _Result | None:
        if not self._file:
            self._open()
        with no_fork():
            try:
                if self._database is not None:
                    with self._database:
                        return work(self._database)
            except Exception as error:  # Damage also shows as wrong types and undecodable text.
                self._give_up(error)
        return None

    def close(self) -> None:
        if self._database is not None and not self.read_only:
            self.transact(self._expire)
        self._disconnect()

    def _open(self) -> None:
        import sqlite3

        self._file = os.path.join(cache_folder(), FILE_NAME)
        if self.read_only and not os.path.exists(self._file):
            return
        for _ in range(2):
            try:
                if not self.read_only:
                    self._create_file()
                with no_fork():
                    self._database = sqlite3.connect(
                        self._file, timeout=_PATIENCE_SECONDS, isolation_level="IMMEDIATE"
                    )
                    self._prepare(self._database)
                return
            except Exception as error:
                if not self._give_up(error):
                    return

    def _create_file(self) -> None:
        """It holds the names of the user's files, and so is private."""
        os.makedirs(os.path.dirname(self._file), 0o700, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.close(os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))

    def _prepare(self, database: Connection) -> None:
        # No WAL, which breaks on a shared home folder. A power cut may then damage the file.
        database.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -16000")
        if database.execute("PRAGMA user_version").fetchone()[0] != _VERSION:
            if self.read_only:
                self._disconnect()
            else:
                database.executescript(_SCHEMA)

    def _disconnect(self) -> None:
        database, self._database = self._database, None
        if database is not None:
            with no_fork():
                database.close()

    def _give_up(self, error: Exception) -> bool:
        """Go on without the journal, and remove a damaged one. Say whether it was removed."""
        import logging
        import sqlite3

        logging.getLogger("modfs.transfer").info("Not using the journal %s: %s", self._file, error)
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code == sqlite3.SQLITE_BUSY or isinstance(error, UnicodeEncodeError):
            return False
        self._disconnect()
        damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
        if damaged and not self.read_only and not isinstance(error, OSError):
            with contextlib.suppress(OSError):
                os.unlink(self._file)
                return True
        return False

    def _expire(self, database: Connection) -> None:
        oldest = self.today - KEPT_DAYS
        query = "SELECT id, used_day FROM pairs ORDER BY used_day, id LIMIT 100"
        for number, day in database.execute(query).fetchall():
            if day >= oldest and (day == self.today or os.path.getsize(self._file) < MOST_BYTES):
                break
            database.execute("DELETE FROM equal WHERE pair = ?", (number,))
            database.execute("DELETE FROM folders WHERE pair = ?", (number,))
            database.execute("DELETE FROM pairs WHERE id = ?", (number,))
            database.commit()
        query = "SELECT write_id FROM uploads WHERE day < ?"
        for row in database.execute(query, (oldest,)).fetchall():
            database.execute("DELETE FROM parts WHERE write_id = ?", row)
            database.execute("DELETE FROM uploads WHERE write_id = ?", row)
