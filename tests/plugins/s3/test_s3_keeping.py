"""What an object keeps when it is changed, and the digests by which a sync knows it."""

import base64
import hashlib
import io
import random

import pytest

from modfs import SourceChangedError
from modfs.plugin import Attributes, Checksum, Origin, Part, Upload, WriteOptions
from modfs.toolkit import checksums
from modfs_s3 import S3Backend
from modfs_s3.bucket import Bucket
from modfs_s3.metadata import entry_from
from tests.support.fault_proxy import ALWAYS, FaultProxy, Reply, Vendor, error_reply

PART = 5 * 2**20
LARGE = random.Random(4).randbytes(PART + 1000)
EVERYONE = "http://acs.amazonaws.com/groups/global/AllUsers"
direct_only = pytest.mark.parametrize("transport", ["direct"])


def put(backend, key, data, **options):
    return backend.write(key, io.BytesIO(data), WriteOptions(size=len(data), **options))


def upload(backend, key, pieces):
    begun, offset, parts = (
        Upload(key, backend.begin_upload(key, WriteOptions()), WriteOptions()),
        0,
        [],
    )
    for number, piece in enumerate(pieces, 1):
        parts.append(
            backend.upload_part(begun, Part(number, offset, len(piece)), io.BytesIO(piece))
        )
        offset += len(piece)
    assert list(backend.confirm_parts(begun, parts)) == parts
    return backend.complete_upload(begun, parts)


def append(fs, uri):
    with fs.open(uri, "ab") as file:
        file.write(b"more")


@pytest.fixture
def front(moto):
    """moto has ACLs, and MinIO has none."""
    with FaultProxy(moto) as proxy:
        yield proxy


@pytest.mark.parametrize("acl", [{"ACL": "public-read"}, {"GrantReadACP": f'uri="{EVERYONE}"'}])
@pytest.mark.parametrize("change", ["append", "append in parts", "mode"])
def test_a_changed_object_keeps_all_that_is_attached(connect, moto, transport, change, acl):
    at = {"Bucket": moto.new_bucket(), "Key": "a"}
    kept = {
        "StorageClass": "STANDARD_IA",
        "ServerSideEncryption": "aws:kms",
        "SSEKMSKeyId": "made-up",
        "CacheControl": "no-cache",
        "ContentType": "text/x-mine",
    }
    data = LARGE if "parts" in change else b"old"
    moto.client.put_object(
        **at, **kept, **acl, Body=data, Tagging="a%20b=c%2Bd", Metadata={"x": "y"}
    )
    grants = moto.client.get_object_acl(**at)["Grants"]
    if change == "mode":
        backend = S3Backend(at["Bucket"], **moto.options, transport=transport, acl="private")
        options = WriteOptions(attributes=Attributes(mode=0o600), amends=True)
        backend.copy(Origin(at["Bucket"], backend.stat("a")), "a", options)
        assert backend.stat("a").attributes.mode == 0o600
    else:
        append(connect(moto.options, storage_class="GLACIER"), f"s3://{at['Bucket']}/a")
        assert moto.get(at["Bucket"], "a") == data + b"more"
    head = moto.client.head_object(**at)
    assert {name: head[name] for name in kept} == kept
    assert head["Metadata"]["x"] == "y"
    assert moto.client.get_object_acl(**at)["Grants"] == grants
    assert moto.client.get_object_tagging(**at)["TagSet"] == [{"Key": "a b", "Value": "c+d"}]


@direct_only
@pytest.mark.parametrize(
    ("asking", "what"), [("GetObjectAcl", "ACL"), ("GetObjectTagging", "tags")]
)
def test_an_append_that_could_drop_something_unseen_is_refused(connect, front, moto, asking, what):
    bucket = moto.new_bucket()
    moto.put(bucket, "a", b"old")
    front.inject("403", asking, times=ALWAYS)
    with pytest.raises(PermissionError, match=f"could drop its {what}.*allow s3:{asking}"):
        append(connect(front.options), f"s3://{bucket}/a")
    assert moto.get(bucket, "a") == b"old"
    assert moto.unfinished_uploads(bucket) == []


@pytest.mark.parametrize("sign", ["ownership", "refused ACL", "option"])
def test_an_unreadable_acl_that_cannot_differ_stops_no_append(connect, front, moto, sign):
    bucket = moto.new_bucket()
    moto.put(bucket, "a", b"old")
    front.inject("403", "GetObjectAcl", times=ALWAYS)
    if sign == "ownership":
        rules = {"Rules": [{"ObjectOwnership": "BucketOwnerEnforced"}]}
        moto.client.put_bucket_ownership_controls(Bucket=bucket, OwnershipControls=rules)
    elif sign == "refused ACL":
        refusal = error_reply(400, "AccessControlListNotSupported")
        front.inject(lambda _: refusal, lambda seen: "x-amz-acl" in seen.headers, times=ALWAYS)
    append(connect(front.options, acl="private" if sign == "option" else None), f"s3://{bucket}/a")
    assert moto.get(bucket, "a") == b"oldmore"


