"""What is particular to each store. Those that cannot run here are modelled by the proxy."""

import errno
import io
import random

import pytest
from botocore.retries import standard

from modfs import SourceChangedError, UnsupportedOperationError
from modfs.plugin import WriteOptions, marks
from modfs_s3 import S3Backend
from modfs_s3.documents import parse_listing
from modfs_s3.errors import Refusal, explain
from tests.support import s3_servers
from tests.support.fault_proxy import ALWAYS, VENDORS, FaultProxy, Reply, error_reply

PART = 5 * 2**20
LARGE = random.Random(5).randbytes(PART + 1000)


@pytest.fixture
def transport():
    return "direct"


@pytest.fixture(scope="module", params=["garage", "seaweedfs", "rclone_s3"])
def other(request):
    with getattr(s3_servers, f"running_{request.param}")() as server:
        server.name = request.param
        yield server


def write(fs, uri, data, **options):
    with fs.open_writable(uri, **options) as file:
        file.write(data)


def test_a_large_file_is_written_appended_to_and_copied(connect, other):
    fs, root = connect(other.options, conditional_writes=False), f"s3://{other.bucket}/large"
    fs.write_bytes(f"{root}/a", LARGE)
    assert fs.read_bytes(f"{root}/a") == LARGE
    write(fs, f"{root}/a", b"more", append=True)
    fs.copy(f"{root}/a", f"{root}/b")
    assert fs.read_bytes(f"{root}/b") == other.get(other.bucket, "large/b") == LARGE + b"more"


def test_conditions_are_claimed_only_where_they_hold(connect, other):
    fs, uri = connect(other.options), f"s3://{other.bucket}/guarded/a"
    holds = other.name == "seaweedfs"
    with fs.open(uri, "wb") as file:
        file.write(b"one")
        file.sync()
        file.write(b"two")
    assert ("conditional_write" in fs.capabilities(uri).features) == holds
    if holds:
        write(fs, uri, b"more", append=True)
    else:
        with pytest.raises(UnsupportedOperationError, match="conditional_writes = false"):
            write(fs, uri, b"more", append=True)
    assert fs.read_bytes(uri) == b"onetwo" + b"more" * holds
    assert [key for key in other.keys(other.bucket) if "guarded/" in key] == ["guarded/a"]


@pytest.mark.parametrize("key", ["odd\\a", "odd//a", "odd/./a", "odd/b/../a", "/odd/a", "odd/a/"])
def test_an_odd_key_stays_exact_or_fails_and_never_reaches_another(other, key):
    other.put(other.bucket, "odd/a", b"precious")
    backend = S3Backend(other.bucket, **other.options)
    with pytest.raises(OSError, match=r"cannot hold a name|No such file"):
        backend.read_file(key)
    backend.delete_many([key])
    refusal = None
    try:
        backend.write(key, io.BytesIO(), WriteOptions(size=0))
    except OSError as error:
        refusal = error.errno
    assert refusal in (None, errno.EINVAL, errno.EEXIST)
    assert other.get(other.bucket, "odd/a") == b"precious"
    assert refusal or key.endswith("/") or key in other.keys(other.bucket)
    assert not [name for name in other.keys(other.bucket) if ".modfs" in name]


def test_another_tools_composite_crc32_is_not_taken_for_damage(connect, other):
    from boto3.s3.transfer import TransferConfig

    parts = TransferConfig(multipart_threshold=PART, multipart_chunksize=PART)
    extra = {"ChecksumAlgorithm": "CRC32"}
    other.client.upload_fileobj(io.BytesIO(LARGE), other.bucket, "theirs", extra, Config=parts)
    assert connect(other.options).read_bytes(f"s3://{other.bucket}/theirs") == LARGE


@pytest.mark.parametrize("name", VENDORS)
def test_a_hosted_store_takes_the_main_job(connect, proxy, root, minio, bucket, tmp_path, name):
    proxy.vendor = vendor = VENDORS[name]
    fs, guards = connect(proxy.options), vendor.conditions in ("honoured", "unquoted")
    (tmp_path / "up").mkdir()
    (tmp_path / "up/small").write_bytes(b"small")
    (tmp_path / "up/large").write_bytes(LARGE)
    fs.sync(tmp_path / "up", f"{root}/tree")
    assert ("conditional_write" in fs.capabilities(root).features) == guards
    appender = fs if guards else connect(proxy.options, conditional_writes=False)
    for key in ("small", "large"):
        write(appender, f"{root}/tree/{key}", b"more", append=True)
    assert list(fs.glob(f"{root}/tree/sm*")) == [f"{root}/tree/small"]
    fs.rename(f"{root}/tree", tmp_path / "down")
    assert (tmp_path / "down/large").read_bytes() == LARGE + b"more"
    assert (tmp_path / "down/small").read_bytes() == b"smallmore"
    assert minio.keys(bucket) == []


