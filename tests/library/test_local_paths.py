"""`local_path`, and the libraries that need it."""

import asyncio
import contextlib
import gzip
import mmap
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import modfs
from modfs import aio
from modfs.plugin import Wrapper
from tests.support.fault_proxy import ALWAYS, FaultProxy
from tests.support.schemes import only

TREE = {"a.txt": b"one", "empty": b"", "sub/b c.txt": b"two"}


def files_in(folder):
    return {
        str(it.relative_to(folder)): it.read_bytes() for it in folder.rglob("*") if it.is_file()
    }


@contextlib.contextmanager
def kept_after(kind):
    """Expect a failure, and then hold the files at the place that it names."""
    kept = {}
    with pytest.raises(kind) as failure:
        yield kept
    folder = Path(re.search(r"kept in (\S+?): ", str(failure.value))[1]).parent
    kept.update(files_in(folder))
    shutil.rmtree(folder)


def test_a_file_or_directory_is_read_under_its_own_name(place):
    place.fill({f"d/{name}": data for name, data in TREE.items()})
    with place.fs.local_path(place / "d/a.txt") as file, place.fs.local_path(place / "d") as folder:
        assert (file.name, file.read_bytes()) == ("a.txt", b"one")
        assert (folder.name, files_in(folder)) == ("d", TREE)
    is_in_place = place.store.name == "disk"
    assert (file.exists(), str(folder) == place / "d") == (is_in_place, is_in_place)


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("name", ["absent", "absent/"])
def test_what_is_absent_raises(place, mode, name):
    with pytest.raises(FileNotFoundError, match="absent"), place.fs.local_path(place / name, mode):
        pass


class Inverted(Wrapper):
    api = (1, 1)
    keeps = frozenset({"names"})

    def size_of(self, stored):
        return stored.size

    def read(self, path, offset, length):
        return bytes(255 - byte for byte in self.base.read(path, offset, length))


@only("mem")
def test_what_a_wrapper_decrypts_does_not_stay_on_the_disk(place, tmp_path):
    fs = modfs.ModularFileSystem({"cache": {"dir": tmp_path}})
    fs.register("inverted", Inverted)
    with fs.local_path("inverted+" + place.put("a", b"\x9e")) as path:
        assert path.read_bytes() == b"a"
    assert (path.exists(), files_in(tmp_path)) == (False, {})


@only("moto")
def test_a_key_cannot_lead_out_of_the_folder(place):
    place.put("d/../../outside", b"data")
    with pytest.raises(OSError, match="No local file"), place.fs.local_path(place / "d/"):
        pass


def test_a_directory_is_published_when_the_block_ends(place):
    place.put("d/other", b"stays")
    with place.fs.local_path(place / "d/", "w") as folder:
        for name in ("sub", "bare"):
            (folder / name).mkdir()
        for name, data in TREE.items():
            (folder / name).write_bytes(data)
        assert place.files("d") == {"other": b"stays"}
    assert place.files("d") == {**TREE, "other": b"stays"}
    assert (place.fs.isdir(place / "d/bare"), folder.parent.exists()) == (True, False)


@pytest.mark.parametrize("mode", ["w", "r+"])
def test_a_block_that_fails_publishes_nothing(place, mode):
    with pytest.raises(KeyError), place.fs.local_path(place.put("a", b"old"), mode) as path:
        raise KeyError(path.write_bytes(b"new"))
    assert (place.files(), path.parent.exists()) == ({"a": b"old"}, False)


def test_a_revised_directory_gets_just_the_changes(place):
    place.fill(TREE)
    untouched = place.fs.stat(place / "sub/b c.txt")
    with place.fs.local_path(place.root, "r+") as folder:
        (folder / "a.txt").write_bytes(b"ONE")
        (folder / "empty").rename(folder / "new")
        place.put("theirs", b"stays")
    assert place.files() == {"a.txt": b"ONE", "new": b"", "sub/b c.txt": b"two", "theirs": b"stays"}
    assert place.fs.stat(place / "sub/b c.txt") == untouched


