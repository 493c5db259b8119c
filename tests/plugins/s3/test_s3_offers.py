"""Headers and metadata, stored versions, signed links and buckets."""

import asyncio
import datetime
import errno
import io
import os
import pickle
import urllib.request
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import botocore.session
import pytest
from botocore.config import Config

from modfs import InvalidURIError, UnsupportedOperationError, aio, transfer
from tests.plugins.s3.conftest import PART

LABELS = {"headers": {"Cache-Control": "no-cache"}, "metadata": {"Owner": "ann"}}


@pytest.fixture
def fs(connect, minio):
    return connect(minio.options)


@pytest.fixture
def versioned(minio, bucket):
    minio.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})


@pytest.fixture
def labels_of(minio, bucket):
    def labels_of(key):
        head = minio.client.head_object(Bucket=bucket, Key=key)
        return head.get("CacheControl"), {k.lower(): v for k, v in head["Metadata"].items()}.get(
            "owner"
        )

    return labels_of


def test_every_way_to_write_sets_headers_and_metadata(fs, root, labels_of, tmp_path):
    (tmp_path / "f").write_bytes(b"local")
    fs.write_text(f"{root}/text", "x", **LABELS)
    fs.write_bytes(f"{root}/parts", bytes(PART + 1), **LABELS)
    fs.write_bytes(f"{root}/appended", b"first")
    for name, mode in (("opened", "w"), ("appended", "a")):
        with fs.open(f"{root}/{name}", mode, **LABELS) as file:
            file.write("x")
    with fs.transaction() as tx:
        tx.write_text(f"{root}/tx", "x", **LABELS)
    asyncio.run(aio.AsyncFileSystem(fs).write_text(f"{root}/aio", "x", **LABELS))
    transfer.copy_stream(fs.host, io.BytesIO(b"x"), f"{root}/stream", **LABELS)
    fs.copy(tmp_path / "f", f"{root}/copied", **LABELS)
    assert {name: labels_of(name) for name in fs.listdir(root)} == dict.fromkeys(
        ["text", "parts", "opened", "appended", "tx", "aio", "stream", "copied"],
        ("no-cache", "ann"),
    )


def test_an_append_of_nothing_still_sets_them(fs, root, labels_of):
    fs.write_bytes(f"{root}/f", b"kept")
    fs.open(f"{root}/f", "a", **LABELS).close()
    assert (labels_of("f"), fs.read_bytes(f"{root}/f")) == (("no-cache", "ann"), b"kept")


def test_a_copy_inside_the_store_adds_them_to_its_sources(fs, root, labels_of):
    for name, size in (("small", 1), ("large", PART + 1)):
        fs.write_bytes(f"{root}/a/{name}", bytes(size), metadata={"owner": "bob"})
    fs.sync(f"{root}/a", f"{root}/b", headers={"cache-control": "private"})
    assert labels_of("b/small") == labels_of("b/large") == ("private", "bob")


def test_a_sync_puts_them_on_equal_and_renamed_files_without_sending(fs, root, labels_of, tmp_path):
    (tmp_path / "big").write_bytes(os.urandom(2**21))
    (tmp_path / "small").write_text("x")
    fs.sync(tmp_path, root)
    assert fs.sync(tmp_path, root, **LABELS).updated == 2
    assert labels_of("big") == labels_of("small") == ("no-cache", "ann")
    assert fs.sync(tmp_path, root, **LABELS).skipped == 2
    (tmp_path / "big").rename(tmp_path / "moved")
    fs.sync(tmp_path, root, delete=True, metadata={"owner": "bob"})
    assert (labels_of("moved")[1], labels_of("small")) == ("bob", ("no-cache", "bob"))


@pytest.mark.parametrize("value", ["é 猫", "", " padded ", "a  b", "=?UTF-8?B?YQ==?="])
def test_a_value_comes_back_as_it_was_given(fs, root, value):
    fs.write_bytes(f"{root}/f", b"", metadata={"note": value})
    assert fs.stat(f"{root}/f").attributes.metadata == (("note", value),)


def test_s3s_own_headers_apply_to_one_write(fs, root, minio, bucket):
    fs.write_bytes(f"{root}/f", b"x", headers={"x-amz-storage-class": "REDUCED_REDUNDANCY"})
    assert minio.client.head_object(Bucket=bucket, Key="f")["StorageClass"] == "REDUCED_REDUNDANCY"


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"headers": {"cache-control": "a\r\nx-amz-acl: public-read"}}, ValueError),
        ({"metadata": {"a": "b\n"}}, ValueError),
        ({"metadata": {"a b": "c"}}, ValueError),
        ({"metadata": {"a": "1", "A": "2"}}, ValueError),
        ({"metadata": {"a": 1}}, TypeError),
        ({"metadata": {"MTime": "1"}}, UnsupportedOperationError),
        ({"headers": {"x-custom": "1"}}, UnsupportedOperationError),
    ],
)
def test_what_cannot_be_kept_is_refused_before_any_write(fs, root, tmp_path, given, error):
    (tmp_path / "f").write_text("x")
    with pytest.raises(error):
        fs.write_bytes(f"{root}/f", b"x", **given)
    with pytest.raises(error):
        fs.sync(tmp_path, root, **given)
    assert fs.listdir(root) == []


