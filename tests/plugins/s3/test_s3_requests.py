"""What each call sends, and what it leaves on the object."""

import errno
import hashlib
import io
import os
import random
import subprocess
import zlib

import pytest

from modfs import SourceChangedError
from modfs.plugin import (
    Attributes,
    Checksum,
    DeclinedError,
    Origin,
    Part,
    Upload,
    WriteOptions,
    marks,
)
from modfs_s3 import S3Backend
from tests.support.fault_proxy import Reply
from tests.support.programs import require

PART = 5 * 2**20
LARGE = random.Random(1).randbytes(PART + 1000)
AWKWARD_KEYS = ["a//b", "../up", "./here", "/lead", "a b+c%20d", "q?versionId=1#x", "é\x01&<", " "]


def put(backend, key, data, **options):
    return backend.write(key, io.BytesIO(data), WriteOptions(size=len(data), **options))


def crc32(data):
    return Checksum("crc32", f"{zlib.crc32(data):08x}")


def test_small_calls_are_one_request_each_on_one_connection(fs, root, proxy):
    fs.write_bytes(f"{root}/a", b"content")
    assert fs.stat(f"{root}/a").size == 7
    assert fs.read_bytes(f"{root}/a") == b"content"
    assert fs.listdir(root) == ["a"]
    fs.write_bytes(f"{root}/a", b"")
    assert proxy.operations() == [
        "PutObject",
        "HeadObject",
        "GetObject",
        "ListObjectsV2",
        "PutObject",
    ]
    assert len({request.connection for request in proxy.requests}) == 1


def test_a_connection_serves_every_kind_of_request_after_every_other(backend, minio, bucket):
    streamed = LARGE[: 2**20 + 1]
    options = WriteOptions(size=len(streamed))
    kinds = [
        lambda: put(backend, "small", b"small").size == 5,
        lambda: put(backend, "empty", b"").size == 0,
        lambda: backend.write("stream", io.BufferedReader(io.BytesIO(streamed)), options),
        lambda: backend.read_file("small")[1] == b"small",
        lambda: backend.stat("small").size == 5,
        lambda: backend.delete("absent") is None,
        lambda: backend.delete_many(["absent"]) == {},
    ]
    for first in kinds:
        for second in kinds:
            assert first()
            assert second()
    assert minio.get(bucket, "stream") == streamed
    assert minio.get(bucket, "empty") == b""


def test_a_write_a_listing_a_stat_and_a_read_give_one_version(backend):
    written = put(backend, "a", b"content")
    [listed] = backend.list_page("", True, None, 10).entries
    stated, (read, _) = backend.stat("a"), backend.read_file("a")
    assert written.version == listed.version == stated.version == read.version
    assert listed.mtime_ns == stated.mtime_ns == read.mtime_ns
    etag = Checksum("md5", hashlib.md5(b"content").hexdigest(), certain=False)
    assert listed.checksums == (etag,)
    assert stated.checksums == read.checksums == (crc32(b"content"), etag)


def test_an_md5_is_sent_only_until_the_store_confirms_a_crc32(backend, proxy):
    put(backend, "a", b"one")
    put(backend, "b", b"two")
    assert ["content-md5" in request.headers for request in proxy.requests] == [True, False]
    assert all("x-amz-checksum-crc32" in request.headers for request in proxy.requests)


def test_the_store_rejects_bytes_that_do_not_match_their_crc32(backend, minio, bucket):
    with pytest.raises(OSError, match="other bytes") as raised:
        put(backend, "a", b"content", crc32=1)
    assert marks(raised.value).retryable
    assert minio.keys(bucket) == []


def test_awkward_keys_stay_exact(moto, transport):
    bucket = moto.new_bucket()
    backend = S3Backend(bucket, **moto.options, transport=transport)
    for key in AWKWARD_KEYS:
        written = put(backend, key, key.encode())
        backend.copy(Origin(bucket, written), f"{key}.copy", WriteOptions())
    stored = sorted([*AWKWARD_KEYS, *(f"{key}.copy" for key in AWKWARD_KEYS)])
    assert sorted(entry.path for entry in backend.list_page("", True, None, 99).entries) == stored
    for key in AWKWARD_KEYS:
        assert backend.read_file(key)[1] == backend.read_file(f"{key}.copy")[1] == key.encode()
    assert backend.delete_many(stored) == {}
    assert moto.keys(bucket) == []


