"""Every way to read a whole file checks whatever checksum the store has."""

import hashlib
import io

import pytest

import modfs
from modfs import transfer
from modfs.plugin import Backend, Checksum, Entry

DATA = b"123456789"
"""The text for which the catalogues of CRCs give their check values."""


def of_one_part(name):
    return hashlib.new(name, hashlib.new(name, DATA).digest()).hexdigest() + "-1"


DIGESTS = {
    "crc32": "cbf43926",
    "crc32c": "e3069283",
    "crc64nvme": "ae8b14860a799888",
    **{name: hashlib.new(name, DATA).hexdigest() for name in ("md5", "sha1", "sha256")},
    **{f"{name}-parts": of_one_part(name) for name in ("md5", "sha1", "sha256")},
}


def through_a_file(fs, uri):
    with fs.open(uri, "rb") as file:
        return file.read()


def in_pieces(fs, uri):
    with fs.open(uri, "rb", buffering=0) as file:
        return b"".join(iter(lambda: file.read(2), b""))


def at_an_offset(fs, uri):
    with fs.open_random(uri) as file:
        return file.read_at(0, len(DATA))


def as_a_region(fs, uri):
    with fs.open_region(uri) as region:
        return bytes(region)


def as_cat_does(fs, uri):
    transfer.read_stream(fs.host, uri, out := io.BytesIO())
    return out.getvalue()


def by_a_copy(fs, uri):
    fs.copy(uri, "mem://copy/f")
    return fs.read_bytes("mem://copy/f")


FACES = [
    modfs.ModularFileSystem.read_bytes,
    *(through_a_file, in_pieces, at_an_offset, as_a_region, as_cat_does, by_a_copy),
]


def store_of(checksum, replies, is_near=False):
    """Give a filesystem whose one file reads as each of `replies`, and then as the last."""

    class Store(Backend):
        api = (1, 0)
        low_latency = is_near

        def __init__(self, authority):
            pass

        def stat(self, path):
            return Entry(path, size=len(DATA), version="1", checksums=(checksum,))

        def read(self, path, offset, length):
            return (replies.pop(0) if len(replies) > 1 else replies[0])[offset:][:length]

    fs = modfs.ModularFileSystem()
    fs.register("store", Store)
    return fs


@pytest.mark.parametrize("read", FACES)
@pytest.mark.parametrize("is_near", [False, True])
def test_a_sound_file_passes_and_a_damaged_one_raises(read, is_near):
    for algorithm, digest in DIGESTS.items():
        with store_of(Checksum(algorithm, digest), [DATA], is_near) as fs:
            assert read(fs, "store://x/f") == DATA
        damaged = store_of(Checksum(algorithm, digest), [b"123456780"], is_near)
        with damaged as fs, pytest.raises(OSError, match="checksum"):
            read(fs, "store://x/f")


@pytest.mark.parametrize("read", [FACES[0], as_cat_does, by_a_copy])
@pytest.mark.parametrize("certain", [True, False])
def test_damage_that_passes_is_cured_by_another_read(read, certain):
    with store_of(Checksum("md5", DIGESTS["md5"], certain), [b"X23456789", DATA]) as fs:
        assert read(fs, "store://x/f") == DATA


@pytest.mark.parametrize("read", FACES)
def test_an_etag_that_is_no_md5_is_cleared_by_two_reads_that_agree(read):
    with store_of(Checksum("md5", "0" * 32, certain=False), [DATA]) as fs:
        assert read(fs, "store://x/f") == DATA


@pytest.mark.parametrize("read", [FACES[0], through_a_file, at_an_offset, as_a_region, by_a_copy])
def test_reads_that_never_agree_raise_even_if_the_checksum_is_in_doubt(read):
    replies = [b"%9d" % number for number in range(100)]
    store = store_of(Checksum("md5", "0" * 32, certain=False), replies)
    with store as fs, pytest.raises(OSError, match="checksum"):
        read(fs, "store://x/f")
