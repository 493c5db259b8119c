"""Only "not found" means absent: no failure becomes False, an empty listing or an early end."""

import errno
import os
import socket
import tempfile
from pathlib import Path

import pytest

import modfs
from modfs.plugin import hookimpl
from tests.library.helpers import MIB, PART, assert_same, forked, noise
from tests.support.schemes import only

QUESTIONS = {
    "exists": lambda fs, uri: fs.exists(f"{uri}/a"),
    "isfile": lambda fs, uri: fs.isfile(f"{uri}/a"),
    "isdir": lambda fs, uri: fs.isdir(f"{uri}/a"),
    "read_bytes": lambda fs, uri: fs.read_bytes(f"{uri}/a"),
    "listdir": lambda fs, uri: fs.listdir(uri),
    "scandir": lambda fs, uri: list(fs.scandir(uri, recursive=True)),
    "walk": lambda fs, uri: list(fs.walk(uri)),
    "glob": lambda fs, uri: fs.glob(f"{uri}/*"),
    "deep glob": lambda fs, uri: fs.glob(f"{uri}/**/a"),
    "literal glob": lambda fs, uri: fs.glob(f"{uri}/a"),
    "rmtree": lambda fs, uri: fs.rmtree(uri),
}


def assert_every_question_raises(fs, uri, kind):
    for name, ask in QUESTIONS.items():
        with pytest.raises(kind) as caught:
            ask(fs, uri)
        assert caught.value.filename.startswith(uri), name


@only("minio")
def test_wrong_credentials_are_not_absence(place):
    place.put("a", b"x")
    options = {**place.store.server.options, "secret_access_key": "mistyped"}
    with modfs.ModularFileSystem({"s3": options}) as fs:
        assert_every_question_raises(fs, place.root, PermissionError)


@only("minio")
def test_a_store_that_is_down_is_not_absence(place):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = {"endpoint_url": f"http://127.0.0.1:{deaf.getsockname()[1]}", "retries": 0}
        with modfs.ModularFileSystem({"s3": place.store.server.options | down}) as fs:
            assert_every_question_raises(fs, place.root, ConnectionError)


@only("minio", "moto")
def test_a_missing_bucket_is_not_an_empty_one(fs, place):
    bucket = f"s3://{place.bucket_and_key('')[0]}-absent"
    for name in ("read_bytes", "listdir", "scandir", "walk", "glob", "deep glob", "rmtree"):
        with pytest.raises(FileNotFoundError, match="bucket"):
            QUESTIONS[name](fs, bucket)


def test_an_unreadable_folder_is_not_an_empty_one():
    def ask(send):
        if os.geteuid() == 0:
            os.setuid(65534)
        assert_every_question_raises(modfs, f"{top}/closed", PermissionError)
        for name in ("scandir", "walk", "deep glob"):
            with pytest.raises(PermissionError, match="closed"):
                QUESTIONS[name](modfs, top)
        errors = []
        send(([level[0] for level in modfs.walk(top, onerror=errors.append)], len(errors)))

    with tempfile.TemporaryDirectory() as top:
        modfs.write_bytes(f"{top}/closed/a", b"x")
        modfs.glob(f"{top}/*")  # The other user may not be able to import what this needs.
        os.chmod(top, 0o755)
        Path(top, "closed").chmod(0)
        with forked(ask) as receive:
            assert receive() == ([top], 1)


class FailingReads:
    """A layer under which reads that pass an offset fail, for as long as it is `on`."""

    def __init__(self, after):
        self.after = after
        self.on = True

    @hookimpl
    def modfs_wrap_backend(self, table):
        name = "read_at" if "read_at" in table else "read"

        def read(file, offset, length):
            if self.on and offset + length > self.after:
                raise OSError(errno.EIO, "The cable came loose")
            return table[name](file, offset, length)

        return {**table, name: read, "read_into": None}


def test_a_failed_read_is_not_the_end_of_the_file_and_can_be_tried_again(place):
    data, layer = noise(2 * MIB), FailingReads(after=MIB)
    with modfs.ModularFileSystem(place.store.config) as fs:
        fs.add_hooks(layer)
        with fs.open(place.put("a", data), "rb") as file:
            with pytest.raises(OSError, match="cable") as caught:
                list(iter(lambda: file.read(50_000), b""))
            assert caught.value.filename == place / "a"
            layer.on = False
            position = file.tell()
            assert file.read(50_000) == data[position:][:50_000]


@only("minio")
def test_a_failed_read_of_all_the_rest_skips_nothing(place):
    data, layer = noise(PART + 1), FailingReads(after=PART)
    with modfs.ModularFileSystem(place.store.config) as fs:
        fs.add_hooks(layer)
        with fs.open(place.put("a", data), "rb") as file:
            with pytest.raises(OSError, match="cable"):
                file.read()
            layer.on = False
            assert_same(file.read(), data)


class FlippedByte:
    """A layer that damages the tenth byte of a file, the first `times` that it is read."""

    def __init__(self, times):
        self.times = times

    def damage(self, offset, data):
        if offset > 9 or not self.times:
            return data
        self.times -= 1
        return data[: 9 - offset] + bytes([data[9 - offset] ^ 1]) + data[10 - offset :]

    @hookimpl
    def modfs_wrap_backend(self, table):
        def read_file(path):
            entry, data = table["read_file"](path)
            return entry, self.damage(0, data)

        def read_at(reader, offset, length):
            return self.damage(offset, table["read_at"](reader, offset, length))

        return {**table, "read_file": read_file, "read_at": read_at, "read_into": None}


@only("minio")
@pytest.mark.parametrize("size", [100, PART + 1])
def test_a_flipped_byte_is_read_again_or_reported(place, size):
    data, layer = noise(size), FlippedByte(times=1)
    uri = place.put("a", data)
    with modfs.ModularFileSystem(place.store.config) as fs:
        fs.add_hooks(layer)
        assert_same(fs.read_bytes(uri), data)
        layer.times = 100
        with pytest.raises(OSError, match="checksum"):
            fs.read_bytes(uri)
        for read in (lambda file: file.read(), list):
            with fs.open(uri, "rb") as file, pytest.raises(OSError, match="checksum") as caught:
                read(file)
            assert caught.value.filename == uri


def test_an_entry_shows_no_secret():
    entry = modfs.Entry("https://me:hunter2@host/a?token=hunter2", size=3)
    assert repr(entry).startswith("Entry(path='https://me:***@host/a?token=***', size=3, ")


def test_a_url_meant_for_fsspec_is_explained():
    with pytest.raises(modfs.UnknownSchemeError, match="write s3://bucket"):
        modfs.read_bytes("modfs://s3/bucket/key")
