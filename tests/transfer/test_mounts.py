"""Mounts and shares: views that hide a probe, names that fold, and attributes that are refused."""

import contextlib
import os

import pytest

import modfs
from modfs.plugin import Entry
from modfs.toolkit.paths import is_temporary
from tests.transfer.world import SAMPLE, counts


@pytest.fixture
def view(world):
    """Give the function from a folder to its URI in a mount whose caches let no probe through."""

    def unless_a_probe(plain, path, *rest):
        if is_temporary(path):
            raise FileNotFoundError(path)
        return plain(path, *rest)

    def write(plain, path, *rest):
        return Entry(path) if is_temporary(path) else plain(path, *rest)

    world.configure("view", plugin="file")
    world.layer(
        "view",
        locate=lambda _, path: ("a bucket", path),
        is_cached_view=lambda *_: True,
        open_reader=unless_a_probe,
        read_file=unless_a_probe,
        write=write,
    )
    return "view://{}".format


@pytest.mark.parametrize("name", ["", "/a.txt"])
@pytest.mark.parametrize("is_source", [True, False])
def test_a_move_onto_itself_through_a_cached_view_loses_nothing(world, view, name, is_source):
    tree = world.tree("disk", SAMPLE)
    ends = view(tree + name), tree + name
    with pytest.raises(modfs.TransferError, match="through a mount"):
        world.move(*(ends if is_source else ends[::-1]))
    assert tree.files() == SAMPLE


@pytest.mark.parametrize("earlier_syncs", [0, 3])
@pytest.mark.parametrize("is_source", [True, False])
def test_a_mirror_does_not_delete_its_own_source_through_a_cached_view(
    world, view, is_source, earlier_syncs
):
    tree = world.tree("disk", {"d/f": b"1", "d/e/g": b"2"})
    ends = (view(tree / "d"), tree) if is_source else (tree / "d", view(tree))
    for _ in range(earlier_syncs):
        world.sync(*ends)
    before = tree.files()
    with pytest.raises(modfs.TransferError, match="name for name"):
        world.sync(*ends, delete=True)
    assert tree.files() == before


@pytest.mark.parametrize("is_source", [True, False])
def test_a_mirror_in_its_own_source_deletes_none_of_it_unasked(world, view, is_source):
    tree = world.tree("disk", SAMPLE)
    ends = (view(tree), tree / "d") if is_source else (tree, view(tree / "d"))
    with contextlib.suppress(modfs.TransferError):
        world.sync(*ends, delete=True)
    assert set(tree.files().values()) >= set(SAMPLE.values())


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize("keeps_time", [False, True])
def test_a_move_onto_itself_loses_nothing_though_the_view_has_yet_to_see_the_files(
    world, view, keeps_time, is_linked
):
    def write(plain, path, source, options):
        return plain(path, source, options if keeps_time else options._replace(attributes=None))

    world.layer("view", list_dir=lambda *_: [], write=write)
    tree = world.tree("disk", {"f": b"only"})
    os.utime(tree / "f", (0, 10**9))
    if is_linked:
        os.link(tree / "f", tree / "g")
    before = tree.files()
    with pytest.raises(modfs.TransferError, match="through a mount"):
        world.move(tree, view(tree))
    assert tree.files() == before


def test_hard_links_can_be_moved_into_a_cached_view(world, view):
    source, target = world.tree("disk", {"f": b"1"}), world.tree("disk")
    for name in "gh":
        os.link(source / "f", source / name)
    world.move(source, view(target))
    assert (source.exists(), target.files()) == (False, dict.fromkeys("fgh", b"1"))


def test_a_cached_view_of_another_place_takes_moves_and_mirrors(world, view):
    source, middle = world.tree("disk", SAMPLE), world.tree("disk", {"a.txt": b"other"})
    world.move(source, view(middle))
    assert (source.exists(), middle.files()) == (False, SAMPLE)
    target = world.tree("disk", {"extra/a.txt": b"1"})
    assert counts(world.sync(view(middle), target, delete=True)) == (4, 0, 1, 0)


def test_a_link_is_not_put_in_place_of_its_file_through_a_share(world):
    world.configure("share", plugin="file")
    world.layer("share", locate=lambda _, path: ("a server", path))
    source, target = world.tree("disk", {"": None}), world.tree("disk", {"f": b"only"})
    os.symlink(target / "f", source / "f")
    with pytest.raises(modfs.TransferError, match="leads into the destination"):
        world.sync(source, f"share://{target}")
    assert target.files() == {"f": b"only"}