def test_a_leading_slash_never_reaches_minios_key_without_it(backend, minio, bucket):
    entry = put(backend, "a", b"precious")
    for attempt in [
        lambda: put(backend, "/a", b"other"),
        lambda: backend.delete("/a"),
        lambda: backend.stat("/a"),
        lambda: backend.list_page("/", True, None, 10),
        lambda: backend.copy(Origin(bucket, entry._replace(path="/a")), "b", WriteOptions()),
    ]:
        with pytest.raises(OSError, match="starts with /"):
            attempt()
    assert list(backend.delete_many(["/a"])) == ["/a"]
    assert minio.get(bucket, "a") == b"precious"


@pytest.mark.parametrize(
    ("key", "code"),
    [("", errno.EISDIR), ("é" * 513, errno.ENAMETOOLONG), ("\udcff", errno.EILSEQ)],
    ids=["empty", "long", "not-utf8"],
)
def test_a_key_that_s3_cannot_hold_is_refused_unsent(backend, proxy, key, code):
    with pytest.raises(OSError, match=rf"Errno {code}\]"):
        put(backend, key, b"")
    assert backend.delete_many([key])[key].errno == code
    assert proxy.requests == []


def test_pages_follow_each_other_and_show_markers(backend):
    keys = ["d/", "d/a b", "d/c+", "d/e/f", "d/g/"]
    for key in keys:
        put(backend, key, b"")
    seen, cursor = [], None
    while not seen or cursor:
        entries, cursor = backend.list_page("d/", False, cursor, 2)
        seen += [(entry.path, entry.is_dir) for entry in entries]
    assert sorted(seen) == [(key.removesuffix("f"), not key.endswith(("b", "+"))) for key in keys]


@pytest.mark.parametrize("change", [b"other bytes", b"x", None])
def test_a_reader_notices_a_replaced_or_removed_object(backend, minio, bucket, change):
    put(backend, "a", b"first bytes")
    reader, buffer = backend.open_reader("a"), bytearray(5)
    assert backend.read_into(reader, 6, memoryview(buffer)) == 5
    assert buffer == backend.read_at(reader, 6, 5) == b"bytes"
    if change:
        minio.put(bucket, "a", change)
    else:
        backend.delete("a")
    with pytest.raises(SourceChangedError):
        backend.read_at(reader, 6, 5)
    with pytest.raises(SourceChangedError):
        backend.read_into(reader, 6, memoryview(buffer))


def test_a_gzip_encoded_object_comes_back_as_stored(fs, root, minio, bucket):
    stored = zlib.compress(b"text" * 100, wbits=31)
    minio.put(bucket, "a", stored, ContentEncoding="gzip")
    assert fs.read_bytes(f"{root}/a") == stored


@pytest.mark.parametrize("size", [10, 2 * 2**20])
def test_a_source_that_fails_or_ends_early_changes_nothing(backend, minio, bucket, size):
    class Source(io.BytesIO):
        passes_left = 1 if size > 2**20 else 0

        def read(self, limit):
            if not self.passes_left and self.tell() + limit >= size:
                raise ZeroDivisionError
            data = super().read(limit)
            self.passes_left -= self.tell() == size
            return data

    put(backend, "a", b"old")
    with pytest.raises(ZeroDivisionError):
        backend.write("a", Source(LARGE[:size]), WriteOptions(size=size))
    with pytest.raises(OSError, match="ended before"):
        backend.write("a", io.BufferedReader(io.BytesIO(b"short")), WriteOptions(size=size))
    assert minio.get(bucket, "a") == b"old"


@pytest.mark.parametrize(
    ("mtime_ns", "text"),
    [(1700000000123456789, "1700000000.123456789"), (0, "0.000000000"), (-5, "-0.000000005")],
)
def test_attributes_are_stored_in_the_documented_headers(backend, minio, bucket, mtime_ns, text):
    headers = (("cache-control", "no-cache"), ("content-type", "text/x-mine"))
    attributes = Attributes(mtime_ns, 0o755, headers, (("empty", ""), ("owner", "a  b")))
    put(backend, "first", b"")  # It shows that ETags are MD5s, so no digest needs storing.
    put(backend, "a.txt", b"content", attributes=attributes)
    assert backend.stat("a.txt").attributes == attributes
    stored = minio.client.head_object(Bucket=bucket, Key="a.txt")["Metadata"]
    assert stored == {"mtime": text, "mode": "100755", "empty": "", "owner": "a  b"}


