"""`cache+base://`, judged by the requests that reach a real server and by what is on the disk."""

import errno
import mmap
import multiprocessing
import os
import random
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import modfs
from modfs.plugin import Wrapper
from modfs.testing import Conformance, Store
from tests.support.fault_proxy import ALWAYS, FaultProxy

MIB = 2**20
DATA = random.Random(0).randbytes(3 * MIB + 5)
FORK = multiprocessing.get_context("fork")


class World:
    def __init__(self, proxy, folder):
        self.proxy, self.folder = proxy, folder
        self.bucket = proxy.server.new_bucket()
        self.configure()

    def configure(self, **cache):
        config = {"s3": self.proxy.options, "cache": {"dir": self.folder, **cache}}
        self.fs = modfs.ModularFileSystem(config)

    def put(self, key, data=DATA):
        self.proxy.server.put(self.bucket, key, data)
        return f"cache+s3://{self.bucket}/{key}"

    def cost(self, uri, expected=DATA):
        """Read a file, and give the bytes that were downloaded for it."""
        self.proxy.requests.clear()
        assert self.fs.read_bytes(uri) == expected
        return self.proxy.downloaded

    def files(self, pattern="*"):
        return [path for path in self.folder.rglob(pattern) if path.is_file()]

    def room(self):
        return sum(path.stat().st_blocks * 512 for path in self.files("*-*.*"))


@pytest.fixture
def world(minio, tmp_path):
    with FaultProxy(minio, stall_seconds=30) as proxy:
        yield World(proxy, tmp_path / "cache")


