"""Telling whether a file may still be changing, and reading one that is."""

import mmap
import os
import subprocess
import sys

import pytest

from modfs_file import FileBackend

disk = FileBackend("")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has leases")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a").write_bytes(b"content")
    return tmp_path / "a"


def is_being_written(path):
    return disk.is_being_written(str(path)[1:])


@on_linux
def test_a_file_is_being_written_while_it_is_open_or_mapped_for_writing(path):
    with open(path, "rb"):
        assert is_being_written(path) is False
    with open(path, "r+b") as file:
        assert is_being_written(path) is True
        mapping = mmap.mmap(file.fileno(), 0)
    with mapping:
        assert is_being_written(path) is True
    assert is_being_written(path) is False


def test_nothing_is_known_of_a_pipe_or_a_missing_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert [is_being_written(tmp_path / name) for name in ("pipe", "missing")] == [None, None]


@on_linux
def test_asking_survives_writers_that_open_the_file_meanwhile(path):
    script = f"for _ in range(5000): open({str(path)!r}, 'ab').close()"
    answers = set()
    with subprocess.Popen([sys.executable, "-S", "-c", script]) as writer:
        while writer.poll() is None:
            answers.add(is_being_written(path))
    assert (writer.returncode, answers) == (0, {True, False})


def test_a_live_read_gives_what_the_file_holds_now(path):
    assert disk.read_live(str(path)[1:], 3, 100) == b"tent"
    with open(path, "ab") as file:
        file.write(b"s")
    assert disk.read_live(str(path)[1:], 3, 100) == b"tents"