@direct_only
def test_an_append_on_minio_asks_for_tags_only_if_there_are_any(fs, root, proxy, minio, bucket):
    minio.put(bucket, "plain", b"old")
    minio.put(bucket, "tagged", b"old", Tagging="a=b")
    append(fs, f"{root}/plain")
    assert not {"GetObjectAcl", "GetObjectTagging"} & set(proxy.operations())
    append(fs, f"{root}/tagged")
    assert minio.client.get_object_tagging(Bucket=bucket, Key="tagged")["TagSet"]


@direct_only
@pytest.mark.parametrize("old", [b"old bytes", LARGE], ids=["whole", "tail"])
def test_an_append_never_stores_old_bytes_that_arrived_damaged(fs, root, proxy, minio, bucket, old):
    fs.write_bytes(f"{root}/a", old)
    proxy.inject("flip_download")
    append(fs, f"{root}/a")
    assert proxy.faults() == ["flip_download"]
    assert minio.get(bucket, "a") == old + b"more"

    proxy.inject("flip_download", times=ALWAYS)
    with pytest.raises(OSError, match="do not match"):
        append(fs, f"{root}/a")
    assert minio.get(bucket, "a") == old + b"more"
    assert minio.unfinished_uploads(bucket, "a") == []


def test_a_marker_keeps_its_mode(backend):
    put(backend, "private/", b"", attributes=Attributes(mode=0o700))
    assert backend.stat("private/").attributes.mode == 0o700


@direct_only
@pytest.mark.parametrize("conditions", ["honoured", "unquoted", "refused"])
def test_only_the_named_version_is_deleted(backend, proxy, minio, bucket, conditions):
    proxy.vendor = Vendor(conditions=conditions)
    old, new = put(backend, "a", b"old"), put(backend, "a", b"new")
    with pytest.raises(SourceChangedError):
        backend.delete_version("a", old.version)
    assert minio.keys(bucket) == ["a"]
    backend.delete_version("a", new.version)
    assert minio.keys(bucket) == []


def test_an_object_replaced_after_the_last_look_is_not_deleted(front, moto):
    bucket = moto.new_bucket()
    backend = S3Backend(bucket, **front.options)
    old = put(backend, "a", b"old")
    front.inject(lambda _: moto.put(bucket, "a", b"new"), "DeleteObject")
    with pytest.raises(SourceChangedError):
        backend.delete_version("a", old.version)
    assert moto.get(bucket, "a") == b"new"


@pytest.fixture(params=["bucket's KMS", "unannounced"])
def opaque(request, secure_minio, proxy, bucket):
    """A bucket and options for it, where no option says that ETags are not MD5s."""
    if request.param == "unannounced":
        proxy.vendor = Vendor(name="other", etags="false-md5")
        return bucket, proxy.options
    bucket = secure_minio.new_bucket()
    default = {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": "test-key"}
    rules = {"Rules": [{"ApplyServerSideEncryptionByDefault": default}]}
    secure_minio.client.put_bucket_encryption(
        Bucket=bucket, ServerSideEncryptionConfiguration=rules
    )
    return bucket, secure_minio.options


def test_where_etags_are_no_md5s_a_first_write_of_any_kind_stores_a_digest(opaque):
    def fresh():
        return S3Backend(opaque[0], **opaque[1])

    md5 = Checksum("md5", hashlib.md5(b"content").hexdigest(), False)
    backend = fresh()
    put(backend, "first", b"content")
    put(backend, "second", b"content")
    fresh().write_files([(name, b"content", WriteOptions(size=7)) for name in ("one", "two")])
    options = WriteOptions(attributes=Attributes(mode=0o600), amends=True)
    [listed] = backend.list_page("first", True, None, 1).entries
    fresh().copy(Origin(opaque[0], listed), "first", options)
    for key in ("first", "second", "one", "two"):
        assert md5 in backend.stat(key).checksums
    upload(fresh(), "large", [LARGE[:PART], LARGE[PART:]])
    expected = checksums.PartsHash("sha256-parts", [PART, 1000])
    expected.update(LARGE)
    assert Checksum("sha256-parts", expected.hexdigest()) in backend.stat("large").checksums


@direct_only
def test_a_sync_with_no_journal_moves_no_bytes_where_etags_are_no_md5s(
    connect, opaque, tmp_path, monkeypatch
):
    (tmp_path / "up").mkdir()
    (tmp_path / "up/small").write_bytes(b"small")
    (tmp_path / "up/large").write_bytes(LARGE)
    root, sent, send = f"s3://{opaque[0]}", [], Bucket.send
    routes = [(tmp_path / "up", f"{root}/one"), (f"{root}/one", f"{root}/two")]
    for route in routes:
        connect(opaque[1]).sync(*route)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "fresh"))
    monkeypatch.setattr(
        Bucket, "send", lambda it, request: sent.append(request) or send(it, request)
    )
    for route in routes:
        assert connect(opaque[1]).sync(*route).skipped == 2
    assert {request.operation for request in sent} == {"HeadObject", "ListObjectsV2"}


