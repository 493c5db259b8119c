"""Local files can be edited in place, and some have no size."""

import errno
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import modfs
from modfs.plugin import Origin, WriteOptions
from modfs_file import FileBackend
from tests.library.helpers import MIB, noise

DATA = noise(2 * MIB)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a").write_bytes(DATA)
    return tmp_path / "a"


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(b"edited")


def overwrite_and_restore_the_time(path):
    before = path.stat()
    overwrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


EDITS = [overwrite, overwrite_and_restore_the_time, lambda path: os.truncate(path, 10)]


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_in_place_stops_a_reader(path, edit):
    with modfs.open_random(path) as file:
        assert file.read_at(MIB, 6) == DATA[MIB:][:6]
        edit(path)
        with pytest.raises(modfs.SourceChangedError):
            file.read_at(0, 6)


@pytest.mark.parametrize(
    "change",
    [
        lambda path: modfs.write_bytes(path, b"new"),
        lambda path: path.rename(path.with_name("b")),
        lambda path: os.link(path, path.with_name("b")),
        Path.unlink,
    ],
    ids=["replace", "rename", "link", "remove"],
)
def test_a_change_of_names_does_not_disturb_a_reader(path, change):
    with modfs.open_random(path) as file:
        change(path)
        assert file.read_ranges([(0, 6), (MIB, 6)]) == [DATA[:6], DATA[MIB:][:6]]


@pytest.mark.parametrize("edit", EDITS)
def test_a_kernel_copy_of_an_edited_file_is_not_published(path, edit):
    disk = FileBackend("")
    reader = disk.open_reader(str(path)[1:])
    disk.close_reader(reader)
    edit(path)
    with pytest.raises(modfs.SourceChangedError):
        disk.copy(Origin("", reader.entry), f"{path}-copy"[1:], WriteOptions())
    assert os.listdir(path.parent) == ["a"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux copies in the kernel")
def test_a_copy_needs_no_kernel_copy(path, monkeypatch):
    monkeypatch.delattr(os, "copy_file_range", raising=False)
    modfs.copy(path, path.with_name("b"))
    assert path.with_name("b").read_bytes() == DATA


@pytest.mark.skipif(not hasattr(os, "copy_file_range"), reason="this Python has no kernel copy")
def test_a_copy_goes_on_by_hand_where_the_kernel_stops(path, monkeypatch):
    def first_bytes_only(source, target, count, start, _):
        if start:
            raise OSError(errno.EXDEV, "across filesystems")
        return kernel_copy(source, target, 1000, 0, 0)

    kernel_copy = os.copy_file_range
    monkeypatch.setattr(os, "copy_file_range", first_bytes_only)
    modfs.copy(path, path.with_name("b"))
    assert path.with_name("b").read_bytes() == DATA


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_generated_file_is_read_although_it_reports_no_size(tmp_path):
    expected = Path("/proc/version").read_bytes()
    modfs.copy("/proc/version", tmp_path / "copy")
    with modfs.open("/proc/version", "rb") as file:
        assert file.read() == modfs.read_bytes("/proc/version") == expected != b""
    assert (tmp_path / "copy").read_bytes() == expected


def test_a_pipe_is_read_to_its_end(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        pool.submit((tmp_path / "pipe").write_bytes, DATA)
        with modfs.open(tmp_path / "pipe", "rb") as file:
            assert not file.seekable()
            assert file.read(10) + file.read() == DATA


@pytest.mark.parametrize("mode", ["r", "rb"])
def test_a_line_in_a_pipe_is_read_as_soon_as_it_arrives(mode, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (
        ThreadPoolExecutor(1) as pool,
        open(tmp_path / "pipe", "r+b", buffering=0) as sender,
    ):
        file = modfs.open(tmp_path / "pipe", mode)
        for line in (b"one\n", b"two\n"):
            sender.write(line)
            assert os.fsencode(pool.submit(file.readline).result(timeout=10)) == line
    file.close()


def test_a_buffer_is_filled_from_a_pipe_that_gives_less_at_a_time(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    buffer = memoryview(bytearray(len(DATA)))
    with ThreadPoolExecutor(1) as pool:
        pool.submit((tmp_path / "pipe").write_bytes, DATA)
        with modfs.open_random(tmp_path / "pipe") as file:
            assert file.read_into(0, buffer) == len(DATA)
    assert buffer == DATA


def test_a_listing_describes_links_and_special_files(path):
    folder = path.parent
    (folder / "link").symlink_to("a")
    (folder / "dangling").symlink_to("nowhere")
    os.mkfifo(folder / "pipe")
    entries = {entry.name: entry for entry in modfs.scandir(folder)}
    assert {name: (entry.link, entry.special) for name, entry in entries.items()} == {
        "a": (None, False),
        "link": ("a", False),
        "dangling": ("nowhere", True),
        "pipe": (None, True),
    }
    assert entries["link"].size == len(DATA)


def test_renaming_one_hard_link_onto_another_removes_the_source(path):
    os.link(path, path.with_name("b"))
    modfs.rename(path, path.with_name("b"))
    assert os.listdir(path.parent) == ["b"]


def test_every_spelling_of_a_file_has_one_location(path):
    (path.parent / "alias").symlink_to(".")
    spellings = [path, f"{path.parent}/alias/a", f"{path.parent}//./a"]
    assert len({FileBackend("").locate(str(spelling)[1:]) for spelling in spellings}) == 1


def test_no_call_leaks_a_descriptor(path):
    def exercise():
        for uri in (path, path.with_name("new")):
            with modfs.open(uri, "wb") as file:
                for _ in range(3):
                    file.write(b"x")
                    file.sync()
            modfs.open(uri, "wb").abort()
            modfs.open(uri, "ab").close()
            modfs.open(uri).close()
            with modfs.open_region(uri):
                next(modfs.scandir(path.parent, recursive=True))
        modfs.remove(path.with_name("new"))
        with pytest.raises(IsADirectoryError):
            modfs.read_bytes(path.parent)

    exercise()
    before = set(os.listdir("/dev/fd"))
    exercise()
    assert set(os.listdir("/dev/fd")) <= before
