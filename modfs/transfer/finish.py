"""What follows the copies: deletions, the sources of a move, and the times of directories.

Each function gives rounds of steps. A round is carried out before the next is asked for, so what
comes next can depend on how it went. Nothing is removed before a barrier.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from modfs.host.derived.namespace import DELETE_BATCH
from modfs.plugin import Entry, os_error, temporary_owner
from modfs.storage.remove import names_in_one_task
from modfs.storage.spill import SpillMap, batched
from modfs.toolkit.paths import last_name, lineage, parent_prefix
from modfs.transfer.filters import Filter
from modfs.transfer.journal.uploads import ABANDONED_DAYS, Uploads
from modfs.transfer.ledger import Ledger
from modfs.transfer.model import Fail, Remove, Retire, RetireDirectories, Step
from modfs.transfer.plan import guards
from modfs.transfer.plan.deletions import Doomed
from modfs.transfer.plan.tree import TreePlan
from modfs.transfer.route import Transfer, naming
from modfs.transfer.versions import SECOND_NS

Round: TypeAlias = Iterable[Sequence[Step]]

_STEPS_AT_ONCE = 500


def retire_files(ledger: Ledger) -> Iterator[Round]:
    ledger.barrier()
    if not ledger.lost_writes:
        yield batched(ledger.moved.drain(), _STEPS_AT_ONCE)


class TreeFinish:
    def __init__(
        self,
        transfer: Transfer,
        plan: TreePlan,
        ledger: Ledger,
        uploads: Uploads,
        chosen: Filter | None,
    ) -> None:
        self._transfer = transfer
        self._route = transfer.route
        self._plan = plan
        self._deletions = plan.deletions
        self._ledger = ledger
        self._uploads = uploads
        self._filter = chosen

    def rounds(self) -> Iterator[Round]:
        plan, deletions, ledger = self._plan, self._deletions, self._ledger
        ledger.barrier()
        yield from self._clear_leftovers()
        if self._may_delete and deletions.file_count and not self._route.policy.dry_run:
            yield [guards.spare_respelled(self._transfer, plan.survey, deletions)]
        clears_the_way = self._may_delete and deletions.can_clear_the_way
        if clears_the_way:
            yield [deletions.preparations]
            yield from self._delete(deletions.in_the_way)
        deletions.restore_blockers(all_remain=not clears_the_way)
        yield plan.planner.plan_postponed()
        ledger.barrier()
        if self._may_delete:
            yield from self._delete(deletions.others)
        if self._route.policy.moves:
            yield from retire_files(ledger)
        yield batched(plan.planner.directories.final_steps(), _STEPS_AT_ONCE)
        if self._route.policy.moves and ledger.is_flawless and not self._route.policy.dry_run:
            yield from self._retire_directories()
            if self._route.source.is_flat:
                yield batched(self._uncovered(), _STEPS_AT_ONCE)

    @property
    def _may_delete(self) -> bool:
        return self._route.policy.deletes and self._ledger.is_flawless

    def _delete(self, doomed: Doomed) -> Iterator[Round]:
        yield self._removals(doomed.files.drain(), "not in the source")
        for level in doomed.directories.levels():
            self._keep_what_remains()
            yield self._removals(((path, 0) for path in level), "not in the source")
        self._keep_what_remains()

    def _removals(
        self, names: Iterable[tuple[str, int]], reason: str, *, is_counted: bool = True
    ) -> Round:
        size = names_in_one_task(self._route.target)
        wanted = (it for it in names if not self._deletions.is_kept(it[0]))
        return ([Remove(dict(batch), reason, is_counted)] for batch in batched(wanted, size))

    def _keep_what_remains(self) -> None:
        for path in self._ledger.undeleted.drain():
            self._deletions.keep(self._name(path))

    def _name(self, path: str) -> str:
        return path[len(self._transfer.target.prefix) :]

    def _is_excluded(self, name: str) -> bool:
        chosen = self._filter
        return bool(chosen and (chosen.excludes_directory(name) or chosen.excludes(name)))

    # What dead runs have left

    def _clear_leftovers(self) -> Iterator[Round]:
        root, index = self._transfer.places[1], self._plan.index
        if not self._route.policy.dry_run:
            yield [self._uploads.sweep(root, index.prefix, self._is_excluded)]
        unfinished = self._uploads.write_ids(root.store) if index.temporaries else set()
        dead, unlocks = [], list[Step]()
        for entry in index.temporaries.drain():
            if self._is_leftover(entry, unfinished):
                dead.append((entry.path, max(entry.size, 0)))
                self._plan.planner.directories.touch(parent_prefix(self._name(entry.path)), unlocks)
            else:
                self._deletions.keep(self._name(entry.path))
        yield itertools.chain(
            [unlocks], self._removals(dead, "left by a dead run", is_counted=False)
        )
        self._keep_what_remains()

    def _is_leftover(self, entry: Entry, unfinished: set[str]) -> bool:
        target, write_id = self._route.target, temporary_owner(last_name(entry.path)) or ""
        if write_id in unfinished or not target.can("delete_many"):
            return False
        if self._uploads.runs.is_dead(write_id.partition("-")[0]):
            return True
        # Its run is unknown here, as every run is in a new container. Only time can tell.
        oldest = time.time_ns() - ABANDONED_DAYS * 86400 * SECOND_NS
        if entry.mtime_ns is None or entry.mtime_ns > oldest:
            return False
        try:
            return not target.filesystem.is_being_written(entry.path)
        except OSError:
            return False

    # The rest of a moved tree

    def _uncovered(self) -> Iterator[Fail]:
        """Name what shows only now: MinIO lists no `a/b` while it has `a`."""
        root = self._transfer.root.path
        reason = "The store hid it below a file, so it was not moved; move it now"
        with (
            contextlib.closing(SpillMap[bool]()) as moved,
            naming(self._transfer.source),
            contextlib.suppress(FileNotFoundError, NotADirectoryError),
        ):
            for names in self._plan.survey.batches:
                moved.update((f"{name}/", True) for name in names)
            for entry in self._route.source.filesystem.list_tree(root):
                name = entry.path[len(root) :]
                is_wanted = not (entry.is_dir or self._is_excluded(name))
                if is_wanted and any(map(moved.get, lineage(name))):
                    path = self._transfer.target.prefix + name
                    yield Fail(entry.path, path, os_error(errno.ENOTEMPTY, reason))

    def _retire_directories(self) -> Iterator[Round]:
        transfer, survey = self._transfer, self._plan.survey

        def copy_of(path: str) -> str:
            return transfer.target.prefix + path[len(transfer.root.path) :]

        links: Iterable[tuple[str, str]] = survey.links.drain()
        if transfer.root.link is not None:  # Only the link goes; what it led to stays.
            links = [(transfer.root.path[:-1], transfer.root.link)]
        steps = (Retire(Entry(path, is_dir=True, link=text), copy_of(path)) for path, text in links)
        yield batched(steps, _STEPS_AT_ONCE)
        for level in survey.directories.levels() if transfer.root.link is None else ():
            batches = batched(level, DELETE_BATCH)
            yield ([RetireDirectories({it: copy_of(it) for it in batch})] for batch in batches)
