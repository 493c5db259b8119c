"""Several files that are published together, in the order opened, or not at all."""

import contextlib

import pytest

import modfs
from tests.library.helpers import PART, assert_same, crashing, noise
from tests.support.schemes import BUNDLED, only


def write(transaction, uri, data, mode="wb"):
    with transaction.open(uri, mode) as file:
        file.write(data)


def test_nothing_shows_until_the_block_ends(fs, place):
    place.fill({"weights": b"old", "log": b"one\n"})
    with fs.transaction() as transaction:
        write(transaction, place / "weights", b"new")
        write(transaction, place / "step/config", "text", "w")
        write(transaction, place / "log", b"two\n", "ab")
        transaction.open(place / "left-open", "w").write("kept")
        assert place.files() == {"weights": b"old", "log": b"one\n"}
    expected = {"weights": b"new", "step/config": b"text", "log": b"one\ntwo\n"}
    assert place.files() == expected | {"left-open": b"kept"}


def test_an_exception_publishes_nothing(fs, place):
    place.fill({"weights": b"old", "log": b"one\n"})
    with crashing(fs.transaction()) as transaction:
        write(transaction, place / "weights", b"new")
        write(transaction, place / "log", b"two\n", "ab")
        left_open = transaction.open(place / "left-open", "w")
        left_open.write("lost")
    left_open.close()
    assert place.files() == {"weights": b"old", "log": b"one\n"}
    assert place.leftovers("weights") == []


@only("disk", "minio")
def test_a_large_file_waits_for_the_block_too(fs, place):
    data = noise(PART + 1)
    with crashing(fs.transaction()) as transaction:
        write(transaction, place / "a", data)
    assert (place.files(), place.leftovers("a")) == ({}, [])
    with fs.transaction() as transaction:
        write(transaction, place / "a", data)
        assert not fs.exists(place / "a")
    assert_same(fs.read_bytes(place / "a"), data)


@only(*BUNDLED)
def test_files_appear_in_the_order_opened_and_a_failure_stops_the_rest(fs, place):
    with pytest.raises(FileExistsError), fs.transaction() as transaction:  # noqa: PT012
        files = [transaction.open(place / name, "x") for name in ("z-first", "taken", "a-last")]
        for file in reversed(files):
            file.write("ours")
            file.close()
        place.put("taken", b"theirs")
    assert place.files() == {"z-first": b"ours", "taken": b"theirs"}
    assert place.leftovers("a-last") == []


@only("disk", "minio")
def test_a_file_that_failed_fails_the_transaction_even_if_the_error_was_caught(fs, place):
    place.put("broken", b"old")
    with pytest.raises(OSError, match="Nothing was published"), fs.transaction() as transaction:  # noqa: PT012
        write(transaction, place / "good", b"new")
        with crashing(transaction.open(place / "broken", "w")) as file:
            file.write("half")
    assert place.files() == {"broken": b"old"}


@only("disk", "minio")
def test_an_aborted_file_is_left_out(fs, place):
    with fs.transaction() as transaction:
        transaction.write_text(place / "kept", "x")
        with transaction.open(place / "dropped", "wb") as file:
            file.write(b"x")
        file.abort()
    assert (place.files(), place.leftovers("dropped")) == ({"kept": b"x"}, [])


def test_sync_raises_inside_a_transaction(fs, place):
    with fs.transaction() as transaction, transaction.open(place / "a", "wb") as file:
        file.write(b"x")
        with pytest.raises(modfs.UnsupportedOperationError, match="transaction"):
            file.sync()
        assert place.files() == {}


@only("minio")
def test_one_transaction_spans_schemes(fs, place, tmp_path):
    with fs.transaction() as transaction:
        write(transaction, place / "a", b"remote")
        write(transaction, tmp_path / "a", b"local")
    assert (place.files(), (tmp_path / "a").read_bytes()) == ({"a": b"remote"}, b"local")


def test_a_finished_transaction_opens_nothing(tmp_path):
    with modfs.transaction() as transaction:
        pass
    with pytest.raises(ValueError, match="transaction"):
        transaction.open(tmp_path / "a", "w")


@only("disk", "minio")
@pytest.mark.parametrize(
    "fail",
    [
        lambda transaction, place: transaction.write_text(place / "step", "\udc80"),
        lambda transaction, place: transaction.open(place / "step", "w", encoding="no-such"),
        lambda transaction, place: transaction.open_writable("no-such://a/step"),
        lambda transaction, place: transaction.open(place / "taken", "x").close(),
    ],
)
def test_a_file_that_could_not_be_begun_keeps_the_pointer_back(fs, place, fail):
    place.put("taken", b"old")
    with (  # noqa: PT012
        pytest.raises(OSError, match=r"Nothing was published|exists"),
        fs.transaction() as transaction,
    ):
        with contextlib.suppress(ValueError, LookupError, OSError):
            fail(transaction, place)
        transaction.write_text(place / "latest", "step")
    assert place.files() == {"taken": b"old"}


@pytest.mark.parametrize(("first", "second"), [("ab", "ab"), ("wb", "ab"), ("wb", "xb")])
def test_a_file_cannot_build_on_one_that_is_not_yet_published(fs, place, first, second):
    place.put("log", b"old")
    with pytest.raises(OSError, match="already writes"), fs.transaction() as transaction:  # noqa: PT012
        write(transaction, place / "log", b"a", first)
        write(transaction, place / "log", b"b", second)
    assert place.files() == {"log": b"old"}


def test_the_last_of_two_writes_to_one_name_stays(fs, place):
    with fs.transaction() as transaction:
        transaction.write_text(place / "latest", "1")
        transaction.write_text(place / "latest", "2")
    assert place.files() == {"latest": b"2"}
