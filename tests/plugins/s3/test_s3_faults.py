"""A store that misbehaves, by accident or by design, never gives a wrong result."""

import errno
import io
import random

import pytest

from modfs import SourceChangedError, UnsupportedOperationError
from modfs.plugin import Part, Upload, WriteOptions, marks
from tests.support.fault_proxy import ALWAYS, PASSING_FAULTS, Reply, Vendor, error_reply

PART = 5 * 2**20
SMALL = random.Random(2).randbytes(3000)
LARGE = random.Random(3).randbytes(PART + 1000)


def write(fs, uri, data, **options):
    with fs.open_writable(uri, **options) as file:
        file.write(data)


@pytest.mark.parametrize("fault", ["reset", "500", "503", "lost_reply", "flip_upload"])
def test_a_spoilt_write_is_sent_once_more(fs, root, proxy, minio, bucket, fault):
    proxy.inject(fault)
    fs.write_bytes(f"{root}/a", SMALL)
    assert minio.get(bucket, "a") == SMALL
    assert proxy.operations() == ["PutObject"] * 2


@pytest.mark.parametrize("fault", ["reset", "500", "cut_body", "stall", "stall_body"])
def test_a_spoilt_read_is_sent_once_more(connect, root, proxy, minio, bucket, fault):
    minio.put(bucket, "a", SMALL)
    fs = connect(proxy.options, timeout=1)
    fs.stat(f"{root}/a")
    proxy.inject(fault)
    assert fs.read_bytes(f"{root}/a") == SMALL
    assert proxy.operations() == ["HeadObject", "GetObject", "GetObject"]


def test_the_plugin_itself_never_retries_and_reports_throttling(backend, proxy):
    for fault, throttled in [("500", False), ("503", True)]:
        proxy.reset()
        proxy.inject(fault)
        with pytest.raises(OSError, match="The store") as raised:
            backend.stat("a")
        assert (marks(raised.value).retryable, marks(raised.value).throttled) == (True, throttled)
        assert len(proxy.requests) == 1


def test_an_errors_body_never_lands_in_the_callers_buffer(backend, proxy, minio, bucket):
    minio.put(bucket, "a", SMALL)
    reader, buffer = backend.open_reader("a"), bytearray(10)
    proxy.inject("403")
    with pytest.raises(PermissionError, match="AccessDenied"):
        backend.read_into(reader, 0, memoryview(buffer))
    assert buffer == bytes(10)


@pytest.mark.parametrize("fault", ["error_in_200", "lost_reply"])
def test_a_spoilt_completion_or_copy_still_publishes(fs, root, proxy, minio, bucket, fault):
    proxy.vendor = Vendor(etags="opaque", checksums="ignored")
    proxy.inject(fault, "CompleteMultipartUpload")
    proxy.inject(fault, "CopyObject")
    write(fs, f"{root}/a", LARGE)
    minio.put(bucket, "small", SMALL)
    fs.copy(f"{root}/small", f"{root}/b")
    assert (minio.get(bucket, "a"), minio.get(bucket, "b")) == (LARGE, SMALL)
    assert proxy.faults() == [fault] * 2


def test_a_vanished_upload_is_not_taken_for_a_completed_one(backend, minio, bucket):
    minio.put(bucket, "a", b"same")
    upload = Upload("a", backend.begin_upload("a", WriteOptions()), WriteOptions())
    part = backend.upload_part(upload, Part(1, 0, 4), io.BytesIO(b"same"))
    backend.abort_upload(upload)
    with pytest.raises(OSError, match="upload is gone"):
        backend.complete_upload(upload, [part])


@pytest.mark.parametrize("data", [SMALL, LARGE], ids=["small", "large"])
def test_a_conditional_write_recognises_its_own_first_attempt(fs, root, proxy, minio, bucket, data):
    publishing = "PutObject" if data is SMALL else "CompleteMultipartUpload"
    fs.capabilities(root)  # The trial of conditions is not to meet the faults.
    proxy.inject("lost_reply", publishing)
    write(fs, f"{root}/a", data, exclusive=True)
    proxy.inject("lost_reply", publishing)
    write(fs, f"{root}/a", b"more", append=True)
    assert minio.get(bucket, "a") == data + b"more"
    assert proxy.faults() == ["lost_reply"] * 2