def test_metadata_cannot_add_headers_of_its_own(backend, proxy):
    hostile = Attributes(
        headers=(("x-amz-acl", "public-read"),), metadata=(("a", "é\r\nx-amz-acl: public-read"),)
    )
    put(backend, "a", b"", attributes=hostile)
    assert "x-amz-acl" not in proxy.requests[0].headers
    with pytest.raises(OSError, match="cannot hold metadata"):
        put(backend, "a", b"", attributes=Attributes(metadata=(("a: b\r\nc", ""),)))


def test_the_content_type_follows_the_name(fs, root, minio, bucket):
    other = "application/octet-stream"
    types = {
        "a.HTML": "text/html",
        "a.json": "application/json",
        "a.tgz": other,
        "x.css/html": other,
    }
    for key, kind in types.items():
        fs.write_bytes(f"{root}/{key}", b"")
        assert minio.client.head_object(Bucket=bucket, Key=key)["ContentType"] == kind


def test_rclones_time_and_checksum_are_read_and_do_not_outlive_an_append(
    backend, fs, root, bucket, minio, tmp_path
):
    (tmp_path / "a").write_bytes(LARGE)
    (tmp_path / "a").chmod(0o750)
    os.utime(tmp_path / "a", ns=(0, 1700000000123456789))
    remote = f":s3,provider=Minio,env_auth,endpoint='{minio.endpoint}':{bucket}"
    command = [require("rclone"), "copy", "--config", "", "-M", "--s3-upload-cutoff", "5M"]
    subprocess.run([*command, tmp_path / "a", remote], env=os.environ | minio.env, check=True)
    entry = backend.stat("a")
    assert entry.attributes[:2] == (1700000000123456789, 0o750)
    assert Checksum("md5", hashlib.md5(LARGE).hexdigest(), False) in entry.checksums
    assert not {"mtime", "mode", "md5chksum"} & dict(entry.attributes.metadata).keys()
    with fs.open(f"{root}/a", "ab") as file:
        file.write(b"more")
    assert minio.get(bucket, "a") == LARGE + b"more"
    assert [checksum.algorithm for checksum in backend.stat("a").checksums] == ["md5-parts"]


def test_an_append_copies_whole_parts_on_the_server(fs, root, proxy, minio, bucket):
    minio.put(bucket, "a", LARGE)
    with fs.open(f"{root}/a", "ab") as file:
        file.write(b"more")
    assert minio.get(bucket, "a") == LARGE + b"more"
    assert [seen.uploaded for seen in proxy.requests if seen.operation == "UploadPart"] == [1004]


def test_a_copy_keeps_or_replaces_attributes_and_is_pinned(backend, minio, bucket, proxy):
    other = minio.new_bucket()
    minio.put(other, "a", b"content", ContentType="text/x-mine", Metadata={"owner": "me"})
    origin = Origin(other, S3Backend(other, **minio.options).stat("a"))
    backend.copy(origin, "kept", WriteOptions())
    backend.copy(origin, "new.txt", WriteOptions(attributes=Attributes(mode=0o600)))
    assert proxy.operations() == ["CopyObject"] * 2
    assert backend.stat("kept").attributes == origin.entry.attributes
    replaced = Attributes(None, 0o600, (("content-type", "text/plain"),))
    assert backend.stat("new.txt").attributes == replaced
    minio.put(other, "a", b"changed")
    with pytest.raises(SourceChangedError):
        backend.copy(origin, "late", WriteOptions())


def test_a_copy_that_one_request_cannot_do_safely_is_declined(backend, bucket, proxy):
    origin = Origin(bucket, put(backend, "a", b"content"))
    with pytest.raises(DeclinedError):
        backend.copy(origin, "b", WriteOptions(exclusive=True))
    with pytest.raises(DeclinedError):
        backend.copy(Origin(bucket, origin.entry._replace(size=6 * 2**30)), "b", WriteOptions())
    proxy.inject("403", "CopyObject")
    with pytest.raises(DeclinedError):
        backend.copy(origin, "b", WriteOptions())
    assert proxy.operations() == ["PutObject", "CopyObject"]


