"""A mirror is exact between any two schemes, and copies only what differs."""

import itertools
import os
import shutil
import sqlite3
import subprocess
import threading

import pytest

import modfs
from modfs.storage import crawl, spill
from modfs.transfer.journal import database as journal
from tests.support.programs import require
from tests.transfer.world import MIB, SAMPLE, counts, edit_in_secret, failed_names, noise

KINDS = ("disk", "mem", "s3", "five")
OLD_TIME = 1_500_000_000_123_456_789


@pytest.mark.parametrize(("here", "there"), list(itertools.product(KINDS, KINDS)))
def test_a_mirror_follows_its_source(world, here, there):
    source, target = world.tree(here, {**SAMPLE, "void/": None}), world.tree(there)
    report = world.sync(source, target)
    assert (counts(report), report.bytes) == ((4, 0, 0, 0), 262)
    assert target.files() == SAMPLE
    assert world.fs.isdir(target / "void")
    assert counts(world.sync(source + "/", target + "/")) == (0, 4, 0, 0)

    source.fill({"a.txt": b"ALPHA", "new": b"new"})
    world.fs.rmtree(source / "d/e")
    world.fs.rmdir(source / "void")
    assert counts(world.sync(source, target, delete=True)) == (2, 2, 1, 0)
    assert target.files() == source.files()
    assert sorted(world.fs.listdir(target)) == ["a.txt", "d", "empty", "new"]
    assert world.fs.listdir(target / "d") == ["b.bin"]


@pytest.mark.parametrize(
    ("here", "there"),
    [("disk", "s3"), ("s3", "disk"), ("s3", "proxied"), ("five", "disk"), ("s3", "five")],
)
def test_a_file_of_several_parts_arrives_whole(world, here, there):
    files = {"big": noise(11 * MIB + 1)}
    source, target = world.tree(here, files), world.tree(there)
    assert world.sync(source, target).bytes == 11 * MIB + 1
    assert target.files() == files
    assert counts(world.sync(source, target)) == (0, 1, 0, 0)


@pytest.mark.parametrize("there", KINDS)
def test_an_edit_that_keeps_size_and_time_is_copied(world, there):
    source, target = world.tree("disk", {"f": b"old"}), world.tree(there)
    for content in (b"one", b"two", b"six"):
        world.sync(source, target)
        edit_in_secret(source / "f", content)
        assert world.sync(source, target).copied == 1
        assert target.files() == {"f": content}


def test_a_secret_edit_of_the_target_is_undone(world):
    source, target = world.tree("disk", {"f": b"old"}), world.tree("disk")
    for _ in range(5):
        assert world.sync(source, target).copied == 1
        edit_in_secret(target / "f", b"bad")


def test_an_object_that_another_client_changed_is_replaced(world, minio):
    source, target = world.tree("disk", {"f": b"ours"}), world.tree("s3")
    world.sync(source, target)
    minio.put(*(target / "f").bucket_and_key, b"them")
    assert world.sync(source, target).copied == 1
    assert target.files() == {"f": b"ours"}


def test_files_that_share_a_crc32_are_told_apart(world):
    source, target = world.tree("s3", {"f": b"plumless"}), world.tree("disk", {"f": b"buckeroo"})
    assert world.sync(source, target).copied == 1
    assert target.files() == {"f": b"plumless"}


def test_quick_goes_by_size_and_time_alone(world, cache):
    source = world.tree("disk", {"same": b"old", "touched": b"old"})
    for kind, after_a_touch in (("disk", (1, 1, 0, 0)), ("s3", (0, 2, 0, 0))):
        target = world.tree(kind)
        source.fill({"same": b"old"})
        world.sync(source, target)
        edit_in_secret(source / "same", b"new")
        os.utime(source / "touched", ns=(0, os.stat(source / "touched").st_mtime_ns - 10**10))
        assert counts(world.sync(source, target, quick=True)) == after_a_touch
        assert (target / "same").read() == b"old"
        assert counts(world.sync(source, target)) == (1, 1, 0, 0)


