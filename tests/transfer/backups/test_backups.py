"""A run with a backup folder keeps all that it destroys, and an undo takes it back."""

import json
import os
import signal

import pytest

import modfs
from modfs.plugin import os_error
from modfs.transfer.backups.record import without_password
from modfs.transfer.backups.saving import Shelf
from tests.support.programs import free_port
from tests.support.schemes import FiveMethodBackend
from tests.transfer.world import (
    MIB,
    counts,
    edit_in_secret,
    failed_names,
    noise,
    start_modfs,
    wait_until,
)

BEFORE = {"same": b"s", "edit": b"old", "grow": b"1", "gone/deep/x": b"x", "swap": b"file"}
AFTER = {"same": b"s", "edit": b"new", "grow": b"123", "new/deep/y": b"y", "swap/in": b"dir"}
PLACES = [
    ("disk", "disk", "disk"),
    ("disk", "s3", "s3"),
    ("s3", "disk", "s3"),
    ("s3", "s3", "disk"),
]


def layout(tree):
    """All that a disk holds, directories too."""
    names = (path.relative_to(tree) for path in tree.path.rglob("*"))
    return sorted(map(str, names)) if "://" not in tree else sorted(tree.files())


@pytest.fixture
def mirrored(world):
    def mirror(kinds=PLACES[0], before=BEFORE, after=AFTER):
        source, target = world.tree(kinds[0], after), world.tree(kinds[1], before)
        backups, names = world.tree(kinds[2]), layout(target)
        report = world.sync(source, target, delete=True, backup_dir=backups)
        assert target.files() == after
        return target, backups, report, names

    return mirror


@pytest.mark.parametrize("kinds", PLACES, ids="-".join)
def test_an_undo_takes_a_sync_back_and_can_itself_be_undone(world, mirrored, kinds):
    target, backups, report, names = mirrored(kinds)
    assert (report.copied, report.skipped + report.updated, report.deleted) == (4, 1, 2)
    kept = {name: data for name, data in BEFORE.items() if name != "same"}
    assert (backups / report.backup_run / "files").files() == kept
    planned = world.fs.undo(backups, dry_run=True)
    assert target.files() == AFTER
    assert counts(world.fs.undo(backups)) == counts(planned) == (4, 0, 2, 0)
    assert (target.files(), layout(target)) == (BEFORE, names)
    world.fs.undo(backups)
    assert target.files() == AFTER
    first, second, third = world.fs.backup_runs(backups)
    assert first.counts == {"added": 2, "replaced": 2, "deleted": 2, "failed": 0}
    assert (first.command, second.undoes, third.undoes) == ("sync", first.id, second.id)


def test_any_plugin_can_hold_its_own_backups(world):
    source, store = world.tree("disk", AFTER), world.tree("five")
    target, backups = (store / "data").fill(BEFORE), store / "backups"
    world.sync(source, target, delete=True, backup_dir=backups)
    world.fs.undo(backups)
    assert target.files() == BEFORE


@pytest.mark.parametrize("kind", ["disk", "s3"])
def test_runs_are_taken_back_one_after_another(world, kind):
    source, target, backups = world.tree("disk"), world.tree(kind, {"f": b"0"}), world.tree(kind)
    runs = [
        world.sync(source.fill({"f": data}), target, backup_dir=backups).backup_run
        for data in (b"1", b"2", b"2")
    ]
    assert runs[2] is None
    for run, data in ((runs[1], b"1"), (runs[0][:-3], b"0")):
        world.fs.undo(backups, run)
        assert target.files() == {"f": data}
    with pytest.raises(OSError, match="give more of the id"):
        world.fs.undo(backups, "2")