class TestOverMemory(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def store(cls):
        return Store("cache+mem://kit-behind-cache")


def test_a_warm_read_costs_one_small_request_and_is_never_stale(world):
    uri = world.put("a")
    assert [world.cost(uri), world.cost(uri)] == [len(DATA), 0]
    assert world.proxy.operations() == ["HeadObject"]
    world.put("a", DATA[::-1])
    assert world.cost(uri, DATA[::-1]) == len(DATA)
    world.fs.write_bytes(uri, b"through")
    assert world.proxy.server.get(world.bucket, "a") == world.fs.read_bytes(uri) == b"through"
    world.fs.remove(uri)
    with pytest.raises(FileNotFoundError):
        world.fs.read_bytes(uri)


def test_six_processes_with_threads_download_a_cold_file_once(world):
    data = DATA * 6
    uri, start = world.put("a", data), FORK.Barrier(6)

    def stream():
        with world.fs.open(uri, "rb") as file:
            return b"".join(iter(lambda: file.read(100_000), b""))

    def read():
        start.wait()
        with ThreadPoolExecutor() as pool:
            reads = [pool.submit(stream), pool.submit(world.fs.read_bytes, uri)]
        assert all(it.result() == data for it in reads)

    children = [FORK.Process(target=read) for _ in range(6)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert ([child.exitcode for child in children], world.proxy.downloaded) == ([0] * 6, len(data))


def test_ranges_fetch_only_their_blocks(world):
    uri = world.put("a")
    for _ in range(2):
        with world.fs.open_random(uri) as file:
            assert file.read_at(MIB + 9, 100) == DATA[MIB + 9 :][:100]
    assert world.proxy.downloaded == MIB // 4
    assert world.cost(uri) == len(DATA) - MIB // 4


def test_max_age_waives_the_request_for_so_long(world):
    world.configure(max_age=3600)
    uri = world.put("a")
    world.cost(uri)
    world.put("a", b"new")
    assert (world.cost(uri), world.proxy.requests) == (0, [])
    world.configure(max_age=0.001)
    world.cost(uri, b"new")


def test_under_max_age_two_versions_are_never_mixed(world):
    world.configure(max_age=3600)
    with world.fs.open_random(uri := world.put("a")) as file:
        file.read_at(0, 10)
    world.put("a", DATA[::-1])
    world.cost(uri, DATA[::-1])


class Unversioned(Wrapper):
    """Nothing that it tells of a file shows a change that keeps the size."""

    api = (1, 1)
    keeps = frozenset({"names", "content"})

    def open_reader(self, path):
        reader = self.base.open_reader(path)
        return reader._replace(entry=reader.entry._replace(version=None, mtime_ns=0), handle=reader)

    def read_at(self, reader, offset, length):
        return self.base.read_at(reader.handle, offset, length)

    def close_reader(self, reader):
        self.base.close_reader(reader.handle)


def stream(fs, top):
    with fs.open(f"{top}/d/a", "w") as file:
        file.write("new")


def through_local_path(fs, top):
    with fs.local_path(f"{top.removeprefix('cache+')}/d/", "w") as folder:
        (folder / "a").write_text("new")


CHANGES = {
    "write": (lambda fs, top: fs.write_text(f"{top}/d/a", "new"), "new"),
    "stream": (stream, "new"),
    "local_path": (through_local_path, "new"),
    "copy": (lambda fs, top: fs.copy(f"{top}/e/a", f"{top}/d/a"), "new"),
    "rename onto": (lambda fs, top: fs.rename(f"{top}/e/a", f"{top}/d/a"), "new"),
    "rename away": (lambda fs, top: fs.rename(f"{top}/d/a", f"{top}/b"), None),
    "rename its directory": (lambda fs, top: fs.rename(f"{top}/d", f"{top}/f"), None),
    "remove": (lambda fs, top: fs.remove(f"{top}/d/a"), None),
    "rmtree": (lambda fs, top: fs.rmtree(f"{top}/d"), None),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("base", ["s3", "mem", "unversioned+mem"])
def test_under_max_age_a_change_through_the_cache_is_seen_by_all(world, base, change):
    writer, top = world.fs, f"cache+{base}://{world.bucket}"
    world.configure(max_age=10**9)
    for fs in (writer, world.fs):
        fs.register("unversioned", Unversioned)
    writer.write_text(f"{top}/d/a", "old")
    writer.write_text(f"{top}/e/a", "new")
    assert world.fs.read_text(f"{top}/d/a") == "old"
    act, expected = CHANGES[change]
    act(writer, top)
    if expected:
        assert world.fs.read_text(f"{top}/d/a") == expected
    else:
        with pytest.raises(FileNotFoundError):
            world.fs.read_text(f"{top}/d/a")


def test_under_max_age_another_login_is_not_served_what_the_store_would_refuse_it(world):
    world.configure(max_age=3600)
    world.cost(uri := world.put("a"))
    wrong = {**world.proxy.options, "secret_access_key": "not-the-secret-0123456789"}
    other = modfs.ModularFileSystem({"s3": wrong, "cache": {"dir": world.folder, "max_age": 3600}})
    with pytest.raises(PermissionError):
        other.read_bytes(uri)
    world.configure(max_age=3600)
    assert (world.cost(uri), world.proxy.requests) == (0, [])


@pytest.mark.parametrize("is_lent", [False, True])
@pytest.mark.parametrize("parent", [None, "/dev/shm"], ids=["disk", "tmpfs"])
def test_a_change_through_a_mapping_is_noticed(world, parent, is_lent):
    if parent and not os.path.isdir(parent):
        pytest.skip("this machine has no tmpfs")
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        world.folder = Path(folder)
        world.configure()
        world.cost(uri := world.put("a"))
        (path,) = world.files("*.data")
        path.chmod(0o600)
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as pages:
            assert world.cost(uri) == 0
            pages[5] ^= 1
        if is_lent:
            with world.fs.local_path(uri) as lent:
                assert lent.read_bytes() == DATA
        world.cost(uri)
        assert world.cost(uri) == 0


def flip(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(min(MIB, before.st_size - 8))
        file.write(b"changed!")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def scramble(path):
    path.write_bytes(random.Random(1).randbytes(path.stat().st_size))


@pytest.mark.parametrize("pattern", ["*.data", "*.index", "*"])
@pytest.mark.parametrize("spoil", [flip, scramble, os.unlink, lambda it: os.truncate(it, 9)])
@pytest.mark.parametrize("length", [2 * MIB, len(DATA)], ids=["partial", "whole"])
def test_what_was_spoilt_on_disk_is_fetched_again(world, pattern, spoil, length):
    uri = world.put("a")
    with world.fs.open_random(uri) as held:
        held.read_at(0, length)
        time.sleep(0.01)
        for path in world.files(pattern):
            path.chmod(0o600)
            spoil(path)
        assert held.read_at(MIB - 50, 100) == DATA[MIB - 50 :][:100]
    world.cost(uri)
    assert world.cost(uri) == 0


def test_damage_on_the_way_is_never_kept(world):
    uri = world.put("a")
    world.proxy.inject("flip_download")
    assert [world.cost(uri) > len(DATA), world.cost(uri)] == [True, 0]
    world.proxy.inject("flip_download")
    with world.fs.open_random(uri := world.put("b")) as file:
        file.read_at(0, MIB)
    world.cost(uri)


def test_the_least_recently_used_go_first_and_never_one_in_use(world):
    world.configure(size="11M")
    a, b, c, d = map(world.put, "abcd")
    with world.fs.open(a, "rb") as in_use:
        assert in_use.read() == DATA
        for uri in (b, c, b, d):
            world.cost(uri)
            assert world.room() <= 11 * MIB
    assert [world.cost(uri) for uri in (a, b, d, c)] == [0, 0, 0, len(DATA)]


def test_a_file_larger_than_the_cache_is_read_and_evicts_nothing(world):
    world.configure(size=2 * MIB)
    world.cost(small := world.put("small", DATA[:MIB]), DATA[:MIB])
    world.cost(world.put("large"))
    assert (world.cost(small, DATA[:MIB]), world.room() <= 2 * MIB) == (0, True)


def test_a_full_disk_or_an_unusable_folder_costs_only_time(world, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with world.fs.open_random(uri := world.put("a")) as file:
        file.read_at(0, 10)
    monkeypatch.setattr(os, "pwrite", full)
    world.cost(uri)
    world.configure(dir=world.files("*.data")[0] / "below a file")
    assert world.cost(uri) == len(DATA)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP])
def test_a_process_that_stops_while_it_fetches_holds_nobody_up(world, ending, monkeypatch):
    monkeypatch.setattr("modfs_cache.locks.PATIENCE_SECONDS", 0.3)
    uri, fetching = world.put("a"), threading.Event()
    world.proxy.inject("stall_body", lambda seen: seen.method == "GET" and not fetching.set())
    child = FORK.Process(target=world.fs.read_bytes, args=[uri])
    child.start()
    try:
        assert fetching.wait(20)
        os.kill(child.pid, ending)
        assert world.fs.read_bytes(uri) == DATA
    finally:
        child.kill()
        child.join()


def test_a_refusal_of_the_store_is_not_hidden_by_a_warm_copy(world):
    world.cost(uri := world.put("a"))
    world.proxy.inject("403", times=ALWAYS)
    with pytest.raises(PermissionError):
        world.fs.read_bytes(uri)


def test_stored_versions_are_read_through_it(world):
    versioning = {"Bucket": world.bucket, "VersioningConfiguration": {"Status": "Enabled"}}
    world.proxy.server.client.put_bucket_versioning(**versioning)
    uri, _ = world.put("a", b"old"), world.put("a", b"new")
    ids = [revision.version_id for revision in world.fs.history(uri)]
    assert [world.fs.read_bytes(uri, version_id=it) for it in ids] == [b"new", b"old"]


def test_the_folder_is_private(world):
    world.cost(world.put("a"))
    assert not any(path.stat().st_mode & 0o077 for path in world.folder.rglob("*"))


def test_a_wrong_size_is_refused():
    with pytest.raises(modfs.ConfigError, match="lots is not a size"):
        modfs.ModularFileSystem({"cache": {"size": "lots"}}).read_bytes("cache+mem://a/b")


def test_a_local_path_is_fetched_once_and_outlasts_eviction_and_change(world):
    world.configure(size="4M")
    uri = world.put("d/a.bin").removeprefix("cache+")
    with world.fs.local_path(uri) as first:
        world.proxy.reset()
        with world.fs.local_path(uri) as second, world.fs.local_path(uri[:-5]) as folder:
            assert second.read_bytes() == (folder / "a.bin").read_bytes() == DATA
        assert world.proxy.downloaded < 2000
        world.cost(world.put("d/a.bin", DATA[::-1]), DATA[::-1])
        with world.fs.local_path(uri) as third:
            assert (first.read_bytes(), third.read_bytes()) == (DATA, DATA[::-1])


def test_a_borrowed_file_that_was_written_to_does_not_spoil_the_next(world):
    with world.fs.local_path(uri := world.put("a")) as path:
        path.chmod(0o600)
        flip(path)
    with world.fs.local_path(uri) as path:
        assert path.read_bytes() == DATA
