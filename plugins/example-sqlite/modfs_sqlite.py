"""`sqlite://NAME/path`: files as rows of the database `NAME.sqlite`."""

import sqlite3
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from modfs.plugin import Backend, Entry, InvalidURIError, WriteOptions

SCHEMA = "files (path TEXT PRIMARY KEY, mtime_ns INTEGER, version TEXT, data BLOB)"
DESCRIBE = "SELECT path, length(data), mtime_ns, 0, version FROM files WHERE "


class SqliteBackend(Backend):
    api = (1, 0)
    features = frozenset({"atomic_write", "durable_write"})  # Each statement is a transaction.

    def __init__(self, authority: str, folder: Path = Path()) -> None:
        if not authority:
            raise InvalidURIError("Name a database: sqlite://NAME/path")
        self.db = sqlite3.connect(folder / f"{authority}.sqlite", isolation_level=None, timeout=60)
        self.db.execute(f"CREATE TABLE IF NOT EXISTS {SCHEMA}")

    def stat(self, path: str) -> Entry:
        for row in self.db.execute(DESCRIBE + "path = ?", [path]).fetchall():
            return Entry(*row)
        raise FileNotFoundError

    def read(self, path: str, offset: int, length: int | None) -> bytes:
        with self.db:
            self.db.execute("BEGIN")  # The row must stay until its blob is read.
            for (row,) in self.db.execute("SELECT rowid FROM files WHERE path = ?", [path]):
                with self.db.blobopen("files", "data", row, readonly=True) as blob:
                    blob.seek(min(offset, len(blob)))
                    return blob.read(-1 if length is None else length)
        raise FileNotFoundError

    def list_tree(self, prefix: str) -> Iterable[Entry]:
        # No UTF-8 text holds the byte FF, so this range is every path with the prefix.
        query = DESCRIBE + "path >= :prefix AND path < :prefix || x'FF'"
        return [Entry(*row) for row in self.db.execute(query, {"prefix": prefix})]

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> None:
        row = [path, time.time_ns(), uuid.uuid4().hex, source.read()]
        self.db.execute("REPLACE INTO files VALUES (?, ?, ?, ?)", row)

    def delete(self, path: str) -> None:
        self.db.execute("DELETE FROM files WHERE path = ?", [path])