def test_a_file_that_changed_since_is_left_and_named(world, mirrored):
    target, backups, *_ = mirrored()
    edit_in_secret(target / "edit", b"NEW")
    edit_in_secret(target / "new/deep/y", b"Y")
    world.fs.remove(target / "grow")
    target.fill({"gone/deep/x": b"mine", "new/more": b"mine"})
    expected = {**target.files(), "swap": b"file"}
    del expected["swap/in"]
    with pytest.raises(modfs.TransferError) as caught:
        world.fs.undo(backups)
    assert failed_names(caught.value, target) == ["edit", "gone/deep/x", "grow", "new/deep/y"]
    assert target.files() == expected


def test_links_modes_and_times_come_back(world):
    source = world.tree("disk", {"link": b"now a file", "f": b"new"})
    target, backups = world.tree("disk", {"f": b"old", "locked/g": b"g"}), world.tree("s3")
    os.symlink("f", target / "link")
    os.symlink("nowhere", target / "dangling")
    os.symlink("f", source / "fresh")
    os.chmod(target / "f", 0o666)
    os.utime(target / "f", (5, 5))
    os.chmod(target / "locked", 0o700)
    world.sync(source, target, delete=True, backup_dir=backups)
    world.fs.undo(backups)
    assert layout(target) == ["dangling", "f", "link", "locked", "locked/g"]
    assert (os.readlink(target / "link"), os.readlink(target / "dangling")) == ("f", "nowhere")
    status = os.stat(target / "f")
    assert (status.st_mode & 0o777, status.st_mtime) == (0o666, 5)
    assert os.stat(target / "locked").st_mode & 0o777 == 0o700


def test_a_copy_through_a_link_keeps_what_the_link_leads_to(world):
    tree, backups = world.tree("disk", {"new": b"new", "real": b"old"}), world.tree("disk")
    os.symlink("real", tree / "link")
    world.copy(tree / "new", tree / "link", backup_dir=backups)
    assert (tree / "real").read() == b"new"
    world.fs.undo(backups)
    assert ((tree / "real").read(), os.readlink(tree / "link")) == (b"old", "real")


@pytest.mark.parametrize("kind", ["disk", "s3"])
def test_copies_and_removals_are_taken_back(world, kind):
    source, target, backups = world.tree("disk", AFTER), world.tree(kind, BEFORE), world.tree(kind)
    names = layout(target)
    runs = [
        lambda: world.copy(
            [source / "edit", source / "new/deep/y"], f"{target}/", backup_dir=backups
        ),
        lambda: world.copy(source / "new", target / "copy", recursive=True, backup_dir=backups),
        lambda: world.fs.delete(target / "edit", backup_dir=backups),
        lambda: world.fs.delete(target, recursive=True, backup_dir=backups),
    ]
    for run in runs:
        run()
        assert target.files() != BEFORE
        world.fs.undo(backups)
        assert (target.files(), layout(target)) == (BEFORE, names)


def test_a_replaced_file_stays_in_place_while_it_is_saved(world):
    source, target = world.tree("disk", {"f": b"newer"}), world.tree("disk", {"f": b"old"})
    inode, backups = os.stat(target / "f").st_ino, world.tree("disk")
    there = []

    def link(plain, *paths):
        plain(*paths)
        there.append(target.files())

    world.layer("file", make_hard_link=link)
    run = world.sync(source, target, backup_dir=backups).backup_run
    assert os.stat(backups / run / "files/f").st_ino == inode
    assert there == [{"f": b"old"}]
    assert os.stat(backups / run).st_mode & 0o077 == 0


def test_a_store_saves_its_own_files_and_the_record_comes_first(world, proxy):
    old = noise(2 * MIB)
    source = world.tree("disk", {"f": b"new"})
    target, backups = world.tree("proxied", {"f": old, "g": old}), world.tree("proxied")
    calls = world.watch()
    written = []
    for name in ("write", "copy", "delete_many"):
        calls.before["proxied", name] = lambda *given, name=name: written.append((name, given))
    proxy.reset()
    world.sync(source, target, delete=True, backup_dir=backups)
    assert proxy.uploaded + proxy.downloaded < 100_000
    kinds = [
        name if name != "write" else given[0].rpartition(".")[2][-5:] for name, given in written
    ]
    assert [it for it in kinds if it in ("jsonl", "copy", "delete_many")] == [
        *("jsonl", "copy", "jsonl", "copy", "delete_many")
    ]


