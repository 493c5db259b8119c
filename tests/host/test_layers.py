import errno
import logging
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import modfs
from modfs.host.layers.concurrency import ConcurrencyLimit
from modfs.host.layers.retry import Retrying
from modfs.plugin import Entry, hookimpl, retryable
from modfs.toolkit import retry
from tests.host.backends import DictBackend, backend_of, filesystem_with


class Flaky(DictBackend):
    failures = 0
    attempts = 0

    def write(self, path, source, options):
        self.attempts += 1
        if self.attempts <= self.failures:
            source.read(2)
            raise retryable(ConnectionResetError("cut"))
        super().write(path, source, options)


def test_a_passing_failure_is_retried_from_the_start_with_growing_pauses(pauses):
    fs = filesystem_with(Flaky)
    backend_of(fs).failures = 4
    fs.write_bytes("demo://v/a", b"whole")
    assert fs.read_bytes("demo://v/a") == b"whole"
    assert len(pauses) == 4
    assert all(0.05 * 2**n <= pause <= 0.1 * 2**n for n, pause in enumerate(pauses))


@pytest.mark.parametrize("retries", [0, 2])
def test_retrying_ends_with_the_error_and_its_uri(retries, pauses):
    fs = filesystem_with(Flaky, retries=retries)
    backend_of(fs).failures = 100
    with pytest.raises(ConnectionResetError) as caught:
        fs.write_bytes("demo://v/a", b"whole")
    assert backend_of(fs).attempts == retries + 1
    assert (caught.value.errno, caught.value.filename) == (errno.ECONNRESET, "demo://v/a")


def test_a_store_that_never_answers_gets_no_attempt_past_the_deadline(pauses, monkeypatch):
    clock = [0.0]

    def stat(path):
        clock[0] += 6
        raise retryable(TimeoutError())

    monkeypatch.setattr(retry.time, "monotonic", lambda: clock[0])
    with pytest.raises(TimeoutError):
        Retrying(6).wrap({"stat": stat})["stat"]("a")
    assert clock == [12]


def test_a_constructor_that_fails_in_passing_is_retried(pauses):
    class Crowded(DictBackend):
        def __init__(self, authority):
            if not pauses:
                raise retryable(ConnectionResetError("too many connections"))
            super().__init__(authority)

    assert filesystem_with(Crowded).listdir("demo://v") == []
    assert len(pauses) == 1


def test_a_chunk_of_a_stream_is_never_replayed(pauses):
    chunks = []

    def write_chunk(writer, data):
        chunks.append(data)
        raise retryable(ConnectionResetError())

    with pytest.raises(ConnectionResetError):
        Retrying(6).wrap({"write_chunk": write_chunk})["write_chunk"](None, b"x")
    assert chunks == [b"x"]


def test_a_listing_is_retried_only_before_its_first_entry(pauses):
    class Cut(DictBackend):
        max_concurrency = None
        low_latency = True
        attempts = 0

        def list_tree(self, prefix):
            self.attempts += 1
            if self.attempts > 1:
                yield Entry("a")
            raise retryable(ConnectionResetError())

    fs = filesystem_with(Cut)
    with pytest.raises(ConnectionResetError):
        fs.listdir("demo://v")
    assert backend_of(fs).attempts == 2


CHANGES = {
    "write_bytes": lambda fs, uri: fs.write_bytes(f"{uri}/a", b"new"),
    "append": lambda fs, uri: fs.open(f"{uri}/a", "ab"),
    "remove": lambda fs, uri: fs.remove(f"{uri}/a"),
    "rename": lambda fs, uri: fs.rename(f"{uri}/a", f"{uri}/b"),
    "move out": lambda fs, uri: fs.rename(f"{uri}/a", "mem://read-only/a"),
    "copy": lambda fs, uri: fs.copy(f"{uri}/a", f"{uri}/b"),
    "sync": lambda fs, uri: fs.sync(f"{uri}/empty", uri + "-2", allow_empty=True),
    "mkdir": lambda fs, uri: fs.mkdir(f"{uri}/b"),
    "rmdir": lambda fs, uri: fs.rmdir(f"{uri}/empty"),
    "rmtree": lambda fs, uri: fs.rmtree(uri),
}


@pytest.mark.parametrize("change", CHANGES)
def test_read_only_stops_every_change_and_every_fast_path(change, tmp_path):
    (tmp_path / "d/empty").mkdir(parents=True)
    (tmp_path / "d/a").write_bytes(b"old")
    before = sorted(tmp_path.rglob("*"))
    fs = modfs.ModularFileSystem({"file": {"read_only": True}})
    with pytest.raises(OSError, match="read_only"):
        CHANGES[change](fs, str(tmp_path / "d"))
    assert sorted(tmp_path.rglob("*")) == before
    assert fs.read_bytes(tmp_path / "d/a") == b"old"


