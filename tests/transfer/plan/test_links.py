import contextlib
import os

import pytest

import modfs
from tests.transfer.world import counts, failed_names

INSIDE = {"to-file": "d/f", "to-dir": "d"}
BAD = {"dangling": "nowhere", "itself": "itself", "d/up": ".."}


@pytest.fixture
def outside(world):
    return world.tree("disk", {"secret": b"outside"})


def linked(world, links):
    tree = world.tree("disk", {"d/f": b"data"})
    for name, text in links.items():
        os.symlink(text, tree / name)
    return tree


def links_in(tree):
    found = (path for path in tree.path.rglob("*") if path.is_symlink())
    return {str(path.relative_to(tree)): os.readlink(path) for path in found}


def test_links_stay_links_between_disks(world, outside):
    links = {**INSIDE, **BAD, "out": str(outside)}
    source, target = linked(world, links), world.tree("disk", {"to-file": b"data"})
    assert counts(world.sync(source, target)) == (7, 0, 0, 0)
    assert links_in(target) == links
    os.remove(source / "dangling")
    os.symlink("elsewhere", source / "dangling")
    assert counts(world.sync(source, target, delete=True)) == (1, 6, 0, 0)
    assert os.readlink(target / "dangling") == "elsewhere"


def test_toward_a_store_a_link_inside_the_source_is_content_and_others_fail(world, outside):
    source = linked(world, {**INSIDE, **BAD, "out": outside / "secret", "out-dir": outside})
    target = world.tree("s3")
    with pytest.raises(modfs.TransferError) as caught:
        world.sync(source, target)
    assert failed_names(caught.value, source) == sorted(
        ["dangling", "itself", "d/up/", "to-dir/up/", "out", "out-dir/"]
    )
    assert target.files() == dict.fromkeys(["d/f", "to-file", "to-dir/f"], b"data")


def test_follow_leaves_the_source(world, outside):
    source, target = linked(world, {"out": outside}), world.tree("disk")
    world.sync(source, target, links="follow")
    assert (target.files(), links_in(target)) == ({"d/f": b"data", "out/secret": b"outside"}, {})


def test_follow_stops_at_two_directories_that_lead_to_each_other(world, outside):
    source, target = linked(world, {"d/out": outside}), world.tree("mem")
    os.symlink(source / "d", outside / "back")
    with pytest.raises(modfs.TransferError) as caught:
        world.sync(source, target, links="follow")
    assert failed_names(caught.value, source) == ["d/out/back/"]


def test_follow_does_not_enter_the_destination(world):
    target = world.tree("disk", {"precious": b"1"})
    source = linked(world, {"mirror": target})
    with pytest.raises(modfs.TransferError, match="into the destination"):
        world.sync(source, target, links="follow", delete=True)
    assert target.files() == {"precious": b"1", "d/f": b"data"}


@pytest.mark.parametrize("there", ["disk", "s3"])
def test_skipped_links_keep_their_counterparts(world, there):
    kept = {"to-file": b"kept", "to-dir/x": b"kept"}
    source, target = linked(world, INSIDE), world.tree(there, {**kept, "extra": b""})
    assert counts(world.sync(source, target, links="skip", delete=True)) == (1, 2, 1, 0)
    assert target.files() == {**kept, "d/f": b"data"}


def test_a_move_removes_links_and_not_what_they_lead_to(world, outside):
    os.symlink("secret", outside / "alias")
    source = linked(world, {**INSIDE, "out": outside, "out-file": outside / "secret"})
    target = world.tree("mem")
    assert world.move(source, target, links="follow").copied == 6
    assert target.files()["to-dir/f"] == b"data"
    assert not source.exists()
    assert outside.files() == {"secret": b"outside", "alias": b"outside"}


def test_moving_a_link_to_a_directory_leaves_the_directory(world):
    source, store, disk = linked(world, {**INSIDE, "again": "d"}), world.tree("mem"), world.tree()
    world.move(source / "to-dir", store)
    world.move(source / "again", disk / "link")
    assert (store.files(), links_in(disk)) == ({"f": b"data"}, {"link": "d"})
    assert sorted(os.listdir(source)) == ["d", "to-file"]
    assert (source / "d/f").read() == b"data"


def test_a_link_is_not_moved_onto_its_own_file(world):
    source = linked(world, INSIDE)
    with pytest.raises(modfs.TransferError, match="the same file"):
        world.move(source / "to-file", source / "d/f")
    assert (source / "d/f").read() == b"data"


def test_a_link_that_the_user_names_is_followed_but_one_found_inside_is_replaced(world):
    target, source = linked(world, INSIDE), world.tree("disk", {"to-file": b"new"})
    world.copy(source / "to-file", target / "to-file")
    assert ((target / "d/f").read(), links_in(target)) == (b"new", INSIDE)
    source.fill({"to-file": b"newer"})
    world.copy(source / "to-file", target)
    assert ((target / "d/f").read(), links_in(target)) == (b"new", {"to-dir": "d"})


@pytest.mark.parametrize("verb", ["sync", "mirror", "copy", "move"])
@pytest.mark.parametrize("scheme", ["", "alias://"])
@pytest.mark.parametrize("name", ["d", "d/f"])
def test_a_link_into_the_destination_never_replaces_what_it_leads_to(world, verb, scheme, name):
    world.configure("alias", plugin="file")
    source, target = world.tree("disk", {"other": b"1"}), world.tree("disk", {"d/f": b"only"})
    os.makedirs(os.path.dirname(source / name), exist_ok=True)
    os.symlink(target / name, source / name)
    options = {"mirror": {"delete": True}, "copy": {"recursive": True}}.get(verb, {})
    with pytest.raises(modfs.TransferError):
        getattr(world, verb, world.sync)(source, scheme + target, **options)
    assert (target / "d/f").read() == b"only"


@pytest.mark.parametrize("link", ["link", "kept/link"])
def test_a_mirror_keeps_what_a_link_in_the_source_leads_to_even_if_it_is_in_the_way(world, link):
    source, target = world.tree("disk", {"f": b"1"}), world.tree("disk", {"kept": b"only"})
    os.makedirs(os.path.dirname(source / link), exist_ok=True)
    os.symlink(target / "kept", source / link)
    with contextlib.suppress(modfs.TransferError):
        world.sync(source, target, delete=True)
    assert (source / link).read() == b"only"


def test_a_link_in_a_folder_that_never_changes_still_protects_what_it_leads_to(world):
    source, target = world.tree("disk", {"d/f": b"1"}), world.tree("disk", {"kept": b"only"})
    os.symlink(target / "kept", source / "d/link")
    for _ in range(4):
        world.sync(source, target, delete=True)
        assert (source / "d/link").read() == b"only"
