"""Removing a tree takes all of it and nothing else, and never a machine's root."""

import os
import posixpath

import pytest

from modfs.plugin import Backend, Entry
from modfs.storage.remove import Directories
from tests.transfer.world import SAMPLE


class Imaginary(Backend):
    """A machine with one file in each directory. It only notes what it is asked to change."""

    api = (1, 1)
    features = frozenset({"machine_root", "atomic_write", "durable_write"})
    asked = None

    def __init__(self, authority):
        pass

    def locate(self, path):
        spelled = posixpath.normpath(f"/{path}").lstrip("/")
        return "imaginary", "" if spelled == "link-to-root" else spelled

    def stat(self, path):
        if ".modfs-" in path:
            raise FileNotFoundError(path)
        if path.endswith("file"):
            return Entry(path, size=1)
        return Entry(path and path.removesuffix("/") + "/", is_dir=True)

    def list_dir(self, prefix):
        path = f"{prefix}file"
        return [] if ("delete", path) in self.asked else [Entry(path, size=1)]

    def read(self, path, offset, length):
        return b"1"[offset:][:length]

    def write(self, path, source, options):
        self.asked.append(("write", path))

    def mkdir(self, path):
        self.asked.append(("mkdir", path))

    def delete(self, path):
        self.asked.append(("delete", path))

    def rmdir(self, path):
        self.asked.append(("rmdir", path))


@pytest.fixture
def asked(world, monkeypatch):
    monkeypatch.setattr(Imaginary, "asked", [])
    world.fs.register("imaginary", Imaginary)
    return Imaginary.asked


@pytest.mark.parametrize("root", ["", "/", "link-to-root/", "home/../"])
def test_a_machines_root_is_refused_under_any_scheme_and_spelling(world, asked, root):
    uri, other = f"imaginary://machine/{root}", world.tree("disk", SAMPLE)
    for attempt in (
        lambda: world.fs.rmtree(uri),
        lambda: world.sync(other, uri, delete=True, allow_empty=True),
        lambda: world.move(uri, other / "moved"),
    ):
        with pytest.raises(OSError, match="Refusing"):
            attempt()
    assert asked == []


def test_a_directory_below_the_root_is_not_refused(world, asked):
    world.fs.rmtree("imaginary://machine/home")
    assert asked[0] == ("delete", "home/file")


def test_the_disk_says_that_it_is_a_machine_under_any_scheme(world):
    world.configure("local", plugin="file")
    assert "machine_root" in world.fs.host.locate(f"local://{world.folder}").mount.features


def test_links_are_removed_and_not_followed(world):
    tree, outside = world.tree("disk", SAMPLE), world.tree("disk", SAMPLE)
    os.symlink(outside, link := tree / "d/link")
    for spelling in (link, link + "/"):
        with pytest.raises(NotADirectoryError, match="link"):
            world.fs.rmtree(spelling)
    world.fs.rmtree(tree)
    assert not tree.exists()
    assert outside.files() == SAMPLE


@pytest.mark.parametrize("kind", ["disk", "mem", "five"])
def test_a_sibling_with_a_longer_name_stays(world, kind):
    tree = world.tree(kind, {"d/a": b"1", "d/e/f": b"2", "d2/a": b"3", "d.txt": b"4"})
    world.fs.rmtree(tree / "d")
    assert tree.files() == {"d2/a": b"3", "d.txt": b"4"}


def test_a_file_that_resists_is_named_and_the_rest_goes(world):
    def delete(plain, path):
        if path.endswith("b.bin"):
            raise PermissionError
        plain(path)

    world.layer("mem", delete=delete)
    tree = world.tree("mem", SAMPLE)
    with pytest.raises(PermissionError) as caught:
        world.fs.rmtree(tree)
    assert caught.value.filename == tree / "d/b.bin"
    assert list(tree.files()) == ["d/b.bin"]


def test_directories_come_deepest_first():
    directories = Directories()
    for prefix in ("a/b/", "a/", "a/b/c/", "d/e/"):
        directories.add(prefix)
    levels = [sorted(level) for level in directories.levels()]
    assert levels == [["a/b/c/"], ["a/b/", "d/e/"], ["a/"]]