def test_the_record_counts_calls_errors_and_bytes_and_logs_each(pauses, caplog):
    fs = filesystem_with(Flaky)
    backend_of(fs).failures = 1
    record = fs.record_calls()
    with caplog.at_level(logging.DEBUG, "modfs.calls"):
        fs.write_bytes("demo://v/a", b"whole")
        fs.read_bytes("demo://v/a")
    totals = {row.operation: (row.calls, row.errors, row.bytes) for row in record.totals()}
    assert (totals["write"], totals["read"]) == ((2, 1, 5), (1, 0, 5))
    assert all(0 < row.slowest_seconds <= row.seconds for row in record.totals())
    assert "write 'demo://v/a': ConnectionResetError" in caplog.text


def test_enabling_the_logger_is_enough_to_get_a_log_without_secrets(caplog):
    with caplog.at_level(logging.DEBUG, "modfs.calls"):
        filesystem_with(DictBackend).write_bytes("demo://me:hunter2@v/a", b"x")
    assert "write 'demo://me:***@v/a': 1 bytes" in caplog.text


def test_derived_operations_go_through_a_layer():
    class Shouting:
        @hookimpl
        def modfs_wrap_backend(self, table, context):
            return {**table, "read": lambda *args: table["read"](*args).upper()}

    fs = filesystem_with(DictBackend)
    fs.write_bytes("demo://v/a", b"quiet")
    fs.add_hooks(Shouting())
    with fs.open_region("demo://v/a") as region:
        assert (bytes(region), fs.read_text("demo://v/a")) == (b"QUIET", "QUIET")


def test_a_layer_that_changes_single_calls_is_not_bypassed_by_their_batches():
    class Batching(DictBackend):
        def write_files(self, files):
            return [None] * len(files)

    class Watching:
        @hookimpl
        def modfs_wrap_backend(self, table):
            return {**table, "write": lambda *args: table["write"](*args)}

    fs = filesystem_with(Batching)
    fs.record_calls()
    assert fs.capabilities("demo://v").operations["write_files"] == "native"
    fs.add_hooks(Watching())
    assert fs.capabilities("demo://v").operations["write_files"] == "missing"


def test_a_naive_plugin_stays_on_one_thread_and_may_be_called_in_the_middle_of_a_listing():
    class OneCursor(DictBackend):
        def __init__(self, authority):
            super().__init__(authority)
            self.cursor = sqlite3.connect(":memory:").cursor()  # Refuses any other thread.
            self.cursor.execute("create table names (name)")
            self.cursor.executemany("insert into names values (?)", [(n,) for n in range(2500)])

        def stat(self, path):
            self.cursor.execute("select 1")
            return Entry(path)

        def list_tree(self, prefix):
            for (name,) in self.cursor.execute("select name from names"):
                yield Entry(str(name))

    fs = filesystem_with(OneCursor)

    def count(_):
        entries = enumerate(fs.scandir("demo://v"))
        return sum(1 for index, entry in entries if index % 500 or fs.exists(entry.path))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [2500] * 4


class Crowd:
    """An operation that notes how many callers are inside it at once."""

    def __init__(self):
        self.inside = 0
        self.most = 0
        self.changed = threading.Condition()

    def __call__(self, wait_for, throttle=False):
        with self.changed:
            self.inside += 1
            self.most = max(self.most, self.inside)
            self.changed.notify_all()
            self.changed.wait_for(lambda: self.most >= wait_for, timeout=20)
            self.changed.wait(0.02)
            self.inside -= 1
        if throttle:
            raise retryable(OSError("slow down"), throttled=True)


def test_calls_overlap_up_to_the_maximum_and_no_further():
    crowd = Crowd()
    gated = ConcurrencyLimit(3).wrap({"stat": crowd})["stat"]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(gated, [3] * 24))
    assert crowd.most == 3


def test_throttling_cuts_the_calls_in_flight_and_success_wins_them_back():
    crowd = Crowd()
    gated = ConcurrencyLimit(None).wrap({"stat": crowd})["stat"]
    with ThreadPoolExecutor(16) as pool:
        assert all(f.exception() for f in [pool.submit(gated, 16, True) for _ in range(16)])
        crowd.most = 0
        list(pool.map(gated, [8] * 16))
        assert 8 <= crowd.most <= 10
        list(pool.map(gated, [0] * 200))
        list(pool.map(gated, [16] * 16))
        assert crowd.most == 16


@pytest.mark.parametrize("limit", [1, None])
def test_masking_reaches_the_plugins_exceptions_and_spares_the_callers(limit):
    text = "cannot reach https://me:hunter2@host/a"

    class Telling(DictBackend):
        max_concurrency = limit

        def stat(self, path):
            try:
                raise ValueError(text)
            except ValueError as error:
                raise PermissionError(text) from error

    try:
        raise KeyError(text)
    except KeyError as ours:
        with pytest.raises(PermissionError) as caught:
            filesystem_with(Telling).stat("demo://v/a")
        arguments = ours.args
    assert arguments == (text,)
    assert "hunter2" not in f"{caught.value} {caught.value.__cause__}"