def test_a_disk_refuses_all_of_it(fs, tmp_path):
    (tmp_path / "f").write_text("x")
    for call in (
        lambda: fs.write_bytes(tmp_path / "g", b"x", **LABELS),
        lambda: fs.copy(tmp_path / "f", tmp_path / "g", **LABELS),
        lambda: fs.history(tmp_path / "f"),
        lambda: fs.read_bytes(tmp_path / "f", version_id="1"),
        lambda: fs.presign(tmp_path / "f"),
        lambda: fs.remove_bucket(tmp_path),
    ):
        with pytest.raises(UnsupportedOperationError):
            call()
    assert os.listdir(tmp_path) == ["f"]


def test_history_holds_deletions_and_each_version_can_be_read(fs, root, versioned):
    uri, large = f"{root}/d/a +%é", os.urandom(PART + 9)
    for data in (large, b"two"):
        fs.write_bytes(uri, data)
    fs.write_bytes(f"{uri}2", b"other")
    fs.remove(uri)
    gone, two, one = fs.history(uri)
    assert (gone.deleted, gone.is_latest, two.size, one.path) == (True, True, 3, uri)
    assert fs.read_bytes(uri, version_id=one.version_id) == large
    assert fs.stat(uri, version_id=two.version_id).size == 3
    with fs.open(uri, version_id=two.version_id) as file:
        assert file.read() == "two"
    with pytest.raises(FileNotFoundError, match="deletion"):
        fs.read_bytes(uri, version_id=gone.version_id)
    assert [it.path for it in fs.scan_history(root, recursive=True)] == [uri] * 3 + [f"{uri}2"]
    assert [(it.path, it.is_folder) for it in fs.scan_history(root)] == [(f"{root}/d/", True)]


def test_a_reader_of_a_stored_version_pickles_and_forks_as_that_version(fs, root, versioned):
    for data in (b"old", b"new"):
        fs.write_bytes(f"{root}/f", data)
    with fs.open_random(f"{root}/f", version_id=fs.history(f"{root}/f")[1].version_id) as file:
        with pickle.loads(pickle.dumps(file)) as twin:
            assert twin.read_at(0, 3) == b"old"
            twin._host.close()
        if not (child := os.fork()):
            try:
                os._exit(file.read_at(1, 2) != b"ld")
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0


def test_links_put_and_get(fs, root):
    uri = f"{root}/a b+c?é"
    urllib.request.urlopen(
        urllib.request.Request(fs.presign(uri, 60, "PUT"), b"sent", method="PUT")
    ).close()
    with urllib.request.urlopen(fs.presign(uri)) as reply:
        assert reply.read() == fs.read_bytes(uri) == b"sent"


@pytest.mark.parametrize("method", ["GET", "PUT"])
@pytest.mark.parametrize("key", ["plain", "a b+c/é~%2F?x=1&y"])
def test_a_link_is_botocores(connect, method, key):
    place = {"endpoint_url": "http://127.0.0.1:9", "region": "eu-west-2"}
    fs = connect(place, access_key_id="id", secret_access_key="secret", session_token="to+k/en")
    client = botocore.session.Session().create_client(
        "s3", "eu-west-2", None, True, None, place["endpoint_url"], "id", "secret", "to+k/en",
        Config(signature_version="s3v4"),
    )  # fmt: skip
    ours = urlsplit(fs.presign(f"s3://bucket/{key}", 900, method))
    then = datetime.datetime.strptime(parse_qs(ours.query)["X-Amz-Date"][0], "%Y%m%dT%H%M%SZ")
    with mock.patch("botocore.auth.get_current_datetime", return_value=then):
        target = {"Bucket": "bucket", "Key": key}
        theirs = urlsplit(client.generate_presigned_url(f"{method.lower()}_object", target, 900))
    assert (ours[:3], parse_qs(ours.query)) == (theirs[:3], parse_qs(theirs.query))


def test_a_link_in_a_region_that_needs_botocore_works_too(connect, moto):
    fs, bucket = connect(moto.options, region="us-east-1-fips"), moto.new_bucket()
    moto.put(bucket, "f", b"x")
    link = fs.presign(f"s3://{bucket}/f")
    assert link.startswith(moto.endpoint)
    with urllib.request.urlopen(link) as reply:
        assert reply.read() == b"x"


def test_read_only_gives_no_link_to_write_and_changes_no_bucket(connect, minio, root):
    fs = connect(minio.options, read_only=True)
    for call in (lambda: fs.presign(f"{root}/f", method="PUT"), lambda: fs.remove_bucket(root)):
        with pytest.raises(UnsupportedOperationError, match="read_only"):
            call()


def test_only_an_empty_bucket_is_removed_and_never_implicitly(fs, bucket):
    name = f"{bucket}-made"
    fs.make_bucket(f"s3://{name}")
    with pytest.raises(FileExistsError):
        fs.make_bucket(f"s3://{name}/")
    fs.write_bytes(f"s3://{name}/f", b"x")
    with pytest.raises(OSError, match="holds files") as refusal:
        fs.remove_bucket(f"s3://{name}")
    assert refusal.value.errno == errno.ENOTEMPTY
    fs.rmtree(f"s3://{name}")
    for call, uri in (
        (fs.remove_bucket, f"s3://{name}/f"),
        (fs.rmtree, "s3://"),
        (fs.listdir, "s3:///"),
    ):
        with pytest.raises(InvalidURIError):
            call(uri)
    assert name in fs.listdir("s3://")
    fs.remove_bucket(f"s3://{name}")
    assert name not in fs.listdir("s3://")
