"""Archives on other stores."""

import random
import subprocess
import sys

import pytest

from modfs import ModularFileSystem, SourceChangedError
from tests.plugins.archives.test_archives import FILES, make_tar, make_zip, tree
from tests.support.fault_proxy import ALWAYS, FaultProxy
from tests.support.http_servers import static_server

MIB = 2**20


@pytest.fixture
def remote(minio, tmp_path):
    """A filesystem, its proxy, and the URI of a zip of eight members in a bucket."""
    bucket = minio.new_bucket()
    make_zip(tmp_path / "a.zip", {f"d/{n}": random.Random(n).randbytes(MIB) for n in range(8)})
    minio.put(bucket, "deep/er/a.zip", (tmp_path / "a.zip").read_bytes())
    with (
        FaultProxy(minio) as proxy,
        ModularFileSystem({"s3": proxy.options | {"retries": 1}}) as fs,
    ):
        yield fs, proxy, f"zip+s3://{bucket}/deep/er/a.zip"


def test_one_member_of_a_remote_zip_costs_its_index_and_that_member(remote):
    fs, proxy, uri = remote
    assert fs.read_bytes(f"{uri}/d/3") == random.Random(3).randbytes(MIB)
    assert proxy.downloaded < MIB + 2**17
    assert len(proxy.operations()) <= 6


def test_a_store_that_fails_is_not_reported_as_a_damaged_or_absent_archive(remote):
    fs, proxy, uri = remote
    proxy.inject("500", "GetObject", times=ALWAYS)
    with pytest.raises(OSError, match="InternalError"):
        fs.exists(f"{uri}/d/3")
    assert proxy.operations().count("GetObject") == 2
    proxy.heal()
    assert fs.exists(f"{uri}/d/3")


def test_a_replaced_remote_archive_shows_at_once_and_stops_its_readers(remote, tmp_path):
    fs, _, uri = remote
    with fs.open_random(f"{uri}/d/3") as file:
        make_zip(tmp_path / "new.zip")
        fs.copy(tmp_path / "new.zip", uri.removeprefix("zip+"))
        assert fs.read_bytes(f"{uri}/top.txt") == b"top"
        with pytest.raises(SourceChangedError):
            file.read_at(MIB // 2, 10)


def test_an_archive_on_the_web_needs_no_suffix_and_may_hold_another(tmp_path):
    (tmp_path / "site/dl").mkdir(parents=True)
    make_zip(tmp_path / "inner")
    make_tar(tmp_path / "site/dl/latest", {"d/inner": (tmp_path / "inner").read_bytes()})
    with static_server(tmp_path / "site") as url, ModularFileSystem() as fs:
        assert fs.listdir(f"tar+{url}/dl/latest/d") == ["inner"]
        fs.sync(f"zip+tar+{url}/dl/latest/d/inner", tmp_path / "out")
    assert tree(tmp_path / "out") == FILES


def test_collecting_a_filesystem_with_nested_archives_open_does_not_hang(tmp_path):
    make_zip(tmp_path / "b.zip")
    make_tar(tmp_path / "a.tar", {"b.zip": (tmp_path / "b.zip").read_bytes()})
    script = """if True:
        import gc, modfs, sys
        fs = modfs.ModularFileSystem()
        assert fs.read_bytes(sys.argv[1]) == b"top"
        del fs
        gc.collect()
    """
    uri = f"zip+tar+file://{tmp_path}/a.tar/b.zip/top.txt"
    subprocess.run([sys.executable, "-c", script, uri], check=True, timeout=20)