def test_a_file_whose_backup_fails_is_left_as_it_is(world):
    def refuse(plain, path, *rest):
        if path.endswith("files/edit"):
            raise os_error(28)
        return plain(path, *rest)

    source, target = world.tree("disk", AFTER), world.tree("disk", BEFORE)
    backups = world.tree("s3")
    world.layer("s3", write=refuse)
    with pytest.raises(modfs.TransferError, match="its backup failed") as caught:
        world.sync(source, target, delete=True, backup_dir=backups)
    assert "edit" in failed_names(caught.value, target)
    assert target.files().items() >= {("edit", b"old"), ("gone/deep/x", b"x")}
    world.fs.undo(backups)
    assert target.files() == BEFORE


@pytest.mark.parametrize("place", ["{source}/b", "{target}/b", "{target}/..", "{link}/b"])
def test_a_backup_folder_that_overlaps_either_tree_is_refused(world, place):
    source, target = world.tree("disk", AFTER), world.tree("disk", BEFORE)
    os.symlink(target, link := world.tree("disk"))
    with pytest.raises(modfs.TransferError, match="choose a backup folder outside"):
        world.sync(source, target, backup_dir=place.format(source=source, target=target, link=link))
    assert (source.files(), target.files()) == (AFTER, BEFORE)


def test_a_backup_must_last(world, monkeypatch):
    monkeypatch.setattr(FiveMethodBackend, "features", frozenset({"atomic_write"}))
    source, target = world.tree("disk", AFTER), world.tree("disk", BEFORE)
    with pytest.raises(modfs.UnsupportedOperationError, match="stable storage"):
        world.sync(source, target, backup_dir=world.tree("five"))
    assert target.files() == BEFORE


@pytest.mark.parametrize("damage", ["format", "cut", "escape"])
def test_a_record_that_cannot_be_trusted_changes_nothing(world, mirrored, damage):
    target, backups, report, _ = mirrored()
    folder = backups.path / report.backup_run
    heading, steps = folder / "run.json", sorted((folder / "steps").iterdir())[-1]
    if damage == "format":
        heading.write_text(json.dumps({**json.loads(heading.read_text()), "format": 2}))
    elif damage == "cut":
        steps.write_text(steps.read_text()[:-9])
    else:
        steps.write_text(
            steps.read_text() + '{"name": "../x", "old": {"kind": "link"}, "new": null}'
        )
    with pytest.raises(OSError, match=r"newer modfs|damaged"):
        world.fs.undo(backups)
    assert target.files() == AFTER


def test_a_killed_run_is_taken_back(world):
    old = {f"{number % 5}/{number}": b"old" for number in range(60)}
    new = {f"{number % 7}/{number}": noise(100_000, number) for number in range(60)}
    source, target, backups = world.tree("disk", new), world.tree("disk", old), world.tree("disk")
    for tree in (source, target):
        os.chmod(tree / "0", 0o555)
    names = layout(target)
    options = "--delete", "--backup-dir", backups, "--bwlimit", "300K", "--jobs", "2"
    with start_modfs("sync", source, target, *options) as child:
        wait_until(lambda: len(set(target.files().values())) > 3)
        child.send_signal(signal.SIGKILL)
    assert world.fs.backup_runs(backups)[0].counts is None
    world.fs.undo(backups)
    assert (target.files(), layout(target)) == (old, names)
    assert os.stat(target / "0").st_mode & 0o777 == 0o555


