"""Threads, racing clients and `fork`."""

from __future__ import annotations

import contextlib
import multiprocessing
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import TypeVar

from modfs.errors import SourceChangedError
from modfs.testing.case import Group
from modfs.testing.content import NEW, OLD, noise
from modfs.testing.expect import expect, expect_equal
from modfs.testing.sandbox import Sandbox

cases = Group("concurrency")

THREADS = 6
DATA = noise(THREADS * 40_000)
CHILD_SECONDS = 60
WATCH_SECONDS = 0.1

_Result = TypeVar("_Result")


def _together(work: Callable[[int], _Result], count: int = THREADS) -> list[_Result]:
    barrier = threading.Barrier(count)

    def start(number: int) -> _Result:
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(start, range(count)))


@cases.case()
def threads_share_one_reader(box: Sandbox) -> None:
    box.given({"file": DATA}, shared=True)
    with box.fs.open_random(box.uri("file")) as file:

        def read(number: int) -> None:
            for offset in range(number * 40_000, (number + 1) * 40_000, 10_000):
                expect_equal(file.read_at(offset, 9000), DATA[offset : offset + 9000], "read_at")

        _together(read)


@cases.case("write")
def threads_write_their_own_files_in_a_new_directory(box: Sandbox) -> None:
    files = {f"new/{number}": noise(20_000, number) for number in range(THREADS)}

    def write(number: int) -> None:
        uri, data = box.uri(f"new/{number}"), files[f"new/{number}"]
        box.fs.write_bytes(uri, data)
        expect_equal(box.fs.read_bytes(uri), data, "a thread's own file")

    _together(write)
    box.expect_tree(files)


@cases.case("atomic_write")
def racing_writes_leave_one_whole_file(box: Sandbox) -> None:
    contents = [noise(100_000 + number, number) for number in range(THREADS)]
    clients = [box.fs, box.other_fs]
    _together(lambda number: clients[number % 2].write_bytes(box.uri("file"), contents[number]))
    expect(box.fs.read_bytes(box.uri("file")) in contents, "the file is none of those written")


@cases.case("atomic_write")
def a_file_is_whole_at_every_moment_of_a_write(box: Sandbox) -> None:
    _watch(box, lambda data: box.fs.write_bytes(box.uri("file"), data))


@cases.case("atomic_rename", "native:rename", "write")
def a_target_is_whole_at_every_moment_of_a_rename(box: Sandbox) -> None:
    def replace(data: bytes) -> None:
        box.fs.write_bytes(box.uri("next"), data)
        box.fs.rename(box.uri("next"), box.uri("file"))

    _watch(box, replace)


def _watch(box: Sandbox, replace: Callable[[bytes], object]) -> None:
    """Look at `file` from another client for as long as it is being replaced."""
    contents = [noise(300_000 + number, number) for number in range(2)]
    box.given({"file": contents[0]})
    uri, path, stat = box.uri("file"), box.path("file"), box.other_mount.native["stat"]
    box.other_fs.read_bytes(uri)

    def keep_replacing() -> None:
        deadline = time.monotonic() + WATCH_SECONDS
        while time.monotonic() < deadline:
            for data in reversed(contents):
                replace(data)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(keep_replacing)
        while not writing.done():
            for _ in range(4):
                size = stat(path).size
                expect(size in map(len, contents), f"another client saw a file of {size} bytes")
            with contextlib.suppress(SourceChangedError):
                expect(box.other_fs.read_bytes(uri) in contents, "another client read a mixture")
        writing.result()
    box.expect_tree({"file": contents[0]})


@cases.case("exclusive_write")
def one_exclusive_racer_wins(box: Sandbox) -> None:
    _race(box, FileExistsError, exclusive=True, version=None)


@cases.case("conditional_write")
def one_conditional_racer_wins(box: Sandbox) -> None:
    box.given({"file": OLD})
    _race(box, SourceChangedError, exclusive=False, version=box.fs.stat(box.uri("file")).version)


def _race(box: Sandbox, defeat: type[OSError], exclusive: bool, version: str | None) -> None:
    clients, uri = [box.fs, box.other_fs], box.uri("file")
    with contextlib.ExitStack() as stack:
        files = []
        for number in range(THREADS):
            file = clients[number % 2].open_writable(uri, exclusive=exclusive, if_version=version)
            files.append(stack.enter_context(file))
            file.write(b"racer %d" % number)

        def wins(number: int) -> bool:
            try:
                files[number].close()
            except defeat:
                return False
            return True

        outcomes = _together(wins)
    expect_equal(sum(outcomes), 1, "winners of the race")
    box.expect_tree({"file": b"racer %d" % outcomes.index(True)})


@cases.case()
def a_forked_child_works_and_leaves_its_parent_working(box: Sandbox) -> None:
    box.given({"file": DATA})
    with box.fs.open_random(box.uri("file")) as file:
        expect_equal(file.read_at(0, 10), DATA[:10], "read before the fork")

        def in_child() -> None:
            expect_equal(file.read_at(50_000, 10), DATA[50_000:50_010], "an inherited reader")
            expect_equal(box.fs.read_bytes(box.uri("file")), DATA, "read_bytes")
            if box.has("write"):
                box.fs.write_bytes(box.uri("child"), NEW)
                expect_equal(box.fs.read_bytes(box.uri("child")), NEW, "the child's own file")

        _run_forked(in_child)
        expect_equal(file.read_at(10, 10), DATA[10:20], "the parent's reader after the fork")
    expect_equal(box.fs.read_bytes(box.uri("file")), DATA, "the parent's read after the fork")


def _run_forked(work: Callable[[], None]) -> None:
    def report(pipe: Connection) -> None:
        try:
            work()
        except Exception as error:
            pipe.send(repr(error))
        else:
            pipe.send(None)

    receiving, sending = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=report, args=(sending,))
    with receiving:
        with sending, warnings.catch_warnings():
            # Python warns of forking beside threads, which is the very thing under test.
            warnings.simplefilter("ignore", DeprecationWarning)
            child.start()
        try:
            expect(receiving.poll(CHILD_SECONDS), "the forked child hangs")
            failure = receiving.recv()
        except EOFError:
            failure = "it died"
        finally:
            child.kill()
            child.join()
    expect(failure is None, f"in a forked child: {failure}")
