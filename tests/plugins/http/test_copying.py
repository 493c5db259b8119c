import random
import tempfile

import pytest

import modfs
from tests.support.http_servers import File, in_turn

LARGE = random.Random(1).randbytes(2**20 + 1) * 17
MANNERS = {
    "ranges": {},
    "no ranges": {"ranges": False},
    "no length": {"ranges": False, "framing": "chunked"},
}


@pytest.fixture
def fs(minio, authority):
    config = {"s3": minio.options, "https": {"ca_bundle": str(authority.bundle), "retries": 1}}
    with modfs.ModularFileSystem(config) as fs:
        yield fs


@pytest.fixture(scope="module")
def bucket(minio):
    return minio.new_bucket()


@pytest.mark.parametrize("manners", MANNERS)
def test_https_streams_to_s3_past_a_cut(fs, secure, minio, bucket, manners, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/nonexistent")
    file = File(LARGE, cuts=[3_000_000], headers={"Content-Type": "x/y"}, **MANNERS[manners])
    report = fs.copy(secure.serve(file, "/data?signature=1"), f"s3://{bucket}/{manners}")
    assert (report.copied, report.bytes) == (1, len(LARGE))
    assert minio.get(bucket, manners) == LARGE
    assert minio.client.head_object(Bucket=bucket, Key=manners)["ContentType"] == "x/y"


@pytest.mark.parametrize("manners", MANNERS)
def test_a_download_that_keeps_breaking_leaves_the_old_object(fs, secure, minio, bucket, manners):
    minio.put(bucket, "kept", b"old")
    url = secure.serve(File(LARGE, cuts=[100_000] * 200, **MANNERS[manners]))
    with pytest.raises(modfs.TransferError):
        fs.copy(url, f"s3://{bucket}/kept")
    assert minio.get(bucket, "kept") == b"old"


def test_a_file_replaced_under_a_copy_is_not_published_torn(fs, secure, tmp_path):
    url = secure.serve(in_turn(*[File(LARGE)] * 3, File(LARGE[::-1])))
    fs.copy(url, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == LARGE[::-1]


def test_a_url_that_s3_signed_for_get_is_read_and_verified(fs, minio, bucket, tmp_path):
    minio.put(bucket, "a b+é", b"0123456789")
    url = minio.client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "a b+é"})
    with fs.open_random(url) as file:
        assert (file.size, file.read_at(3, 4)) == (10, b"3456")
    assert fs.copy(url, tmp_path / "copy").unverified == 0
    assert (tmp_path / "copy").read_bytes() == b"0123456789"
