"""Naming and reading the members of zip and tar archives."""

import io
import os
import tarfile
import zipfile

import pytest

import modfs
from modfs import SourceChangedError, TransferError, UnsupportedOperationError

FILES = {"top.txt": b"top", "d/a#1::b[0]": b"odd", "d/e/big": bytes(range(256)) * 4000}


def make_zip(path, files=FILES, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return f"zip://{path}"


def make_tar(path, files=FILES, mode="w:gz", links=()):
    with tarfile.open(path, mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size, member.mode, member.mtime = len(data), 0o750, 1_700_000_000
            archive.addfile(member, io.BytesIO(data))
        for name, target in links:
            member = tarfile.TarInfo(f"./{name}")
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return f"tar://{path}"


def tree(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


@pytest.fixture
def fs():
    with modfs.ModularFileSystem() as fs:
        yield fs


@pytest.mark.parametrize("make", [make_zip, make_tar])
def test_an_archive_is_a_directory_that_syncs_to_disk(fs, tmp_path, make):
    uri = make(tmp_path / "data [1].bin")
    assert fs.isdir(uri)
    assert sorted(fs.listdir(uri)) == ["d", "top.txt"]
    fs.sync(uri, tmp_path / "out")
    assert tree(tmp_path / "out") == FILES
    assert fs.sync(uri, tmp_path / "out").copied == 0


@pytest.mark.parametrize("uri", ["zip://data.zip", "zip://./data.zip", "zip://sub/../data.zip"])
def test_two_slashes_name_an_archive_from_the_working_directory(fs, tmp_path, monkeypatch, uri):
    make_zip(tmp_path / "data.zip")
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir(tmp_path)
    assert sorted(fs.listdir(uri)) == ["d", "top.txt"]
    assert fs.read_bytes(f"{uri}/top.txt") == b"top"
    assert fs.glob(f"{uri}/**/b*") == [f"{uri}/d/e/big"]


def test_a_named_scheme_reads_an_archive_from_another_store(tmp_path):
    make_zip(tmp_path / "data.zip")
    config = {"dataset": {"plugin": "zip", "fo": f"modfs://file{tmp_path}/data.zip"}}
    with modfs.ModularFileSystem(config) as fs:
        assert fs.read_bytes("dataset:///d/e/big") == FILES["d/e/big"]


def test_a_replaced_archive_shows_at_once_and_an_open_reader_keeps_the_old(fs, tmp_path):
    uri = make_zip(tmp_path / "data.zip")
    with fs.open_random(f"{uri}/top.txt") as file:
        make_zip(tmp_path / "new.zip", {"top.txt": b"new"})
        os.replace(tmp_path / "new.zip", tmp_path / "data.zip")
        assert fs.read_bytes(f"{uri}/top.txt") == b"new"
        assert file.read_at(0, 3) == b"top"


def test_an_archive_rewritten_in_place_stops_its_readers(fs, tmp_path):
    uri = make_zip(tmp_path / "data.zip")
    with fs.open_random(f"{uri}/d/e/big") as file:
        make_zip(tmp_path / "data.zip", {"other": bytes(100)})
        with pytest.raises(SourceChangedError):
            file.read_at(500_000, 10)


def test_a_damaged_member_is_an_error(fs, tmp_path):
    path = tmp_path / "data.zip"
    uri = make_zip(path, {"a": b"precious"}, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"precious", b"previous"))
    with pytest.raises(OSError, match="CRC"):
        fs.read_bytes(f"{uri}/a")


@pytest.mark.parametrize("length", [1024, 1100])
def test_a_tar_that_is_cut_short_is_an_error_and_not_a_shorter_listing(fs, tmp_path, length):
    uri = make_tar(tmp_path / "data.tar", mode="w")
    os.truncate(tmp_path / "data.tar", length)
    with pytest.raises(OSError, match="damaged"):
        fs.listdir(uri)


def test_what_is_no_archive_says_so(fs, tmp_path):
    (tmp_path / "notes.zip").write_text("no archive")
    with pytest.raises(OSError, match="damaged or of another kind"):
        fs.exists(f"zip://{tmp_path}/notes.zip/a")
    with pytest.raises(OSError, match="folder on disk"):
        fs.listdir(f"zip://{tmp_path}")
    with pytest.raises(FileNotFoundError):
        fs.listdir(f"zip://{tmp_path}/absent.zip")


def test_a_member_cannot_be_unpacked_outside_the_destination(fs, tmp_path):
    files = {"../escaped": b"x", "/rooted": b"y"}
    with pytest.raises(TransferError):
        fs.sync(make_tar(tmp_path / "data.tar", files), tmp_path / "tar")
    fs.sync(make_zip(tmp_path / "data.zip", files), tmp_path / "zip")
    unpacked = {"tar/rooted", "zip/rooted", "zip/escaped"}
    assert tree(tmp_path).keys() == {"data.tar", "data.zip", *unpacked}


def test_a_tar_gives_times_modes_and_the_content_of_its_own_links(fs, tmp_path):
    uri = make_tar(tmp_path / "a.tgz", links=[("d/in", "../top.txt"), ("out", "/etc/hostname")])
    fs.copy(f"{uri}/d/in", tmp_path / "copy")
    status = (tmp_path / "copy").stat()
    assert ((tmp_path / "copy").read_bytes(), status.st_mode & 0o777) == (b"top", 0o750)
    assert fs.stat(f"{uri}/top.txt").mtime_ns == 1_700_000_000 * 10**9
    with pytest.raises(OSError, match="neither a file"):
        fs.read_bytes(f"{uri}/out")


def test_an_archive_is_never_written(fs, tmp_path):
    uri = make_zip(tmp_path / "data.zip")
    before = (tmp_path / "data.zip").read_bytes()
    with pytest.raises(UnsupportedOperationError):
        fs.write_bytes(f"{uri}/top.txt", b"new")
    assert (tmp_path / "data.zip").read_bytes() == before
