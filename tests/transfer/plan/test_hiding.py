"""MinIO lists no `a/b` while it has `a`, so a restore would silently lack what went there."""

import pytest

import modfs


@pytest.fixture(params=["sync", "copy"])
def send(request, world):
    if request.param == "sync":
        return world.sync
    return lambda source, target: world.copy([source], target, recursive=True)


@pytest.mark.parametrize("below", ["f", "f/deeper"])
def test_no_tree_is_copied_below_an_object(world, send, below):
    source, target = world.tree("disk", {"x": b"1"}), world.tree("s3", {"f": b"cover"})
    with pytest.raises(NotADirectoryError):
        send(source, target / below)
    assert not world.fs.exists(target / f"{below}/x")


@pytest.mark.parametrize(("old", "new"), [("a", "a/b"), ("a/b", "a")])
def test_a_name_that_would_hide_or_be_hidden_fails_alone(world, send, old, new):
    source, target = world.tree("disk", {new: b"new", "x": b"1"}), world.tree("s3", {old: b"old"})
    with pytest.raises(modfs.TransferError):
        send(source, target)
    assert target.files() == {old: b"old", "x": b"1"}


def test_a_file_and_a_folder_of_one_name_go_only_where_both_are_listed(world, send):
    files = {"a": b"file", "a/b": b"below"}
    source, plain = world.tree("five", files), world.tree("five")
    send(source, plain)
    assert plain.files() == files
    with pytest.raises(modfs.TransferError, match="cannot hold both"):
        send(source, world.tree("s3"))


def test_a_move_keeps_the_source_of_what_would_be_hidden(world):
    files = {"a": b"file", "a/b": b"below"}
    source, target = world.tree("five", files), world.tree("s3")
    with pytest.raises(modfs.TransferError):
        world.move([source], target)
    assert source.files() | target.files() == files
