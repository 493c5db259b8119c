"""`read_many`: order, failures, and how far it runs ahead."""

import itertools
import multiprocessing
import time

import pytest

import modfs
from tests.support.fault_proxy import FaultProxy
from tests.support.schemes import only

MIB = 2**20


def test_small_and_large_files_come_in_the_order_asked(place):
    files = {f"{n}": bytes([n]) * (MIB + n if n % 9 == 4 else n) for n in range(20)}
    place.fill(files)
    names = [*files, *reversed(files)] * 2
    given = list(place.fs.read_many(place / name for name in names))
    assert given == [(place / name, files[name]) for name in names]


def test_a_failure_is_raised_or_yielded_in_its_turn(place):
    uris = [place.put("a", b"1"), place / "absent", place.root, "nowhere://x", place.put("b", b"2")]
    files = place.fs.read_many(uris)
    assert next(files) == (uris[0], b"1")
    with pytest.raises(FileNotFoundError, match="absent"):
        next(files)
    kinds = [type(found) for _, found in place.fs.read_many(uris, errors="yield")]
    assert kinds == [bytes, FileNotFoundError, IsADirectoryError, modfs.UnknownSchemeError, bytes]


@only("mem")
def test_an_endless_iterable_is_drawn_only_a_little_ahead(place):
    uri, drawn = place.put("a", b"1"), itertools.count()
    files = place.fs.read_many(uri for _ in drawn)
    assert list(itertools.islice(files, 500)) == [(uri, b"1")] * 500
    assert next(drawn) < 800


@only("mem")
def test_the_iterables_own_error_comes_after_the_files_before_it(place):
    uri, seen = place.put("a", bytes(2 * MIB)), []
    with pytest.raises(ZeroDivisionError):
        seen.extend(place.fs.read_many(uri for n in (2, 1, 0) if 1 / n))
    assert len(seen) == 2


def test_wrong_arguments_are_refused_at_the_call():
    with pytest.raises(TypeError, match="iterable"):
        modfs.read_many("mem://a/b")
    with pytest.raises(ValueError, match="yield"):
        modfs.read_many([], errors="ignore")


@pytest.fixture
def proxied(place):
    with FaultProxy(place.store.server) as proxy:
        fs = modfs.ModularFileSystem({"s3": proxy.options})
        yield proxy, fs
        fs.close()


@only("minio")
def test_small_files_cost_one_request_each_and_damage_is_read_again(place, proxied):
    (proxy, fs), uri = proxied, place.put("a", b"content")
    proxy.inject("flip_download", skip=20, times=3)
    assert [data for _, data in fs.read_many([uri] * 200)] == [b"content"] * 200
    assert len(proxy.faults()) == 3
    assert len(proxy.requests) < 220


@only("minio")
def test_large_files_among_small_ones_stay_within_the_bound(place, proxied):
    _, fs = proxied
    small, large = place.put("small", b"1"), place.put("large", bytes(6 * MIB))
    calls = fs.record_calls()
    files = fs.read_many([small] * 9 + [large] * 30, memory=32 * MIB)
    assert [len(next(files)[1]) for _ in range(10)] == [1] * 9 + [6 * MIB]
    time.sleep(0.5)
    assert sum(total.bytes for total in calls.totals()) <= 32 * MIB


@only("minio")
def test_a_forked_child_continues_where_the_parent_was(place):
    files = place.fs.read_many([place.put("a", b"1")] * 300)
    next(files)

    def finish():
        assert [data for _, data in files] == [b"1"] * 299

    child = multiprocessing.get_context("fork").Process(target=finish)
    child.start()
    finish()
    child.join(30)
    assert child.exitcode == 0
