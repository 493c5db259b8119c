"""Files that grow, or turn into something else, between their listing and their copy."""

import os

import pytest

import modfs
from tests.transfer.world import MIB, failed_names, noise, once


@pytest.fixture(params=[100, 9 * MIB], ids=["small", "large"])
def log(request, world):
    """Give a tree whose one file grows before each read, and what that held when it was listed."""

    def grow(*_):
        with open(source / "log", "ab") as file:
            file.write(b"more")

    calls, listed = world.watch(), noise(request.param)
    calls.api = (1, 1)  # Or it would take away `read_live`, which an older layer does not know.
    source = world.tree("disk", {"log": listed})
    calls.before["file", "read_at"] = calls.before["file", "read_live"] = grow
    return source, listed


@pytest.mark.parametrize("old", [None, 0, 50])
def test_a_growing_file_is_copied_up_to_its_listed_length(world, log, old):
    source, listed = log
    target = world.tree("mem", {} if old is None else {"log": listed[:old]})
    assert world.sync(source, target).copied == 1
    assert target.files() == {"log": listed}


def test_a_growing_file_does_not_replace_anything_but_its_own_start(world, log):
    source, listed = log
    for old in (b"a checkpoint", listed + bytes(MIB)):
        target = world.tree("mem", {"log": old})
        with pytest.raises(modfs.TransferError):
            world.sync(source, target)
        assert target.files() == {"log": old}


def test_a_move_keeps_a_growing_file(world, log):
    source, listed = log
    with pytest.raises(modfs.TransferError):
        world.move(source, world.tree("five"))
    assert source.files()["log"].startswith(listed + b"more")


@pytest.mark.timeout(30)
@pytest.mark.parametrize("size", [1, 9 * MIB])
@pytest.mark.parametrize("there", ["disk", "mem"])
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink("../secret", path)])
def test_a_listed_file_that_becomes_something_else_fails_and_never_blocks(world, make, there, size):
    def list_dir(plain, prefix):
        entries = list(plain(prefix))
        if any(entry.name == "f" for entry in entries) and prefix[:-1] in source:
            swap()
        return entries

    swap = once(lambda: (os.remove(source / "f"), make(source / "f")))
    (world.folder / "secret").write_bytes(b"s" * size)
    world.layer("file", list_dir=list_dir)
    source, target = world.tree("disk", {"f": bytes(size)}), world.tree(there, {"f": b"old"})
    with pytest.raises(modfs.TransferError) as caught:
        world.sync(source, target)
    assert failed_names(caught.value, source) == ["f"]
    assert target.files() == {"f": b"old"}


def test_a_file_that_grows_but_is_also_rewritten_is_not_published(world):
    def rewrite(*_):
        size = os.path.getsize(source / "f")
        (source / "f").path.write_bytes(noise(size + 1, seed=size))

    calls = world.watch()
    calls.api = (1, 1)
    source, target = world.tree("disk", {"f": noise(100)}), world.tree("mem")
    calls.before["file", "read_at"] = calls.before["file", "read_live"] = rewrite
    with pytest.raises(modfs.TransferError, match="changed"):
        world.sync(source, target)
    assert target.files() == {}
