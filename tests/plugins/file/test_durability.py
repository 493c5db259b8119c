"""What reaches stable storage, and in which order, as told by the system calls."""

import ctypes
import errno
import os
import sys
from types import SimpleNamespace

import pytest

import modfs
from modfs_file import FileBackend, durability, mounts, staging

pytestmark = [
    pytest.mark.usefixtures("each_staging"),
    pytest.mark.skipif(sys.platform != "linux", reason="macOS flushes through fcntl"),
]


@pytest.fixture
def calls(monkeypatch):
    """The inode of each file that is flushed, with "rename" for each rename, in order."""
    seen, fsync, rename = [], os.fsync, os.rename
    monkeypatch.setattr(os, "fsync", lambda fd: (seen.append(os.fstat(fd).st_ino), fsync(fd)))
    monkeypatch.setattr(os, "rename", lambda *paths: (seen.append("rename"), rename(*paths)))
    return seen


def inodes(*paths):
    return {path.stat().st_ino for path in paths}


def test_new_bytes_are_flushed_before_they_replace_old_ones(tmp_path, calls):
    (tmp_path / "a").write_bytes(b"old")
    modfs.write_bytes(tmp_path / "a", b"new")
    assert calls == [*inodes(tmp_path / "a"), "rename"]


def test_a_new_file_costs_no_flush(tmp_path, calls):
    modfs.write_bytes(tmp_path / "a", b"new")
    assert set(calls) <= {"rename"}


@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_sync_flushes_the_file_and_then_every_new_directory(tmp_path, calls, mode):
    path = tmp_path / "new/deeper/a"
    with modfs.open(path, mode) as file:
        file.write(b"x")
        file.sync()
        assert {calls[0]} == inodes(path)
        after_naming = calls[calls.index("rename") :] if mode == "wb" else calls
        assert inodes(path.parent, path.parent.parent, tmp_path) <= set(after_naming)


def test_the_barrier_flushes_files_and_their_directories(tmp_path, calls):
    paths = [tmp_path / "one/a", tmp_path / "two/b"]
    for path in paths:
        modfs.write_bytes(path, b"x")
    FileBackend("").sync_files([str(path)[1:] for path in (*paths, tmp_path / "removed/c")])
    assert inodes(*paths, tmp_path / "one", tmp_path / "two", tmp_path) <= set(calls)


def test_a_failed_flush_is_reported_and_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "The drive failed")

    (tmp_path / "a").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    file = modfs.open(tmp_path / "a", "wb")
    file.write(b"new")
    with pytest.raises(OSError, match="drive failed"):
        file.sync()
    # The kernel reports a lost page once, so a second flush would succeed and prove nothing.
    monkeypatch.setattr(os, "fsync", lambda _: None)
    with pytest.raises(OSError, match="drive failed"):
        file.close()
    assert ((tmp_path / "a").read_bytes(), os.listdir(tmp_path)) == (b"old", ["a"])


def test_many_syncs_copy_each_byte_about_once(tmp_path, monkeypatch):
    copied, copy_range = [], staging.copy_range

    def counting(source, target, start, end, holes):
        copied.append(end - start)
        copy_range(source, target, start, end, holes)

    monkeypatch.setattr(staging, "copy_range", counting)
    lines = [b"%09d\n" % number for number in range(20)]
    with modfs.open(tmp_path / "a", "wb") as file:
        for line in lines:
            file.write(line)
            file.sync()
    assert (tmp_path / "a").read_bytes() == b"".join(lines)
    assert 0 < sum(copied) <= 200


def test_a_reader_or_hard_link_of_an_earlier_sync_keeps_it(tmp_path):
    def advance(count):
        for _ in range(count):
            file.write(b"x")
            file.sync()

    with modfs.open(tmp_path / "a", "wb") as file:
        advance(1)
        with open(tmp_path / "a", "rb") as reader:
            advance(3)
            assert reader.read() == b"x"
        os.link(tmp_path / "a", tmp_path / "snapshot")
        advance(3)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "a": b"x" * 7,
        "snapshot": b"x" * 4,
    }


def test_the_barrier_for_many_files_flushes_their_filesystem_once(tmp_path, monkeypatch):
    flushed, failure = [], 0

    def syncfs(descriptor):
        flushed.append(os.fstat(descriptor).st_dev)
        ctypes.set_errno(failure)
        return -failure

    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: SimpleNamespace(syncfs=syncfs))
    paths = [f"{tmp_path}/folder{number}/a"[1:] for number in range(20)]
    FileBackend("").sync_files(paths)
    assert flushed == [tmp_path.stat().st_dev]
    failure = errno.ENOSPC
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        FileBackend("").sync_files(paths)


def test_on_macos_the_drive_is_flushed_once_after_all_the_files(tmp_path, calls, monkeypatch):
    paths = [tmp_path / str(number) for number in range(20)]
    for path in paths:
        path.touch()
    drive = SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda *_: calls.append("drive"))
    monkeypatch.setattr(durability, "fcntl", drive)
    monkeypatch.setattr(durability, "sys", SimpleNamespace(platform="darwin"))
    FileBackend("").sync_files([str(path)[1:] for path in paths])
    devices = {folder.stat().st_dev for folder in (tmp_path, *tmp_path.parents[:-1])}
    assert calls.count("drive") == len(devices)
    assert inodes(*paths, tmp_path) <= set(calls[: calls.index("drive")])


@pytest.mark.parametrize("syncs", [False, True])
def test_an_error_from_close_is_a_failed_write(tmp_path, monkeypatch, syncs):
    def close(descriptor):
        is_written = os.fstat(descriptor).st_size == len(b"new bytes")
        real_close(descriptor)
        if is_written:
            raise OSError(errno.EDQUOT, "The share is full")

    share = mounts.kind_of(str(tmp_path), tmp_path.stat().st_dev)._replace(is_local=False)
    monkeypatch.setattr(staging, "kind_of", lambda *_: share)
    (tmp_path / "a").write_bytes(b"old")
    file, real_close = modfs.open_writable(tmp_path / "a"), os.close
    file.write(b"new bytes")
    monkeypatch.setattr(os, "close", close)
    with pytest.raises(OSError, match="share is full"), file:
        file.sync() if syncs else file.close()
    assert ((tmp_path / "a").read_bytes(), os.listdir(tmp_path)) == (b"old", ["a"])
