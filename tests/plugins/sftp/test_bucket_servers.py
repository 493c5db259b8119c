"""Servers on which each open for writing starts a new file, and bytes must come in order."""

import os
import random

import pytest

import modfs
from modfs.plugin import Attributes, DeclinedError, WriteOptions
from modfs_sftp import backend
from tests.support.rclone import rclone_sftp

DATA = random.Random(1).randbytes(9 * 2**20)


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "write_cache"])
def server(request, tmp_path_factory):
    served, work = tmp_path_factory.mktemp("served"), tmp_path_factory.mktemp("work")
    with rclone_sftp(served, work, write_cache=request.param) as server:
        yield server


@pytest.fixture
def fs(server):
    with modfs.ModularFileSystem({"sftp": server.options}) as fs:
        yield fs


@pytest.fixture
def remote(server):
    return f"{server.uri}/{os.urandom(4).hex()}"


def names_in(fs, uri):
    """Temporary ones too."""
    location = fs.host.locate(uri)
    return [entry.name for entry in location.mount.filesystem.list_dir(location.prefix)]


def test_a_large_file_goes_through_one_handle(fs, remote):
    fs.write_bytes(f"{remote}/a", b"old")
    location = fs.host.locate(f"{remote}/a")
    with pytest.raises(DeclinedError):
        location.mount.writable.begin_upload(location.path, WriteOptions())
    fs.write_bytes(f"{remote}/a", DATA)
    assert (fs.read_bytes(f"{remote}/a") == DATA, names_in(fs, remote)) == (True, ["a"])


def test_a_copy_keeps_its_time(fs, remote, tmp_path):
    (tmp_path / "a").write_bytes(b"content")
    os.utime(tmp_path / "a", (1000, 1000))
    fs.copy(tmp_path / "a", f"{remote}/a")
    assert fs.stat(f"{remote}/a").attributes._replace(mode=None) == Attributes(1000 * 10**9)


def test_an_append_rewrites_the_file_and_promises_no_more(fs, remote):
    for piece in (b"old", b"new"):
        with fs.open(f"{remote}/a", "ab") as file:
            file.write(piece)
    assert fs.read_bytes(f"{remote}/a") == b"oldnew"
    assert fs.capabilities(remote).guarantees["racing_appends_are_kept"].startswith("no")


def test_an_unknown_server_that_fails_the_trial_is_not_appended_to(fs, remote, monkeypatch):
    monkeypatch.setattr(backend, "_ON_BUCKETS", ())
    fs.write_bytes(f"{remote}/a", b"old")
    with pytest.raises(modfs.UnsupportedOperationError, match="appended"):
        fs.open_writable(f"{remote}/a", append=True)
    assert (fs.read_bytes(f"{remote}/a"), names_in(fs, remote)) == (b"old", ["a"])


def test_a_write_starts_again_over_a_new_connection(fs, remote):
    fs.write_bytes(f"{remote}/a", b"old")
    file = fs.open_writable(f"{remote}/a")
    file.write(b"first")
    file.flush()
    fs.host.locate(remote).mount.backend.close()
    with file:
        file.write(b"second")
    assert fs.read_bytes(f"{remote}/a") == b"firstsecond"
