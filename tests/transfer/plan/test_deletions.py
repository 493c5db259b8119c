"""A mirror deletes only what the source is seen to lack, and changes nothing until it is sure."""

import os

import pytest

import modfs
from tests.transfer.world import SAMPLE, changes_of, counts, once

CHANGING = {"write", "open_writer", "copy", "delete", "mkdir", "rmdir", "rename", "set_attributes"}


def numbered(count, start=0):
    return {f"n{number}": b"1" for number in range(start, start + count)}


@pytest.mark.parametrize("lift", [{"max_delete": 101}, {"allow_empty": True}], ids=str)
def test_a_wrong_source_does_not_wipe_a_mirror_however_much_it_brings(world, lift):
    calls = world.watch()
    source, target = world.tree("disk", numbered(50, 1000)), world.tree("mem", numbered(101))
    calls.seen.clear()
    with pytest.raises(modfs.TransferError, match="101 of the 101 files"):
        world.sync(source, target, delete=True)
    assert not CHANGING & {*calls.names("mem")}
    assert counts(world.sync(source, target, delete=True, **lift)) == (50, 0, 101, 0)


@pytest.mark.parametrize(("kept", "gone"), [(1, 100), (12, 108)])
def test_a_hundred_files_or_nine_tenths_may_go(world, kept, gone):
    source, target = world.tree("mem", numbered(kept)), world.tree("mem", numbered(kept + gone))
    assert world.sync(source, target, delete=True).deleted == gone


def test_a_dry_run_sends_no_probe_and_shows_each_change_of_the_real_one(world):
    calls = world.watch()
    source = world.tree("disk", {**SAMPLE, "hollow/": None, "swap": b"1"})
    target = world.tree("disk", {"a.txt": b"alpha", "empty": b"x", "swap/f": b"2", "extra": b""})
    os.chmod(source / "a.txt", 0o600)
    os.symlink("a.txt", source / "link")
    calls.seen.clear()
    planned = changes_of(world.sync, source, target, delete=True, dry_run=True)
    assert not CHANGING & {*calls.names("file")}
    assert {action for action, _ in planned} == {"copy", "link", "mkdir", "update", "delete"}
    assert changes_of(world.sync, source, target, delete=True) == planned


def test_what_the_source_hides_below_a_file_is_not_deleted(world, minio):
    source, target = world.tree("s3", {"a/b": b"hidden"}), world.tree("five", {"a/b": b"hidden"})
    target.fill({"a/stale": b"1"})
    minio.put(*(source / "a").bucket_and_key, b"cover")
    with pytest.raises(modfs.TransferError):
        world.sync(source, target, delete=True)
    assert (target / "a/b").read() == b"hidden"


@pytest.mark.parametrize("new_name", ["f", "renamed"])
def test_a_file_that_moves_between_folders_during_the_scan_keeps_its_copy(world, new_name):
    files = {"one/f": b"moving", "one/x": b"1", "two/f": b"moving", "two/x": b"2"}
    source = world.tree("disk", files)
    listed = []

    def list_dir(plain, prefix):
        listed.append(prefix.split("/")[-2])
        if len(listed) == 3:  # The root and one folder have been listed.
            os.rename(source / f"{listed[2]}/f", source / f"{listed[1]}/{new_name}")
        elif len(listed) == 2:
            os.remove(source / f"{listed[1]}/f")
        return list(plain(prefix))

    world.layer("file", list_dir=list_dir)
    target = world.tree("mem", {**files, "extra": b"of another size"})
    world.sync(source, target, delete=True)
    assert (target / f"{listed[2]}/f").read() == b"moving"
    assert not (target / "extra").exists()
    world.sync(source, target, delete=True)
    assert target.files() == source.files()


def test_a_file_that_appears_in_a_doomed_folder_stays(world):
    calls = world.watch()
    source, target = world.tree("mem", {"f": b"1"}), world.tree("disk", {"gone/old": b"2"})
    calls.before["file", "rmdir"] = once(lambda: (target / "gone/new").path.write_bytes(b"3"))
    world.sync(source, target, delete=True)
    assert target.files() == {"f": b"1", "gone/new": b"3"}
