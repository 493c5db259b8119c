"""Each operation on a directory, a file and an absent path fails alike on every scheme."""

import errno

import pytest

from tests.support.schemes import BUNDLED, REAL_DIRECTORIES, only


def read_by_open(fs, uri):
    with fs.open(uri, "rb") as file:
        return file.read()


def read_by_ranges(fs, uri):
    with fs.open_random(uri) as file:
        return file.read_at(0, 100)


def read_by_region(fs, uri):
    with fs.open_region(uri) as region:
        return bytes(region)


READS = [
    lambda fs, uri: fs.read_bytes(uri),
    lambda fs, uri: fs.read_text(uri).encode(),
    read_by_open,
    read_by_ranges,
    read_by_region,
]


def assert_fails(code, call, uri):
    with pytest.raises(type(OSError(code, ""))) as caught:
        call(uri)
    assert (caught.value.errno, caught.value.filename) == (code, uri)


@pytest.fixture
def tree(place):
    place.fill({"file": b"content", "full/inner": b"inner"})
    place.fs.mkdir(place / "empty")
    return place


def test_reading_needs_a_file(fs, tree):
    for read in READS:
        assert read(fs, tree / "file") == b"content"
        for name, code in [
            ("full", errno.EISDIR),
            ("full/", errno.EISDIR),
            ("empty", errno.EISDIR),
            ("absent", errno.ENOENT),
            ("absent/deeper", errno.ENOENT),
            ("ful", errno.ENOENT),
        ]:
            assert_fails(code, lambda uri, read=read: read(fs, uri), tree / name)


def test_open_fails_at_once_and_not_at_the_first_read(fs, tree):
    assert_fails(errno.ENOENT, fs.open, tree / "absent")
    assert_fails(errno.EISDIR, fs.open, tree / "full")
    assert_fails(errno.ENOENT, fs.open_random, tree / "absent")


def test_remove_needs_a_file(fs, tree):
    assert_fails(errno.EISDIR, fs.remove, tree / "full")
    assert_fails(errno.EISDIR, fs.remove, tree / "empty")
    assert_fails(errno.ENOENT, fs.remove, tree / "absent")
    fs.remove(tree / "file")
    assert sorted(fs.listdir(tree.root)) == ["empty", "full"]


def test_listing_needs_a_directory(fs, tree):
    assert fs.listdir(tree / "full") == fs.listdir(tree / "full/") == ["inner"]
    assert fs.listdir(tree / "empty") == []
    assert list(fs.scandir(tree / "empty", recursive=True)) == []
    for listing in (
        fs.listdir,
        lambda uri: list(fs.scandir(uri)),
        lambda uri: list(fs.scandir(uri, recursive=True)),
        lambda uri: list(fs.walk(uri)),
    ):
        assert_fails(errno.ENOTDIR, listing, tree / "file")
        assert_fails(errno.ENOENT, listing, tree / "absent")
        assert_fails(errno.ENOENT, listing, tree / "ful")


def test_rmdir_needs_an_empty_directory(fs, tree):
    assert_fails(errno.ENOTEMPTY, fs.rmdir, tree / "full")
    assert_fails(errno.ENOTDIR, fs.rmdir, tree / "file")
    assert_fails(errno.ENOENT, fs.rmdir, tree / "absent")
    fs.rmdir(tree / "empty")
    assert sorted(fs.listdir(tree.root)) == ["file", "full"]


def test_a_directory_that_holds_only_an_empty_one_is_not_empty(fs, place):
    fs.makedirs(place / "outer/inner")
    assert_fails(errno.ENOTEMPTY, fs.rmdir, place / "outer")


def test_rmtree_needs_a_directory(fs, tree):
    assert_fails(errno.ENOTDIR, fs.rmtree, tree / "file")
    assert_fails(errno.ENOENT, fs.rmtree, tree / "absent")
    assert tree.files() == {"file": b"content", "full/inner": b"inner"}


def test_mkdir_needs_a_free_name_and_a_parent(fs, tree):
    for name in ("full", "empty", "empty/", "file"):
        assert_fails(errno.EEXIST, fs.mkdir, tree / name)
    assert_fails(errno.ENOENT, fs.mkdir, tree / "absent/new")
    fs.mkdir(tree / "full/new")
    assert fs.isdir(tree / "full/new")
    assert not fs.exists(tree / "absent")


def test_makedirs_accepts_a_directory_and_refuses_a_file(fs, tree):
    for name in ("full", "empty", "a/b/c", "a/b/c/"):
        fs.makedirs(tree / name)
    assert_fails(errno.EEXIST, fs.makedirs, tree / "file")
    assert [fs.listdir(tree / name) for name in ("a", "a/b", "a/b/c")] == [["b"], ["c"], []]
    assert tree.files() == {"file": b"content", "full/inner": b"inner"}


@only(*BUNDLED)
def test_exclusive_creation_needs_a_free_name(fs, tree):
    def create(uri):
        with fs.open(uri, "xb") as file:
            file.write(b"new")

    assert_fails(errno.EEXIST, create, tree / "file")
    for name in ("full", "empty"):
        with pytest.raises((FileExistsError, IsADirectoryError)):
            create(tree / name)
    create(tree / "absent")
    assert tree.files() == {"absent": b"new", "file": b"content", "full/inner": b"inner"}


def test_questions_tell_the_three_situations_apart(fs, tree):
    def ask(name):
        return fs.exists(tree / name), fs.isfile(tree / name), fs.isdir(tree / name)

    assert ask("file") == (True, True, False)
    assert ask("full") == ask("full/") == ask("empty") == (True, False, True)
    assert ask("absent") == ask("ful") == ask("file/under") == ask("file/") == (False,) * 3
    assert_fails(errno.ENOENT, fs.stat, tree / "absent")


def test_a_name_that_ends_in_a_slash_cannot_be_written(fs, tree):
    for name in ("full/", "absent/"):
        assert_fails(errno.EISDIR, lambda uri: fs.write_bytes(uri, b"x"), tree / name)
    assert not fs.exists(tree / "absent")


@only(*REAL_DIRECTORIES)
def test_real_directories_refuse_a_write_onto_them_or_under_a_file(fs, tree):
    def stream(uri):
        with fs.open(uri, "wb") as file:
            file.write(b"x")

    for write in (stream, lambda uri: fs.write_bytes(uri, b"x")):
        assert_fails(errno.EISDIR, write, tree / "full")
        assert_fails(errno.EISDIR, write, tree / "empty")
        assert_fails(errno.ENOTDIR, write, tree / "file/under")
        assert_fails(errno.ENOTDIR, write, tree / "file/far/under")
    assert tree.files() == {"file": b"content", "full/inner": b"inner"}