def test_another_process_continues_an_upload_from_its_intact_parts(backend, minio, bucket):
    upload = Upload("a", backend.begin_upload("a", WriteOptions()), WriteOptions())
    first = backend.upload_part(upload, Part(1, 0, PART), io.BufferedReader(io.BytesIO(LARGE)))
    overwritten = backend.upload_part(upload, Part(2, PART, 1000), io.BytesIO(bytes(1000)))
    successor = S3Backend(bucket, **minio.options)
    second = successor.upload_part(upload, Part(2, PART, 1000), io.BytesIO(LARGE[PART:]))
    never_sent = Part(3, len(LARGE), 1, 0, "0" * 32)
    assert list(backend.confirm_parts(upload, [first, overwritten, never_sent])) == [first]
    upload = upload._replace(options=WriteOptions(crc32=zlib.crc32(LARGE)))
    entry = successor.complete_upload(upload, [first, second])
    assert minio.get(bucket, "a") == LARGE
    assert backend.stat("a").version == entry.version
    assert crc32(LARGE) in backend.stat("a").checksums
    with pytest.raises(FileNotFoundError):
        backend.confirm_parts(upload, [first])
    backend.abort_upload(upload)


def test_parts_are_confirmed_across_pages(backend, proxy):
    def page(seen):
        number = int(seen.query["part-number-marker"]) + 1
        body = (
            f"<ListPartsResult><IsTruncated>{str(number < 3).lower()}</IsTruncated>"
            f"<NextPartNumberMarker>{number}</NextPartNumberMarker><Part><Size>1</Size>"
            f"<PartNumber>{number}</PartNumber><ETag>e{number}</ETag></Part></ListPartsResult>"
        )
        return Reply(200, body=body.encode())

    upload = Upload("a", backend.begin_upload("a", WriteOptions()), WriteOptions())
    proxy.inject(page, "ListParts", times=3)
    parts = [Part(number, number - 1, 1, token=f"e{number}") for number in (1, 2, 3, 4)]
    assert list(backend.confirm_parts(upload, parts)) == parts[:3]


def test_options_reach_every_request_that_needs_them(connect, proxy, root):
    fs = connect(
        proxy.options, requester_pays=True, storage_class="reduced_redundancy", acl="private"
    )
    fs.write_bytes(f"{root}/small", b"content")
    with fs.open(f"{root}/large", "wb") as file:
        file.write(LARGE)
    fs.copy(f"{root}/small", f"{root}/copy")
    fs.read_bytes(f"{root}/copy")
    fs.rmtree(root)
    creating = {"PutObject", "CreateMultipartUpload", "CopyObject"}
    assert creating | {"DeleteObjects", "UploadPart"} <= set(proxy.operations())
    for seen in proxy.requests:
        assert seen.headers["x-amz-request-payer"] == "requester"
        chosen = (seen.headers.get("x-amz-storage-class"), seen.headers.get("x-amz-acl"))
        assert chosen == (
            ("REDUCED_REDUNDANCY", "private") if seen.operation in creating else (None, None)
        )


@pytest.mark.parametrize(
    ("options", "header", "value"),
    [
        ({"server_side_encryption": "AES256"}, "ServerSideEncryption", "AES256"),
        ({"sse_kms_key_id": "test-key"}, "ServerSideEncryption", "aws:kms"),
        ({"sse_customer_key": "B" * 42 + "A="}, "SSECustomerAlgorithm", "AES256"),
    ],
    ids=["s3", "kms", "customer"],
)
def test_encrypted_objects_are_written_appended_copied_and_verified(
    connect, secure_minio, tmp_path, options, header, value
):
    bucket = secure_minio.new_bucket()
    fs = connect(secure_minio.options, **options)
    fs.write_bytes(f"s3://{bucket}/a", LARGE)
    with fs.open(f"s3://{bucket}/a", "ab") as file:
        file.write(b"more")
    fs.copy(f"s3://{bucket}/a", f"s3://{bucket}/b")
    fs.copy(f"s3://{bucket}/b", tmp_path / "b")
    assert (tmp_path / "b").read_bytes() == LARGE + b"more"
    key = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": b"\x04\x10\x41" * 10 + b"\x04\x10"}
    own_key = key if "sse_customer_key" in options else {}
    assert secure_minio.client.head_object(Bucket=bucket, Key="b", **own_key)[header] == value