def test_a_mirror_keeps_what_a_link_leads_to_through_a_share(world):
    world.configure("share", plugin="file")
    world.layer("share", locate=lambda _, path: ("a server", path))
    needed = {"f": b"only", "d/e/g": b"only too"}
    source, target = world.tree("disk", {"": None}), world.tree("disk", {**needed, "x/f": b"only"})
    for name in "fd":
        os.symlink(target / name, source / f"to-{name}")
    assert world.sync(source, f"share://{target}", delete=True).deleted == 1
    assert target.files() == {**needed, "to-f": b"only"}


# Names


def fold(world, key, *, says_so):
    """Make `mem` take names with the same `key` for one, and keep the first spelling."""
    spellings = {}

    def stored(path):
        parent, slash, name = path.rpartition("/")
        parent = stored(parent) if slash else ""
        return parent + slash + spellings.get((parent, key(name)), name)

    def folding(plain, path, *rest):
        return plain(stored(path), *rest)

    def making(plain, path, *rest):
        parent = ""
        for name in path.split("/"):
            name = spellings.setdefault((parent, key(name)), name)
            parent = f"{parent}/{name}" if parent else name
        return folding(plain, path, *rest)

    def list_dir(plain, prefix):
        entries = plain(stored(prefix))
        return [it._replace(path=prefix + it.name + "/" * it.is_dir) for it in entries]

    names = ("stat", "open_reader", "delete", "rmdir", "set_attributes")
    changes = dict.fromkeys(names, folding) | {"write": making, "mkdir": making}
    world.layer("mem", **changes, list_dir=list_dir, folds_names=lambda *_: says_so)


def test_a_disk_that_folds_less_than_others_holds_both_names_and_loses_a_stale_one(world):
    fold(world, str.lower, says_so=True)
    source, target = world.tree("five", {"maße": b"1", "masse": b"22"}), world.tree("mem")
    world.sync(source, target)
    assert target.files() == source.files()
    world.fs.remove(source / "masse")
    assert counts(world.sync(source, target, delete=True)) == (0, 1, 1, 0)
    assert target.files() == {"maße": b"1"}


@pytest.mark.parametrize("says_so", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs"), [("README", "readme"), ("Docs/f", "docs/f"), ("f.", "f")]
)
def test_what_was_just_written_under_another_spelling_is_not_deleted(world, says_so, ours, theirs):
    fold(world, lambda name: name.lower().rstrip("."), says_so=says_so)
    source, target = world.tree("five", {ours: b"new"}), world.tree("mem", {theirs: b"1", "x": b""})
    world.sync(source, target, delete=True)
    assert target.files() == {theirs: b"new"}


@pytest.mark.parametrize("sizes", [(1, 1), (1, 2)])
def test_a_move_into_a_store_that_folds_in_secret_loses_neither_of_two_names(world, sizes):
    world.configure("alias", plugin="file")

    def lowering(plain, path, *rest):
        parent, _, name = path.rpartition("/")
        return plain(f"{parent}/{name.lower()}", *rest)

    world.layer("alias", **dict.fromkeys(["stat", "open_reader", "write"], lowering))
    files = {"F": b"1" * sizes[0], "f": b"2" * sizes[1]}
    source, target = world.tree("mem", files), world.tree("disk")
    with pytest.raises(modfs.TransferError):
        world.move(source, f"alias://{target}")
    assert sorted([*source.files().values(), *target.files().values()]) == sorted(files.values())


# Attributes


@pytest.mark.parametrize("is_there", [False, True])
@pytest.mark.parametrize(("call", "lost"), [("utime", "time"), ("chmod", "mode")])
def test_a_share_that_refuses_an_attribute_takes_copies_and_the_report_says_so(
    world, monkeypatch, call, lost, is_there
):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    source = world.tree("disk", {"d/f": b"1"})
    target = world.tree("disk", {"d/f": b"1"} if is_there else {"": None})
    for name in ("d/f", "d"):
        os.chmod(source / name, 0o777)
        os.utime(source / name, (0, 10**9))
    for name in {call, f"f{call}"} & {*dir(os)}:
        monkeypatch.setattr(os, name, refuse)
    report = world.sync(source, target)
    assert target.files() == {"d/f": b"1"}
    assert report.not_kept == {lost: 2}
