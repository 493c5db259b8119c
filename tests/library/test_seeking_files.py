"""Modes `w+`, `x+` and `r+`."""

import errno
import io
import os
import random
import zipfile

import pytest

import modfs
from tests.support.schemes import BUNDLED, only


@pytest.mark.parametrize("mode", ["r+b", "w+b"])
def test_any_series_of_calls_does_what_it_does_to_a_builtin_file(place, tmp_path, mode):
    dice, start = random.Random(1), b"one\ntwo\nthree\n" * 50
    (tmp_path / "real").write_bytes(start)
    calls = [
        lambda n: ("write", b"new\n" * (n % 40)),
        lambda n: ("read", n),
        lambda n: ("readline",),
        lambda n: ("seek", n),
        lambda n: ("seek", n % 9, n % 3),
        lambda n: ("truncate", n),
        lambda n: ("tell",),
    ]
    with place.fs.open(place.put("a", start), mode) as ours:
        with open(tmp_path / "real", mode, buffering=0) as theirs:
            for _ in range(400):
                name, *arguments = dice.choice(calls)(dice.randrange(900))
                assert getattr(ours, name)(*arguments) == getattr(theirs, name)(*arguments)
        assert place.files() == {"a": start}
    assert place.files() == {"a": (tmp_path / "real").read_bytes()}


def test_text_is_revised_in_place(place):
    with place.fs.open(place.put("a", "é1\né2\n".encode()), "r+") as file:
        lines = file.readlines()
        file.seek(0)
        file.write(lines[1])
        file.truncate()
    assert (file.mode, place.files()) == ("r+", {"a": "é2\n".encode()})


@pytest.mark.parametrize("mode", ["r+", "w+"])
def test_a_block_that_fails_changes_nothing(place, mode):
    with pytest.raises(ZeroDivisionError), place.fs.open(place.put("a", b"old"), mode) as file:
        file.write(f"{file.write('new') / 0}")
    assert (place.files(), place.leftovers("a")) == ({"a": b"old"}, [])


@only("mem")
def test_a_full_scratch_disk_keeps_the_file_from_being_published(place, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    file = place.fs.open(place.put("a", b"old"), "r+b")
    monkeypatch.setattr(os, "pwrite", full)
    with pytest.raises(OSError, match="No space"):
        file.write(b"new")
    with pytest.raises(OSError, match="discarded"):
        file.close()
    assert place.files() == {"a": b"old"}


def test_a_revision_never_replaces_what_someone_else_wrote(place):
    file = place.fs.open(place.put("a", b"old"), "r+b")
    file.write(b"our")
    place.put("a", b"its")
    with pytest.raises(modfs.SourceChangedError):
        file.close()
    assert place.files() == {"a": b"its"}


def test_a_file_that_was_only_read_is_not_written_again(place):
    before = place.fs.stat(place.put("a", b"old"))
    with place.fs.open(place / "a", "r+b") as file:
        assert file.read() == b"old"
    assert place.fs.stat(place / "a") == before


@only(*BUNDLED)
def test_r_needs_the_file_and_x_needs_its_absence(place):
    with pytest.raises(FileNotFoundError):
        place.fs.open(place / "a", "r+b")
    with pytest.raises(FileExistsError), place.fs.open(place.put("a", b"old"), "x+b") as file:
        file.write(b"new")


@only("minio")
def test_a_revision_keeps_the_objects_headers_and_metadata(place):
    server, (bucket, key) = place.store.server, place.bucket_and_key("a")
    server.put(bucket, key, b"old", ContentType="text/x-mine", Metadata={"owner": "me"})
    with place.fs.open(place / "a", "r+b") as file:
        file.write(b"new")
    head = server.client.head_object(Bucket=bucket, Key=key)
    assert (head["ContentType"], head["Metadata"]["owner"]) == ("text/x-mine", "me")


@only("disk", "minio")
def test_a_transaction_holds_back_a_file_that_seeks(place):
    with place.fs.transaction() as tx:
        tx.open(place.put("a", b"old"), "r+b").write(b"n")
        with tx.open(place / "b", "w+") as file:
            file.write("text")
        assert place.files() == {"a": b"old"}
    assert place.files() == {"a": b"nld", "b": b"text"}


@only("disk", "minio")
def test_zip_appends(place):
    for mode, name in (("w+b", "first"), ("r+b", "second")):
        with place.fs.open(place / "a.zip", mode) as file, zipfile.ZipFile(file, "a") as archive:
            archive.writestr(name, name)
    archive = zipfile.ZipFile(io.BytesIO(place.files()["a.zip"]))
    assert [archive.read(name) for name in archive.namelist()] == [b"first", b"second"]


@pytest.mark.slow
@only("minio")
def test_hdf5_and_netcdf_are_written_and_revised(place):
    import h5netcdf
    import h5py

    with place.fs.open(place / "a.nc", "w+b") as file, h5netcdf.File(file, "w") as data:
        data.dimensions = {"x": 3}
        data.create_variable("v", ("x",), int)[:] = [1, 2, 3]
    with place.fs.open(place / "a.nc", "r+b") as file, h5py.File(file, "r+") as data:
        data["v"][1] = 20
    with place.fs.open(place / "a.nc", "rb") as file, h5netcdf.File(file, "r") as data:
        assert data["v"][:].tolist() == [1, 20, 3]


@only("mem")
def test_the_fsspec_adapter_revises_files_too(place):
    import fsspec

    name, adapter = place.put("a", b"old").replace("://", "/"), fsspec.filesystem("modfs")
    with adapter.open(name, "r+b") as file:
        file.write(file.read().upper())
    with adapter.transaction:
        with adapter.open(name, "r+") as file:
            file.write("n")
        assert place.files() == {"a": b"oldOLD"}
    assert place.files() == {"a": b"nldOLD"}
