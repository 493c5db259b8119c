"""What calls cost on S3, counted on the wire."""

import random

import pytest

from tests.library.helpers import KIB, MIB, PART, assert_same, noise, watching
from tests.support.schemes import only

pytestmark = only("minio")

HEADERS = 64 * KIB
"""More than the headers and XML of any call here."""
LARGE = noise(3 * PART + 123)


@pytest.fixture(scope="module")
def large(open_store):
    return open_store("minio").new_place().put("large", LARGE)


@pytest.fixture
def wire(place):
    with watching(place.store.server) as wire:
        yield wire


def test_a_small_object_is_one_request_each_way(wire, place):
    wire.fs.write_bytes(place / "new/a", b"x")
    wire.fs.write_text(place / "new/b", "y")
    with wire.fs.open(place / "new/c", "w") as file:
        file.write("z")
    assert wire.requests == ["HEAD", *["PUT"] * 3]  # The first learns what server this is.
    wire.reset()
    assert (wire.fs.read_bytes(place / "new/a"), wire.fs.read_text(place / "new/b")) == (b"x", "y")
    assert wire.fs.stat(place / "new/c").size == 1
    assert wire.requests == ["GET", "GET", "HEAD"]


def test_read_at_fetches_only_what_was_asked(wire, large):
    with wire.fs.open_random(large) as file:
        wire.reset()
        for offset in range(MIB, MIB + 40 * KIB, 4 * KIB):
            assert file.read_at(offset, 4 * KIB) == LARGE[offset : offset + 4 * KIB]
    assert wire.requests == ["GET"] * 10
    assert wire.received < 40 * KIB + HEADERS


def test_read_ranges_merges_near_ranges_and_not_far_ones(wire, large):
    ranges = [(start + step * 2 * KIB, KIB) for step in range(20) for start in (PART, 2 * PART)]
    with wire.fs.open_random(large) as file:
        wire.reset()
        assert file.read_ranges(ranges) == [LARGE[at : at + length] for at, length in ranges]
    assert wire.requests == ["GET"] * 2
    assert wire.received < 80 * KIB + HEADERS


def test_sequential_reads_are_served_by_few_requests_and_no_byte_comes_twice(wire, large):
    with wire.fs.open(large, "rb") as file:
        assert_same(b"".join(iter(lambda: file.read(4 * KIB), b"")), LARGE)
    assert len(wire.requests) <= 20
    assert wire.received < len(LARGE) + HEADERS


def test_scattered_reads_do_not_read_ahead(wire, large):
    with wire.fs.open(large, "rb") as file:
        for offset in random.Random(0).sample(range(len(LARGE)), 20):
            file.seek(offset)
            assert file.read(KIB) == LARGE[offset : offset + KIB]
    assert wire.received < 20 * 128 * KIB


def test_a_look_at_the_first_line_does_not_fetch_the_object(wire, large):
    with wire.fs.open(large, "rb") as file:
        assert LARGE.startswith(file.readline())
    assert wire.received < MIB


def test_an_append_sends_the_new_bytes_and_at_most_one_part(wire, place, large):
    place.fs.copy(large, place / "a")
    with wire.fs.open(place / "a", "ab") as file:
        file.write(b"tail")
    assert max(wire.sent, wire.received) < PART + HEADERS
    assert_stored(place, LARGE + b"tail")


def test_each_sync_sends_the_new_bytes_and_at_most_one_part(wire, place):
    additions = [LARGE[: 2 * PART + 5], b"small", noise(PART + 1, seed=1)]
    with wire.fs.open_writable(place / "a") as file:
        for data in additions:
            wire.reset()
            file.write(data)
            file.sync()
            assert wire.sent < len(data) + PART + HEADERS
            assert wire.received < PART + HEADERS
        wire.reset()
        file.sync()
    assert wire.requests == []
    assert_stored(place, b"".join(additions))


def assert_stored(place, data):
    """The object is whole, and a download, which verifies its checksum, accepts it."""
    target = f"mem://traffic/{place.bucket_and_key('a')[1]}"
    place.fs.copy(place / "a", target)
    assert_same(place.fs.read_bytes(target), data)
    place.fs.remove(target)
    assert place.leftovers("a") == []


def test_an_append_keeps_the_objects_type_and_metadata(place):
    server, (bucket, key) = place.store.server, place.bucket_and_key("a")
    for old in (b"small", LARGE[:PART]):
        server.put(bucket, key, old, ContentType="text/x-log", Metadata={"owner": "data"})
        with place.fs.open(place / "a", "ab") as file:
            file.write(b"tail")
        head = server.client.head_object(Bucket=bucket, Key=key)
        assert (head["ContentType"], head["Metadata"]["owner"]) == ("text/x-log", "data")
        assert head["ContentLength"] == len(old) + 4


def test_a_rename_moves_no_bytes_through_the_client(wire, place, large):
    wire.fs.copy(large, place / "b")
    wire.fs.rename(place / "b", place / "a")
    assert wire.sent + wire.received < HEADERS
    assert_stored(place, LARGE)


def test_glob_lists_only_what_can_match(wire, place):
    place.fill({f"{folder}{number}/{'n' * 200}": b"" for folder in "ab" for number in range(10)})
    place.fill({f"logs/old-{'n' * 200}{number}": b"" for number in range(30)} | {"logs/new-1": b""})
    assert wire.fs.glob(place / "logs/new-*") == [place / "logs/new-1"]
    assert len(wire.requests) == 1
    assert wire.received < 3 * KIB
    wire.reset()
    assert len(wire.fs.glob(place / "a[12]/*")) == 2
    assert len(wire.requests) <= 3
