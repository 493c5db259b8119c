"""How far readers fetch ahead, and what they hold together."""

import contextlib
import random
import tracemalloc

import pytest

import modfs
from modfs.files import read_ahead
from modfs.plugin import Backend, Entry, Reader
from tests.library.helpers import KIB, MIB, assert_same, noise
from tests.transfer.world import wait_until

DATA = noise(24 * MIB)


@pytest.fixture
def asked():
    return []


@pytest.fixture(params=["read_at", "read_into"])
def fs(request, asked):
    class Far(Backend):
        api, max_concurrency = (1, 1), None

        def stat(self, path):
            return Entry(path, len(DATA))

        def open_reader(self, path):
            return Reader(self.stat(path))

        def read_at(self, reader, offset, length):
            asked.append((offset, length))
            return DATA[offset : offset + length]

    def read_into(self, reader, offset, buffer):
        asked.append((offset, len(buffer)))
        buffer[:] = memoryview(DATA)[offset : offset + len(buffer)]
        return len(buffer)

    if request.param == "read_into":
        Far.read_into = read_into
    with modfs.ModularFileSystem() as fs:
        fs.register("far", Far)
        yield fs


@pytest.mark.parametrize("turns", [1, 40], ids=["one after another", "interleaved"])
def test_readers_share_one_budget_even_if_they_fall_idle(fs, monkeypatch, turns):
    monkeypatch.setattr(read_ahead, "BUDGET", 8 * MIB)
    with contextlib.ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        files = [stack.enter_context(fs.open("far://x/f", "rb")) for _ in range(16)]
        steps = 40 // turns
        for turn in range(turns):
            for file in files:
                for at in range(
                    turn * steps * 256 * KIB, (turn + 1) * steps * 256 * KIB, 256 * KIB
                ):
                    assert_same(file.read(256 * KIB), DATA[at : at + 256 * KIB])
        # A chunk that was given up stays until the pool's threads have come to it.
        wait_until(lambda: tracemalloc.get_traced_memory()[0] < 13 * MIB, 20)
        assert_same(files[0].read(), DATA[10 * MIB :])


@pytest.mark.parametrize("readahead", [0, 1000, MIB])
def test_readahead_bounds_what_is_fetched_beyond_the_reads(fs, asked, readahead):
    with fs.open("far://x/f", "rb", readahead=readahead) as file:
        assert_same(b"".join(file.read(64 * KIB) for _ in range(48)), DATA[: 3 * MIB])
        assert max(at + length for at, length in asked) <= 3 * MIB + readahead


@pytest.mark.parametrize(("mode", "readahead"), [("rb", -1), ("wb", 1)])
def test_a_readahead_that_cannot_apply_is_refused(tmp_path, mode, readahead):
    with pytest.raises(ValueError, match="readahead"):
        modfs.open(tmp_path / "f", mode, readahead=readahead)


def test_seeks_within_and_beyond_what_is_held_give_the_right_bytes(fs):
    dice, at = random.Random(0), 0
    with fs.open("far://x/f", "rb") as file:
        for _ in range(600):
            if dice.random() < 0.1:
                at = file.seek((at + dice.randrange(-MIB, 2 * MIB)) % len(DATA))
            length = dice.choice([100, 64 * KIB, 300_000, MIB])
            assert_same(file.read(length), DATA[at : at + length])
            at = min(at + length, len(DATA))
