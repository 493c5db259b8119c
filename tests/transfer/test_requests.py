"""What transfers cost on S3, in requests and bytes."""

import shutil
from collections import Counter

import pytest

from modfs.transfer.work import parts
from tests.support.fault_proxy import ALWAYS, Vendor
from tests.transfer.world import MIB, counts, noise

FILES = {f"{number % 4}/{number}": noise(100, number) for number in range(20)}


@pytest.fixture
def cost(proxy):
    def measure(action, *arguments, **options):
        proxy.reset()
        action(*arguments, **options)
        return dict(Counter(proxy.operations()))

    return measure


def test_a_small_file_is_one_request_and_an_unchanged_tree_its_listing(world, cost):
    source, store, back = world.tree("disk", FILES), world.tree("proxied"), world.tree("disk")
    assert cost(world.sync, source, store) == {"ListObjectsV2": 1, "HeadObject": 2, "PutObject": 20}
    assert cost(world.sync, store, back) == {"ListObjectsV2": 1, "GetObject": 20}
    for ours, theirs in [(source, store), (store, back), (back, store), (store, source)]:
        assert cost(world.sync, ours, theirs, delete=True) == {"ListObjectsV2": 1}


def test_without_the_journal_equal_files_are_not_sent_again(world, cost, cache):
    source, store = world.tree("disk", {**FILES, "big": noise(11 * MIB)}), world.tree("proxied")
    world.sync(source, store)
    shutil.rmtree(cache)
    # Only the object itself tells its mode and time, and the sizes of its first and last part.
    assert cost(world.sync, source, store) == {"ListObjectsV2": 1, "HeadObject": 23}
    assert cost(world.sync, source, store) == {"ListObjectsV2": 1}


def test_an_edit_of_the_same_size_is_a_look_and_a_write(world, cost):
    source, store = world.tree("disk", FILES), world.tree("proxied")
    world.sync(source, store)
    source.fill({"0/0": bytes(100)})
    # A listing's ETag may be no MD5, and a file that was only touched must not be sent again.
    assert cost(world.sync, source, store) == {"ListObjectsV2": 1, "HeadObject": 1, "PutObject": 1}


def test_deletions_go_in_one_batch(world, cost):
    source, store = world.tree("disk", FILES), world.tree("proxied")
    world.sync(source, store)
    shutil.rmtree(source / "1")
    assert cost(world.sync, source, store, delete=True) == {"ListObjectsV2": 1, "DeleteObjects": 1}


@pytest.mark.parametrize(
    ("server", "looks"),
    [("Other", {"HeadObject": 1}), ("MinIO", {"HeadObject": 3, "ListObjectsV2": 1})],
)
def test_a_copy_lists_its_target_only_if_the_store_hides_files(world, cost, proxy, server, looks):
    proxy.vendor = Vendor(name=server)
    source, store = world.tree("disk", FILES), world.tree("proxied")
    assert cost(world.copy, source, store, recursive=True) == {**looks, "PutObject": 20}
    assert cost(world.copy, source / "0/0", store + "/") == {"PutObject": 1}


def test_a_large_file_crosses_the_network_once(world, cost, proxy):
    size = 11 * MIB
    source, store = world.tree("disk", {"big": noise(size)}), world.tree("proxied")
    assert cost(world.copy, source / "big", store + "/") == {
        "HeadObject": 1,  # Once for each bucket, to learn what server this is.
        "CreateMultipartUpload": 1,
        "UploadPart": 4,  # One byte, once for each bucket, shows whether its ETags are MD5s.
        "CompleteMultipartUpload": 1,
    }
    assert size < proxy.uploaded < size + 2000
    assert cost(world.copy, store / "big", source / "back") == {"HeadObject": 2, "GetObject": 2}
    assert proxy.downloaded == size


@pytest.mark.parametrize("copies", ["parts", "only the whole", "nothing"])
def test_a_copy_inside_one_store_keeps_metadata_at_every_size(
    world, minio, proxy, monkeypatch, copies
):
    monkeypatch.setattr(parts, "LARGEST_STORE_COPY", 6 * MIB)
    monkeypatch.setattr(parts, "STORE_COPY_PART", 5 * MIB)
    proxy.vendor = Vendor(multipart_copy=copies == "parts")
    if copies == "nothing":
        proxy.inject("403", "CopyObject", times=ALWAYS)
    files = {"small": b"1", "big": noise(11 * MIB)}
    source, target = world.tree("proxied"), world.tree("proxied")
    for name, data in files.items():
        details = {"ContentType": "text/x-mine", "Metadata": {"owner": "me"}}
        minio.put(*(source / name).bucket_and_key, data, **details)
    assert counts(world.sync(source, target)) == (2, 0, 0, 0)
    assert ("GetObject" in proxy.operations()) == (copies == "nothing")
    assert proxy.operations().count("CompleteMultipartUpload") == (copies != "only the whole")
    assert target.files() == files
    for name in files:
        bucket, key = (target / name).bucket_and_key
        head = minio.client.head_object(Bucket=bucket, Key=key)
        owner = {name.lower(): value for name, value in head["Metadata"].items()}["owner"]
        assert (head["ContentType"], owner) == ("text/x-mine", "me")
        assert not minio.unfinished_uploads(bucket, key)


def test_two_endpoints_stream_with_nothing_on_the_local_disk(world, proxy, monkeypatch):
    files = {"small": b"1", "big": noise(11 * MIB)}
    source, target = world.tree("s3", files), world.tree("proxied")
    calls = world.watch()
    monkeypatch.setattr("tempfile.tempdir", "/nonexistent")
    assert world.sync(source, target).unverified == 0
    assert not calls.names("file")
    assert not {"CopyObject", "UploadPartCopy"} & set(proxy.operations())
    assert target.files() == files
