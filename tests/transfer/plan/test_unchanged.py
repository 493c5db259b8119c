"""An unchanged directory is passed over at once, and any change in it is still found."""

import os
import shutil

import pytest

from modfs.transfer import processes
from modfs.transfer.plan import unchanged
from tests.transfer.world import counts, edit_in_secret, wait_until

FILES = {"top": b"0", "d/a": b"1", "d/b.log": b"2", "d/\udcff": b"3", "d/e/c": b"4"}


@pytest.fixture
def trees(world):
    source, target = world.tree("disk", FILES), world.tree("disk")
    os.symlink("a", source / "d/link")
    world.sync(source, target)
    return source, target


def listings(world, *trees, **options):
    record = world.fs.record_calls()
    record.clear()
    report = world.sync(*trees, **options)
    return counts(report), sum(it.calls for it in record.totals() if it.operation == "list_dir")


def test_the_second_sync_builds_no_entry_for_a_file_in_either_direction(world, trees):
    for pair in (trees, trees[::-1]):
        assert listings(world, *pair, delete=True) == ((0, 6, 0, 0), 0)


def test_a_listener_still_hears_of_every_skip(world, trees):
    events = []
    world.sync(*trees, on_event=events.append)
    assert [event.action for event in events] == ["skip"] * 6


def become_a_link(target):
    os.rename(target / "d/e", target.path.parent / "aside")
    os.symlink(target.path.parent / "aside", target / "d/e")


CHANGES = {
    "secret edit": lambda tree: edit_in_secret(tree / "d/a", b"!"),
    "new file": lambda tree: tree.fill({"d/new": b"5"}),
    "new folder": lambda tree: tree.fill({"d/f/new": b"5"}),
    "file gone": lambda tree: os.remove(tree / "d/e/c"),
    "folder gone": lambda tree: shutil.rmtree(tree / "d/e"),
    "renamed": lambda tree: os.rename(tree / "d/a", tree / "d/z"),
    "mode": lambda tree: os.chmod(tree / "d/a", 0o600),
    "folder's mode": lambda tree: os.chmod(tree / "d/e", 0o700),
    "link": lambda tree: (os.remove(tree / "d/link"), os.symlink("e", tree / "d/link")),
    "folder became a link": become_a_link,
}


def described(tree):
    return {
        path.relative_to(tree): (path.lstat().st_mode, path.is_symlink() and path.readlink())
        for path in tree.path.rglob("*")
    }


@pytest.fixture
def scout(monkeypatch):
    """Have the helper process look at every directory before the run's own scan begins."""
    monkeypatch.setattr(unchanged, "SCOUT_FROM", 0)
    monkeypatch.setattr(processes, "spare_cores", lambda: 1)
    send, answers = unchanged.UnchangedFolders.send_scout, []

    def send_and_wait(self, host):
        send(self, host)
        if self._known.folders(0):
            wait_until(lambda: len(self._scouted) == len(self._known.folders(0)))
            answers.append(dict(self._scouted))

    monkeypatch.setattr(unchanged.UnchangedFolders, "send_scout", send_and_wait)
    return answers


def test_a_helper_process_tells_the_changed_directories_from_the_others(world, trees, scout):
    source, target = trees
    edit_in_secret(source / "d/e/c", b"!")
    assert counts(world.sync(source, target, delete=True, exclude="*.x")) == (1, 5, 0, 0)
    assert {name: bool(answer) for name, answer in scout[0].items()} == {"d/": True, "d/e/": False}
    assert target.files() == source.files()


@pytest.mark.parametrize("side", [0, 1], ids=["source", "target"])
@pytest.mark.parametrize("change", CHANGES)
def test_any_change_on_either_side_is_found(world, trees, change, side):
    source, target = trees
    CHANGES[change](trees[side])
    world.sync(source, target, delete=True)
    assert (described(target), target.files()) == (described(source), source.files())


def test_a_filter_changes_what_counts_as_unchanged(world, trees):
    source, target = trees
    source.fill({"d/b.log": b"new"})
    world.sync(source, target, exclude="*.log")
    assert listings(world, source, target, exclude="*.log") == ((0, 5, 0, 0), 0)
    assert counts(world.sync(source, target)) == (1, 5, 0, 0)