@direct_only
def test_a_copy_that_cannot_keep_a_checksum_of_parts_stores_it(connect, secure_minio):
    bucket = secure_minio.new_bucket()
    plain = connect(secure_minio.options)
    sealing = connect(secure_minio.options, sse_kms_key_id="test-key")
    plain.write_bytes(f"s3://{bucket}/a", LARGE)
    digest = plain.stat(f"s3://{bucket}/a").checksums[-1]
    sealing.copy(f"s3://{bucket}/a", f"s3://{bucket}/sealed")
    plain.copy(f"s3://{bucket}/sealed", f"s3://{bucket}/back")
    for key in ("sealed", "back"):
        assert digest in plain.stat(f"s3://{bucket}/{key}").checksums
        assert plain.read_bytes(f"s3://{bucket}/{key}") == LARGE
    append(plain, f"s3://{bucket}/back")
    assert digest not in plain.stat(f"s3://{bucket}/back").checksums


def test_a_copy_into_an_encrypting_bucket_keeps_its_origins_md5(secure_minio):
    plain, sealed = secure_minio.new_bucket(), secure_minio.new_bucket()
    rules = [
        {
            "ApplyServerSideEncryptionByDefault": {
                "SSEAlgorithm": "aws:kms",
                "KMSMasterKeyID": "test-key",
            }
        }
    ]
    secure_minio.client.put_bucket_encryption(
        Bucket=sealed, ServerSideEncryptionConfiguration={"Rules": rules}
    )
    secure_minio.put(plain, "a", b"content", Metadata={"x": "y"})
    [listed] = S3Backend(plain, **secure_minio.options).list_page("", True, None, 1).entries
    backend = S3Backend(sealed, **secure_minio.options)
    backend.copy(Origin(plain, listed), "a", WriteOptions())
    assert listed.checksums[0] in backend.stat("a").checksums
    assert backend.stat("a").attributes.metadata == (("x", "y"),)


@direct_only
@pytest.mark.parametrize(
    ("extra", "requests"), [([0, 0, 0, 0], 2), ([0, 7, 0, 0], 4), ([1, 0, 2], 3), ([0], 1)]
)
def test_the_store_tells_the_sizes_of_parts(backend, proxy, extra, requests):
    sizes = [*(PART + more for more in extra), 9]
    upload(backend, "a", [bytes(size) for size in sizes])
    entry = backend.stat("a")
    proxy.reset()
    assert backend.part_sizes(entry) == sizes
    assert len(proxy.requests) == requests
    whole = Reply(200, {"etag": entry.version, "content-length": entry.size})
    for reply in (whole, error_reply(501, "NotImplemented")):
        proxy.heal()
        proxy.inject(lambda _, reply=reply: reply, times=ALWAYS)
        assert backend.part_sizes(entry) is None


@pytest.mark.parametrize(
    ("algorithm", "ending", "more", "expected"),
    [
        ("crc32c", "", {"x-amz-checksum-type": "FULL_OBJECT"}, ("crc32c", "", True)),
        ("crc64nvme", "", {}, ("crc64nvme", "", True)),
        ("crc32", "-2", {}, ("crc32-parts", "-2", True)),
        ("crc32", "", {"x-amz-checksum-type": "COMPOSITE"}, ("crc32-parts", "-2", True)),
        ("sha256", "", {}, ("sha256-parts", "-2", True)),
        ("crc32", "", {}, ("crc32-parts", "-2", False)),
        ("crc32", "", {"x-amz-meta-modfs-write-id": "1"}, ("crc32", "", False)),
    ],
)
def test_a_checksum_of_parts_is_never_taken_for_the_wholes(algorithm, ending, more, expected):
    digest = checksums.new_hash(algorithm).hexdigest()
    text = base64.b64encode(bytes.fromhex(digest)).decode() + ending
    headers = {"etag": '"opaque-2"', f"x-amz-checksum-{algorithm}": text, **more}
    name, count, certain = expected
    assert entry_from("a", headers, 1).checksums == (Checksum(name, digest + count, certain),)
