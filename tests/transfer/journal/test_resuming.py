"""After kill -9 or Ctrl-C, the same command goes on from the finished parts."""

import _thread
import os
import signal
import sqlite3
import subprocess
import threading
import time

import pytest

import modfs
from modfs.transfer.journal.database import FILE_NAME
from tests.support.fault_proxy import ALWAYS
from tests.transfer.world import MIB, SAMPLE, noise, start_modfs, wait_until

DATA = noise(20 * MIB)
LAST_PART = 4 * MIB


def is_last_part(request):
    last_range = request.headers.get("range", "").startswith(f"bytes={16 * MIB}-")
    return last_range or request.query.get("partNumber") == "3"


def rows(cache, table):
    try:
        with sqlite3.connect(f"file:{cache / FILE_NAME}?mode=ro", uri=True) as database:
            return database.execute(f"SELECT * FROM {table}").fetchall()
    except sqlite3.OperationalError:
        return []


@pytest.fixture
def store(world, proxy):
    """A tree behind the proxy, under the name and with the parts that a subprocess has too."""
    tree = world.tree("s3")
    world.configure("s3", **proxy.options, part_size=8 * MIB)
    return tree


@pytest.fixture
def stuck(proxy, cache):
    """Start a command whose last part hangs, and give its process once the others are in."""
    started = []

    def start(*arguments):
        proxy.inject("stall", is_last_part, times=ALWAYS)
        started.append(process := start_modfs(*arguments, env=proxy.env))
        wait_until(lambda: len(rows(cache, "parts")) == 2 or process.poll() is not None)
        wait_until(lambda: "stall" in proxy.faults() or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        proxy.reset()
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


def kill(process):
    process.kill()
    process.wait()


@pytest.mark.parametrize("command", ["sync", "cp"])
def test_an_upload_resumes_after_a_kill(world, minio, proxy, store, stuck, cache, command):
    source = world.tree("disk", {"f": DATA})
    store.fill({"f": b"old"})
    uris = (source, store) if command == "sync" else (source / "f", store / "f")
    kill(stuck(command, *uris))
    assert (store / "f").read() == b"old"
    assert (world.sync if command == "sync" else world.copy)(*uris).copied == 1
    assert LAST_PART < proxy.uploaded < LAST_PART + 2000
    assert store.files() == {"f": DATA}
    assert not minio.unfinished_uploads(*(store / "f").bucket_and_key)
    assert rows(cache, "uploads") == rows(cache, "parts") == []


@pytest.mark.parametrize("checksum", ["crc32", "md5"])
def test_a_download_resumes_after_a_kill(world, minio, proxy, store, stuck, checksum):
    if checksum == "md5":
        minio.put(*(store / "f").bucket_and_key, DATA)
    else:
        store.fill({"f": DATA})
    target = world.tree("disk", {"f": b"old"})
    kill(stuck("sync", store, target, "--delete"))
    assert (target / "f").read() == b"old"
    assert world.sync(store, target, delete=True).unverified == 0
    assert LAST_PART < proxy.downloaded < LAST_PART + 2000
    assert target.files() == {"f": DATA}


def test_a_finished_part_that_was_damaged_since_is_fetched_again(world, proxy, store, stuck):
    target = world.tree("disk")
    kill(stuck("sync", store.fill({"f": DATA}), target))
    (staged,) = target.path.iterdir()
    with open(staged, "r+b") as file:
        file.write(b"rot")
    world.sync(store, target)
    assert proxy.downloaded // MIB == 12
    assert target.files() == {"f": DATA}


@pytest.mark.parametrize(
    "now", [{"f": DATA[::-1]}, {"f": b"small"}, {"g": b""}], ids=["other", "small", "gone"]
)
def test_what_cannot_be_resumed_is_cleared_and_nobody_elses(world, minio, store, stuck, now):
    source = world.tree("disk", {"f": DATA})
    bucket, key = (store / "f").bucket_and_key
    foreign = minio.client.create_multipart_upload(Bucket=bucket, Key=key)["UploadId"]
    kill(stuck("sync", source, store))
    assert len(minio.unfinished_uploads(bucket, key)) == 2
    os.remove(source / "f")
    world.sync(source.fill(now), store)
    assert store.files() == now
    assert [upload["UploadId"] for upload in minio.unfinished_uploads(bucket, key)] == [foreign]


def test_a_live_runs_upload_is_left_alone(world, minio, proxy, store, stuck):
    source = world.tree("disk", {"f": DATA})
    stuck("sync", source, store)
    world.sync(source, store)
    assert proxy.uploaded > len(DATA)
    assert len(minio.unfinished_uploads(*(store / "f").bucket_and_key)) == 1


def test_an_upload_that_the_store_has_dropped_starts_again(world, minio, store, stuck):
    source = world.tree("disk", {"f": DATA})
    kill(stuck("sync", source, store))
    bucket, key = (store / "f").bucket_and_key
    (upload,) = minio.unfinished_uploads(bucket, key)
    minio.client.abort_multipart_upload(Bucket=bucket, Key=key, UploadId=upload["UploadId"])
    world.sync(source, store)
    assert store.files() == {"f": DATA}


def test_an_upload_that_failed_in_passing_resumes(world, proxy, store, short_pauses):
    source = world.tree("disk", {"f": DATA})
    proxy.inject("500", is_last_part, times=ALWAYS)
    with pytest.raises(modfs.TransferError):
        world.sync(source, store)
    proxy.reset()
    world.sync(source, store)
    assert proxy.uploaded < LAST_PART + 2000
    assert store.files() == {"f": DATA}


def test_a_killed_stream_is_cleared_by_the_next_copy(world, minio, proxy, store, cache):
    process = start_modfs("cp", "-", store / "f", env=proxy.env, stdin=subprocess.PIPE, text=False)
    try:
        process.stdin.write(DATA)
        wait_until(lambda: any(row[7] for row in rows(cache, "uploads")), 20)
    finally:
        process.kill()
        process.communicate()
    # A part that lands after the abort would bring the upload back.
    wait_until(lambda: not proxy._sockets)
    world.copy(world.tree("disk", {"f": DATA}) / "f", store / "f")
    assert not minio.unfinished_uploads(*(store / "f").bucket_and_key)


def test_ctrl_c_does_not_wait_for_a_stalled_request(world, proxy, store, stuck):
    source = world.tree("disk", {**SAMPLE, "f": DATA})
    store.fill({"extra": b"1"})
    process = stuck("sync", source, store, "--delete")
    wait_until(lambda: len(store.files()) == 5)
    process.send_signal(signal.SIGINT)
    assert process.wait(proxy.stall_seconds / 3) == 130
    assert "4 files copied" in process.stderr.read()
    assert "extra" in store.files()
    proxy.reset()
    world.sync(source, store)
    assert proxy.uploaded < LAST_PART + 2000


def test_an_interrupt_carries_the_report_and_stops_the_work(world):
    calls = world.watch()
    source = world.tree("mem", {str(number): b"x" for number in range(200)})
    target, once = world.tree("five", {"extra": b""}), threading.Lock()

    def slowly(*_):
        if calls.names("five").count("write") > 10 and once.acquire(blocking=False):
            _thread.interrupt_main()
        time.sleep(0.01)

    calls.before["five", "write"] = slowly
    with pytest.raises(KeyboardInterrupt) as caught:
        world.sync(source, target, delete=True)
    assert 8 < caught.value.report.copied == len(target.files()) - 1 < 200


def test_an_error_in_a_callback_stops_the_run(world):
    source, target = world.tree("mem", SAMPLE), world.tree("mem", {"extra": b""})
    with pytest.raises(ZeroDivisionError):
        world.sync(source, target, delete=True, on_event=lambda event: 1 / 0)
    assert "extra" in target.files()
