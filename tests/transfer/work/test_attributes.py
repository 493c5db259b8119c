"""What a copy keeps besides its bytes."""

import os

import pytest


@pytest.fixture
def umask():
    before = os.umask(0o027)
    yield
    os.umask(before)


def mode_of(path):
    return os.stat(path).st_mode & 0o777


@pytest.mark.usefixtures("umask")
def test_modes_from_a_store_pass_through_the_umask_and_a_private_folder_stays_private(world):
    source = world.tree("disk", {"wide": b"1", "private/f": b"2"})
    store, back, copy = world.tree("s3"), world.tree("disk"), world.tree("disk")
    os.chmod(source / "wide", 0o777)
    os.chmod(source / "private", 0o700)
    for ours, theirs in [(source, store), (store, back), (source, copy)]:
        world.sync(ours, theirs)
    assert (mode_of(back / "wide"), mode_of(back / "private")) == (0o750, 0o700)
    assert mode_of(copy / "wide") == 0o777
    assert world.sync(store, back).updated == 0


def test_a_move_that_cannot_rename_keeps_hard_links_and_extended_attributes(world):
    world.configure("alias", plugin="file")
    source, target = world.tree("disk", {"d/f": b"1", "apart": b"1"}), world.tree("disk")
    os.link(source / "d/f", source / "twin")
    try:
        for name in ("d", "d/f"):
            os.setxattr(source / name, "user.note", name.encode())
    except (AttributeError, OSError):
        pytest.skip("this disk has no extended attributes")
    assert world.move(source, f"alias://{target}").not_kept == {}
    assert [os.getxattr(target / name, "user.note") for name in ("d", "d/f")] == [b"d", b"d/f"]
    assert os.path.samefile(target / "d/f", target / "twin")
    assert not os.path.samefile(target / "d/f", target / "apart")
    assert not source.exists()
