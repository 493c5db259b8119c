"""Helper processes speed up a large local copy, and change nothing else about it."""

import os
import signal

import pytest

import modfs
from modfs.transfer.runners import dispatch, helpers
from tests.transfer.world import counts, failed_names, noise, wait_until

FILES = {f"{number % 3}/{number}": noise(50, number) for number in range(60)}


@pytest.fixture
def offers(monkeypatch):
    """Have one helper start at once, and be ready for the first batch. Give its answers."""
    monkeypatch.setattr(dispatch, "HELPERS_FROM", 1)
    monkeypatch.setattr(dispatch, "INLINE_FILES", 10)
    monkeypatch.setattr("modfs.transfer.processes.spare_cores", lambda: 1)
    take = helpers.Helper.submit

    class Offers(list):
        before = staticmethod(lambda helper: None)

    def take_when_ready(helper, copies):
        wait_until(lambda: helper.is_ready or not helper.process.listener.is_alive())
        offers.before(helper)
        offers.append(take(helper, copies))
        return offers[-1]

    offers = Offers()
    monkeypatch.setattr(helpers.Helper, "submit", take_when_ready)
    return offers


def test_a_helpers_copies_are_exact_and_reach_the_journal(world, offers):
    source, target = world.tree("disk", FILES), world.tree("disk", {"0/0": bytes(50)})
    os.chmod(source / "1/1", 0o751)
    assert counts(world.sync(source, target)) == (60, 0, 0, 0)
    assert any(offers)
    assert target.files() == FILES
    assert os.stat(target / "1/1").st_mode & 0o777 == 0o751
    events = []
    world.sync(source, target, on_event=events.append)
    assert {event.reason.split()[0] for event in events} == {"unchanged"}


def test_what_a_dead_helper_held_is_copied_without_it(world, offers):
    def freeze_then_kill(helper):
        if len(offers) < 3:
            helper.process._process.send_signal(
                signal.SIGSTOP if len(offers) < 2 else signal.SIGKILL
            )

    offers.before = freeze_then_kill
    source, target = world.tree("disk", FILES), world.tree("disk")
    assert counts(world.sync(source, target)) == (60, 0, 0, 0)
    assert offers[:2] == [True, True]
    assert target.files() == FILES


def test_a_helpers_failure_is_reported_by_name(world, offers):
    source, target = world.tree("disk", {"gone": b"1", "f": b"2"}), world.tree("disk")
    offers.before = lambda helper: os.remove(source / "gone")
    with pytest.raises(modfs.TransferError) as caught:
        world.sync(source, target)
    assert (offers, failed_names(caught.value, source)) == ([True], ["gone"])


def test_no_helper_works_in_memory_or_past_a_layer(world, offers):
    source, target = world.tree("disk", FILES), world.tree("mem")
    world.sync(source, target)
    assert (any(offers), target.files()) == (False, FILES)
    calls = world.watch()
    world.sync(source, world.tree("disk"))
    assert calls.names("file").count("copy") == 60
