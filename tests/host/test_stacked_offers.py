"""Signed URLs and stored versions go around neither a wrapper, a layer nor `read_only`."""

import time
import urllib.request

import pytest

from modfs import ModularFileSystem, UnsupportedOperationError
from modfs.plugin import hookimpl
from tests.host.wrappers import CONFIG


@pytest.fixture(scope="module")
def bucket(minio):
    name = minio.new_bucket()
    enabled = {"Status": "Enabled"}
    minio.client.put_bucket_versioning(Bucket=name, VersioningConfiguration=enabled)
    return f"s3://{name}"


def connect(minio, **settings):
    return ModularFileSystem(CONFIG | {"s3": minio.options | settings})


def ways_to_the_stored_bytes(fs, uri, version_id):
    return [
        lambda: fs.presign(uri),
        lambda: fs.presign(uri, version_id=version_id),
        lambda: fs.history(uri),
        lambda: fs.read_bytes(uri, version_id=version_id),
        lambda: fs.open(uri, "rb", version_id=version_id),
    ]


@pytest.mark.parametrize("stack", ["sealed+", "clear+sealed+", "sealed+clear+"])
def test_a_wrapper_that_changes_bytes_offers_no_way_around_itself(minio, bucket, stack):
    plain, uri = f"{bucket}/{stack}", f"{stack}{bucket}/{stack}"
    with connect(minio) as fs:
        fs.write_bytes(uri, b"text")
        (revision,) = fs.history(plain)
        ways = ways_to_the_stored_bytes(fs, uri, revision.version_id)
        for call in (*ways, lambda: fs.presign(uri, method="PUT")):
            with pytest.raises(UnsupportedOperationError):
                call()


def test_the_past_of_such_a_wrapper_is_seen_through_it(minio, bucket):
    uri = f"sealed+{bucket}/past"
    with connect(minio) as fs:
        fs.write_bytes(uri, b"then")
        (revision,) = fs.history(f"{bucket}/past")
        time.sleep(0.05)
        fs.write_bytes(uri, b"now")
        with fs.at(revision.mtime_ns / 1e9 + 0.01) as past:
            assert past.read_bytes(uri) == b"then"


def test_a_wrapper_that_changes_nothing_keeps_both(minio, bucket):
    uri = f"clear+{bucket}/clear"
    with connect(minio) as fs:
        fs.write_bytes(uri, b"first")
        fs.write_bytes(uri, b"second")
        assert fs.read_bytes(uri, version_id=fs.history(uri)[1].version_id) == b"first"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            fs.presign(uri)
        ) as reply:
            assert reply.read() == b"second"


@pytest.mark.parametrize("stack", ["", "clear+", "reading+", "sealed+"])
def test_a_read_only_base_signs_no_upload_and_changes_no_bucket(minio, bucket, stack):
    with connect(minio, read_only=True) as fs:
        for call in (
            lambda: fs.presign(f"{stack}{bucket}/file", method="PUT"),
            lambda: fs.make_bucket(f"{stack}{bucket}-new"),
            lambda: fs.remove_bucket(f"{stack}{bucket}"),
        ):
            with pytest.raises(UnsupportedOperationError, match="read_only"):
                call()


class OldGuard:
    """A layer of api 1.0, which has never heard of the newer operations."""

    @hookimpl
    def modfs_wrap_backend(self, table):
        def refuse(*args):
            raise PermissionError

        guarded = {"read", "read_file", "open_reader", "write", "open_writer", "begin_upload"}
        return {**table, **dict.fromkeys(guarded & table.keys(), refuse)}


def test_an_old_layer_that_guards_content_is_not_bypassed(minio, bucket):
    uri = f"{bucket}/guarded"
    with connect(minio) as fs:
        fs.write_bytes(uri, b"text")
        (revision,) = fs.history(uri)
    with connect(minio) as fs:
        fs.add_hooks(OldGuard())
        ways = ways_to_the_stored_bytes(fs, uri, revision.version_id)
        for call in (*ways, lambda: fs.presign(uri, method="PUT")):
            with pytest.raises(UnsupportedOperationError):
                call()
