import subprocess
import sys
from collections import Counter

import pytest

from modfs import InvalidURIError, ModularFileSystem, UnsupportedOperationError
from modfs.testing.live import check_uri
from tests.testing import toys
from tests.testing.test_faulty_plugins import ShortReads
from tests.testing.test_suite import NoNewlines


@pytest.fixture
def fs():
    with ModularFileSystem() as filesystem:
        yield filesystem


def interrupt_at(name):
    def on_result(result):
        if name in result.name:
            raise KeyboardInterrupt

    return on_result


def test_a_check_passes_more_than_104_cases_and_leaves_the_store_as_it_was(fs):
    fs.register("toy", NoNewlines)
    uri = toys.new_uri()
    for name in ("keep", "dir/keep", "dir/modfs-check-0/keep"):
        fs.write_bytes(f"{uri}/{name}", b"mine")
    volume = toys.VOLUMES[uri.removeprefix("toy://")]
    before, seen = dict(volume), []
    results = check_uri(fs, f"{uri}/dir", seen.append)
    assert seen == results
    assert [result for result in results if result.status == "failed"] == []
    assert Counter(result.status for result in results)["passed"] > 104
    (newline,) = [result for result in results if result.name.endswith(".newline")]
    assert (newline.status, "refuses" in newline.detail) == ("skipped", True)
    assert volume == before


def test_a_fault_is_reported_and_the_rest_still_runs(fs):
    fs.register("toy", ShortReads)
    uri = toys.new_uri()
    results = {result.name: result for result in check_uri(fs, uri)}
    assert results["native-reading.a_range_is_exact.whole"].status == "failed"
    assert results["native-situations.remove.file"].status == "passed"
    assert fs.listdir(uri) == []


@pytest.mark.parametrize("below", ["", "/new/deeper"])
def test_an_interrupted_check_removes_what_it_made_and_no_more(fs, tmp_path, below):
    (tmp_path / "keep").write_bytes(b"mine")
    with pytest.raises(KeyboardInterrupt):
        check_uri(fs, f"{tmp_path}{below}", interrupt_at("writing"))
    assert [path.name for path in tmp_path.iterdir()] == ["keep"]


def test_a_file_put_beside_the_scratch_folder_meanwhile_stays(fs, tmp_path):
    def on_result(result):
        (tmp_path / "new/theirs").write_bytes(b"theirs")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check_uri(fs, tmp_path / "new", on_result)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["theirs"]


def test_the_callers_filesystem_keeps_its_fast_paths(fs):
    fs.register("toy", toys.Rich)
    uri = toys.new_uri()
    with pytest.raises(KeyboardInterrupt):
        check_uri(fs, uri, interrupt_at("derived"))
    assert fs.capabilities(uri).operations["copy"] == "native"


def test_a_file_is_no_place_for_a_check(fs, tmp_path):
    (tmp_path / "file").write_bytes(b"mine")
    with pytest.raises(NotADirectoryError):
        check_uri(fs, tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == b"mine"


@pytest.mark.parametrize("word", ["mem", "MEM:", "ftp"])
def test_a_schemes_bare_name_is_not_checked_as_a_local_folder(fs, tmp_path, monkeypatch, word):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidURIError, match="://"):
        check_uri(fs, word)


class CannotDelete(toys.FiveMethods):
    delete = None


@pytest.mark.parametrize("backend", [toys.ReadOnly, CannotDelete])
def test_a_store_that_cannot_be_filled_and_emptied_is_left_alone(fs, backend):
    fs.register("toy", backend)
    uri = toys.new_uri()
    with pytest.raises(UnsupportedOperationError, match="under pytest"):
        check_uri(fs, uri)
    assert toys.VOLUMES[uri.removeprefix("toy://")] == {}


def test_the_command_works_without_pytest():
    program = """
import sys
sys.modules["pytest"] = None
from modfs.cli import main
sys.argv = ["modfs", "plugins", "check", "mem://live"]
main()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "passed" in result.stdout + result.stderr
