"""rename, rmtree, copy and sync, as a program calls them."""

import os
import pickle

import pytest

import modfs
from tests.library.helpers import PART, assert_same, noise
from tests.support.schemes import EVERY_STORE, REAL_DIRECTORIES, only

TREE = {"a": b"1", "empty-file": b"", "sub/b": b"22", "sub/deep/c": b"333"}


def under(folder, files=TREE):
    return {f"{folder}/{name}": data for name, data in files.items()}


def counts(report):
    return report.copied, report.skipped, report.deleted, report.failed, report.bytes


def test_rename_replaces_a_file_and_creates_parents(fs, place):
    place.fill({"a": b"A", "b": b"B", "c": b"C"})
    fs.rename(place / "a", place / "b")
    fs.rename(place / "c", place / "new/deep/c")
    assert place.files() == {"b": b"A", "new/deep/c": b"C"}


def test_renaming_a_file_to_itself_keeps_it(fs, place):
    fs.rename(place.put("a", b"A"), place / "a")
    assert place.files() == {"a": b"A"}


def test_renaming_what_is_absent_changes_nothing(fs, place):
    place.put("b", b"B")
    for target in ("b", "new/b", "absent"):
        with pytest.raises(FileNotFoundError) as caught:
            fs.rename(place / "absent", place / target)
        assert caught.value.filename == place / "absent"
    assert (fs.listdir(place.root), place.files()) == (["b"], {"b": b"B"})


def test_rename_moves_a_directory_with_all_that_it_holds(fs, place):
    place.fill(under("old") | {"old-neighbour": b"stays"})
    fs.mkdir(place / "old/hollow")
    fs.rename(place / "old", place / "new")
    assert place.files() == under("new") | {"old-neighbour": b"stays"}
    assert (fs.exists(place / "old"), fs.isdir(place / "new/hollow")) == (False, True)


@pytest.mark.parametrize(
    ("source", "target"), [("one", "one/sub/inside"), ("one", "two"), ("one", "f"), ("f", "one")]
)
def test_rename_refuses_to_nest_merge_or_swap_kinds(fs, place, source, target):
    files = {"one/sub/a": b"1", "two/sub/a": b"2", "f": b"3"}
    place.fill(files)
    with pytest.raises(OSError, match=place.root):
        fs.rename(place / source, place / target)
    assert place.files() == files


def test_a_file_is_renamed_through_every_scheme(open_store):
    places = [open_store(name).new_place() for name in EVERY_STORE]
    places[0].put("a", b"travels")
    for source, target in zip(places, [*places[1:], places[0]], strict=True):
        with modfs.ModularFileSystem(both(source, target)) as fs:
            fs.rename(source / "a", second(target) + "/a")
        assert (source.files(), target.files()) == ({}, {"a": b"travels"})


def both(source, target):
    """A configuration with both stores, the target's S3 server being the scheme `second`."""
    if target.store.server:
        return source.store.config | {"second": {"plugin": "s3", **target.store.server.options}}
    return source.store.config | target.store.config


def second(place):
    return place.root.replace("s3://", "second://")


@only("minio")
def test_a_rename_between_two_names_of_one_file_keeps_it(place):
    place.put("a", b"only copy")
    with modfs.ModularFileSystem(both(place, place)) as fs:
        fs.rename(place / "a", second(place) + "/a")
    assert place.files() == {"a": b"only copy"}


def test_rmtree_removes_the_directory_and_no_neighbour(fs, place):
    neighbours = {"t-1": b"", "t.txt": b"", "tt/a": b""}
    place.fill(under("t") | neighbours)
    fs.makedirs(place / "t/hollow/inner")
    fs.rmtree(place / "t")
    assert (fs.exists(place / "t"), place.files()) == (False, neighbours)


