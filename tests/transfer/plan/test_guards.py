"""A mirror cannot eat data, nor write outside its destination."""

import os
import socket

import pytest

import modfs
from modfs.plugin import hookimpl, temporary_name
from modfs.transfer.journal.runs import Runs
from tests.support.fault_proxy import ALWAYS
from tests.transfer.world import SAMPLE, counts, failed_names

KINDS = ("disk", "s3", "five")


@pytest.mark.parametrize("here", KINDS)
def test_a_missing_source_deletes_nothing(world, here):
    source, target = world.tree(here), world.tree("disk", SAMPLE)
    with pytest.raises(FileNotFoundError) as caught:
        world.sync(source, target, delete=True, allow_empty=True)
    assert caught.value.filename == source
    assert target.files() == SAMPLE


@pytest.mark.parametrize("here", KINDS)
def test_a_file_is_no_source_for_a_sync(world, here):
    source, target = world.tree(here, SAMPLE), world.tree("disk")
    with pytest.raises(NotADirectoryError, match="use cp"):
        world.sync(source / "a.txt", target)
    assert not target.exists()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("content", [{"": None}, {"skeleton/": None}, {"ignored": b"1"}])
def test_an_empty_source_empties_nothing_unless_allowed(world, kind, content):
    source, target = world.tree(kind), world.tree(kind, SAMPLE)
    source.fill(content)
    with pytest.raises(modfs.TransferError, match="--allow-empty"):
        world.sync(source, target, delete=True, exclude="ignored")
    assert target.files() == SAMPLE
    assert world.sync(source, target, delete=True, exclude="ignored", allow_empty=True).deleted == 4
    assert target.files() == {}
    assert world.fs.isdir(target)


def test_over_max_delete_nothing_is_deleted(world):
    source, target = world.tree("disk", {"f": b"1"}), world.tree("disk", SAMPLE)
    with pytest.raises(modfs.TransferError, match=r"4 of the files .* limit of 3") as caught:
        world.sync(source, target, delete=True, max_delete=3)
    assert counts(caught.value.report) == (0, 0, 0, 0)
    assert target.files() == SAMPLE
    assert world.sync(source, target, delete=True, max_delete=4).deleted == 4


@pytest.mark.parametrize("there", KINDS)
def test_a_directory_that_cannot_give_way_to_a_file_stops_deletion(world, there):
    before = {"sub/old.txt": b"1", "sub/kept.log": b"2", "extra": b"3"}
    source, target = world.tree("disk", {"sub": b"f"}), world.tree(there, before)
    with pytest.raises(modfs.TransferError, match="a directory in the destination"):
        world.sync(source, target, delete=True, exclude="*.log")
    assert target.files() == before


def test_one_failure_lets_the_rest_go_on_and_stops_deletion(world, proxy):
    source, target = world.tree("disk", SAMPLE), world.tree("proxied", {"extra": b"1"})
    proxy.inject("403", lambda request: request.key.endswith("b.bin"), times=ALWAYS)
    with pytest.raises(modfs.TransferError, match=r"b\.bin") as caught:
        world.sync(source, target, delete=True)
    assert counts(caught.value.report) == (3, 0, 0, 1)
    assert failed_names(caught.value, target) == ["d/b.bin"]
    assert isinstance(caught.value.report.failures[0].error, PermissionError)
    assert "extra" in target.files()


def test_a_failed_second_page_stops_deletion(world, proxy, monkeypatch):
    monkeypatch.setattr("modfs.host.derived.listing.PAGE_SIZE", 2)
    monkeypatch.setattr("modfs.host.derived.listing.Listing._pages.__defaults__", (2,))
    source, target = world.tree("proxied", SAMPLE), world.tree("disk", SAMPLE)
    proxy.inject("403", lambda request: "continuation-token" in request.query, times=ALWAYS)
    for ours, theirs in [(source, target), (target, source)]:
        with pytest.raises((modfs.TransferError, PermissionError)):
            world.sync(ours, theirs, delete=True)
    assert proxy.faults() == ["403", "403"]
    proxy.heal()
    assert source.files() == target.files() == SAMPLE


def test_a_key_that_a_batch_delete_refuses_fails_by_name(world, proxy):
    source, target = world.tree("disk", {"f": b"1"}), world.tree("proxied", SAMPLE)
    proxy.inject("refuse_key")
    with pytest.raises(modfs.TransferError) as caught:
        world.sync(source, target, delete=True)
    assert counts(caught.value.report) == (1, 0, 3, 1)
    assert sorted(target.files()) == sorted(["f", *failed_names(caught.value, target)])


