"""A filesystem survives threads, `fork`, pickling and a running event loop."""

import asyncio
import gc
import multiprocessing
import pickle
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor

import pytest

import modfs
from tests.library.helpers import MIB, PART, assert_same, forked, in_threads, noise
from tests.support.schemes import only

SHARED_WITH_CHILDREN = ("disk", "minio", "moto", "five")


def round_trip(fs, folder):
    fs.write_bytes(f"{folder}/whole", folder.encode())
    with fs.open(f"{folder}/stream", "w") as file:
        file.write(folder)
    with fs.open_random(f"{folder}/stream") as file:
        assert file.read_ranges([(0, 1000)]) == [fs.read_bytes(f"{folder}/whole")]
    fs.rename(f"{folder}/whole", f"{folder}/moved")
    return sorted(fs.listdir(folder)) == ["moved", "stream"]


def test_many_threads_make_first_use_of_one_filesystem(place):
    with modfs.ModularFileSystem(place.store.config) as fs:
        assert all(in_threads(8, lambda number: round_trip(fs, place / f"shared/{number}")))
    assert len(place.files()) == 16


def test_of_racing_writers_one_wins_whole(fs, place):
    def write(number):
        with fs.open(place / "a", "wb") as file:
            for _ in range(4):
                file.write(bytes([number]) * 10_000)

    in_threads(6, write)
    (data,) = place.files().values()
    assert data.count(data[0]) == len(data) == 40_000


@only("disk", "minio")
@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_threads_share_one_writer(fs, place, mode):
    lines = [b"%d %d\n" % (number, turn) * 50 for number in range(4) for turn in range(500)]
    with fs.open(place / "a", mode) as file:
        in_threads(4, lambda number: [file.write(line) for line in lines[number::4]])
    assert sorted(fs.read_bytes(place / "a").split(b"\n")) == sorted(b"".join(lines).split(b"\n"))


def test_a_forked_child_and_its_parent_both_go_on(fs, place):
    assert round_trip(fs, place / "before")
    with forked(lambda send: send(round_trip(fs, place / "child"))) as receive:
        assert round_trip(fs, place / "parent")
        assert receive()
    assert round_trip(fs, place / "after")
    assert fs.exists(place / "child/moved") == (place.store.name != "mem")


@only("disk", "mem", "minio", "five")
def test_a_fork_while_other_threads_are_busy_does_not_hang(fs, place):
    done = threading.Event()

    def work(number):
        if number:
            while not done.wait(0.001):
                assert fs.read_bytes(place / "busy") == b"x"
            return
        try:
            for turn in range(3):
                with forked(lambda send: send(fs.read_bytes(place / "busy"))) as receive:
                    assert receive() == b"x", turn
        finally:
            done.set()

    place.put("busy", b"x")
    in_threads(3, work)