@only("disk")
def test_rmtree_and_remove_take_links_and_not_what_they_lead_to(fs, place):
    place.fill({"kept/a": b"A", "doomed/b": b"B"})
    for link in ("doomed/link", "link"):
        os.symlink(place / "kept", place / link)
    os.symlink("nowhere", place / "doomed/dangling")
    fs.rmtree(place / "doomed")
    for spelling in ("link", "link/"):
        with pytest.raises(NotADirectoryError):
            fs.rmtree(place / spelling)
    fs.remove(place / "link")
    assert (os.listdir(place.root), place.files()) == (["kept"], {"kept/a": b"A"})


@only("minio")
def test_rmtree_empties_a_bucket_and_leaves_it(fs, place):
    bucket = f"s3://{place.store.server.new_bucket()}"
    fs.write_bytes(f"{bucket}/a/b", b"x")
    fs.rmtree(bucket)
    assert (fs.isdir(bucket), fs.listdir(bucket)) == (True, [])


@only(*REAL_DIRECTORIES)
def test_a_real_directory_outlives_its_last_file(fs, place):
    fs.remove(place.put("folder/a", b""))
    assert fs.listdir(place / "folder") == []


def test_copy_makes_an_independent_file_and_reports_it(fs, place):
    place.fill({"a": b"12345", "b": b"old"})
    assert counts(fs.copy(place / "a", place / "b")) == (1, 0, 0, 0, 5)
    place.put("a", b"changed")
    assert place.files() == {"a": b"changed", "b": b"12345"}


def test_copying_a_directory_needs_recursive(fs, place):
    place.fill(under("from"))
    with pytest.raises(IsADirectoryError):
        fs.copy(place / "from", place / "to")
    assert counts(fs.copy(place / "from", place / "to", recursive=True)) == (4, 0, 0, 0, 6)
    assert place.files() == under("from") | under("to")


def test_a_large_file_goes_up_and_comes_back(fs, place, tmp_path):
    data = noise(PART + 1)
    (tmp_path / "up").write_bytes(data)
    fs.copy(tmp_path / "up", place / "a")
    fs.copy(place / "a", tmp_path / "down")
    assert_same((tmp_path / "down").read_bytes(), data)


def test_a_mirror_is_exact_and_a_second_run_copies_nothing(fs, place, tmp_path):
    for name, data in TREE.items():
        fs.write_bytes(tmp_path / name, data)
    place.put("extra", b"gone soon")
    assert counts(fs.sync(tmp_path, place.root, delete=True, dry_run=True))[:3] == (4, 0, 1)
    assert place.files() == {"extra": b"gone soon"}
    assert counts(fs.sync(tmp_path, place.root)) == (4, 0, 0, 0, 6)
    assert counts(fs.sync(tmp_path, place.root, delete=True)) == (0, 4, 1, 0, 0)
    before = os.stat(tmp_path / "a")
    (tmp_path / "a").write_bytes(b"9")
    os.utime(tmp_path / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts(fs.sync(tmp_path, place.root)) == (1, 3, 0, 0, 1)
    assert place.files() == TREE | {"a": b"9"}


def test_a_mirror_of_a_mistyped_or_empty_source_deletes_nothing(fs, place):
    place.fill(under("mirror"))
    fs.mkdir(place / "hollow")
    with pytest.raises(FileNotFoundError):
        fs.sync(place / "mistyped", place / "mirror", delete=True)
    with pytest.raises(modfs.TransferError):
        fs.sync(place / "hollow", place / "mirror", delete=True)
    assert place.files() == under("mirror")


@only("moto", "five")
def test_a_failed_transfer_raises_with_its_report_and_stays_inside(fs, place, tmp_path):
    place.fill({"good": b"1", "../escape": b"2"})
    with pytest.raises(modfs.TransferError) as caught:
        fs.sync(place.root, tmp_path / "target")
    assert counts(pickle.loads(pickle.dumps(caught.value)).report) == (1, 0, 0, 1, 1)
    assert (os.listdir(tmp_path), os.listdir(tmp_path / "target")) == (["target"], ["good"])