def test_deletion_follows_the_barrier(world):
    calls = world.watch()
    source, target = world.tree("mem", SAMPLE), world.tree("disk", {"extra": b"1"})
    order = []
    calls.before["file", "sync_files"] = lambda paths: order.append(len(paths))
    calls.before["file", "delete"] = lambda path: order.append(path.rpartition("/")[2])
    world.sync(source, target, delete=True)
    # Four files and two directories, then the probe for an overlap.
    assert [step for step in order if ".modfs-" not in str(step)] == [6, "extra"]


@pytest.mark.parametrize("kind", ["disk", "s3"])
@pytest.mark.parametrize(("ours", "theirs"), [("", ""), ("/d", ""), ("", "/d"), ("", "/new/x")])
def test_overlapping_trees_are_refused(world, kind, ours, theirs):
    tree = world.tree(kind, SAMPLE)
    other = tree
    if kind == "disk":
        os.symlink(tree, other := f"{tree}-alias")
    else:
        world.configure("alias", **world.config["s3"], plugin="s3")
        other = tree.replace("s3://", "alias://")
    for transfer in (world.sync, world.move):
        with pytest.raises(modfs.TransferError, match=r"overlap|the same"):
            transfer(tree + ours, other + theirs)
    assert tree.files() == SAMPLE


def test_a_sibling_with_a_longer_name_is_no_overlap(world):
    source = world.tree("s3", SAMPLE)
    assert world.sync(source, source + "2").copied == 4


def test_one_bucket_behind_two_addresses_is_not_destroyed(world):
    tree = world.tree("s3", SAMPLE)
    world.tree("proxied")
    other = tree.replace("s3://", "proxied://")
    for attempt in (
        lambda: world.move(tree, other),
        lambda: world.move(tree / "a.txt", other + "/"),
        lambda: world.move(tree, other + "/d/inner"),
        lambda: world.sync(tree / "d", other, delete=True),
        lambda: world.sync(tree, other + "/d"),
    ):
        with pytest.raises(modfs.TransferError, match="overlap"):
            attempt()
        assert tree.files() == SAMPLE


def test_a_disk_behind_another_name_is_probed_before_deletion(world):
    class Mounted:
        """Shows the disk as a share does: under a name and a root of its own."""

        @hookimpl
        def modfs_wrap_backend(self, table, context):
            if context.scheme == "share":
                return {**table, "locate": lambda path: ("a server", path)}
            return None

    world.hooks.append(Mounted())
    world.configure("share", plugin="file")
    tree = world.tree("disk", SAMPLE)
    os.symlink(tree, alias := f"{tree}-mounted")
    with pytest.raises(modfs.TransferError, match="overlap"):
        world.sync(f"share://{alias}/d", tree, delete=True)
    with pytest.raises(modfs.TransferError, match="overlap"):
        world.move(tree, f"share://{alias}")
    assert SAMPLE.items() <= tree.files().items()


@pytest.mark.parametrize(("here", "there"), [("disk", "disk"), ("s3", "disk"), ("disk", "s3")])
def test_swapping_a_file_and_a_directory_is_a_deletion(world, here, there):
    files, before = {"a": b"1", "b/x/y": b"2", "c": b"3"}, {"a/x/y": b"4", "b": b"5"}
    source, target = world.tree(here, files), world.tree(there, before)
    with pytest.raises(modfs.TransferError, match="--delete") as caught:
        world.sync(source, target)
    assert failed_names(caught.value, target) == ["a", "b/x/y"]
    with pytest.raises(modfs.TransferError, match="limit of 1"):
        world.sync(source, target, delete=True, max_delete=1)
    assert counts(world.sync(source, target, delete=True, dry_run=True)) == (2, 1, 2, 0)
    assert target.files() == {**before, "c": b"3"}
    assert counts(world.sync(source, target, delete=True)) == (2, 1, 2, 0)
    assert target.files() == files


def test_a_directory_with_an_excluded_file_is_not_swapped(world):
    source, target = world.tree("disk", {"a": b"1"}), world.tree("disk", {"a/keep.log": b"2"})
    with pytest.raises(modfs.TransferError) as caught:
        world.sync(source, target, delete=True, exclude="*.log")
    assert failed_names(caught.value, target) == ["a"]
    assert target.files() == {"a/keep.log": b"2"}


def test_names_that_a_disk_cannot_hold_fail_alone(world, moto):
    source, outer = world.tree("moto"), world.tree("disk", {"outside": b"mine"})
    bad = ["../outside", "a/../../outside", "/rooted", "x//y", "./dot", "full/", "n" * 300]
    for name in [*bad, "good", "p", "p/c"]:
        moto.put(*(source / name).bucket_and_key, b"data")
    for _ in range(2):
        with pytest.raises(modfs.TransferError) as caught:
            world.sync(source, outer / "in")
        assert caught.value.report.failed == len(bad) + 1
        assert outer.files() == {"outside": b"mine", "in/good": b"data", "in/p/c": b"data"}


