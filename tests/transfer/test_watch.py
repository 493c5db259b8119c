"""A watch mirrors a folder as it changes, and rests while it does not."""

import contextlib
import os
import shutil
import threading
import time

import pytest

import modfs
from modfs.transfer.watching import events, loop, writers
from tests.transfer.world import SAMPLE, wait_until


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(loop, "QUIET_SECONDS", 0.3)
    monkeypatch.setattr(events, "TICK_MS", 20)


class Watch:
    def __init__(self):
        self.stop = threading.Event()
        self.passes, self.events, self.ticks = [], [], 0
        self.outcome = None

    def tick(self, progress):
        self.ticks += 1

    def rest(self, ticks=15):
        until = self.ticks + ticks
        wait_until(lambda: self.ticks >= until)

    def saw(self, action, text=""):
        return any(it.action == action and text in it.reason for it in self.events)


@contextlib.contextmanager
def watching(world, source, target, **options):
    watch = Watch()
    listeners = {"on_event": watch.events.append, "progress": watch.tick}

    def run():
        try:
            watch.outcome = world.fs.watch(
                source, target, stop=watch.stop, on_pass=watch.passes.append, **listeners, **options
            )
        except Exception as error:
            watch.outcome = error

    thread = threading.Thread(target=run)
    thread.start()
    try:
        wait_until(lambda: watch.passes or watch.events or watch.outcome)
        yield watch
    finally:
        watch.stop.set()
        thread.join()


def comes_to_hold(tree, files):
    def holds():
        with contextlib.suppress(FileNotFoundError):
            return tree.files() == files

    wait_until(holds)
    return True


def test_changes_are_mirrored_and_an_idle_watch_asks_nothing(world, proxy, monkeypatch):
    monkeypatch.setattr(loop, "RESCAN_SECONDS", 0.05)
    source, target = world.tree("disk", SAMPLE), world.tree("proxied")
    with watching(world, source, target, delete=True, exclude="*.log") as watch:
        source.fill({"a.txt": b"edited", "new/deep/f": b"f", "x.log": b""})
        shutil.rmtree(source / "d")
        assert comes_to_hold(target, {"a.txt": b"edited", "empty": b"", "new/deep/f": b"f"})
        wait_until(lambda: any(it.deleted for it in watch.passes))
        watch.rest()
        proxy.reset()
        source.fill({"x.log": b"more"})
        watch.rest(30)
        assert proxy.operations() == []
        source.fill({"last": b"minute"})
    assert watch.outcome.failed == 0
    assert (target / "last").read() == b"minute"


def test_a_rescan_finds_what_no_event_told(world, monkeypatch):
    def silence(source):
        while True:
            time.sleep(0.01)
            yield set()

    monkeypatch.setattr(loop, "happenings", silence)
    monkeypatch.setattr(loop, "RESCAN_SECONDS", 0.1)
    source, target = world.tree("disk", SAMPLE), world.tree("disk")
    with watching(world, source, target):
        source.fill({"d/e/late": b"1"})
        assert comes_to_hold(target, {**SAMPLE, "d/e/late": b"1"})


def test_a_file_waits_for_its_writer(world):
    source, target = world.tree("disk", {"model": b"whole"}), world.tree("disk")
    with watching(world, source, target) as watch:
        assert comes_to_hold(target, {"model": b"whole"})
        with open(source / "model", "wb", buffering=0) as file:
            file.write(b"ha")
            wait_until(lambda: watch.saw("skip", "still being written"))
            file.write(b"lf and half")
            watch.rest()
            assert target.files() == {"model": b"whole"}
        assert comes_to_hold(target, {"model": b"half and half"})


def test_a_file_that_stays_open_is_copied_only_if_it_grows(world, monkeypatch):
    monkeypatch.setattr(writers, "RETRY_SECONDS", 0.1)
    source, target = world.tree("disk", {"log": b"1", "model": b"whole"}), world.tree("disk")
    with watching(world, source, target) as watch:
        assert comes_to_hold(target, source.files())
        with open(source / "log", "ab", 0) as log, open(source / "model", "wb", 0) as model:
            model.write(b"rewritten")
            for text in (b"12", b"122"):
                log.write(b"2")
                assert comes_to_hold(target, {"log": text, "model": b"whole"})
            wait_until(lambda: watch.saw("fail"))
    assert target.files() == {"log": b"122", "model": b"rewritten"}


