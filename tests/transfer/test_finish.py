"""What follows the copies: its order, what stops it, and the leftovers of dead runs."""

import errno
import os

import pytest

import modfs
from modfs.plugin import temporary_name
from tests.transfer.world import SAMPLE


def test_a_mirror_whose_barrier_fails_deletes_nothing(world):
    def fail(*_):
        raise OSError(errno.EIO, "Lost")

    world.layer("file", sync_files=fail)
    source, target = world.tree("mem", SAMPLE), world.tree("disk", {"extra": b"1"})
    with pytest.raises(modfs.TransferError, match="Lost"):
        world.sync(source, target, delete=True)
    assert (target / "extra").exists()


def test_a_file_that_took_a_directorys_place_is_durable_before_the_other_deletions(world):
    calls, order = world.watch(), []
    source, target = world.tree("mem", {"d": b"1"}), world.tree("disk", {"d/f": b"2", "x": b"3"})
    calls.before["file", "sync_files"] = lambda paths: order.append("barrier")
    calls.before["file", "delete"] = lambda path: order.append(path.rpartition("/")[2])
    world.sync(source, target, delete=True)
    assert [step for step in order if ".modfs-" not in step] == ["f", "barrier", "x"]


def test_a_failed_copy_stops_deletion(world):
    def refuse(plain, path, *rest):
        if path.endswith("a.txt"):
            raise PermissionError
        return plain(path, *rest)

    source = world.tree("disk", SAMPLE)
    world.layer("file", open_reader=refuse)
    target = world.tree("mem", {"extra": b"1"})
    with pytest.raises(modfs.TransferError):
        world.sync(source, target, delete=True)
    assert (target / "extra").exists()


def test_an_old_leftover_is_cleared_even_with_a_fresh_cache(world):
    old, fresh = (temporary_name(f"{digit * 16}-1") for digit in "ab")
    source, target = world.tree("disk", {"f": b"1"}), world.tree("disk", {old: b"", fresh: b""})
    os.utime(target / old, (0, 10**9))
    assert world.sync(source, target).deleted == 0
    assert sorted(target.files()) == sorted(["f", fresh])