def test_an_unchanged_tree_is_not_read(world):
    calls = world.watch()
    source, target = world.tree("disk", SAMPLE), world.tree("disk")
    world.sync(source, target)
    for ours, theirs in [(source, target), (target, source), (source / "d", target / "d")]:
        calls.seen.clear()
        assert world.sync(ours, theirs).copied == 0
        assert set(calls.names("file")) <= {"stat", "list_dir", "locate", "folds_names"}
        assert calls.names("file").count("stat") == 2


def test_the_journal_waits_for_the_barrier(world):
    calls = world.watch()
    source, target = world.tree("disk", SAMPLE), world.tree("disk")

    def fail(paths):
        raise OSError(5, "The disk lost the write")

    calls.before["file", "sync_files"] = fail
    with pytest.raises(modfs.TransferError, match="lost the write"):
        world.sync(source, target)
    calls.before.clear()
    events = []
    world.sync(source, target, on_event=events.append)
    assert {event.reason for event in events} == {"same content"}


@pytest.mark.parametrize("damage", ["garbage", "truncated", "directory", "no folder", "locked"])
def test_a_broken_journal_costs_only_time(world, cache, damage, monkeypatch):
    source, target = world.tree("disk", SAMPLE), world.tree("disk")
    world.sync(source, target)
    file = cache / journal.FILE_NAME
    holder = sqlite3.connect(file)
    if damage == "garbage":
        file.write_bytes(noise(50_000))
    elif damage == "truncated":
        os.truncate(file, 5000)
    elif damage == "directory":
        file.unlink()
        file.mkdir()
    elif damage == "no folder":
        shutil.rmtree(cache)
        cache.write_text("a file")
    else:
        monkeypatch.setattr(journal, "_PATIENCE_SECONDS", 0.01)
        holder.execute("BEGIN EXCLUSIVE")
    edit_in_secret(source / "a.txt", b"OMEGA")
    assert counts(world.sync(source, target)) == (1, 3, 0, 0)
    assert counts(world.sync(source, target)) == (0, 4, 0, 0)
    assert target.files() == source.files()
    holder.close()


def rows_in(cache):
    with sqlite3.connect(cache / journal.FILE_NAME) as database:
        return database.execute("SELECT count(*) FROM equal").fetchone()[0]


def test_the_journal_forgets_files_that_have_gone(world, cache):
    source, target = world.tree("mem"), world.tree("mem")
    for generation in range(6):
        source.fill({f"{generation}/{number}": b"x" for number in range(50)})
        world.sync(source, target, delete=True)
        world.fs.rmtree(source)
    assert rows_in(cache) == 50


def test_the_journal_forgets_trees_that_are_no_longer_synced(world, cache):
    world.sync(world.tree("mem", SAMPLE), world.tree("mem"))
    with sqlite3.connect(cache / journal.FILE_NAME) as database:
        database.execute("UPDATE pairs SET used_day = used_day - ?", (journal.KEPT_DAYS + 1,))
    world.sync(world.tree("mem", {"one": b"1"}), world.tree("mem"))
    assert rows_in(cache) == 1


def test_two_runs_at_once_both_succeed(world):
    files = {f"{number % 7}/{number}": noise(100, number) for number in range(300)}
    source, target = world.tree("disk", files), world.tree("disk", {"3/3": b"old", "gone/x": b""})
    reports = []
    runs = [
        threading.Thread(target=lambda: reports.append(world.sync(source, target, delete=True)))
        for _ in range(2)
    ]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert [report.copied + report.skipped for report in reports] == [300, 300]
    assert target.files() == files


def test_time_mode_and_empty_directories_survive_a_round_trip(world, minio):
    source = world.tree("disk", {"run.sh": b"#!", "big": noise(6 * MIB), "void/deep/": None})
    for name in ("run.sh", "big"):
        os.chmod(source / name, 0o4751)
        os.utime(source / name, ns=(0, OLD_TIME))
    store, back = world.tree("s3"), world.tree("disk")
    world.sync(source, store)
    world.sync(store, back)
    for name in ("run.sh", "big"):
        status = os.stat(back / name)
        assert (status.st_mode & 0o7777, status.st_mtime_ns) == (0o751, OLD_TIME)
    assert (back / "void/deep").path.is_dir()
    bucket, key = (store / "run.sh").bucket_and_key
    stored = minio.client.head_object(Bucket=bucket, Key=key)["Metadata"]
    stored = {name.lower(): value for name, value in stored.items()}
    stored.pop("md5chksum", None)  # It is there until a reply has shown that ETags are MD5s.
    assert stored == {"mtime": "1500000000.123456789", "mode": "100751"}


