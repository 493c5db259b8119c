"""An empty directory on each kind of store, so that one test runs on all of them.

Import the fixtures into a `conftest.py`. A test that takes `place` runs on every store, and
`@only(...)` narrows that.
"""

import os
import secrets
import sqlite3
import time
from pathlib import Path

import pytest

import modfs
from modfs.plugin import Backend, Entry

S3 = ("minio", "moto")
REAL_DIRECTORIES = ("disk", "mem")
BUNDLED = (*REAL_DIRECTORIES, *S3)
EVERY_STORE = (*BUNDLED, "five")


class FiveMethodBackend(Backend):
    """The least that a read-write plugin can be. SQLite refuses calls from a second thread."""

    api = (1, 0)
    features = frozenset({"atomic_write", "durable_write"})

    def __init__(self, authority, folder: Path):
        self.db = sqlite3.connect(folder / f"{authority}.db", isolation_level=None, timeout=60)
        self.db.execute("PRAGMA synchronous = OFF")
        self.db.execute("CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, time, data)")

    def stat(self, path):
        size, mtime_ns = self._row("length(data), time", path)
        return Entry(path, size=size, mtime_ns=mtime_ns)

    def read(self, path, offset, length):
        return self._row("data", path)[0][offset:][:length]

    def list_tree(self, prefix):
        query = "SELECT path, length(data), time FROM files WHERE instr(path, ?) = 1"
        rows = self.db.execute(query, (prefix,)).fetchall()
        return [Entry(path, size=size, mtime_ns=mtime_ns) for path, size, mtime_ns in rows]

    def write(self, path, source, options):
        self.db.execute(
            "REPLACE INTO files VALUES (?, ?, ?)", (path, time.time_ns(), source.read())
        )

    def delete(self, path):
        self.db.execute("DELETE FROM files WHERE path = ?", (path,))

    def _row(self, columns, path):
        rows = self.db.execute(f"SELECT {columns} FROM files WHERE path = ?", (path,)).fetchall()
        if not rows:
            raise FileNotFoundError(path)
        return rows[0]


class Store:
    """A filesystem, and a URI under which it may write."""

    def __init__(self, name, base, config, server=None):
        self.name = name
        self.base = base
        self.config = config
        self.server = server
        self.fs = modfs.ModularFileSystem(config)

    def new_place(self):
        place = Place(self, f"{self.base}/{secrets.token_hex(6)}")
        self.fs.makedirs(place.root)
        return place


class Place:
    """A directory. `place / "a/b"` is a URI in it, with the name taken literally."""

    def __init__(self, store, root):
        self.store = store
        self.fs = store.fs
        self.root = root

    def __truediv__(self, name):
        return f"{self.root}/{name}"

    def put(self, name, data):
        self.fs.write_bytes(self / name, data)
        return self / name

    def fill(self, files):
        for name, data in files.items():
            self.put(name, data)

    def files(self, below=""):
        """Give the bytes of every file, by its path in the directory."""
        top = self / below if below else self.root
        entries = [entry for entry in self.fs.scandir(top, recursive=True) if not entry.is_dir]
        return {entry.path[len(top) + 1 :]: self.fs.read_bytes(entry.path) for entry in entries}

    def bucket_and_key(self, name):
        return tuple((self / name).removeprefix("s3://").split("/", 1))

    def leftovers(self, name):
        """Give what a write to `name` has left in the store, out of a listing's sight."""
        if self.store.server:
            return self.store.server.unfinished_uploads(*self.bucket_and_key(name))
        if self.store.name == "disk":
            return [entry for entry in os.listdir(self.root) if entry.startswith(".modfs-")]
        return []


def only(*stores):
    return pytest.mark.parametrize("store_name", stores)


def pytest_generate_tests(metafunc):
    narrowed = any(
        mark.args[0] == "store_name" for mark in metafunc.definition.iter_markers("parametrize")
    )
    if "store_name" in metafunc.fixturenames and not narrowed:
        metafunc.parametrize("store_name", EVERY_STORE)


@pytest.fixture(scope="session")
def open_store(request, tmp_path_factory):
    """A function from a store's name to the store, which starts a server only when asked."""
    stores = {}

    def create(name):
        if name in S3:
            server = request.getfixturevalue(name)
            return Store(name, f"s3://{server.new_bucket()}", {"s3": server.options}, server)
        if name == "mem":
            return Store(name, f"mem://{secrets.token_hex(6)}", {})
        folder = str(tmp_path_factory.mktemp(name))
        if name == "disk":
            return Store(name, folder, {})
        options = {"plugin": "tests.support.schemes:FiveMethodBackend", "folder": folder}
        return Store(name, "five://store", {"five": options})

    def find(name):
        if name not in stores:
            stores[name] = create(name)
        return stores[name]

    yield find
    for store in stores.values():
        store.fs.close()


@pytest.fixture
def place(open_store, store_name):
    return open_store(store_name).new_place()


@pytest.fixture
def fs(place):
    return place.fs
