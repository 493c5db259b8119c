"""Resolving decides how each source travels, and refuses harm before anything is written."""

import os

import pytest

from modfs.transfer.control import RefusalError
from tests.transfer.stages import transfer_of, transfers_of
from tests.transfer.world import SAMPLE


def test_single_files_share_a_transfer_and_come_before_the_trees(world):
    source, target = world.tree("disk", SAMPLE), world.tree("mem")
    files, tree = transfers_of(world, [source / it for it in ("d", "a.txt", "empty")], target + "/")
    assert [it.target.shown for it in files.pairings] == [target / "a.txt", target / "empty"]
    assert (files.is_tree, tree.is_tree) == (False, True)


@pytest.mark.parametrize(("scheme", "renames"), [("", True), ("alias://", False)])
def test_only_a_move_within_one_scheme_renames(world, scheme, renames):
    world.configure("alias", plugin="file")
    source, target = world.tree("disk", SAMPLE), scheme + world.tree("disk")
    policy = transfer_of(world, source, target, moves=True).route.policy
    assert (policy.renames, policy.keeps_extras) == (renames, True)
    assert not transfer_of(world, source, target).route.policy.renames


@pytest.mark.parametrize("name", ["", "/a.txt", "/d"])
@pytest.mark.parametrize("moves", [False, True])
def test_a_second_scheme_or_a_link_does_not_hide_that_two_names_are_one(world, name, moves):
    world.configure("alias", plugin="file")
    tree = world.tree("disk", SAMPLE)
    os.symlink(tree, link := f"{tree}-link")
    for other in (f"alias://{tree}", link, f"alias://{link}"):
        with pytest.raises(RefusalError, match="the same"):
            transfer_of(world, tree + name, other + name, moves=moves)


def test_one_source_is_not_put_where_another_lies(world):
    tree = world.tree("disk", {"in/d/f": b"1", "d/g": b"2"})
    with pytest.raises(RefusalError, match="overlap"):
        transfers_of(world, [tree / "d", tree / "in/d/f"], tree / "in/", moves=True)


def test_a_move_does_not_go_below_an_object(world):
    source, target = world.tree("disk", SAMPLE), world.tree("five", {"f": b"1"})
    with pytest.raises(NotADirectoryError, match="in the way"):
        transfer_of(world, source, target / "f/below", moves=True)