def test_a_conflict_publishes_nothing_and_keeps_the_local_bytes(place):
    place.fill({"d/a": b"old", "d/z": b"old"})
    with kept_after(modfs.SourceChangedError) as kept, place.fs.local_path(place / "d", "r+") as d:
        for name in "az":
            (d / name).write_bytes(b"our")
        place.put("d/z", b"its")
    assert (place.files("d"), kept) == ({"a": b"old", "z": b"its"}, {"d/a": b"our", "d/z": b"our"})


@only("minio")
def test_a_refused_upload_keeps_the_local_bytes(place):
    with FaultProxy(place.store.server) as proxy, kept_after(PermissionError) as kept:
        proxy.inject("403", "PutObject", times=ALWAYS)
        with modfs.ModularFileSystem({"s3": proxy.options}).local_path(place / "a", "w") as path:
            path.write_bytes(b"precious")
    assert (place.files(), kept) == ({}, {"a": b"precious"})


@only("mem")
def test_a_database_whose_commits_are_still_in_its_log_is_not_published(place):
    with kept_after(OSError) as kept, place.fs.local_path(place / "a.db", "w") as path:
        database = sqlite3.connect(path)
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
    database.close()
    assert (place.files(), "a.db-wal" in kept) == ({}, True)


@only("mem")
def test_a_forked_child_neither_publishes_nor_removes(place):
    with contextlib.ExitStack() as stack:
        read = stack.enter_context(place.fs.local_path(place.put("a", b"old")))
        written = stack.enter_context(place.fs.local_path(place / "b", "w"))
        written.write_bytes(b"new")
        if not (child := os.fork()):
            try:
                stack.close()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert (read.read_bytes(), written.read_bytes()) == (b"old", b"new")


@only("minio")
def test_sqlite_safetensors_and_h5py_work_through_it(place):
    import h5py
    import numpy
    from safetensors.numpy import load_file, save_file

    with place.fs.local_path(place / "step/", "w") as folder:
        save_file({"w": numpy.arange(3)}, folder / "model.safetensors")
        with h5py.File(folder / "data.h5", "w") as data:
            data["v"] = [4, 5]
        (folder / "runs.db").touch()
    with (
        place.fs.local_path(place / "step/runs.db", "r+") as path,
        contextlib.closing(sqlite3.connect(path)) as database,
    ):
        database.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (6)")
    with place.fs.local_path(place / "step") as folder, h5py.File(folder / "data.h5") as data:
        assert load_file(folder / "model.safetensors")["w"].tolist() == [0, 1, 2]
        assert data["v"][:].tolist() == [4, 5]
        with contextlib.closing(sqlite3.connect(folder / "runs.db")) as database:
            assert database.execute("SELECT x FROM t").fetchall() == [(6,)]


@only("mem")
def test_path_has_local_paths_and_compression(place):
    root = modfs.Path(place.root)
    with (root / "d").local_path("w", directory=True) as folder:
        (folder / "a.gz").write_bytes(gzip.compress(b"text"))
    with (root / "d/a.gz").open(compression="infer") as file:
        assert file.read() == "text"
    assert [uri for uri, _ in modfs.read_many(root.glob("d/*"))] == [root / "d/a.gz"]


@only("mem")
def test_aio_has_all_of_it(place):
    async def cancelled():
        async with aio.local_path(place / "never", "w") as path:
            path.write_bytes(b"half")
            raise asyncio.CancelledError

    async def work():
        async with aio.local_path(place / "a", "w") as path:
            path.write_bytes(b"one two")
        async with aio.open(place / "a", "r+b") as file:
            await file.truncate(3)
        async with aio.open(place / "b.gz", "w", compression="infer") as file:
            await file.write("text")
        async with aio.local_path(place / "b.gz") as path:
            assert gzip.decompress(path.read_bytes()) == b"text"
        with pytest.raises(asyncio.CancelledError):
            await cancelled()
        return [data async for _, data in aio.read_many([place / "a"] * 2)]

    assert (asyncio.run(work()), sorted(place.files())) == ([b"one"] * 2, ["a", "b.gz"])


