"""Disk, memory, S3 and the five-method plugin agree with a dictionary, whatever is done to them."""

import contextlib
import itertools

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.library.helpers import crashing
from tests.support.schemes import REAL_DIRECTORIES, only

# In key order `t-1` and `t.txt` come between `t` and `t/t`.
NAMES = ["t", "t-1", "t.txt", "a #?"]
PATHS = ["/".join(names) for depth in (1, 2, 3) for names in itertools.product(NAMES, repeat=depth)]
contents = st.binary(max_size=20)


def parents(path):
    return {path[:index] for index, letter in enumerate(path) if letter == "/"}


class Model:
    """Files, and the directories that exist whether or not they hold anything."""

    def __init__(self, real_directories):
        self.real_directories = real_directories
        self.files = {}
        self.kept = set()

    @property
    def directories(self):
        return self.kept.union(*map(parents, [*self.files, *self.kept]))

    def kind(self, path):
        if path in self.files:
            return "file"
        if path in self.kept or any(n.startswith(f"{path}/") for n in (*self.files, *self.kept)):
            return "directory"
        return "under a file" if parents(path) & self.files.keys() else "absent"

    def add(self, path, data=None):
        if data is None:
            self.kept.add(path)
        else:
            self.files[path] = data
        if self.real_directories:
            self.kept |= parents(path)

    def take(self, path):
        """Remove `path` and all below it. Give their content by the rest of their paths."""
        everything = dict.fromkeys(self.kept) | self.files
        taken = {name for name in everything if f"{name}/".startswith(f"{path}/")}
        self.kept -= taken
        self.files = {name: data for name, data in self.files.items() if name not in taken}
        return {name[len(path) :]: everything[name] for name in taken}


class Machine(RuleBasedStateMachine):
    def __init__(self, place):
        super().__init__()
        self.place, self.fs = place, place.fs
        self.model = Model(place.store.name in REAL_DIRECTORIES)
        for path in ("t/t", "t/t-1/t", "t.txt"):
            place.put(path, path.encode())
            self.model.add(path, path.encode())

    def choose(self, data, *kinds):
        """Draw one of `kinds`, and then a path of that kind. Give None if there is none."""
        paths = sorted(
            {*PATHS, *self.model.files, *self.model.directories}, key=lambda p: (len(p), p)
        )
        groups = ([path for path in paths if self.model.kind(path) == kind] for kind in kinds)
        options = [st.sampled_from(group) for group in groups if group]
        return data.draw(st.one_of(options)) if options else None

    def expecting(self, path, **errors):
        error = errors.get(self.model.kind(path))
        return pytest.raises(error) if error else contextlib.nullcontext()

    @rule(data=st.data(), content=contents)
    def write(self, data, content):
        if path := self.choose(data, "file", "absent"):
            self.place.put(path, content)
            self.model.add(path, content)

    @rule(data=st.data(), append=st.booleans(), chunks=st.lists(contents, min_size=1, max_size=3))
    def stream_with_syncs(self, data, append, chunks):
        if path := self.choose(data, "file", "absent"):
            content = self.model.files.get(path, b"") if append else b""
            with self.fs.open_writable(self.place / path, append=append) as file:
                for chunk in chunks[:-1]:
                    file.write(chunk)
                    file.sync()
                file.write(chunks[-1])
                content += b"".join(chunks)
                assert file.tell() == len(content)
            self.model.add(path, content)

    @rule(data=st.data(), synced=st.none() | contents)
    def fail_to_write(self, data, synced):
        if path := self.choose(data, "file"):
            with crashing(self.fs.open(self.place / path, "wb")) as file:
                if synced is not None:
                    file.write(synced)
                    file.sync()
                    self.model.add(path, synced)
                file.write(b"lost")

    @precondition(lambda self: self.place.store.name != "five")
    @rule(data=st.data(), content=contents)
    def create(self, data, content):
        if path := self.choose(data, "file", "directory", "absent"):
            with self.expecting(path, file=FileExistsError, directory=OSError):
                with self.fs.open(self.place / path, "xb") as file:
                    file.write(content)
                self.model.add(path, content)

    @rule(data=st.data(), offset=st.integers(0, 30), length=st.integers(0, 30))
    def read(self, data, offset, length):
        if path := self.choose(data, "file", "directory", "absent"):
            expecting = self.expecting(path, directory=IsADirectoryError, absent=FileNotFoundError)
            with expecting, self.fs.open_random(self.place / path) as file:
                assert file.read_at(offset, length) == self.model.files[path][offset:][:length]

    @rule(data=st.data())
    def remove(self, data):
        if path := self.choose(data, "file", "directory", "absent"):
            with self.expecting(path, directory=IsADirectoryError, absent=FileNotFoundError):
                self.fs.remove(self.place / path)
                self.model.take(path)

    @rule(data=st.data())
    def makedirs(self, data):
        if path := self.choose(data, "absent"):
            self.fs.makedirs(self.place / path)
            self.model.add(path)

    @rule(data=st.data())
    def mkdir(self, data):
        if path := self.choose(data, "absent", "file", "directory"):
            orphan = None if parents(path) <= self.model.directories else FileNotFoundError
            with self.expecting(
                path, file=FileExistsError, directory=FileExistsError, absent=orphan
            ):
                self.fs.mkdir(self.place / path)
                self.model.add(path)

    @rule(data=st.data(), recursive=st.booleans())
    def remove_directory(self, data, recursive):
        if path := self.choose(data, "file", "directory", "absent"):
            holds = any(path in parents(name) for name in (*self.model.files, *self.model.kept))
            full = OSError if holds and not recursive else None
            with self.expecting(
                path, file=NotADirectoryError, absent=FileNotFoundError, directory=full
            ):
                (self.fs.rmtree if recursive else self.fs.rmdir)(self.place / path)
                self.model.take(path)

    @rule(data=st.data(), move=st.booleans())
    def copy_or_move_a_file(self, data, move):
        source, target = self.choose(data, "file"), self.choose(data, "file", "absent")
        if source and target and source != target:
            (self.fs.rename if move else self.fs.copy)(self.place / source, self.place / target)
            self.model.add(target, self.model.files[source])
            if move:
                self.model.take(source)

    @rule(data=st.data())
    def move_a_directory(self, data):
        source, target = self.choose(data, "directory"), self.choose(data, "absent")
        if source and target and source not in parents(target):
            self.fs.rename(self.place / source, self.place / target)
            moved = self.model.take(source)
            for rest, content in moved.items():
                # A move needs to keep only the directories that nothing else implies.
                implied = any(other.startswith(f"{rest}/") for other in moved)
                if not implied:
                    self.model.add(target + rest, content)

    @invariant()
    def the_tree_is_the_models(self):
        entries = self.fs.scandir(self.place.root, recursive=True)
        found = sorted((e.path.rstrip("/"), -1 if e.is_dir else e.size) for e in entries)
        sizes = {path: len(content) for path, content in self.model.files.items()}
        sizes |= dict.fromkeys(self.model.directories, -1)
        assert found == sorted((self.place / path, size) for path, size in sizes.items())

    def teardown(self):
        assert self.place.files() == self.model.files


@only("disk", "mem", "minio", "five")
@pytest.mark.slow
def test_any_sequence_of_calls_agrees_with_the_model(open_store, store_name):
    run_state_machine_as_test(
        lambda: Machine(open_store(store_name).new_place()),
        settings=settings(
            max_examples=15 if store_name == "minio" else 25,
            stateful_step_count=20,
            derandomize=True,
            database=None,
            phases=[Phase.generate],  # Shrinking against a server takes minutes.
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
