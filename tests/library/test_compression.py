"""`open(..., compression=)`, held against each format's own library."""

import bz2
import gzip
import lzma
import pickle
import random
import sys
import tracemalloc

import lz4.frame
import pytest

import modfs
from modfs_file import FileBackend
from tests.support.schemes import only

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FORMATS = {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd, "lz4": lz4.frame}
DATA = random.Random(0).randbytes(150_000) + b"line\n" * 250_000
every_format = pytest.mark.parametrize("ending", FORMATS)


def read(place, name):
    with place.fs.open(place / name, "rb", compression="infer") as file:
        return file.read()


@every_format
@only("mem")
@pytest.mark.parametrize("data", [b"", DATA], ids=["empty", "long"])
def test_the_formats_own_library_agrees_both_ways(place, ending, data):
    with place.fs.open(place / f"a.{ending}", "wb", compression="infer") as file:
        file.write(data)
    assert FORMATS[ending].decompress(place.files()[f"a.{ending}"]) == data
    place.put(f"B.{ending.upper()}", FORMATS[ending].compress(data))
    assert read(place, f"B.{ending.upper()}") == data


@every_format
def test_appended_text_reads_whole(place, ending):
    for line in ("één\n", "twee\n", "", "drie\n"):
        with place.fs.open(place / f"a.{ending}", "a", compression="infer") as file:
            file.write(line)
    with place.fs.open(place / f"a.{ending}", compression="infer") as file:
        assert list(file) == ["één\n", "twee\n", "drie\n"]


@every_format
@only("mem")
def test_a_stream_that_is_cut_anywhere_raises(place, ending):
    member = FORMATS[ending].compress(b"some text " * 9)
    for length in set(range(2 * len(member))) - {len(member)}:
        place.put(f"a.{ending}", (member * 2)[:length])
        with pytest.raises(OSError, match=rf"cut short.*a\.{ending}"):
            read(place, f"a.{ending}")


@every_format
@only("mem")
def test_a_damaged_later_member_is_not_taken_for_the_end(place, ending):
    member = FORMATS[ending].compress(pickle.dumps("record"))
    uri = place.put(f"a.{ending}", member + b"?" + member[1:])
    with place.fs.open(uri, "rb", compression="infer") as file:
        for _ in range(2):
            with pytest.raises(OSError, match="damaged"):
                file.read()


@pytest.mark.parametrize("mode", ["w", "wb"])
def test_a_failed_write_changes_nothing(place, mode):
    uri = place.put("a", b"old")
    with pytest.raises(KeyError), place.fs.open(uri, mode, compression="zstd") as file:
        raise KeyError(file.write(DATA if "b" in mode else "text"))
    assert place.files() == {"a": b"old"}


@only("disk")
def test_an_aborted_append_leaves_no_half_member(place):
    file = place.fs.open(place.put("a.gz", gzip.compress(b"old")), "ab", compression="gzip")
    file.write(random.Random(0).randbytes(2**20))
    file.abort()
    assert read(place, "a.gz") == b"old"


@only("mem")
def test_a_writer_that_is_never_closed_warns_and_publishes_nothing(place):
    with pytest.warns(modfs.UnclosedWriterWarning):
        place.fs.open(place / "a.gz", "w", compression="infer").write("text")
    assert place.files() == {}


@only("disk", "minio")
def test_sync_stores_a_whole_file(place):
    with place.fs.open(place / "a.zst", "w", compression="infer") as file:
        file.write("so far")
        file.sync()
        assert read(place, "a.zst") == b"so far"
        file.write(", and more")
    assert read(place, "a.zst") == b"so far, and more"


@every_format
@only("mem")
def test_a_reader_seeks(place, ending):
    uri = place.put(f"a.{ending}", FORMATS[ending].compress(DATA))
    with place.fs.open(uri, "rb", compression="infer") as file:
        assert (file.seek(-5, 2), file.read()) == (len(DATA) - 5, b"line\n")
        assert (file.seek(7), file.read(9)) == (7, DATA[7:16])


@pytest.mark.parametrize("ending", ["gz", "zst", "lz4"])
@only("mem")
def test_a_file_that_expands_greatly_is_read_in_little_memory(place, ending):
    uri = place.put(f"a.{ending}", FORMATS[ending].compress(bytes(2**25)))
    tracemalloc.start()
    with place.fs.open(uri, "rb", compression="infer") as file:
        size = sum(map(len, iter(lambda: file.read(2**16), b"")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (size, peak < 2**22) == (2**25, True)


@only("mem")
def test_nothing_is_compressed_unasked_and_wrong_arguments_touch_nothing(place):
    with place.fs.open(place / "a.gz", "w") as plain:
        plain.write("plain")
    with place.fs.open(place / "gz", "w", compression="infer") as plain:
        plain.write("plain")
    with pytest.raises(ValueError, match="gzip, bz2"):
        place.fs.open(place / "a.gz", "w", compression="zip")
    with pytest.raises(modfs.UnsupportedOperationError):
        place.fs.open(place / "a.gz", "w+", compression="gzip")
    assert place.files() == {"a.gz": b"plain", "gz": b"plain"}


class AppendsOnlyInPlace(FileBackend):
    """As SFTP does."""

    features = FileBackend.features - {"conditional_write"}


def test_a_store_that_appends_only_in_place_gets_whole_members(tmp_path):
    fs, path = modfs.ModularFileSystem({"file": {"plugin": AppendsOnlyInPlace}}), tmp_path / "a.gz"
    for end in ("close", "abort", "close"):
        file = fs.open(path, "ab", compression="gzip")
        file.write(DATA * 3)
        getattr(file, end)()
    assert gzip.decompress(path.read_bytes()) == DATA * 6
