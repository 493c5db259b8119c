"""`modfs.s3fs` and `modfs.gfile` keep what a program forgot to close, and never replace with it."""

import contextlib
import gc
import gzip
import io
import json
import os
import subprocess
import sys
import zipfile

import pytest

import modfs
from modfs import gfile
from modfs.s3fs import S3FileSystem


@pytest.fixture(params=["gfile", "s3fs"])
def opener(request, default):
    return gfile.GFile if request.param == "gfile" else S3FileSystem().open


@pytest.fixture
def uri(on_s3):
    return f"{on_s3}/a"


def test_a_new_file_is_published_when_it_is_collected(opener, uri):
    json.dump({"a": [1]}, opener(uri, "w"))
    assert modfs.read_text(uri) == '{"a": [1]}'


def test_an_append_is_published(opener, uri):
    modfs.write_text(uri, "old ")
    opener(uri, "a").write("new")
    assert modfs.read_text(uri) == "old new"


@pytest.mark.parametrize("appears", ["before", "meanwhile"])
def test_no_file_is_replaced(opener, uri, appears):
    if appears == "before":
        modfs.write_text(uri, "old")
    file = opener(uri, "w")
    file.write("new")
    if appears == "meanwhile":
        modfs.write_text(uri, "old")
    with pytest.warns(modfs.UnclosedWriterWarning):
        del file
    assert modfs.read_text(uri) == "old"


def test_a_write_under_a_new_exception_is_a_failure(opener, uri):
    file = opener(uri, "w")
    with contextlib.suppress(ZeroDivisionError):
        try:
            file.write("half"), 1 / 0
        finally:
            file.write("footer")
    with pytest.warns(modfs.UnclosedWriterWarning):
        del file
    assert not modfs.exists(uri)


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_what_wrappers_hold_is_published_too(opener, uri, in_a_cycle):
    holder = [gzip.GzipFile(fileobj=opener(uri, "wb"), mode="wb")]
    holder[0].write(b"whole")
    if in_a_cycle:
        holder.append(holder)
    del holder
    gc.collect()
    assert gzip.decompress(modfs.read_bytes(uri)) == b"whole"


def test_fsspecs_own_compression_gets_its_trailer(default, uri):
    S3FileSystem().open(uri, "w", compression="gzip").write("whole")
    assert gzip.decompress(modfs.read_bytes(uri)) == b"whole"


def test_modfs_urls_stay_strict(fs, uri):
    with pytest.warns(modfs.UnclosedWriterWarning):
        fs.open(uri, "wb").write(b"new")
    assert not modfs.exists(uri)


_PROGRAM = """
import fsspec, gzip, io, modfs, sys, zipfile
from modfs import gfile
modfs.install_fsspec("s3")
root = sys.argv[1]
text = fsspec.open(f"{root}/text", "w").open()
text.write("whole")
packed = io.TextIOWrapper(gzip.GzipFile(fileobj=gfile.GFile(f"{root}/packed", "wb"), mode="wb"))
packed.write("whole")
archive = zipfile.ZipFile(fsspec.filesystem("s3").open(f"{root}/archive", "wb"), "w")
archive.writestr("a", "whole")
"""


def run(minio, root, ending):
    command = [sys.executable, "-c", _PROGRAM + ending, root]
    return subprocess.run(command, env=os.environ | minio.env, capture_output=True, text=True)


def test_files_that_are_open_at_a_clean_exit_are_published_whole(minio, on_s3):
    result = run(minio, on_s3, "")
    assert (result.returncode, result.stderr) == (0, "")
    assert modfs.read_text(f"{on_s3}/text") == "whole"
    assert gzip.decompress(modfs.read_bytes(f"{on_s3}/packed")) == b"whole"
    assert zipfile.ZipFile(io.BytesIO(modfs.read_bytes(f"{on_s3}/archive"))).read("a") == b"whole"


@pytest.mark.parametrize(("ending", "status"), [("1 / 0", 1), ("sys.exit(3)", 3)])
def test_a_program_that_ends_on_a_failure_publishes_nothing(minio, on_s3, ending, status):
    assert run(minio, on_s3, ending).returncode == status
    assert modfs.listdir(on_s3) == []


def test_a_program_that_would_replace_a_file_fails(minio, on_s3):
    modfs.write_text(f"{on_s3}/text", "old")
    assert run(minio, on_s3, "").returncode == 120
    assert modfs.read_text(f"{on_s3}/text") == "old"