def test_an_undo_that_was_cut_short_is_finished_by_the_next(world, mirrored):
    def interrupt(event):
        raise KeyboardInterrupt

    target, backups, *_ = mirrored()
    with pytest.raises(KeyboardInterrupt):
        world.fs.undo(backups, on_event=interrupt)
    assert target.files() not in (BEFORE, AFTER)
    world.fs.undo(backups)
    assert target.files() == BEFORE


def test_no_two_old_files_can_share_a_place():
    shelf = Shelf()
    names = ["a", "A", "a/b", "d/x", "D", "d/X", "../up", "e//f", "dot.", "x" * 300, "d/y", "\n"]
    places = [shelf.place(name) for name in names]
    assert [it for it in places if it.startswith("files/")] == ["files/a", "files/d/x", "files/d/y"]
    assert len(set(places)) == len(names)


def test_a_password_is_never_recorded():
    assert without_password("sftp://me:p@ss@host:22/a:b@c") == "sftp://me@host:22/a:b@c"
    assert without_password("sftp://me@host:22/a:b@c") == "sftp://me@host:22/a:b@c"


@pytest.mark.parametrize("kind", ["disk", "s3"])
def test_deleted_directories_come_back_empty_private_or_read_only(world, kind):
    first = world.tree("disk", {"private/key": b"k", "locked/f": b"f"})
    os.mkdir(first / "empty")
    os.chmod(first / "private", 0o700)
    os.chmod(first / "locked", 0o555)
    target, backups, back = world.tree(kind), world.tree("disk"), world.tree("disk")
    world.sync(first, target)
    world.sync(world.tree("disk", {"a": b"a"}), target, delete=True, backup_dir=backups)
    world.fs.undo(backups)
    world.sync(target, back)
    assert layout(back) == layout(first)
    assert os.stat(back / "private").st_mode & 0o777 == 0o700
    assert kind == "s3" or os.stat(back / "locked").st_mode & 0o777 == 0o555


def test_a_dry_undo_does_not_look_through_a_link_that_it_would_remove(world):
    source = world.tree("disk", {"real/f": b"new"})
    os.symlink("real", source / "latest")
    target, backups = world.tree("disk", {"latest/f": b"old", "real/f": b"new"}), world.tree("disk")
    world.sync(source, target, delete=True, backup_dir=backups)
    assert counts(world.fs.undo(backups, dry_run=True)) == counts(world.fs.undo(backups))


def test_headers_and_metadata_come_back_from_a_backup_on_a_disk(world):
    target, backups = world.tree("s3"), world.tree("disk")
    labels = {"headers": {"content-encoding": "gzip"}, "metadata": {"owner": "ada"}}
    world.fs.copy(world.tree("disk", {"f": b"f"}) / "f", target / "f", **labels)
    before = world.fs.stat(target / "f").attributes
    world.fs.delete(target / "f", backup_dir=backups)
    world.fs.undo(backups)
    assert world.fs.stat(target / "f").attributes == before


def test_an_undo_refuses_a_bucket_of_the_same_name_at_another_endpoint(world):
    target, backups = world.tree("s3", {"f": b"f"}), world.tree("disk")
    world.fs.delete(target / "f", backup_dir=backups)
    world.configure(target.partition(":")[0], endpoint_url=f"http://127.0.0.1:{free_port()}")
    with pytest.raises(OSError, match="give the endpoint"):
        world.fs.undo(backups)


def test_a_run_that_is_still_going_is_not_taken_back(world):
    source = world.tree("disk", {"a": b"new", "b": noise(MIB)})
    target, backups = world.tree("disk", {"a": b"old"}), world.tree("disk")
    with start_modfs("sync", source, target, "--backup-dir", backups, "--bwlimit", "10K") as child:
        try:
            wait_until(lambda: list(backups.path.glob("*/steps/*.jsonl")))
            with pytest.raises(OSError, match="still going"):
                world.fs.undo(backups)
        finally:
            child.kill()
    world.fs.undo(backups)
    assert target.files() == {"a": b"old"}
