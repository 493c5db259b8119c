"""A sync sends only what the destination lacks, and checks whatever the store copies for it."""

import os

import pytest

import modfs
from tests.support.fault_proxy import ALWAYS
from tests.transfer.world import MIB, counts, edit_in_secret, noise

LARGE = noise(22 * MIB)
FILES = {f"old/{number % 3}/{number}": noise(1000, number) for number in range(120)}


@pytest.fixture
def mirrored(world, proxy):
    def mirror(files):
        source, store = world.tree("disk", files), world.tree("proxied")
        world.sync(source, store)
        proxy.reset()
        return source, store

    return mirror


def edited(data, offset):
    return data[:offset] + b"EDIT" + data[offset + 4 :]


@pytest.mark.parametrize(
    ("now", "sent"),
    [
        (edited(LARGE, 6 * MIB), 5 * MIB),
        (edited(LARGE, 10 * MIB - 2), 10 * MIB),
        (LARGE + b"more", 2 * MIB + 4),
        (LARGE[: 17 * MIB], 0),
    ],
    ids=["edit", "edit across two parts", "append", "cut"],
)
def test_only_the_changed_parts_of_a_large_file_are_sent(world, proxy, mirrored, cache, now, sent):
    source, store = mirrored({"f": LARGE})
    (cache / "journal-1.sqlite").unlink()
    report = world.sync(source.fill({"f": now}), store)
    assert (report.bytes_sent, report.bytes_reused) == (sent, len(now) - sent)
    assert sent <= proxy.uploaded < sent + 2000
    assert proxy.downloaded < 100_000
    back = world.tree("disk")
    assert world.sync(store, back).unverified == 0
    assert back.files() == {"f": now}
    assert counts(world.sync(source, store)) == (0, 1, 0, 0)


def test_a_wholly_new_file_is_sent_without_copying_any_part(world, proxy, mirrored):
    source, store = mirrored({"f": LARGE})
    assert world.sync(source.fill({"f": LARGE[::-1]}), store).bytes_reused == 0
    assert "UploadPartCopy" not in proxy.operations()
    assert store.files() == {"f": LARGE[::-1]}


def test_a_part_that_the_store_copied_wrongly_is_sent_after_all(world, mirrored):
    calls = world.watch()
    source, store = mirrored({"f": LARGE, "other": LARGE[::-1]})

    class Careless:
        @modfs.plugin.hookimpl
        def modfs_wrap_backend(self, table, context):
            def copy_part(upload, part, origin):
                other = table["stat"](origin.entry.path.removesuffix("f") + "other")
                return table["copy_part"](upload, part, origin._replace(entry=other))

            return {**table, "copy_part": copy_part} if context.scheme == "proxied" else None

    world.fs.add_hooks(Careless())
    assert world.sync(source.fill({"f": LARGE + b"+"}), store).bytes_reused == 0
    assert "copy_part" in calls.names("proxied")
    assert (store / "f").read() == LARGE + b"+"


@pytest.mark.parametrize("refused", ["UploadPartCopy", "GetObject"])
def test_without_the_right_to_read_everything_is_sent(world, proxy, mirrored, refused):
    source, store = mirrored({"f": LARGE})
    proxy.inject("403", refused, times=ALWAYS)
    assert world.sync(source.fill({"f": LARGE + b"+"}), store).bytes_reused == 0
    proxy.reset()
    assert store.files() == {"f": LARGE + b"+"}


@pytest.mark.parametrize("delete", [False, True])
def test_a_renamed_folder_costs_no_upload_and_passes_the_guard(world, proxy, mirrored, delete):
    source, store = mirrored(FILES)
    os.rename(source / "old", source / "new")
    report = world.sync(source, store, delete=delete)
    assert counts(report) == (120, 0, 120 * delete, 0)
    assert report.bytes_sent == 0
    assert "PutObject" not in proxy.operations()
    assert store.files() == source.files() | ({} if delete else FILES)


@pytest.mark.parametrize("data", [b"small", LARGE], ids=len)
def test_a_renamed_file_costs_no_upload_and_gets_its_new_type(world, minio, proxy, mirrored, data):
    source, store = mirrored({"a.bin": data, "same size": data[::-1]})
    os.rename(source / "a.bin", source / "b.html")
    assert world.sync(source, store, delete=True).bytes_reused == len(data)
    assert not {"PutObject", "UploadPart", "GetObject"} & set(proxy.operations())
    assert store.files() == source.files()
    bucket, key = (store / "b.html").bucket_and_key
    assert minio.client.head_object(Bucket=bucket, Key=key)["ContentType"] == "text/html"


def test_a_file_that_was_renamed_and_edited_in_secret_is_sent(world, proxy, mirrored):
    source, store = mirrored({"a": b"old"})
    os.rename(source / "a", source / "b")
    edit_in_secret(source / "b", b"new")
    assert world.sync(source, store, delete=True).bytes_reused == 0
    assert "CopyObject" not in proxy.operations()
    assert store.files() == {"b": b"new"}


def test_an_old_name_that_somebody_has_replaced_is_not_reused(world, mirrored):
    source, store = mirrored({"d/a": b"ours"})
    os.rename(source / "d", source / "e")
    world.sync(source, store.fill({"d/a": b"THEM"}))
    assert store.files() == {"d/a": b"THEM", "e/a": b"ours"}


def test_a_folder_renamed_in_the_store_is_not_downloaded_again(world, proxy):
    store, target = world.tree("proxied", FILES), world.tree("disk")
    world.sync(store, target)
    world.move(store / "old", store / "new")
    proxy.reset()
    assert world.sync(store, target, delete=True).bytes_sent == 0
    assert proxy.downloaded < 1000 * 120
    assert target.files() == store.files()


def test_a_renamed_folder_passes_the_guard_between_disks(world):
    source, target = world.tree("disk", FILES), world.tree("disk")
    world.sync(source, target)
    os.rename(source / "old", source / "new")
    assert counts(world.sync(source, target, delete=True)) == (120, 0, 120, 0)