def test_a_key_beside_a_prefix_of_its_name_is_mirrored_between_stores(world):
    source, target = world.tree("five", {"p": b"1"}), world.tree("five")
    world.sync(source, target)
    source.fill({"p/c": b"2"})
    assert counts(world.sync(source + "/", target + "/")) == (1, 1, 0, 0)
    assert counts(world.sync(source, target, delete=True)) == (0, 2, 0, 0)


class FoldingCase:
    """Makes `mem` behave as a disk that ignores case but keeps it."""

    @hookimpl
    def modfs_wrap_backend(self, table, context):
        if context.scheme != "mem":
            return None

        def stored(path):
            prefix = ""
            for name in path.split("/"):
                try:
                    names = [entry.name for entry in table["list_dir"](prefix)]
                except OSError:
                    names = []
                prefix += next((n for n in names if n.lower() == name.lower()), name) + "/"
            return prefix[:-1]

        def folding(operation):
            return lambda path, *rest: operation(stored(path), *rest)

        def list_dir(prefix):
            entries = table["list_dir"](stored(prefix))
            return [entry._replace(path=prefix + entry.name) for entry in entries]

        names = ("stat", "open_reader", "write", "delete", "mkdir", "rmdir", "set_attributes")
        changed = {name: folding(table[name]) for name in names}
        return {**table, **changed, "list_dir": list_dir, "folds_names": lambda prefix: True}


def test_on_a_disk_that_folds_case_a_clash_fails_alone_and_no_wanted_file_is_deleted(world):
    world.hooks.append(FoldingCase())
    source = world.tree("five", {"README": b"new", "Docs/a": b"1"})
    target = world.tree("mem", {"readme": b"old!", "docs/a": b"1", "docs/extra": b""})
    assert counts(world.sync(source, target, delete=True)) == (1, 1, 1, 0)
    assert target.files() == {"readme": b"new", "docs/a": b"1"}
    source.fill({"readme": b"other", "docs/a": b"2"})
    with pytest.raises(modfs.TransferError, match="cannot hold both") as caught:
        world.sync(source, target, delete=True)
    assert caught.value.report.failed == 2
    assert target.files() == {"readme": b"new", "docs/a": b"1"}


def test_nothing_is_written_or_deleted_through_a_link_in_the_target(world):
    outside = world.tree("disk", {"f": b"mine", "other": b"mine"})
    source, target = world.tree("disk", {"d/f": b"ours", "f": b"ours"}), world.tree("disk")
    os.mkdir(target)
    for name, text in {"d": outside, "extra": outside, "f": outside / "f"}.items():
        os.symlink(text, target / name)
    for transfer in (world.sync, lambda *uris: world.copy(*uris, recursive=True)):
        with pytest.raises(modfs.TransferError, match="a link in the destination"):
            transfer(source, target)
    world.sync(source, target, delete=True)
    assert target.files() == source.files()
    assert not any(path.is_symlink() for path in target.path.rglob("*"))
    assert outside.files() == {"f": b"mine", "other": b"mine"}


def test_a_pipe_or_socket_in_the_target_is_not_fed(world, monkeypatch):
    source, target = world.tree("disk", {"p": b"1", "s": b"2"}), world.tree("disk", {"": None})
    os.mkfifo(target / "p")
    monkeypatch.chdir(target)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("s")
    with pytest.raises(modfs.TransferError, match="special file"):
        world.sync(source, target)
    world.sync(source, target, delete=True)
    assert target.files() == source.files()


def test_only_a_dead_run_of_ours_loses_its_temporary_files(world):
    live, dead = Runs(), Runs()
    live.register()
    dead.register()
    dead.finish(clean=False)
    names = [temporary_name(f"{token}-1") for token in (live.token, dead.token, "f" * 16)]
    source = world.tree("disk", {"f": b"1", temporary_name(): b"not copied"})
    target = world.tree("disk", {f"{at}{name}": b"" for name in names for at in ("", "gone/")})
    assert counts(world.sync(source, target, delete=True)) == (1, 0, 0, 0)
    kept = [f"{at}{name}" for name in (names[0], names[2]) for at in ("", "gone/")]
    assert sorted(target.files()) == sorted(["f", *kept])
    live.finish(clean=True)


def test_a_missing_bucket_is_one_error(world):
    source = world.tree("disk", {str(number): b"" for number in range(50)})
    world.tree("s3")
    for transfer in (world.sync, lambda *uris: world.copy(*uris, recursive=True)):
        with pytest.raises(FileNotFoundError, match="bucket"):
            transfer(source, "s3://no-such-bucket/dir")


def test_a_store_that_goes_away_ends_the_run(world, proxy, short_pauses):
    source = world.tree("disk", {str(number): b"" for number in range(300)})
    target = world.tree("proxied")
    proxy.inject("reset", "PutObject", times=ALWAYS)
    with pytest.raises(modfs.TransferError) as caught:
        world.sync(source, target, jobs=2)
    assert caught.value.report.failed < 20
