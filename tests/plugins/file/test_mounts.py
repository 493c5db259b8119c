"""A mounted bucket looks like a disk, and is trusted only as far as it deserves."""

import contextlib
import io
import os
import tempfile
from pathlib import Path

import pytest

import modfs
from modfs.plugin import Attributes, DeclinedError, WriteOptions
from modfs_file import FileBackend
from tests.library.helpers import MIB, noise
from tests.support.rclone import rclone_mount

disk = FileBackend("")


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "write_cache"])
def mount(request, tmp_path_factory):
    served, work = tmp_path_factory.mktemp("served"), tmp_path_factory.mktemp("work")
    with rclone_mount(served, work, write_cache=request.param) as point:
        yield point


@pytest.fixture
def folder(mount):
    return Path(tempfile.mkdtemp(dir=mount))


def test_a_mount_is_known_for_a_view_even_through_a_link(folder, tmp_path):
    (tmp_path / "link").symlink_to(folder)
    places = (folder, folder / "not/yet", tmp_path / "link", tmp_path)
    assert [disk.is_cached_view(f"{place}/"[1:]) for place in places] == [True, True, True, False]


def test_its_files_have_no_version_and_may_be_changing(folder):
    (folder / "a").write_bytes(b"1.0.1")
    os.utime(folder / "a", (1000, 1000))
    assert modfs.stat(folder / "a").version is None
    assert disk.is_being_written(f"{folder}/a"[1:]) is None


def test_it_takes_bytes_only_in_order_zeros_included(folder):
    data, path = noise(MIB) + bytes(MIB) + b"end", f"{folder}/a"[1:]
    options = WriteOptions(len(data), attributes=Attributes(10**18, 0o644))
    with pytest.raises(DeclinedError):
        disk.begin_upload(path, options)
    for _ in ("new", "replaced"):
        entry = disk.write(path, io.BytesIO(data), options)
        assert (entry.size, entry.mtime_ns) == (len(data), 10**18)
    assert ((folder / "a").read_bytes(), os.listdir(folder)) == (data, ["a"])


def test_a_file_on_it_is_created_once_and_continued_after_syncs(folder):
    with modfs.open(folder / "a", "xb") as file:
        for _ in range(3):
            file.write(b"x")
            file.sync()
    assert ((folder / "a").read_bytes(), os.listdir(folder)) == (b"xxx", ["a"])


def test_an_append_on_it_works_where_the_system_can_and_loses_nothing(folder):
    def append(opener, name):
        (folder / name).write_bytes(b"old")
        with contextlib.suppress(OSError), opener(folder / name, "ab") as file:
            file.write(b"new")
        return (folder / name).read_bytes()

    assert append(modfs.open, "ours") == append(open, "control") in (b"old", b"oldnew")


def test_the_barrier_flushes_each_of_its_files(folder, monkeypatch):
    paths = [folder / str(number) for number in range(12)]
    for path in paths:
        path.write_bytes(b"x")
    flushed = set()
    monkeypatch.setattr(os, "fsync", lambda fd: flushed.add(os.readlink(f"/proc/self/fd/{fd}")))
    disk.sync_files([str(path)[1:] for path in paths])
    assert flushed >= set(map(str, paths))
