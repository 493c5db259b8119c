"""The ledger counts, and lets the journal vouch for a file only past a barrier."""

import errno

import pytest

from modfs.plugin import Entry
from modfs.transfer.control import Pace
from modfs.transfer.finish import retire_files
from modfs.transfer.ledger import Ledger
from modfs.transfer.model import Copy, Done, Remove, Removed
from tests.support.schemes import FiveMethodBackend
from tests.transfer.stages import transfer_of
from tests.transfer.world import SAMPLE, counts

WRITTEN = Done("copy", 5, "new", source_version="ours", target_version="theirs")


class Books:
    """A ledger, and all that reaches its disk, its journal and its listener, in order."""

    def __init__(self, world, dry_run=False, there="disk", **command):
        self.story, self.events, self.barrier_error = [], [], None
        world.layer("file", sync_files=self._sync_files)
        source, target = world.tree("mem", SAMPLE), world.tree(there, {"": None})
        transfer = transfer_of(world, source, target, **command)
        self.prefix = transfer.target.prefix
        self.ledger = Ledger(Pace(), self.events.extend, is_observed=True, dry_run=dry_run)
        self.ledger.open(transfer, self)

    def _sync_files(self, _, paths):
        if self.barrier_error:
            raise self.barrier_error
        self.story.append(("synced", *(path.removeprefix(self.prefix) for path in paths)))

    def record(self, files):
        self.story.append(("vouched", *(file.name for file in files)))

    def record_folders(self):
        pass

    def copied(self, name, result=WRITTEN):
        self.ledger.record(Copy(Entry(f"top/{name}", size=5), self.prefix + name, "new", 1), result)


def test_the_journal_hears_of_a_file_after_the_barrier_and_only_with_both_versions(world):
    books = Books(world, compares=True)
    books.copied("sure")
    books.copied("open", WRITTEN._replace(source_version=None))
    assert books.story == []
    books.ledger.close()
    assert books.story == [("synced", "sure", "open"), ("vouched", "sure")]


def test_where_a_write_may_yet_be_lost_only_a_file_that_was_read_back_is_vouched_for(
    world, monkeypatch
):
    monkeypatch.setattr(FiveMethodBackend, "features", frozenset({"atomic_write"}))
    books = Books(world, there="five", compares=True)
    by_time = WRITTEN._replace(settles_ns=1)  # A crash can leave the times, and take the bytes.
    books.copied("written", by_time)
    books.copied("compared", by_time._replace(action="skip"))
    books.copied("hashed")
    books.ledger.close()
    assert books.story == [("vouched", "compared", "hashed")]


def test_a_dry_run_counts_and_vouches_for_nothing(world):
    books = Books(world, dry_run=True, compares=True)
    books.copied("f")
    books.ledger.close()
    assert (books.ledger.report.copied, books.story) == (1, [])


def test_each_outcome_has_its_own_count_and_event(world):
    books = Books(world, compares=True, deletes=True)
    for action in ("copy", "update", "skip"):
        books.copied(action, Done(action, 5, not_kept=("time",) * (action == "copy")))
    books.copied("bad", PermissionError(errno.EACCES, "No"))
    sizes = {books.prefix + name: 1 for name in ("gone", "stuck", "folder/")}
    stuck = {books.prefix + "stuck": PermissionError(errno.EACCES, "No")}
    books.ledger.record(Remove(sizes, "not in the source"), Removed(stuck))
    books.ledger.flush()
    report = books.ledger.report
    assert (counts(report), report.updated, report.bytes) == ((1, 1, 1, 2), 1, 5)
    assert report.not_kept == {"time": 1}
    actions = "copy update skip fail delete fail delete"
    assert " ".join(event.action for event in books.events) == actions


@pytest.mark.parametrize("is_sound", [True, False])
def test_a_moves_sources_are_retired_only_past_a_barrier_that_held(world, is_sound):
    books = Books(world, moves=True)
    books.barrier_error = None if is_sound else OSError(errno.EIO, "Lost")
    books.copied("f")
    for steps in retire_files(books.ledger):
        books.story += [("retired", step.source.name) for some in steps for step in some]
    assert books.story == [("synced", "f"), ("vouched", "f"), ("retired", "f")] * is_sound
    assert books.ledger.is_flawless == is_sound


def test_a_copy_that_nothing_verified_does_not_justify_removing_its_source_unread(world):
    books = Books(world, moves=True)
    books.copied("f", WRITTEN._replace(verified=False))
    assert [step.source_version for step in books.ledger.moved] == [None]