@pytest.mark.parametrize("there", ["disk", "s3"])
def test_a_new_mode_or_time_reaches_the_mirror_without_a_copy(world, there):
    source, target, back = world.tree("disk", {"f": b"same"}), world.tree(there), world.tree()
    world.sync(source, target)
    os.chmod(source / "f", 0o700)
    os.utime(source / "f", ns=(0, OLD_TIME))
    report = world.sync(source, target)
    assert (report.updated, counts(report)) == (1, (0, 0, 0, 0))
    world.sync(target, back)
    status = os.stat(back / "f")
    assert (status.st_mode & 0o777, status.st_mtime_ns) == (0o700, OLD_TIME)


def test_a_new_mode_on_s3_reaches_those_who_have_the_file_already(world):
    first, store = world.tree("disk", {"f": b"same"}), world.tree("s3")
    second, third = world.tree("disk"), world.tree("disk")
    world.sync(first, store)
    for copy in (second, third):
        world.sync(store, copy)
    os.chmod(second / "f", 0o700)
    world.sync(second, store)
    for copy in (first, third):
        report = world.sync(store, copy)
        assert (report.updated, counts(report)) == (1, (0, 0, 0, 0))
        assert os.stat(copy / "f").st_mode & 0o777 == 0o700


def test_directories_keep_their_time_and_mode_between_disks(world):
    source, target = world.tree("disk", {"private/inner/f": b"1"}), world.tree("disk")
    for content in (b"22", b"333"):
        source.fill({"private/inner/f": content})
        os.chmod(source / "private", 0o700)
        os.utime(source / "private/inner", ns=(0, OLD_TIME))
        world.sync(source, target)
        assert os.stat(target / "private").st_mode & 0o777 == 0o700
        assert os.stat(target / "private/inner").st_mtime_ns == OLD_TIME


def test_a_tree_that_rclone_uploaded_is_recognised(world, minio, proxy):
    source = world.tree("disk", {**SAMPLE, "big": noise(11 * MIB)})
    target = world.tree("proxied")
    command = [require("rclone"), "copy", source, f":s3:{target.partition('://')[2]}"]
    command += ["--s3-provider=Minio", "--s3-env-auth", f"--s3-endpoint={minio.endpoint}"]
    env = {**os.environ, **minio.env, "RCLONE_CONFIG": os.devnull}
    subprocess.run([*command, "--s3-upload-cutoff=5M"], env=env, check=True)
    assert counts(world.sync(source, target)) == (0, 5, 0, 0)
    assert set(proxy.operations()) == {"ListObjectsV2", "HeadObject"}


def test_a_dry_run_says_why_and_changes_nothing(world, cache):
    source = world.tree("disk", {"new/f": b"1", "longer": b"22", "edited": b"1", "same": b"1"})
    before = {"longer": b"1", "edited": b"2", "same": b"1", "extra": b"1"}
    for kind in ("disk", "s3"):
        target, events = world.tree(kind, before), []
        world.copy(source / "same", target / "same")
        report = world.sync(source, target, delete=True, dry_run=True, on_event=events.append)
        assert counts(report) == (3, 1, 1, 0)
        said = {e.target[len(target) + 1 :]: (e.action, e.reason) for e in events if e.size}
        assert said.pop("same")[0] == "skip"
        assert said == {
            "new/f": ("copy", "new"),
            "longer": ("copy", "size differs"),
            "edited": ("copy", "content differs"),
            "extra": ("delete", "not in the source"),
        }
        assert all(event.dry_run for event in events)
        assert target.files() == before
    assert not cache.exists()