def test_conditions_are_tried_once_and_leave_no_version(fs, root, proxy, minio, bucket):
    minio.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    fs.write_bytes(f"{root}/plain", b"")
    assert proxy.operations() == ["PutObject"]
    for key in "ab":
        write(fs, f"{root}/{key}", b"", exclusive=True)
    assert sum(".modfs" in it.key and it.method == "PUT" for it in proxy.requests) == 4
    listing = minio.client.list_object_versions(Bucket=bucket)
    assert [it["Key"] for it in listing["Versions"]] == ["a", "b", "plain"]
    assert "DeleteMarkers" not in listing


def test_a_conflict_at_completion_starts_an_append_again(fs, root, proxy, minio, bucket):
    minio.put(bucket, "a", LARGE)
    conflict = error_reply(409, "ConditionalRequestConflict")
    proxy.inject(lambda _: conflict, "CompleteMultipartUpload", times=2)
    with pytest.raises(SourceChangedError):
        write(fs, f"{root}/a", LARGE, if_version=fs.stat(f"{root}/a").version)
    write(fs, f"{root}/a", b"more", append=True)
    assert proxy.operations().count("CreateMultipartUpload") == 3
    assert minio.get(bucket, "a") == LARGE + b"more"


def test_a_head_that_names_no_region_is_corrected_through_the_bucket(connect, moto):
    def as_aws(seen):
        return Reply(400, {} if seen.key else {"x-amz-bucket-region": "eu-west-1"})

    bucket = moto.new_bucket()
    moto.put(bucket, "a", b"content")
    with FaultProxy(moto) as proxy:
        proxy.inject(
            as_aws, lambda it: "eu-west-1" not in it.headers["authorization"], times=ALWAYS
        )
        assert connect(proxy.options).stat(f"s3://{bucket}/a").size == 7
        assert [(it.key, it.status) for it in proxy.requests] == [("a", 400), ("", 400), ("a", 200)]


def test_stat_needs_no_right_to_decrypt(fs, root, proxy, minio, bucket):
    minio.put(bucket, "a", b"content")
    proxy.inject(
        "403", lambda it: it.method == "GET" or "x-amz-checksum-mode" in it.headers, times=ALWAYS
    )
    assert fs.stat(f"{root}/a").size == 7


def test_whatever_botocore_retries_is_retried():
    throttling = standard.ThrottledRetryableChecker._THROTTLED_ERROR_CODES
    refusals = [Refusal(400, code, "") for code in throttling]
    refusals += [Refusal(403, "RequestRateLimitExceeded", "")]  # Wasabi
    assert all(marks(explain(refusal, "bucket")).throttled for refusal in refusals)
    transient = standard.TransientRetryableChecker
    refusals = [Refusal(400, code, "") for code in transient._TRANSIENT_ERROR_CODES]
    refusals += [Refusal(status, "", "") for status in transient._TRANSIENT_STATUS_CODES]
    refusals += [Refusal(410, "ConnectionClosed", "")]  # Wasabi
    assert all(marks(explain(refusal, "bucket")).retryable for refusal in refusals)


@pytest.mark.parametrize("prefix", ["", "s3:"])
@pytest.mark.parametrize(
    "time",
    [
        "2023-11-14T22:13:20.5Z",
        "2023-11-15T00:13:20+02:00",
        "Tue, 14 Nov 2023 22:13:20 GMT",
        "1700000000",
    ],
)
def test_a_listing_is_read_as_botocore_reads_it(prefix, time):
    body = f"<@Any xmlns:s3='urn:s3'><@Contents><@Key>a</@Key><@Size>1</@Size><@LastModified>{time}"
    body += "</@LastModified></@Contents></@Any>"
    [entry], cursor = parse_listing(body.replace("@", prefix).encode())
    assert (entry[:3], cursor) == (("a", 1, 1700000000 * 10**9), None)


def test_a_reply_without_an_etag_counts_only_if_the_object_is_there(
    connect, proxy, root, minio, bucket
):
    fs = connect(proxy.options, retries=0)
    proxy.inject(lambda _: Reply(200), "PutObject", times=2)
    with pytest.raises(OSError, match="ETag is missing"):
        fs.write_bytes(f"{root}/a", b"content")
    minio.put(bucket, "a", b"content")
    fs.write_bytes(f"{root}/a", b"content")
    minio.put(bucket, "a", b"another")
    proxy.inject(lambda _: Reply(200), "PutObject")
    with pytest.raises(OSError, match="ETag is missing"):
        fs.write_bytes(f"{root}/a", b"content")
