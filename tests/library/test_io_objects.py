"""`open` gives real `io` objects, which other libraries accept."""

import contextlib
import csv
import gzip
import io
import json
import pickle
import shutil
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import modfs
from tests.library.helpers import CrashError, crashing, noise
from tests.support.schemes import only


@pytest.mark.parametrize("mode", ["r", "rt", "rb", "br", "w", "wb", "a", "ab", "x", "xb"])
@only("disk", "minio")
def test_a_file_says_what_it_is(fs, place, mode):
    uri = place / "a" if "x" in mode else place.put("a", b"old")
    with fs.open(uri, mode) as file:
        assert isinstance(file, io.BufferedIOBase if "b" in mode else io.TextIOBase)
        assert (file.name, file.closed, file.isatty()) == (uri, False, False)
        assert (file.readable(), file.writable()) == ("r" in mode, "r" not in mode)
        assert mode.strip("bt") in file.mode
        with pytest.raises(io.UnsupportedOperation):
            file.write(b"" if "b" in mode else "") if "r" in mode else file.read()
    assert file.closed


@only("disk")
@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in ("", "rw", "wbt", "ww", "q", "a+", "w++")),
        ("wb", {"encoding": "utf-8"}),
        ("wb", {"newline": ""}),
        ("w", {"newline": "x"}),
        ("w", {"encoding": "no-such-codec"}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bad_arguments_are_refused_and_change_nothing(fs, place, mode, options):
    with pytest.raises((ValueError, LookupError)):
        fs.open(place.put("a", b"old"), mode, **options)
    assert place.files() == {"a": b"old"}


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "utf-8"},
        {"encoding": "utf-8", "newline": ""},
        {"encoding": "utf-8", "newline": "\r\n"},
        {"encoding": "utf-8-sig"},
        {"encoding": "utf-16"},
        {"encoding": "ascii", "errors": "replace"},
    ],
    ids=lambda options: repr(" ".join(options.values())),
)
@only("disk", "minio")
def test_text_is_written_appended_and_read_as_the_built_in_does(fs, place, tmp_path, options):
    for mode in ("w", "a"):
        with (
            fs.open(place / "a", mode, **options) as ours,
            open(tmp_path / "a", mode, **options) as theirs,
        ):
            for file in (ours, theirs):
                print("grüß\r\nzwei\rdrei", file=file)
    assert fs.read_bytes(place / "a") == (tmp_path / "a").read_bytes()
    with fs.open(place / "a", **options) as ours, open(tmp_path / "a", **options) as theirs:
        assert list(ours) == list(theirs)


def test_pickle(fs, place):
    first, second = {"weights": noise(200_000)}, np.arange(50_000).reshape(100, -1).T
    with fs.open(place / "a", "wb") as file:
        pickle.dump(first, file)
        pickle.dump(second, file, protocol=5)
    with fs.open(place / "a", "rb") as file:
        assert pickle.load(file) == first
        assert np.array_equal(pickle.load(file), second)


def test_zipfile(fs, place):
    members = {"a.txt": b"text" * 1000, "b/noise": noise(200_000)}
    with (
        fs.open(place / "a.zip", "wb") as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, data in members.items():
            archive.writestr(name, data)
    with fs.open(place / "a.zip", "rb") as file, zipfile.ZipFile(file) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == members


def test_gzip(fs, place):
    for mode in ("wb", "ab"):
        with fs.open(place / "a.gz", mode) as file, gzip.open(file, "wt") as text:
            text.write(f"{mode}\n")
    assert gzip.decompress(fs.read_bytes(place / "a.gz")) == b"wb\nab\n"
    with fs.open(place / "a.gz", "rb") as file, gzip.open(file, "rt") as text:
        assert list(text) == ["wb\n", "ab\n"]


def test_tarfile(fs, place, tmp_path):
    (tmp_path / "member").write_bytes(noise(50_000))
    with fs.open(place / "a.tar", "wb") as file, tarfile.open(fileobj=file, mode="w") as archive:
        archive.add(tmp_path / "member", "member")
    with fs.open(place / "a.tar", "rb") as file, tarfile.open(fileobj=file) as archive:
        assert archive.extractfile("member").read() == noise(50_000)


def test_numpy(fs, place):
    array = np.arange(60_000, dtype="f4").reshape(200, 300)
    with fs.open(place / "a.npy", "wb") as single, fs.open(place / "a.npz", "wb") as bundle:
        np.save(single, array)
        np.savez(bundle, turned=array.T)
    with fs.open(place / "a.npy", "rb") as single, fs.open(place / "a.npz", "rb") as bundle:
        assert np.array_equal(np.load(single), array)
        assert np.array_equal(np.load(bundle)["turned"], array.T)
    with fs.open_region(place / "a.npy") as region:
        mapped = np.frombuffer(region, "f4", offset=128)
    assert np.array_equal(mapped, array.ravel())


@pytest.mark.slow
def test_pyarrow(fs, place):
    table = pa.table({"number": range(20_000), "text": [str(n) for n in range(20_000)]})
    with fs.open(place / "a.parquet", "wb") as file:
        pq.write_table(table, file, row_group_size=5000)
    with fs.open(place / "a.parquet", "rb") as file:
        assert pq.ParquetFile(file).read(columns=["text"]) == table.select(["text"])


def test_csv_and_json(fs, place):
    rows = [["name", "note"], ["zoë", "two\r\nlines"]]
    with fs.open(place / "a.csv", "w", newline="") as table, fs.open(place / "a.json", "w") as file:
        csv.writer(table).writerows(rows)
        json.dump(rows, file, ensure_ascii=False)
    with fs.open(place / "a.csv", newline="") as table, fs.open(place / "a.json") as file:
        assert list(csv.reader(table)) == json.load(file) == rows


def test_copyfileobj(fs, place):
    with (
        fs.open(place.put("a", noise(300_000)), "rb") as source,
        fs.open(place / "b", "wb") as target,
    ):
        shutil.copyfileobj(source, target)
    assert fs.read_bytes(place / "b") == noise(300_000)


@only("disk", "minio")
def test_a_library_that_fails_half_way_leaves_the_old_file(fs, place):
    class Unpicklable:
        def __reduce__(self):
            raise CrashError

    uri = place.put("a", b"old")
    with pytest.raises(CrashError), fs.open(uri, "wb") as file:
        pickle.dump([noise(200_000), Unpicklable()], file)
    with crashing(fs.open(uri, "wb")) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("member", b"new")
    assert place.files() == {"a": b"old"}


@only("disk", "minio")
@pytest.mark.parametrize(("mode", "wrap"), [("wb", io.TextIOWrapper), ("w", contextlib.closing)])
def test_when_a_wrapper_closes_the_file_under_an_exception_nothing_is_published(
    fs, place, mode, wrap
):
    def write_and_crash(file):
        with wrap(file) as text:
            text.write("half")
            raise CrashError

    uri = place.put("a", b"old")
    with pytest.raises(CrashError), fs.open(uri, mode) as file:
        write_and_crash(file)
    assert (place.files(), place.leftovers("a")) == ({"a": b"old"}, [])
    with (
        pytest.raises(OSError, match="discarded"),
        fs.open(uri, mode) as file,
        contextlib.suppress(CrashError),
    ):
        write_and_crash(file)
    assert place.files() == {"a": b"old"}


@only("disk")
def test_a_wrapper_that_is_dropped_publishes_nothing(fs, place):
    text = io.TextIOWrapper(fs.open(place.put("a", b"old"), "wb"))
    text.write("half")
    with pytest.warns(modfs.UnclosedWriterWarning):
        del text
    assert place.files() == {"a": b"old"}