def test_a_rival_with_the_same_bytes_is_not_taken_for_a_first_attempt(
    fs, root, proxy, minio, bucket
):
    fs.capabilities(root)
    proxy.inject(lambda _: minio.put(bucket, "a", SMALL), "PutObject")
    with pytest.raises(FileExistsError):
        write(fs, f"{root}/a", SMALL, exclusive=True)
    version = fs.stat(f"{root}/a").version
    proxy.inject(lambda _: minio.put(bucket, "a", b"rival"), "PutObject")
    with pytest.raises(SourceChangedError):
        write(fs, f"{root}/a", b"mine", if_version=version)
    assert minio.get(bucket, "a") == b"rival"


@pytest.mark.parametrize("version", ["*", '", "*', "", "a\r\nb: c"])
def test_a_made_up_version_matches_nothing(backend, minio, bucket, version):
    minio.put(bucket, "a", b"old")
    with pytest.raises(SourceChangedError):
        backend.write("a", io.BytesIO(b"new"), WriteOptions(size=3, if_version=version))
    assert minio.get(bucket, "a") == b"old"


def test_a_conditional_write_does_not_bring_back_a_removed_object(fs, root, minio, bucket):
    fs.write_bytes(f"{root}/a", b"old")
    file = fs.open_writable(f"{root}/a", if_version=fs.stat(f"{root}/a").version)
    fs.remove(f"{root}/a")
    with pytest.raises(SourceChangedError):
        file.close()
    assert minio.keys(bucket) == []


def test_a_conflict_between_conditional_writes_is_retried(fs, root, proxy, minio, bucket):
    fs.capabilities(root)
    proxy.inject(lambda _: error_reply(409, "ConditionalRequestConflict"), "PutObject")
    write(fs, f"{root}/a", SMALL, exclusive=True)
    assert minio.get(bucket, "a") == SMALL


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, body=b"<html><body>Welcome</body></html>"),
        Reply(200, body=b""),
        Reply(200, body=b"<ListBucketResult/>"),
        Reply(200, body=b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"),
        Reply(404, body=b"<html>Not found</html>"),
        error_reply(200, "InternalError"),
        error_reply(403, "AccessDenied"),
    ],
    ids=["web-page", "empty", "no-end", "no-cursor", "web-404", "error-in-200", "denied"],
)
def test_a_reply_that_is_no_listing_is_an_error_and_not_an_absence(connect, root, proxy, reply):
    proxy.inject(lambda _: reply, "ListObjectsV2", times=ALWAYS)
    with pytest.raises(OSError, match=r"check|try again") as raised:
        connect(proxy.options, retries=0).listdir(root)
    assert not isinstance(raised.value, FileNotFoundError)


def test_a_listing_goes_on_past_an_empty_page_and_fails_with_a_failed_one(fs, root, proxy):
    def empty_page(_):
        more = "<IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken>"
        return Reply(200, body=f"<ListBucketResult>{more}</ListBucketResult>".encode())

    proxy.inject(empty_page)
    proxy.inject("403", times=ALWAYS)
    with pytest.raises(PermissionError):
        fs.listdir(root)
    assert proxy.requests[1].query["continuation-token"] == "2"


def test_a_refused_key_in_a_batch_fails_alone(backend, proxy, minio, bucket):
    for key in ["a&b", "c", "d"]:
        minio.put(bucket, key, b"")
    proxy.inject("refuse_key")
    failures = backend.delete_many(["a&b", "c", "d"])
    assert {key: error.errno for key, error in failures.items()} == {"a&b": errno.EACCES}
    assert minio.keys(bucket) == ["a&b"]
    assert proxy.operations() == ["DeleteObjects"]


def test_the_stores_words_reach_a_message_as_one_harmless_line(backend, proxy):
    words = "first\n\x1b[2Jsecond Credential=key/2026 " + "t0ken" * 40
    proxy.inject(lambda _: error_reply(400, "Odd", words))
    with pytest.raises(OSError, match="Odd: first") as raised:
        backend.delete("a")
    assert str(raised.value).isprintable()
    assert "t0ken" not in str(raised.value)
    assert "key/2026" not in str(raised.value)


