"""Damage on the way is retried or reported, and never published."""

import io

import pytest
from boto3.s3.transfer import TransferConfig

import modfs
from modfs import transfer
from modfs.plugin import Checksum, hookimpl
from tests.support.fault_proxy import ALWAYS, Vendor
from tests.transfer.world import MIB, counts, noise

pytestmark = pytest.mark.usefixtures("short_pauses")
SMALL, LARGE = noise(5000), noise(11 * MIB)


def stored(world, minio, how, data):
    """Put `f` behind the proxy: with a CRC32, a plain ETag, or an ETag of parts of some size."""
    tree = world.tree("proxied")
    if how == "crc32":
        return tree.fill({"f": data})
    bucket, key = (tree / "f").bucket_and_key
    if how == "md5":
        minio.put(bucket, key, data)
    else:
        config = TransferConfig(multipart_threshold=how, multipart_chunksize=how)
        minio.client.upload_fileobj(io.BytesIO(data), bucket, key, Config=config)
    return tree


WAYS = [("crc32", SMALL), ("md5", SMALL), ("crc32", LARGE), ("md5", LARGE), (5 * MIB, LARGE)]
WAY_NAMES = [f"{how}-{len(data)}" for how, data in WAYS]


@pytest.mark.parametrize("there", ["disk", "mem", "s3"])
@pytest.mark.parametrize(("how", "data"), WAYS, ids=WAY_NAMES)
def test_a_flipped_byte_in_a_download_is_read_again(world, minio, proxy, how, data, there):
    source, target = stored(world, minio, how, data), world.tree(there)
    proxy.inject("flip_download")
    assert world.sync(source, target).unverified == 0
    assert proxy.faults() == ["flip_download"]
    assert target.files() == {"f": data}


@pytest.mark.parametrize(("how", "data"), WAYS, ids=WAY_NAMES)
def test_a_download_that_is_always_damaged_is_not_published(world, minio, proxy, how, data):
    source, target = stored(world, minio, how, data), world.tree("disk", {"f": b"old"})
    proxy.inject("flip_download", times=ALWAYS)
    with pytest.raises(modfs.TransferError, match="checksum"):
        world.move(source, target)
    assert target.files() == {"f": b"old"}
    assert (source / "f").exists()


@pytest.mark.parametrize("checksums", ["checked", "refused"])
@pytest.mark.parametrize("data", [SMALL, LARGE], ids=len)
def test_a_flipped_byte_in_an_upload_is_sent_again(world, proxy, data, checksums):
    proxy.vendor = Vendor(checksums=checksums)
    source, target = world.tree("disk", {"f": data}), world.tree("proxied")
    proxy.inject("flip_upload", times=2)
    assert world.sync(source, target).unverified == 0
    assert target.files() == {"f": data}


@pytest.mark.parametrize(("etags", "unverified"), [("opaque", 1), ("false-md5", 0)])
def test_a_store_whose_etags_are_not_md5s_works(world, proxy, etags, unverified):
    proxy.vendor = Vendor(etags=etags, checksums="refused")
    files = {"small": SMALL, "large": LARGE}
    source, store, back = world.tree("disk", files), world.tree("proxied"), world.tree("disk")
    world.sync(source, store)
    assert world.sync(store, back).unverified == unverified
    assert back.files() == files
    assert counts(world.sync(source, store)) == (0, 2, 0, 0)


def test_parts_of_an_unusual_size_are_cleared_by_a_second_read(world, minio):
    source, target = stored(world, minio, 6 * MIB + 1, LARGE), world.tree("disk")
    assert world.sync(source, target).unverified == 0
    assert target.files() == {"f": LARGE}


@pytest.mark.parametrize("there", ["disk", "mem"])
@pytest.mark.parametrize("data", [SMALL, LARGE], ids=len)
def test_an_object_that_contradicts_its_checksum_is_reported(world, data, there):
    class Rotten:
        @hookimpl
        def modfs_wrap_backend(self, table, context):
            def stat(path):
                return table["stat"](path)._replace(checksums=tuple(checksums))

            return {**table, "stat": stat} if context.scheme == "five" else None

    checksums = []
    world.hooks.append(Rotten())
    source, target = world.tree("five"), world.tree(there)
    world.fs.write_bytes(source / "f", data)
    checksums.append(Checksum("sha256", "0" * 64))
    with pytest.raises(modfs.TransferError, match="checksum"):
        world.sync(source, target)
    assert target.files() == {}


def test_damage_in_a_stream_out_is_cured_or_raised(world, minio, proxy):
    small, large = (stored(world, minio, "crc32", data) / "f" for data in (SMALL, LARGE))
    proxy.inject("flip_download")
    transfer.read_stream(world.fs.host, small, out := io.BytesIO())
    assert out.getvalue() == SMALL
    proxy.inject("flip_download")
    with pytest.raises(OSError, match="checksum") as caught:
        transfer.read_stream(world.fs.host, large, io.BytesIO())
    assert caught.value.filename == large
