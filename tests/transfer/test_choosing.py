"""Choosing files by size, by age and from a list, and leaving alone what is there."""

import codecs
import os
from datetime import UTC, datetime, timedelta

import pytest

import modfs
from modfs.transfer import commands, settings
from modfs.transfer.lists import ListError, names_in
from tests.transfer.world import SAMPLE, counts, failed_names, once

SIZED = {"small": b"1", "d/middle": b"12345", "d/e/large": b"123456789"}
KINDS = ["disk", "s3", "five"]


@pytest.mark.parametrize("kind", KINDS)
def test_sizes_choose_what_is_copied_found_and_removed(world, kind):
    source, target = world.tree(kind, SIZED), world.tree("disk")
    world.sync(source, target, larger=1, smaller=9)
    assert list(target.files()) == ["d/middle"]
    assert not (target.path / "d/e").exists()
    assert [it.path for it in world.fs.find(source, larger=5)] == [source / "d/e/large"]
    assert world.fs.delete(source, True, smaller=9, dry_run=True).deleted == 2
    assert source.files() == SIZED
    assert world.fs.delete(source, True, smaller=9).deleted == 2
    assert list(source.files()) == ["d/e/large"]


def test_ages_choose_too_and_protect_both_sides_from_deletion(world):
    source = world.tree("disk", {"old": b"1", "new": b"2"})
    target = world.tree("disk", {"old": b"recent here", "aged": b"3", "gone": b"4"})
    for path in (source / "old", target / "aged"):
        os.utime(path, (0, 1000))
    world.sync(source, target, delete=True, newer=timedelta(days=1))
    assert target.files() == {"old": b"recent here", "aged": b"3", "new": b"2"}
    found = world.fs.find(source, older=datetime(2000, 1, 1, tzinfo=UTC))
    assert [it.name for it in found] == ["old"]
    assert world.fs.copy(source / "new", target / "x", older=timedelta(days=1)).copied == 0
    with pytest.raises(TypeError, match="datetime or a timedelta"):
        world.sync(source, target, older=30)


def test_a_file_of_unknown_age_fails_by_name_and_stays(world):
    def ageless(plain, *given):
        return [entry._replace(mtime_ns=None) for entry in plain(*given)]

    tree = world.tree("disk", {"a": b"1"})
    world.layer("file", list_dir=ageless)
    with pytest.raises(modfs.TransferError, match="time is not known"):
        world.fs.delete(tree, True, older=timedelta(0))
    assert tree.files() == {"a": b"1"}


@pytest.mark.parametrize("kind", KINDS)
def test_find_tests_names_and_kinds(world, kind):
    tree = world.tree(kind, SAMPLE)
    names = lambda **tests: sorted(it.name for it in world.fs.find(tree, **tests))  # noqa: E731
    assert names(name="*.txt") == ["a.txt", "c #?[1].txt"]
    assert names(type="directory") == ["d", "e"]
    assert names(smaller=2) == ["c #?[1].txt", "empty"]
    with pytest.raises(ValueError, match="last part"):
        names(name="d/*")


@pytest.mark.parametrize("command", ["sync", "copy"])
@pytest.mark.parametrize("kinds", [("disk", "s3"), ("s3", "disk"), ("five", "five")], ids="-".join)
def test_a_list_takes_its_names_and_a_missing_one_fails_alone(world, kinds, command):
    source, target = world.tree(kinds[0], SAMPLE), world.tree(kinds[1], {"other": b"stays"})
    with pytest.raises(modfs.TransferError) as caught:
        getattr(world.fs, command)(source, target, files=["./a.txt", "d/e", "d/none", "no/such"])
    assert failed_names(caught.value, source) == ["d/none", "no/such"]
    assert sorted(target.files()) == ["a.txt", "d/e/c #?[1].txt", "other"]


def test_a_list_lists_neither_tree(world, proxy):
    source, target = world.tree("proxied", SAMPLE), world.tree("proxied", SAMPLE)
    proxy.reset()
    assert counts(world.sync(source, target, files=["a.txt", "d/b.bin"])) == (0, 2, 0, 0)
    assert not [name for name in proxy.operations() if name.startswith("List")]


def test_a_directory_in_a_list_is_whole_only_if_nothing_inside_is_named(world):
    source, target = world.tree("disk", SAMPLE), world.tree("disk")
    (source.path / "d").chmod(0o700)
    world.sync(source, target, files=[".", "./d", "./d/b.bin"])
    assert list(target.files()) == ["d/b.bin"]
    assert (target.path / "d").stat().st_mode & 0o777 == 0o700
    assert world.sync(source, target, files=[]).copied == 0


@pytest.mark.parametrize("names", [["../a"], ["/etc/passwd"], ["d/../../a"]])
def test_a_list_stays_inside_its_source(world, names):
    with pytest.raises(ListError, match="relative to the source"):
        world.sync(world.tree("disk", SAMPLE), world.tree("disk"), files=names)


def test_a_list_never_deletes(world):
    with pytest.raises(ListError, match="whole source"):
        world.sync(world.tree("disk", SAMPLE), world.tree("disk"), delete=True, files=["a.txt"])


@pytest.mark.parametrize(
    "content",
    [
        "é\na,b\n".encode(),
        "é\0a,b\0".encode(),
        codecs.BOM_UTF8 + "é\r\n\r\n \r\na,b".encode(),
        "é\r\na,b\r\n".encode("utf-16"),
        'é\r\n"a,b"\r\n'.encode("utf-8-sig"),
        'é,,\r\n"a,b",,\r\n,,\r\n'.encode(),
        "é\ra,b\r".encode(),
    ],
)
def test_a_list_reads_alike_however_it_was_saved(content):
    assert names_in(content) == ["é", "a,b"]


@pytest.mark.parametrize("command", ["sync", "copy", "move"])
@pytest.mark.parametrize("kind", KINDS[:2])
def test_no_clobber_replaces_nothing(world, kind, command):
    source, target = world.tree("disk", SAMPLE), world.tree(kind, {"d/b.bin": b"mine"})
    options = {"recursive": True} if command == "copy" else {}
    assert counts(getattr(world, command)(source, target, no_clobber=True, **options))[:2] == (3, 1)
    assert target.files() == {**SAMPLE, "d/b.bin": b"mine"}
    assert (source / "d/b.bin").read() == SAMPLE["d/b.bin"]
    assert world.copy(source / "d/b.bin", f"{target}/d/", no_clobber=True).skipped == 1


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("kinds", [("disk", "disk"), ("disk", "s3"), ("s3", "s3")], ids="-".join)
def test_no_clobber_keeps_a_file_that_appears_meanwhile(world, kinds, count):
    class Rival:
        def admit(self, transfers):
            pass

        def apply(self, transfer, steps):
            for some in steps:
                if some:
                    appear()
                yield some

    source = world.tree(kinds[0], {str(number): b"new" for number in range(count)})
    target = world.tree(kinds[1])
    appear = once(lambda: target.fill({"0": b"theirs"}))
    host = world.fs.host
    chosen = settings.settings_from(host, {"no_clobber": True})
    with pytest.raises(modfs.TransferError, match="exists"):
        commands.mirror(host, host.locate(source), host.locate(target), False, chosen, [Rival()])
    assert (target / "0").read() == b"theirs"