def make_tree(folder):
    folder.mkdir()
    files = {"large": LARGE, "empty": b"", **{f"small-{i}": SMALL[i:] for i in range(6)}}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return files


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_tree_survives_random_faults_both_ways(fs, root, proxy, tmp_path):
    files = make_tree(tmp_path / "up")
    proxy.stall_seconds = 0.05
    proxy.randomize(0.4, PASSING_FAULTS, most_in_a_row=2)
    fs.sync(tmp_path / "up", f"{root}/tree")
    fs.sync(f"{root}/tree", tmp_path / "down")
    assert files_in(tmp_path / "down") == files
    assert len(set(proxy.faults())) >= 4


@pytest.mark.parametrize(
    "vendor",
    [
        Vendor(etags="opaque", checksums="refused", multipart_copy=False, batch_delete=False),
        Vendor(etags="false-md5", checksums="ignored"),
    ],
    ids=["refusing", "ignoring"],
)
def test_a_lesser_store_works_and_still_checks_uploads(
    fs, root, proxy, minio, bucket, tmp_path, vendor
):
    files = make_tree(tmp_path / "up")
    proxy.vendor = vendor
    fs.write_bytes(f"{root}/first", b"first")
    proxy.inject("flip_upload", "PutObject")
    proxy.inject("flip_upload", "UploadPart")
    fs.sync(tmp_path / "up", f"{root}/tree")
    assert proxy.faults() == ["flip_upload"] * 2
    write(fs, f"{root}/tree/large", b"more", append=True)
    fs.sync(f"{root}/tree", tmp_path / "down")
    assert files_in(tmp_path / "down") == {**files, "large": LARGE + b"more"}
    fs.rmtree(root)
    assert minio.keys(bucket) == []


def test_a_refusal_of_checksums_is_remembered(fs, root, proxy):
    proxy.vendor = Vendor(checksums="refused")
    for _ in range(2):
        fs.write_bytes(f"{root}/a", SMALL)
        assert fs.read_bytes(f"{root}/a") == SMALL
    assert [seen.status for seen in proxy.requests] == [400, 200, 400, 200, 200, 200]


def test_a_refusal_for_another_reason_does_not_switch_checksums_off(backend, proxy):
    proxy.inject(lambda _: error_reply(400, "InvalidArgument", "Bad class"), times=2)
    with pytest.raises(OSError, match="Bad class"):
        backend.write("a", io.BytesIO(SMALL), WriteOptions(size=len(SMALL)))
    backend.write("a", io.BytesIO(SMALL), WriteOptions(size=len(SMALL)))
    assert "x-amz-checksum-crc32" in proxy.requests[-1].headers


@pytest.mark.parametrize("conditions", ["ignored", "refused"])
def test_a_store_without_conditions_never_pretends(
    connect, fs, root, proxy, minio, bucket, conditions
):
    minio.put(bucket, "a", b"old")
    proxy.vendor = Vendor(conditions=conditions)
    for options in (
        {"exclusive": True},
        {"append": True},
        {"if_version": fs.stat(f"{root}/a").version},
    ):
        with pytest.raises(UnsupportedOperationError, match="conditional_writes"):
            write(fs, f"{root}/a", b"new", **options)
    assert fs.capabilities(root).guarantees["compare_and_swap"].startswith("no")
    configured = connect(proxy.options, conditional_writes=False)
    with pytest.raises(UnsupportedOperationError):
        write(configured, f"{root}/b", b"new", exclusive=True)
    write(configured, f"{root}/a", b" and new", append=True)
    with configured.open_random(f"{root}/a") as file:
        assert file.read_at(2, 100) == b"d and new"
    assert minio.keys(bucket) == ["a"]


def test_a_store_that_ignores_ranges_gives_no_wrong_bytes(backend, proxy, minio, bucket):
    minio.put(bucket, "a", SMALL)
    proxy.vendor = Vendor(ranges=False)
    reader = backend.open_reader("a")
    assert backend.read_at(reader, 0, len(SMALL)) == SMALL
    with pytest.raises(UnsupportedOperationError, match="ignores ranges"):
        backend.read_at(reader, 5, 5)
    with pytest.raises(UnsupportedOperationError, match="ignores ranges"):
        backend.read_into(reader, 5, memoryview(bytearray(5)))