def test_directories_that_the_block_removed_go(place):
    place.fill({"d/a": b"1", "d/sub/deep/b": b"2"})
    place.fs.makedirs(place / "d/hollow")
    with place.fs.local_path(place / "d", "r+") as folder:
        shutil.rmtree(folder / "sub")
        (folder / "hollow").rmdir()
    assert place.fs.listdir(place / "d") == ["a"]


def test_removing_a_link_leaves_what_it_leads_to(tmp_path):
    for name in ("data/sub", "run"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "data/sub/a").write_bytes(b"kept")
    (tmp_path / "run/data").symlink_to(tmp_path / "data")
    (tmp_path / "run/a").symlink_to(tmp_path / "data/sub/a")
    with modfs.local_path(tmp_path / "run", "r+") as folder:
        shutil.rmtree(folder / "data")
        (folder / "a").unlink()
    assert (os.listdir(tmp_path / "run"), files_in(tmp_path / "data")) == ([], {"sub/a": b"kept"})


def test_a_directory_that_became_a_file_is_refused_before_anything_changes(place):
    place.fill({"d/a": b"1", "d/sub/b": b"2"})
    with kept_after(FileExistsError) as kept, place.fs.local_path(place / "d", "r+") as folder:
        (folder / "a").write_bytes(b"changed")
        shutil.rmtree(folder / "sub")
        (folder / "sub").write_bytes(b"file")
    assert [place.fs.read_bytes(place / name) for name in ("d/a", "d/sub/b")] == [b"1", b"2"]
    assert kept == {"d/a": b"changed", "d/sub": b"file"}


def test_a_mode_that_the_block_gives_is_kept_and_follows_a_rename(tmp_path):
    def modes():
        return {it.name: it.stat().st_mode & 0o777 for it in tmp_path.iterdir()}

    (tmp_path / "old").touch(0o640)
    with modfs.local_path(f"{tmp_path}/", "w") as folder:
        for name in ("old", "key", "tool"):
            (folder / name).write_text(name)
        (folder / "key").chmod(0o600)
    with modfs.local_path(tmp_path, "r+") as folder:
        (folder / "key").rename(folder / "moved")
        (folder / "tool").chmod(0o755)
    assert modes() == {"old": 0o640, "moved": 0o600, "tool": 0o755}


on_linux = pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="only Linux tells")


@on_linux
def test_a_change_through_a_mapping_is_published_though_no_time_shows_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/dev/shm")
    (tmp_path / "a").write_bytes(b"aaaa")
    with modfs.local_path(tmp_path / "a", "r+") as path, path.open("r+b") as file:
        pages = mmap.mmap(file.fileno(), 0)
        pages[0] += 1
    pages.close()
    assert files_in(tmp_path) == {"a": b"baaa"}


@on_linux
@pytest.mark.parametrize("name", ["a", ""], ids=["file", "directory"])
def test_a_file_that_is_left_open_is_not_published_without_its_end(tmp_path, name):
    (tmp_path / "a").write_bytes(b"old")
    draft = modfs.local_path(f"{tmp_path}/{name}", "w")
    with kept_after(OSError) as kept, contextlib.ExitStack() as later, draft as path:
        later.enter_context(open(path if name else path / "a", "wb")).write(b"buffered")
    assert (files_in(tmp_path), [*kept.values()]) == ({"a": b"old"}, [b"buffered"])


def test_a_database_that_has_committed_may_stay_open(tmp_path):
    with modfs.local_path(tmp_path / "a.db", "w") as path:
        database = sqlite3.connect(path)
        database.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1)")
    database.close()
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as published:
        assert published.execute("SELECT x FROM t").fetchall() == [(1,)]


@pytest.mark.parametrize("ending", ["", "del block"])
def test_a_block_that_is_never_left_fails_the_program_and_keeps_its_files(tmp_path, ending):
    program = "import modfs; block = modfs.local_path('a', 'w'); block.__enter__().write_text('x')"
    ran = subprocess.run(
        [sys.executable, "-c", f"{program}; {ending}"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    kept = Path(re.search(r"kept in (\S+)", ran.stderr)[1])
    assert (ran.returncode, kept.read_text(), (tmp_path / "a").exists()) == (120, "x", False)
