"""A skip writes nothing, an update keeps the rest, and a sync converges with no journal."""

import itertools
import os
import shutil

from tests.transfer.world import MIB, changes_of, counts, noise

READING = {"ListObjectsV2", "HeadObject", "GetObject"}


def test_time_alone_never_rewrites_an_object(world, proxy):
    source, target = world.tree("disk", {"f": b"1"}), world.tree("proxied")
    world.sync(source, target)
    for seconds, quick in enumerate([False, True]):
        os.utime(source / "f", (0, 10**9 + seconds))
        before = len(proxy.operations())
        report = world.sync(source, target, quick=quick)
        assert (counts(report), report.updated) == ((0, 1, 0, 0), 0)
        assert set(proxy.operations()[before:]) <= READING


def test_a_new_mode_is_an_update_that_keeps_class_and_tags(world, minio):
    source, target = world.tree("disk", {"f": b"1"}), world.tree("s3")
    bucket, key = (target / "f").bucket_and_key
    extras = {"StorageClass": "REDUCED_REDUNDANCY", "Tagging": "team=a"}
    minio.put(bucket, key, b"1", Metadata={"mode": "100644", "own": "note"}, **extras)
    os.chmod(source / "f", 0o755)
    report = world.sync(source, target)
    assert (report.copied, report.updated) == (0, 1)
    head = minio.client.head_object(Bucket=bucket, Key=key)
    assert (head["StorageClass"], head["Metadata"]["own"]) == ("REDUCED_REDUNDANCY", "note")
    assert minio.client.get_object_tagging(Bucket=bucket, Key=key)["TagSet"][0]["Key"] == "team"
    assert world.fs.stat(target / "f").attributes.mode == 0o755


def test_on_a_disk_a_new_time_is_an_update_in_place(world):
    source, target = world.tree("disk", {"f": b"1"}), world.tree("disk")
    world.sync(source, target)
    inode = os.stat(target / "f").st_ino
    os.utime(source / "f", (0, 10**9))
    report = world.sync(source, target)
    assert (report.copied, report.updated) == (0, 1)
    assert (os.stat(target / "f").st_ino, os.stat(target / "f").st_mtime) == (inode, 10**9)


def test_an_update_leaves_a_snapshot_made_of_hard_links_alone(world):
    source, target = world.tree("disk", {"f": b"1"}), world.tree("disk")
    os.chmod(source / "f", 0o644)
    world.sync(source, target)
    os.link(target / "f", snapshot := world.folder / "snapshot")
    os.chmod(source / "f", 0o600)
    assert world.sync(source, target).updated == 1
    assert [os.stat(it).st_mode & 0o777 for it in (target / "f", snapshot)] == [0o600, 0o644]


def test_with_no_journal_each_leg_converges_and_still_sees_an_edit(world, cache):
    files = {"small": noise(100), "parts": noise(11 * MIB)}
    trees = [world.tree("disk", files), *map(world.tree, ["s3", "s3", "proxied", "disk"])]
    legs = list(itertools.pairwise(trees))
    for source, target in legs:
        world.sync(source, target)
        shutil.rmtree(cache)
        assert changes_of(world.sync, source, target) == []
    trees[0].fill({"parts": files["parts"][:-1] + b"!"})
    for source, target in legs:
        shutil.rmtree(cache)
        assert counts(world.sync(source, target)) == (1, 1, 0, 0)
    assert trees[-1].files() == trees[0].files()
