"""A move removes a source only while its copy is seen to be in place."""

import os
import sys

import pytest

import modfs
from tests.transfer.world import edit_in_secret, failed_names, once

FILES = {"f": b"precious", "g": b"other"}
HARMS = {
    "removed": os.remove,
    "emptied": lambda path: os.truncate(path, 0),
    "edited": lambda path: edit_in_secret(path, b"PRECIOUS"),
    "made a link": lambda path: (os.remove(path), os.symlink("g", path)),
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("here", ["mem", "five"])
def test_a_source_is_kept_if_its_copy_has_been_harmed(world, here, harm):
    calls = world.watch()
    source, target = world.tree(here, FILES), world.tree("disk")
    calls.before["file", "sync_files"] = once(lambda: HARMS[harm](target / "f"))
    with pytest.raises(modfs.TransferError, match="kept") as caught:
        world.move(source, target)
    assert failed_names(caught.value, source) == ["f"]
    assert (source.files(), caught.value.report.sources_kept) == ({"f": b"precious"}, 1)


@pytest.mark.parametrize("harm", ["removed", "a file", "another link"])
def test_a_link_is_kept_if_its_copy_has_been_harmed(world, harm):
    def spoil():
        os.remove(target / "link")
        if harm == "a file":
            (target / "link").path.write_bytes(b"1")
        elif harm == "another link":
            os.symlink("g", target / "link")

    world.configure("alias", plugin="file")
    calls = world.watch()
    source, target = world.tree("disk", FILES), world.tree("disk")
    os.symlink("f", source / "link")
    calls.before["alias", "sync_files"] = once(spoil)
    with pytest.raises(modfs.TransferError, match="kept"):
        world.move(source, f"alias://{target}")
    assert os.readlink(source / "link") == "f"


@pytest.mark.parametrize("harm", ["removed", "replaced"])
def test_a_followed_link_is_kept_if_its_copy_has_been_harmed(world, harm):
    def spoil():
        os.remove(target / "link")
        if harm == "replaced":
            (target / "link").path.write_bytes(b"something else")

    world.configure("alias", plugin="file")
    calls = world.watch()
    source, target = world.tree("disk", {"": None}), world.tree("disk")
    os.symlink(world.tree("disk", FILES) / "f", source / "link")
    calls.before["alias", "sync_files"] = once(spoil)
    with pytest.raises(modfs.TransferError, match="kept"):
        world.move(source, f"alias://{target}", links="follow")
    assert (source / "link").read() == b"precious"


def test_a_move_from_a_bucket_deletes_only_the_version_that_it_copied(world, proxy, minio):
    calls = world.watch()
    source, target = world.tree("proxied", FILES), world.tree("disk")
    overwrite = once(lambda: minio.put(*(source / "f").bucket_and_key, b"newer"))
    calls.before["file", "sync_files"] = overwrite
    deletes = []
    proxy.inject(deletes.append, lambda it: it.method == "DELETE" and it.key.endswith("/g"))
    with pytest.raises(modfs.TransferError, match="kept"):
        world.move(source, target)
    assert source.files() == {"f": b"newer"}
    assert "if-match" in deletes[0].headers


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_file_that_is_open_for_writing_is_copied_and_kept(world):
    source, target = world.tree("disk", FILES), world.tree("five")
    with open(source / "f", "ab"), pytest.raises(modfs.TransferError, match="open for writing"):
        world.move(source, target)
    assert (source.files(), target.files()) == ({"f": b"precious"}, FILES)


def test_a_source_is_kept_if_a_mount_deep_in_the_tree_makes_it_its_own_copy(world):
    def as_a_directory(entry):
        return entry._replace(link=None)

    world.configure("share", plugin="file")
    world.layer(
        "share",
        locate=lambda _, path: ("a server", path),
        stat=lambda plain, path: as_a_directory(plain(path)),
        list_dir=lambda plain, prefix: list(map(as_a_directory, plain(prefix))),
    )
    source, target = world.tree("disk", {"d/f": b"only"}), world.tree("disk", {"": None})
    os.symlink(source / "d", target / "d")
    with pytest.raises(modfs.TransferError, match="kept"):
        world.move(source, f"share://{target}")
    assert source.files() == {"d/f": b"only"}


def test_a_move_names_what_the_store_hid_below_a_file(world, minio):
    source, target = world.tree("s3", {"a/b": b"hidden", "c": b"1"}), world.tree("disk")
    minio.put(*(source / "a").bucket_and_key, b"cover")
    with pytest.raises(modfs.TransferError, match="hid it") as caught:
        world.move(source, target)
    assert failed_names(caught.value, source) == ["a/b"]
    assert (source.files(), target.files()) == ({"a/b": b"hidden"}, {"a": b"cover", "c": b"1"})
