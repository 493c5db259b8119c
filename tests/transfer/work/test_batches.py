"""Small files travel in batches, and whatever a batch misses travels alone."""

from collections import Counter

import pytest

import modfs
from modfs.storage import crawl
from modfs.transfer.runners import threads
from tests.support.fault_proxy import ALWAYS, Vendor
from tests.transfer.world import counts, noise

FILES = {f"{number % 4}/{number}": noise(number * 10, number) for number in range(1, 71)}


def calls(record):
    return {row.operation: row.calls for row in record.totals() if row.scheme != "file"}


def test_small_files_go_both_ways_in_batches(world, proxy):
    source = world.tree("disk", {f"{number}": noise(number) for number in range(70)})
    store, back = world.tree("proxied"), world.tree("disk")
    record = world.fs.record_calls()
    world.sync(source, store)
    assert world.sync(store, back).unverified == 0
    made = calls(record)
    assert (made["write_files"], made["read_files"]) == (3, 3)
    assert made.keys().isdisjoint({"write", "read_file"})
    assert back.files() == source.files()


@pytest.mark.parametrize("fault", ["reset", "500", "503", "lost_reply", "flip_upload"])
def test_an_upload_that_a_batch_misses_is_repeated_alone(fault, world, proxy):
    source, store = world.tree("disk", FILES), world.tree("proxied")
    proxy.reset()
    proxy.inject(fault, "PutObject", skip=10)
    assert counts(world.sync(source, store)) == (70, 0, 0, 0)
    assert Counter(proxy.operations())["PutObject"] == 71
    assert store.files() == FILES


@pytest.mark.parametrize("fault", ["reset", "cut_body", "503", "flip_download"])
def test_a_download_that_a_batch_misses_is_repeated_alone(fault, world, proxy):
    store, target = world.tree("proxied", FILES), world.tree("disk")
    proxy.reset()
    proxy.inject(fault, "GetObject", skip=10)
    assert counts(world.sync(store, target)) == (70, 0, 0, 0)
    assert Counter(proxy.operations())["GetObject"] == 71
    assert target.files() == FILES


def test_a_name_that_the_store_cannot_hold_fails_alone_in_its_batch(world):
    source, store = world.tree("disk", {**FILES, "0/\udcff": b"x"}), world.tree("proxied")
    with pytest.raises(modfs.TransferError, match="not UTF-8") as caught:
        world.sync(source, store)
    assert counts(caught.value.report) == (70, 0, 0, 1)
    assert store.files() == FILES


def test_a_store_that_refuses_new_checksums_still_takes_every_file(world, proxy):
    proxy.vendor = Vendor(checksums="refused")
    source, store, back = world.tree("disk", FILES), world.tree("proxied"), world.tree("disk")
    world.sync(source, store)
    world.sync(store, back)
    assert back.files() == FILES


def test_a_split_listing_does_not_list_finished_folders_again(world, proxy, monkeypatch):
    monkeypatch.setattr(crawl, "SPLIT_AFTER", 40)
    monkeypatch.setattr(crawl, "BATCH", 5)
    store, target = world.tree("proxied", FILES), world.tree("disk")
    proxy.reset()
    world.sync(store, target)
    prefixes = {request.query.get("prefix", "")[-3:] for request in proxy.requests}
    assert prefixes & {"/0/", "/1/", "/2/", "/3/"} == {"/2/", "/3/"}
    assert target.files() == FILES


def test_a_store_that_keeps_throttling_ends_the_run_early(world, proxy, short_pauses):
    source = world.tree("disk", {f"{number}": b"x" for number in range(400)})
    store = world.tree("proxied")
    proxy.inject("503", "PutObject", times=ALWAYS)
    with pytest.raises(modfs.TransferError) as caught:
        world.sync(source, store)
    assert caught.value.report.failed < 100


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_sync_into_a_missing_bucket_fails_before_any_upload(world, proxy, dry_run):
    scheme = world.tree("proxied").partition(":")[0]
    proxy.reset()
    with pytest.raises(FileNotFoundError, match="bucket"):
        world.sync(world.tree("disk", FILES), f"{scheme}://no-such-bucket/a", dry_run=dry_run)
    assert "PutObject" not in proxy.operations()


def test_jobs_stay_within_the_limit_on_descriptors(world, proxy, monkeypatch):
    monkeypatch.setattr(threads, "descriptor_limit", lambda: 32)
    started = []
    start = threads.start_thread
    monkeypatch.setattr(threads, "start_thread", lambda work: started.append(start(work)))
    source, store = world.tree("disk", FILES), world.tree("proxied")
    assert counts(world.sync(source, store, jobs=256)) == (70, 0, 0, 0)
    assert len(started) == 4
