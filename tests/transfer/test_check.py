"""`check` says equal only of what it has seen to be equal, and changes nothing."""

import os

import pytest

from modfs.plugin import os_error
from tests.transfer.world import MIB, SAMPLE, edit_in_secret, noise, wait_until

PAIRS = [("disk", "disk"), ("disk", "s3"), ("s3", "disk"), ("s3", "s3"), ("five", "mem")]


def findings(result, tree):
    return sorted((it.action, it.target.removeprefix(f"{tree}/")) for it in result.differences)


@pytest.mark.parametrize("download", [False, True])
@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_it_names_what_is_different_missing_and_extra(world, kinds, download):
    first, second = (world.tree(kind, SAMPLE) for kind in kinds)
    equal = world.fs.check(first, second, download)
    assert (bool(equal), equal.same) == (True, 4)
    first.fill({"only/here": b"1", "size": b"12"})
    second.fill({"a.txt": b"alphA", "there": b"", "size": b"1"})
    before = second.files()
    result = world.fs.check(first, second, download)
    assert not result
    assert [it for it in findings(result, second) if it[1] != "only/"] == [
        ("different", "a.txt"),
        ("different", "size"),
        ("extra", "there"),
        ("missing", "only/here"),
    ]
    assert second.files() == before
    assert world.fs.check(first, second, exclude=["a.txt", "size", "only", "there"])


def test_it_trusts_no_journal(world):
    source, target = world.tree("disk", SAMPLE), world.tree("disk")
    world.sync(source, target)
    world.layer("file", read_at=lambda plain, *given: plain(*given).replace(b"lp", os.urandom(2)))
    assert findings(world.fs.check(source, target), target) == [("different", "a.txt")]


def test_times_and_modes_do_not_count_but_a_hidden_edit_does(world):
    source, target = world.tree("disk", SAMPLE), world.tree("disk", SAMPLE)
    (target.path / "a.txt").chmod(0o600)
    assert world.fs.check(source, target)
    edit_in_secret(target / "a.txt", b"ALPHA")
    assert world.fs.check(source, target).different == 1


def test_stored_checksums_spare_the_download_unless_it_is_asked_for(world, proxy):
    source, store = world.tree("disk", {"big": noise(12 * MIB), **SAMPLE}), world.tree("proxied")
    world.sync(source, store)
    proxy.reset()
    assert world.fs.check(source, store)
    assert proxy.downloaded < 50_000
    assert world.fs.check(source, store, download=True)
    assert proxy.downloaded > 12 * MIB
    assert not {"PutObject", "CopyObject", "DeleteObject"} & set(proxy.operations())


def test_what_cannot_be_read_is_never_equal(world):
    def refuse(plain, path, *rest):
        if path.endswith("a.txt"):
            raise os_error(13)
        return plain(path, *rest)

    source, target = world.tree("disk", SAMPLE), world.tree("five", SAMPLE)
    world.layer("five", read=refuse)
    result = world.fs.check(source, target)
    assert (bool(result), result.same, result.failed) == (False, 3, 1)
    assert result.failures[0].uri == target / "a.txt"


def test_kinds_links_pipes_and_empty_directories_count_between_disks(world):
    first = world.tree("disk", {"swap/x": b"", "empty": None, "f": b""})
    second = world.tree("disk", {"swap": b"", "other": None, "f": b""})
    for tree, text in ((first, "f"), (second, "./f")):
        os.symlink(text, tree / "link")
        os.symlink("f", tree / "same")
    os.mkfifo(first / "pipe")
    result = world.fs.check(first, second)
    assert findings(result, second) == [
        ("different", "link"),
        ("extra", "other/"),
        ("extra", "swap"),
        ("missing", "empty/"),
        ("missing", "swap/"),
        ("missing", "swap/x"),
    ]
    assert (result.same, result.failed) == (2, 1)


@pytest.mark.parametrize("kind", ["disk", "s3"])
def test_single_files_and_absent_sides(world, kind):
    first, second = world.tree("disk", SAMPLE), world.tree(kind, {"a.txt": b"alpha", "b": b"ALPHA"})
    assert world.fs.check(first / "a.txt", second / "a.txt")
    assert world.fs.check(first / "a.txt", second)
    assert world.fs.check(first / "a.txt", second / "b").different == 1
    assert world.fs.check(first / "a.txt", second / "none").missing == 1
    assert world.fs.check(first, second / "none").missing >= 4
    with pytest.raises(FileNotFoundError):
        world.fs.check(second / "none", first)


def test_a_read_only_store_can_be_checked(world):
    source, store = world.tree("disk", SAMPLE), world.tree("s3", SAMPLE)
    world.configure("s3", read_only=True)
    assert world.fs.check(source, store)


def test_progress_moves_inside_one_large_file(world):
    first, second = (world.tree("disk", {"big": noise(3 * MIB)}) for _ in range(2))
    seen = []

    def read(plain, reader, offset, length):
        if offset == 2 * MIB:
            wait_until(lambda: any(0 < it.bytes_done < 3 * MIB for it in seen), 10)
        return plain(reader, offset, length)

    world.layer("file", read_at=read)
    assert world.fs.check(first, second, progress=seen.append)