def test_a_forked_child_reads_files_that_its_parent_opened(fs, place):
    data = noise(3 * MIB)
    uri = place.put("a", data)
    with fs.open_random(uri) as file, fs.open(uri, "rb") as stream:
        for _ in range(16):
            stream.read(MIB // 16)

        def reads_the_rest():
            ranges = file.read_ranges([(5, 5), (2 * MIB, 5)])
            return ranges == [data[5:10], data[2 * MIB :][:5]] and stream.read() == data[MIB:]

        with forked(lambda send: send(reads_the_rest())) as receive:
            assert receive()
        assert reads_the_rest()


@only("disk", "minio", "five")
@pytest.mark.parametrize("ending", ["close", "abort", "drop"])
def test_a_forked_child_cannot_disturb_its_parents_writer(fs, place, ending):
    data = noise(PART + 10 if place.store.server else 10)
    held = [fs.open(place.put("a", b"old"), "wb")]
    held[0].write(data)

    def end(send):
        with warnings.catch_warnings(record=True) as caught:
            try:
                held.clear() if ending == "drop" else getattr(held[0], ending)()
            except (OSError, ValueError):
                assert ending == "close"
            gc.collect(0)
        send(len(caught))

    with forked(end) as receive:
        assert receive() == 0
    assert fs.read_bytes(place / "a") == b"old"
    held[0].write(b"end")
    held[0].close()
    assert_same(fs.read_bytes(place / "a"), data + b"end")


@only("disk", "minio")
def test_a_forked_child_is_told_that_it_cannot_write_its_parents_text(fs, place):
    def write(send):
        with pytest.raises(modfs.UnsupportedOperationError, match="fork") as caught:
            print("child", file=file)
        send(caught.type.__name__)

    with fs.open(place / "a", "w") as file, forked(write) as receive:
        assert receive() == "UnsupportedOperationError"
        file.write("parent")
    assert place.files() == {"a": b"parent"}


@pytest.mark.parametrize("recursive", [False, True])
def test_a_forked_child_and_its_parent_both_finish_a_listing(fs, place, recursive):
    # More names than the C library reads at once.
    count = 2000 if place.store.name == "disk" else 5
    place.fill(dict.fromkeys((f"{number:04}" for number in range(count)), b""))
    entries = fs.scandir(place.root, recursive)
    first = next(entries).name

    def finish():
        return sorted([first, *(entry.name for entry in entries)])

    with forked(lambda send: send(finish())) as receive:
        assert receive() == finish() == sorted(place.files())


def test_a_forked_child_does_not_continue_a_listing_that_has_changed(tmp_path):
    for name in "abc":
        (tmp_path / name).touch()
    entries = modfs.scandir(tmp_path)
    modfs.remove(next(entries).path)

    def finish(send):
        with pytest.raises(modfs.SourceChangedError) as caught:
            next(entries)
        send(caught.value.filename)

    with forked(finish) as receive:
        assert receive() == str(tmp_path)
    assert len(list(entries)) == 2


def test_a_child_that_exits_does_not_rewind_its_parents_listing(tmp_path):
    for name in "abc":
        (tmp_path / name).touch()
    script = """
import itertools, os, sys, modfs
for entry in itertools.islice(modfs.scandir(sys.argv[1]), 10):
    os.write(1, entry.name.encode())
    if not os.fork():
        sys.exit()
    os.wait()
"""
    listed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert sorted(listed) == ["a", "b", "c"]


def test_a_pickled_filesystem_reaches_the_same_files(fs, place):
    place.put("a", b"x")
    with pickle.loads(pickle.dumps(fs)) as twin:
        assert twin.read_bytes(place / "a") == b"x"
    assert fs.read_bytes(place / "a") == b"x"


def test_a_pickled_reader_reopens_the_same_version_or_raises(fs, place):
    with fs.open_random(place.put("a", b"old")) as file:
        pickled = pickle.dumps(file)
    with pickle.loads(pickled) as twin:
        assert twin.read_at(0, 9) == b"old"
    place.put("a", b"newer")
    with pytest.raises(modfs.SourceChangedError):
        pickle.loads(pickled)


@pytest.mark.slow
def test_a_spawned_process_takes_a_filesystem_and_returns_its_entries_and_errors(open_store):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for name in SHARED_WITH_CHILDREN:
            place = open_store(name).new_place()
            pool.submit(place.fs.write_bytes, place / "a", b"x").result()
            assert place.files() == {"a": b"x"}
            assert pool.submit(place.fs.stat, place / "a").result() == place.fs.stat(place / "a")
            error = pool.submit(place.fs.stat, place / "absent").exception()
            assert (type(error), error.filename) == (FileNotFoundError, place / "absent")


def test_the_functions_of_the_module_can_be_sent_to_another_process(tmp_path):
    pickle.loads(pickle.dumps(modfs.write_text))(tmp_path / "a", "x")
    assert (tmp_path / "a").read_text() == "x"


def test_calls_work_inside_a_running_event_loop(place):
    async def main():
        with modfs.ModularFileSystem(place.store.config) as fs:
            assert round_trip(fs, place / "a")
            assert fs.sync(place / "a", place / "b").copied == 2
            assert await asyncio.to_thread(round_trip, fs, place / "c")

    asyncio.run(main())
