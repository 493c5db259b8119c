"""Buckets, links, headers, and a bucket as it was."""

import json
import os
import pickle
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from modfs import ModularFileSystem, UnsupportedOperationError

LARGE = os.urandom(8 * 2**20 + 1)
THEN = {"same": b"same", "edited": b"old", "gone/a": b"a", "large": LARGE}


@pytest.fixture
def fs(bucket):
    with ModularFileSystem() as fs:
        yield fs


def tree(fs, uri):
    files = (it.path for it in fs.scandir(uri, recursive=True) if not it.is_dir)
    return {path.removeprefix(f"{uri}/"): fs.read_bytes(path) for path in files}


def records(outcome):
    assert outcome.status == 0, outcome.err
    return [json.loads(line) for line in outcome.out.splitlines()]


def moment():
    time.sleep(0.01)
    now = time.time()
    time.sleep(0.01)
    return now


@pytest.fixture
def then(fs, bucket, minio):
    """The time at which `d` held `THEN`."""
    enabled = {"Status": "Enabled"}
    minio.client.put_bucket_versioning(Bucket=bucket[5:], VersioningConfiguration=enabled)
    for name, data in {**THEN, "earlier/x": b"x"}.items():
        fs.write_bytes(f"{bucket}/d/{name}", data, metadata={"age": "old"})
    fs.remove(f"{bucket}/d/earlier/x")
    then = moment()
    for name in ("edited", "large", "later/b"):
        fs.write_bytes(f"{bucket}/d/{name}", b"new")
    fs.remove(f"{bucket}/d/gone/a")
    return then


def test_ls_cat_and_cp_read_the_past(cli, fs, bucket, then):
    at = f"--at=@{then}"
    assert cli("ls", at, f"{bucket}/d").out.split() == [b"edited", b"gone/", b"large", b"same"]
    assert cli("cat", at, f"{bucket}/d/ed*", f"{bucket}/d/gone/a").out == b"olda"
    assert cli("cp", at, f"{bucket}/d/gone/*", "-").out == b"a"
    assert "at that time" in cli("cat", at, f"{bucket}/d/later/b").err
    assert cli("cp", "-r", at, f"{bucket}/d", "out").status == 0
    assert tree(fs, "out") == THEN
    assert cli("sync", f"{bucket}/d", "out").status == 0
    assert Path("out/edited").read_bytes() == b"new"
    assert cli("sync", at, "--delete", f"{bucket}/d", "out").status == 0
    assert tree(fs, "out") == THEN


def test_a_prefix_is_restored_inside_the_store_and_the_restore_taken_back(cli, fs, bucket, then):
    uri, calls = f"{bucket}/d", fs.record_calls()
    before, now = tree(fs, uri), moment()
    assert cli("sync", uri, uri).status == 1
    report = fs.sync(uri, uri, delete=True, at=then)
    assert (report.copied, report.skipped, report.deleted) == (3, 1, 1)
    operations = {it.operation for it in calls.totals()}
    assert "copy" in operations
    assert operations.isdisjoint({"write", "write_files", "upload_part"})
    assert tree(fs, uri) == THEN
    assert fs.stat(f"{uri}/edited").attributes.metadata == (("age", "old"),)
    assert fs.sync(uri, uri, delete=True, at=then).copied == 0
    assert cli("sync", f"--at=@{now}", "--delete", uri, uri).status == 0
    assert tree(fs, uri) == before


def test_workers_and_pickles_see_the_same_past(fs, bucket, then):
    with ThreadPoolExecutor(2) as workers:
        fs.sync(f"{bucket}/d", "out", at=then, executor=workers)
    assert tree(fs, "out") == THEN
    with pickle.loads(pickle.dumps(fs.at(then))) as past:
        assert past.read_bytes(f"{bucket}/d/edited") == b"old"
        with pytest.raises(UnsupportedOperationError):
            past.remove(f"{bucket}/d/same")


def test_the_past_is_the_same_whatever_the_size_of_a_page(fs, bucket, then):
    list_page = fs.at(then).host.locate(bucket).mount.native["list_page"]
    pages = [list_page("d/", True, None, 1)]
    while pages[-1].cursor:
        pages.append(list_page("d/", True, pages[-1].cursor, 1))
    listed = [(it.path[2:], it.size) for page in pages for it in page.entries]
    assert listed == sorted((name, len(data)) for name, data in THEN.items())


def test_without_versioning_there_is_no_past_to_delete_by(cli, fs, bucket):
    fs.write_bytes(f"{bucket}/old", b"1")
    at = f"--at=@{moment()}"
    fs.write_bytes(f"{bucket}/new", b"2")
    assert "Versioning is off" in cli("sync", at, "--delete", bucket, bucket).err
    assert fs.listdir(bucket) == ["new", "old"]
    assert "no old versions" in cli("ls", at, ".").err


def test_a_time_that_ls_versions_prints_finds_that_version(cli, bucket, then):
    lines = cli("ls", "--versions", f"{bucket}/d/edited").out.decode().splitlines()
    times = [" ".join(line.split()[1:3]) for line in lines]
    assert [cli("cat", "--at", it, f"{bucket}/d/edited").out for it in times] == [b"new", b"old"]
    listed = records(cli("ls", "--versions", "-r", "--json", f"{bucket}/d/gone"))
    assert [(it["path"], it["deleted"]) for it in listed] == [
        (f"{bucket}/d/gone/a", deleted) for deleted in (True, False)
    ]
    assert cli("ls", "--versions", f"{bucket}/never").status == 1


def test_buckets_are_made_listed_and_removed(cli, bucket):
    new = f"{bucket}-new"
    assert records(cli("mb", "--json", new)) == [{"action": "make_bucket", "path": new}]
    assert f"{new[5:]}/".encode() in cli("ls", "s3://").out.split()
    assert cli("cp", "-", f"{new}/f", stdin=b"x").status == 0
    assert "holds files" in cli("rb", new).err
    assert (cli("rm", "-r", new).status, cli("rb", new).status) == (0, 0)
    assert new not in [it["path"] for it in records(cli("ls", "--json", "s3://"))]


def test_a_link_serves_what_was_piped_in_with_its_headers(cli, bucket):
    labels = ("--header", "Content-Type: text/x-a; b=c:d", "--metadata", "k=a=b")
    assert cli("cp", *labels, "-", f"{bucket}/f", stdin=b"hello").status == 0
    (link,) = records(cli("presign", "--json", "--expires", "2h", f"{bucket}/f"))
    assert "X-Amz-Expires=7200" in link["url"]
    with urllib.request.urlopen(link["url"]) as reply:
        told = reply.read(), reply.headers["content-type"], reply.headers["x-amz-meta-k"]
    assert told == (b"hello", "text/x-a; b=c:d", "a=b")
    assert "7 days" in cli("presign", "--expires", "8d", f"{bucket}/f").err


@pytest.mark.parametrize(
    "words",
    [
        ("--header", "no colon"),
        ("--header", "a: b\nc: d"),
        ("--metadata", "a=1", "--metadata", "a=2"),
        ("--at", "1h"),
    ],
)
def test_a_bad_option_is_wrong_usage(cli, words):
    assert cli("cp", *words, "-", "out").status == 2
    assert not Path("out").exists()