def test_a_slow_wipe_meets_the_guards_as_one_deletion(world, monkeypatch):
    monkeypatch.setattr(loop, "QUIET_SECONDS", 2)
    files = {str(number): b"data" for number in range(6)}
    source, target = world.tree("disk", files), world.tree("disk")
    with watching(world, source, target, delete=True, max_delete=3) as watch:
        assert comes_to_hold(target, files)
        for name in list(files)[:5]:
            os.remove(source / name)
            watch.rest(2)
        wait_until(lambda: watch.saw("fail", "over the limit"))
        source.fill({"more": b"copied all the same"})
        assert comes_to_hold(target, {**files, "more": b"copied all the same"})
    assert isinstance(watch.outcome, modfs.TransferError)
    assert len(target.files()) == 7


def test_a_watch_outlives_an_outage(world):
    def write(plain, *given):
        if is_down.is_set():
            raise OSError(5, "The store is away")
        return plain(*given)

    is_down = threading.Event()
    source, target = world.tree("disk", {"a": b"1"}), world.tree("five")
    world.layer("five", write=write)
    with watching(world, source, target) as watch:
        assert comes_to_hold(target, {"a": b"1"})
        is_down.set()
        source.fill({"b": b"2"})
        wait_until(lambda: watch.saw("fail"))
        is_down.clear()
        assert comes_to_hold(target, {"a": b"1", "b": b"2"})


def test_a_mistake_in_the_command_ends_the_watch_at_once(world):
    with pytest.raises(FileNotFoundError):
        world.fs.watch(world.tree("disk"), world.tree("disk"))
    with pytest.raises(modfs.UnsupportedOperationError, match="local folder"):
        world.fs.watch(world.tree("mem", SAMPLE), world.tree("disk"))


@pytest.mark.parametrize("upset", ["removed", "renamed", "odd name"])
def test_events_go_on_after_whatever_ends_them(world, monkeypatch, upset):
    monkeypatch.setattr(loop, "RESCAN_SECONDS", 3600)
    source, target = world.tree("disk", {"a": b"1"}), world.tree("disk")
    with watching(world, source, target) as watch:
        if upset == "removed":
            shutil.rmtree(source)
        elif upset == "renamed":
            os.rename(source, world.tree("disk"))
        else:
            with contextlib.suppress(OSError):  # Some disks take only UTF-8.
                os.mkdir(os.fsencode(source) + b"/\xff")
        for data in (b"2", b"3"):
            source.fill({"a": data})
            assert comes_to_hold(target, {"a": data})
            watch.rest()


def test_a_folder_that_takes_the_name_of_another_is_looked_into(world, monkeypatch):
    monkeypatch.setattr(loop, "RESCAN_SECONDS", 3600)
    source, target = world.tree("disk", {"best/sub/f": b"old"}), world.tree("disk")
    newer = world.tree("disk", {"sub/f": b"new"})
    with watching(world, source, target) as watch:
        watch.rest()
        os.rename(source / "best", world.tree("disk"))
        os.rename(newer, source / "best")
        assert comes_to_hold(target, {"best/sub/f": b"new"})


def test_a_mirror_may_start_empty_but_not_empty_its_target(world):
    source, target = world.tree("disk"), world.tree("disk")
    os.mkdir(source)
    with watching(world, source, target, delete=True):
        source.fill({"first": b"1"})
        assert comes_to_hold(target, {"first": b"1"})
    os.remove(source / "first")
    with pytest.raises(modfs.TransferError, match="holds no file"):
        world.fs.watch(source, target, delete=True)


def test_a_file_that_keeps_changing_does_not_hold_deletions_back(world, monkeypatch):
    def busy(_):
        yield set()
        os.remove(source / "old")
        while True:
            source.fill({"log": os.urandom(8)})
            yield {"log"}

    monkeypatch.setattr(loop, "happenings", busy)
    source, target = world.tree("disk", {"log": b"", "old": b"1"}), world.tree("disk")
    with watching(world, source, target, delete=True) as watch:
        wait_until(lambda: watch.saw("delete"))