def test_a_name_that_is_not_utf8_copies_between_disks_and_fails_alone_toward_s3(world):
    odd = os.fsdecode(b"caf\xe9")
    source, disk, store = world.tree("disk", {"good": b"1"}), world.tree(), world.tree("s3")
    try:
        (source / odd).path.write_bytes(b"2")
    except OSError:
        pytest.skip("This disk takes only UTF-8")
    world.sync(source, disk)
    assert disk.files() == {"good": b"1", odd: b"2"}
    assert counts(world.sync(source, disk)) == (0, 2, 0, 0)
    with pytest.raises(modfs.TransferError) as caught:
        world.sync(source, store)
    assert failed_names(caught.value, store) == [odd]
    assert store.files() == {"good": b"1"}


def test_a_pipe_in_the_source_is_skipped_and_its_counterpart_kept(world):
    source, target = world.tree("disk", {"f": b"1"}), world.tree("disk", {"pipe": b"kept"})
    os.mkfifo(source / "pipe")
    assert counts(world.sync(source, target, delete=True)) == (1, 1, 0, 0)
    assert target.files() == {"f": b"1", "pipe": b"kept"}


@pytest.mark.parametrize(("here", "there"), [("mem", "disk"), ("five", "mem"), ("mem", "five")])
def test_a_mirror_is_exact_when_its_indexes_spill(world, monkeypatch, here, there):
    monkeypatch.setattr(spill, "MOST_HELD", 7)
    monkeypatch.setattr(spill, "SPOOL_CHUNK", 3)
    monkeypatch.setattr(crawl, "BATCH", 5)
    files = {f"{'flat' if n % 2 else n % 30}/{n}": b"%d" % n for n in range(120)}
    stale = {f"{'flat' if n % 2 else n % 40}/{n}": b"%d" % (n // 3 * 3) for n in range(60, 160)}
    source, target = world.tree(here, files), world.tree(there, stale)
    assert world.sync(source, target, delete=True).deleted == len(stale.keys() - files.keys())
    assert target.files() == files


def test_a_long_listing_goes_on_in_parallel_and_misses_nothing(world, proxy, monkeypatch):
    monkeypatch.setattr(crawl, "SPLIT_AFTER", 10)
    monkeypatch.setattr(crawl, "BATCH", 5)
    files = {f"{n % 3}/{n % 2}/{n}": b"%d" % n for n in range(42)} | {"top": b"", "z": b""}
    store = world.tree("proxied", {"1/": None, "void/": None, **files})
    target = world.tree("disk")
    proxy.reset()
    assert counts(world.sync(store, target)) == (44, 0, 0, 0)
    assert len({request.query.get("prefix") for request in proxy.requests}) > 5
    assert target.files() == files
    assert (target / "void").path.is_dir()

    shutil.rmtree(target / "1")
    assert counts(world.sync(target, store, delete=True)) == (0, 30, 14, 0)
    assert sorted(world.fs.listdir(store)) == ["0", "2", "top", "void", "z"]


def test_progress_and_events_arrive_in_the_calling_thread(world):
    source, target = world.tree("disk", {**SAMPLE, "big": noise(MIB)}), world.tree("mem")
    seen, threads = [], set()

    class Observer:
        @modfs.plugin.hookimpl
        def modfs_transfer_event(self, event):
            threads.add(threading.current_thread())
            seen.append(event)

    world.fs.add_hooks(Observer())
    steps, events = [], []
    report = world.sync(source, target, progress=steps.append, on_event=events.append, bwlimit=3e6)
    assert (seen, threads) == (events, {threading.current_thread()})
    assert sum(event.size for event in events if event.action == "copy") == report.bytes
    assert steps[-1][:4] == (5, 5, report.bytes, report.bytes)
    assert not steps[-1].scanning
    assert [step.bytes_done for step in steps] == sorted(step.bytes_done for step in steps)
    # The limit on bytes stretches the copy over several reports.
    assert len(steps) > 2


@pytest.mark.parametrize(
    "options", [{"jobs": 0}, {"bwlimit": -1}, {"links": "yes"}, {"max_delete": -1}]
)
def test_a_bad_option_is_named_before_anything_happens(world, options):
    source, target = world.tree("mem", SAMPLE), world.tree("mem")
    with pytest.raises(ValueError, match=next(iter(options))):
        world.sync(source, target, **options)
    assert not target.exists()
