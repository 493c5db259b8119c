"""Reading: `open`, ranges and regions, each of one version."""

import contextlib
import io
import mmap
import random

import pytest

import modfs
from tests.library.helpers import KIB, MIB, assert_same, in_threads, noise
from tests.support.schemes import S3, only

DATA = noise(300 * KIB)


def test_read_at_is_short_only_at_the_end(fs, place):
    size = len(DATA)
    with fs.open_random(place.put("a", DATA)) as file:
        assert file.size == size
        for offset, length in [(0, 1), (5, 0), (7, 100_000), (size - 1, 9), (size, 1), (2**62, 1)]:
            assert file.read_at(offset, length) == DATA[offset : offset + length]
        assert_same(file.read_at(0, 2**62), DATA)


def test_read_ranges_answers_in_the_order_asked(fs, place):
    size = len(DATA)
    ranges = [(200_000, 10), (0, 5), (3, 5), (0, 5), (9, 0), (size - 2, 9), (size + 5, 1), (1, 999)]
    with fs.open_random(place.put("a", DATA)) as file:
        assert file.read_ranges(ranges) == [DATA[at : at + length] for at, length in ranges]
        assert file.read_ranges([]) == []


def test_a_negative_range_or_a_closed_reader_is_refused(fs, place):
    with fs.open_random(place.put("a", b"12345")) as file:
        for offset, length in [(-1, 1), (0, -1)]:
            with pytest.raises(ValueError, match="negative"):
                file.read_at(offset, length)
            with pytest.raises(ValueError, match="negative"):
                file.read_ranges([(offset, length)])
    with pytest.raises(ValueError, match="closed"):
        file.read_at(0, 1)


def test_an_empty_file_reads_as_empty_by_every_route(fs, place):
    uri = place.put("a", b"")
    with fs.open(uri, "rb") as stream, fs.open_random(uri) as file, fs.open_region(uri) as region:
        assert (stream.read(), file.size, file.read_at(0, 1), bytes(region)) == (b"", 0, b"", b"")


def test_threads_share_one_random_access_file(fs, place):
    with fs.open_random(place.put("a", DATA)) as file:

        def read(seed):
            offsets = random.Random(seed).sample(range(len(DATA)), 5)
            return all(file.read_at(at, 999) == DATA[at : at + 999] for at in offsets)

        assert all(in_threads(8, read))


def test_an_open_file_behaves_as_bytes_in_memory_do(fs, place):
    def read_into(file, count):
        buffer = bytearray(count)
        return file.readinto(buffer), buffer

    steps = [
        lambda file, count: file.read(count),
        lambda file, count: file.read(count % 10),
        lambda file, count: file.readline(),
        lambda file, count: file.seek(count * 4),
        lambda file, count: file.seek(-count, io.SEEK_END),
        lambda file, count: file.seek(count, io.SEEK_CUR),
        lambda file, count: file.read() if count % 5 == 0 else None,
        read_into,
    ]
    chance, model = random.Random(1), io.BytesIO(DATA)
    with fs.open(place.put("a", DATA), "rb") as file:
        for _ in range(100):
            step, count = chance.choice(steps), chance.randrange(90_000)
            assert step(file, count) == step(model, count)
            assert file.tell() == model.tell()


def test_a_region_is_a_read_only_view_of_the_file(fs, place):
    with fs.open_region(place.put("a", DATA)) as region:
        assert isinstance(region, memoryview)
        assert isinstance(region.obj, mmap.mmap) == (place.store.name == "disk")
        with pytest.raises(TypeError):
            region[0] = 1
        kept = region[10:20]
        place.put("a", b"replaced")
        assert_same(region, DATA)
    assert kept == DATA[10:20]


@pytest.mark.parametrize("change", ["replace", "remove"])
def test_ranged_reads_never_mix_two_versions(fs, place, change):
    old = noise(2 * MIB)
    with fs.open_random(place.put("a", old)) as file:
        assert file.read_at(0, 10) == old[:10]
        place.put("a", bytes(len(old))) if change == "replace" else fs.remove(place / "a")
        with contextlib.suppress(modfs.SourceChangedError):
            assert file.read_at(len(old) - 10, 10) == old[-10:]
        with contextlib.suppress(modfs.SourceChangedError):
            assert file.read_ranges([(MIB, 5), (5, 5)]) == [old[MIB : MIB + 5], old[5:10]]


@pytest.mark.parametrize("new_size", [10, 3 * MIB])
def test_a_stream_gives_the_old_bytes_to_the_end_or_raises(fs, place, new_size):
    old = noise(3 * MIB)
    with fs.open(place.put("a", old), "rb") as file:
        start = file.read(10)
        place.put("a", bytes(new_size))
        with contextlib.suppress(modfs.SourceChangedError):
            assert_same(start + file.read(), old)


@only(*S3)
def test_a_replaced_object_raises_with_its_uri(fs, place):
    with fs.open_random(place.put("a", noise(2 * MIB))) as file:
        place.store.server.put(*place.bucket_and_key("a"), bytes(2 * MIB))
        with pytest.raises(modfs.SourceChangedError) as caught:
            file.read_at(2 * MIB - 10, 10)
    assert caught.value.filename == place / "a"


@only("disk", "mem", "minio")
def test_readers_racing_a_writer_see_only_whole_versions(fs, place):
    size = 100 * KIB
    uri = place.put("a", bytes(size))

    def work(number):
        for turn in range(15):
            if number == 0:
                place.put("a", bytes([turn]) * size)
            else:
                data = fs.read_bytes(uri)
                assert data.count(data[0]) == len(data) == size

    in_threads(3, work)
