"""How long a store is waited for, and what ends the wait."""

import asyncio
import errno
import threading
import time

import pytest

from modfs import aio
from modfs.host import threads
from modfs.plugin import marks, retryable
from modfs.toolkit import retry
from tests.host.backends import DictBackend, backend_of, filesystem_with


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class Unsteady(DictBackend):
    max_concurrency = None
    trouble = None

    def stat(self, path):
        if self.trouble:
            self.trouble()
        return super().stat(path)


def refuse():
    raise retryable(ConnectionRefusedError(errno.ECONNREFUSED, "refused"))


def throttle():
    raise retryable(OSError(errno.EBUSY, "slow down"), throttled=True)


def time_out():
    retry.time.sleep(60)
    raise retryable(TimeoutError(errno.ETIMEDOUT, "timed out"))


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(retry, "PATIENCE_SECONDS", 120)
    monkeypatch.setattr(retry, "time", Clock())
    return retry.time


def troubled(trouble, answered=True, **settings):
    fs = filesystem_with(Unsteady, **settings)
    if answered:
        fs.write_bytes("demo://v/a", b"x")
    backend_of(fs).trouble = trouble
    return fs


def seconds_to_fail(fs, clock):
    started = clock.now
    with pytest.raises(OSError, match=r"refused|slow down|timed out") as caught:
        fs.stat("demo://v/a")
    assert marks(caught.value).passing
    return clock.now - started


@pytest.mark.parametrize("trouble", [refuse, throttle, time_out])
def test_a_store_that_has_answered_may_be_away_for_a_minute(clock, trouble):
    back = clock.now + 60
    assert troubled(lambda: clock.now < back and trouble()).stat("demo://v/a").size == 1


@pytest.mark.parametrize("trouble", [refuse, throttle, time_out])
def test_patience_is_spent_once_for_all_calls_and_comes_back_later(clock, trouble):
    fs = troubled(trouble)
    assert 115 < seconds_to_fail(fs, clock) < 130
    assert [seconds_to_fail(fs, clock) for _ in range(8)] == [0] * 8
    clock.sleep(retry.REST_SECONDS + 1)
    assert 115 < seconds_to_fail(fs, clock) < 130
    backend_of(fs).trouble = None
    clock.sleep(retry.REST_SECONDS + 1)
    assert fs.exists("demo://v/a")


def test_a_call_that_fails_while_others_succeed_ends_too(clock):
    def one_bad_file():
        fs.host.locate("demo://v").mount.native["delete"]("other")
        throttle()

    fs = troubled(one_bad_file)
    assert 115 < seconds_to_fail(fs, clock) < 130


def test_a_wrong_endpoint_fails_quickly(clock):
    fs = troubled(refuse, answered=False)
    fs.flush_caches()
    assert seconds_to_fail(fs, clock) < 7


def test_retries_that_are_set_are_counted_and_nothing_more(clock):
    attempts = []
    seconds_to_fail(troubled(lambda: attempts.append(1) or throttle(), retries=2), clock)
    assert len(attempts) == 3


@pytest.mark.parametrize("call", [lambda call: call(), lambda call: threads.submit(call).outcome()])
def test_an_event_ends_the_retries_of_a_thread_and_of_its_tasks(call):
    stop = threading.Event()
    fs = troubled(lambda: stop.set() or throttle(), retries=1000)
    with retry.cancelled_by(stop), pytest.raises(OSError, match="cancel") as caught:
        call(lambda: fs.stat("demo://v/a"))
    assert caught.value.errno == errno.ECANCELED


@pytest.fixture
def silence():
    """Calls that wait on it hang until the test is over."""
    over = threading.Event()
    yield over
    over.set()


def test_after_ctrl_c_neither_parts_in_flight_nor_the_abort_hold_the_program(silence, monkeypatch):
    monkeypatch.setattr(threads, "GRACE_SECONDS", 0.05)
    sending, ended = threading.Event(), []

    def hang(*args):
        sending.set()
        ended.append(silence.wait(20))

    class Silent(Unsteady):
        def begin_upload(self, path, options):
            return "id"

        def upload_part(self, upload, part, source):
            hang()

        def complete_upload(self, upload, parts):
            hang()

        def abort_upload(self, upload):
            aborting.set()
            hang()

    aborting = threading.Event()
    with pytest.raises(KeyboardInterrupt), filesystem_with(Silent).open("demo://v/a", "wb") as file:  # noqa: PT012
        file.write(bytes(9 * 2**20))
        assert sending.wait(20)
        raise KeyboardInterrupt
    assert (aborting.wait(20), ended) == (True, [])


async def opened_and_read(fs, uri):
    async with fs.open(uri, "rb") as file:
        await file.read()


async def read_at_random(fs, uri):
    async with fs.open_random(uri) as file:
        await file.read_at(0, 1)


async def mapped(fs, uri):
    async with fs.open_region(uri):
        pass


def planned(fs, uri):
    return fs.sync("demo://v", "mem://waiting/plan", False, True)


@pytest.mark.parametrize("silent_in", ["stat", "read"])
@pytest.mark.parametrize("call", [opened_and_read, read_at_random, mapped, planned])
def test_a_timeout_in_aio_does_not_wait_for_a_call_that_changes_nothing(silence, call, silent_in):
    ended = []

    class Silent(Unsteady):
        def list_tree(self, prefix):
            ended.append(silence.wait(20))

    def hang(self, path, *args):
        ended.append(silence.wait(20))

    fs = filesystem_with(type("Silent", (Silent,), {silent_in: hang}))
    backend_of(fs).files["a"], backend_of(fs).versions["a"] = b"x", "1"
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(call(aio.AsyncFileSystem(fs), "demo://v/a"), 0.1))
    assert ended == []


def test_the_host_tells_a_wait_for_the_store_from_a_wait_for_the_source(silence):
    class Paced:
        def tell(self):
            return 0

        def read(self):
            silence.wait(20)

    def soon(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    fs = troubled(lambda: silence.wait(20))
    assert fs.host.waits() == []
    threads.submit(fs.stat, "demo://v/a")
    soon(fs.host.waits)
    assert [(w.store, w.is_reading_source) for w in fs.host.waits()] == [("demo://v", False)]
    threads.submit(fs.host.locate("demo://v").mount.native["write"], "b", Paced(), None)
    soon(lambda: fs.host.waits()[0].is_reading_source)
