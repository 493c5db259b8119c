"""Trees on every kind of store, under one filesystem, and ways to fill and read them."""

import functools
import os
import random
import secrets
import subprocess
import sys
import time
from pathlib import Path

import modfs
from modfs import transfer
from modfs.plugin import hookimpl

MIB = 2**20
CHECKOUT = Path(__file__).parents[2]
SAMPLE = {"a.txt": b"alpha", "empty": b"", "d/b.bin": bytes(range(256)), "d/e/c #?[1].txt": b"c"}


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


class Tree(str):
    """A directory's URI. `tree / "a/b"` is a URI in it, with the name taken literally."""

    __slots__ = ("world",)

    def __truediv__(self, name):
        return self.world.tree_at(f"{self}/{name}")

    @property
    def path(self):
        return Path(self)

    @property
    def bucket_and_key(self):
        return tuple(self.partition("://")[2].split("/", 1))

    def fill(self, files):
        for name, data in files.items():
            if data is None:
                self.world.fs.makedirs(self / name)
            else:
                self.world.fs.write_bytes(self / name, data)
        return self

    def files(self):
        """Give each file's bytes. On a disk, temporary files count too."""
        fs = self.world.fs
        if "://" not in self:
            found = (path for path in self.path.rglob("*") if path.is_file())
            return {str(path.relative_to(self)): path.read_bytes() for path in found}
        if not fs.exists(self):
            return {}
        entries = [entry for entry in fs.scandir(self, recursive=True) if not entry.is_dir]
        return {entry.path[len(self) + 1 :]: fs.read_bytes(entry.path) for entry in entries}

    def read(self):
        return self.world.fs.read_bytes(self)

    def exists(self):
        return self.world.fs.exists(self)


class Calls:
    """A layer that records each call to a plugin, and lets a test act before one."""

    def __init__(self):
        self.seen = []
        self.before = {}

    @hookimpl
    def modfs_wrap_backend(self, table, context):
        def wrap(name, operation):
            def call(*arguments):
                self.seen.append((context.scheme, name))
                if (action := self.before.get((context.scheme, name))) is not None:
                    action(*arguments)
                return operation(*arguments)

            return call

        return {name: wrap(name, operation) for name, operation in table.items()}

    def names(self, scheme):
        return [name for seen, name in self.seen if seen == scheme]


class World:
    """Kinds: disk, mem, five, s3 (MinIO), proxied (MinIO behind the fault proxy), moto."""

    def __init__(self, folder, fixture):
        self.folder = folder
        self.folder.mkdir()
        self._fixture = fixture
        five = {"plugin": "tests.support.schemes:FiveMethodBackend", "folder": str(folder)}
        self.config = {"five": five}
        self.hooks = []
        self._fs = None
        self._retired = []

    @property
    def fs(self):
        if self._fs is None:
            self._fs = modfs.ModularFileSystem(self.config)
            for hook in self.hooks:
                self._fs.add_hooks(hook)
        return self._fs

    def configure(self, scheme, **options):
        self.config = {**self.config, scheme: {**self.config.get(scheme, {}), **options}}
        self._retired.append(self._fs)
        self._fs = None

    def watch(self):
        self.hooks.append(calls := Calls())
        self.configure("five")
        return calls

    def layer(self, scheme, **changes):
        self.hooks.append(Layer(scheme, **changes))
        self.configure("five")

    def close(self):
        for fs in filter(None, [*self._retired, self._fs]):
            fs.close()

    def tree_at(self, uri):
        tree = Tree(uri)
        tree.world = self
        return tree

    def tree(self, kind="disk", files=None):
        """Give a new tree, which exists only once it is filled."""
        name = secrets.token_hex(4)
        if kind in ("s3", "proxied", "moto"):
            server = self._fixture({"s3": "minio", "proxied": "proxy", "moto": "moto"}[kind])
            if kind not in self.config:
                plugin = {} if kind == "s3" else {"plugin": "s3"}
                self.configure(kind, **server.options, **plugin, part_size=5 * MIB)
            bucket = server.new_bucket() if kind == "moto" else self._fixture("shared_bucket")
            uri = f"{kind}://{bucket}/{name}"
        else:
            uri = str(self.folder / name) if kind == "disk" else f"{kind}://{name}/top"
        return self.tree_at(uri).fill(files or {})

    def sync(self, source, target, **options):
        return self.fs.sync(source, target, **options)

    def copy(self, sources, target, **options):
        return transfer.copy(self.fs.host, sources, target, **options)

    def move(self, sources, target, **options):
        return transfer.move(self.fs.host, sources, target, **options)


def counts(report):
    return report.copied, report.skipped, report.deleted, report.failed


def failed_names(error, tree):
    return sorted(failure.uri.removeprefix(f"{tree}/") for failure in error.report.failures)


def edit_in_secret(path, data):
    """Change a file's bytes, and keep its size and time."""
    before = os.stat(path)
    assert len(data) == before.st_size
    with open(path, "r+b") as file:
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def start_modfs(*arguments, env=(), **popen):
    command = [sys.executable, "-c", "from modfs.cli import main; main()", *map(str, arguments)]
    popen = {"stderr": subprocess.PIPE, "text": True, **popen}
    return subprocess.Popen(command, env={**os.environ, **dict(env)}, cwd=CHECKOUT, **popen)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened"
        time.sleep(0.005)


class Layer:
    """Changes a scheme's operations. Each change is given the plain operation first."""

    api = (1, 1)

    def __init__(self, scheme, **changes):
        self._scheme = scheme
        self._changes = changes

    @hookimpl
    def modfs_wrap_backend(self, table, context):
        if context.scheme != self._scheme:
            return None
        changed = {
            name: functools.partial(it, table.get(name)) for name, it in self._changes.items()
        }
        return {**table, **changed}


def once(action):
    """Give a function that takes anything, and does `action` the first time only."""
    pending = [action]
    return lambda *_: pending and pending.pop()()


def changes_of(run, *arguments, **options):
    events = []
    run(*arguments, on_event=events.append, **options)
    return sorted((event.action, event.target) for event in events if event.action != "skip")
