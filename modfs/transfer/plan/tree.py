"""The plan of one tree: scan the source, hold it against the target, and apply the guards."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence

from modfs.host.host import Host
from modfs.plugin import Entry
from modfs.storage.crawl import Shortcut
from modfs.storage.spill import Spool
from modfs.transfer.control import Pace
from modfs.transfer.journal.equal import EqualFiles
from modfs.transfer.lists import Picker
from modfs.transfer.model import Copy, MakeDirectory, Note, SkipMany, Step
from modfs.transfer.plan import guards
from modfs.transfer.plan.deletions import Deletions
from modfs.transfer.plan.index import IMPLIED, TargetIndex
from modfs.transfer.plan.links import LinkRules
from modfs.transfer.plan.planner import Planner
from modfs.transfer.plan.renames import Renames
from modfs.transfer.plan.scan import Scan
from modfs.transfer.plan.survey import Survey
from modfs.transfer.plan.unchanged import UnchangedFolders
from modfs.transfer.resolve.destinations import refuse_files_above
from modfs.transfer.route import Transfer
from modfs.transfer.settings import Settings
from modfs.transfer.versions import SECOND_NS, lacks_attributes


class TreePlan:
    """Its parts stay open for `finish`, until it is closed."""

    def __init__(
        self,
        host: Host,
        transfer: Transfer,
        settings: Settings,
        known: EqualFiles | None,
        pace: Pace,
        *,
        tells_skips: bool,
    ) -> None:
        self._transfer = transfer
        self._settings = settings
        self._known = known
        self._pace = pace
        self._links = LinkRules(settings.links, transfer)
        policy = transfer.route.policy
        # Through a mount, only the source's names can show that it lies in the target.
        self._may_skip_folders = policy.compares and not (tells_skips or policy.is_veiled)
        self._may_skip_folders &= settings.filter is None or settings.filter.is_by_patterns
        self._names = settings.filter.names if settings.filter else None
        self._unchanged = unchanged = self._unchanged_folders()
        self._unnamed_count = 0
        with contextlib.ExitStack() as stack:
            closing = contextlib.closing
            if unchanged is not None:
                stack.enter_context(closing(unchanged)).send_scout(host)
            # The source is listed while the target is.
            self._scan = stack.enter_context(closing(self._new_scan(unchanged)))
            self.survey = stack.enter_context(closing(Survey(transfer)))
            shortcut: Shortcut = unchanged.in_target if unchanged else None
            if self._names is not None:
                target = transfer.target
                shortcut = Picker(self._names, target.mount, target.prefix, is_source=False)
            index = TargetIndex(transfer.target, pace, shortcut)
            self.index = stack.enter_context(closing(index))
            planner = Planner(transfer, index, self._load_root(), self._links, known)
            self.planner = stack.enter_context(closing(planner))
            self.deletions = stack.enter_context(
                closing(Deletions(planner, index, settings.filter))
            )
            self._renames = stack.enter_context(closing(Renames(transfer, known)))
            self.close = stack.pop_all().close

    def steps(self) -> Iterator[Sequence[Step]]:
        """Give all that comes before the deletions.

        A mirror's writes wait for its guards, and uploads until it is known which were renamed.
        """
        deletes, index = self._transfer.route.policy.deletes, self.index
        if not (deletes or (self._renames.can_reuse and index.is_flat and index.file_count)):
            yield from self._planned()
            return
        with contextlib.closing(Spool[Sequence[Step]](chunk=20)) as held_back:
            for steps in self._planned():
                if writes := [step for step in steps if not isinstance(step, Note)]:
                    held_back.append(writes)
                    steps = [step for step in steps if isinstance(step, Note)]
                yield steps
            if deletes:
                yield from self._plan_deletions(held_back)
            else:
                self._renames.find(held_back, (name for name, _ in index.files()))
            yield from map(self._renames.with_bases, held_back)

    def prune_journal(self) -> None:
        settings, survey = self._settings, self.survey
        is_whole = settings.filter is None and self._transfer.route.policy.compares
        if self._known is not None and is_whole and not settings.dry_run:
            names = itertools.chain(survey.batches, survey.directory_names)
            count = survey.name_count + self._unnamed_count
            self._known.prune(count, None if self._unnamed_count else names)

    def _unchanged_folders(self) -> UnchangedFolders | None:
        if self._known is None or not (self._may_skip_folders and self._known.has_digests):
            return None
        return UnchangedFolders(self._transfer, self._known, self._settings.filter, self._pace)

    def _new_scan(self, unchanged: UnchangedFolders | None) -> Scan:
        shortcut = unchanged.in_source if unchanged else None
        return Scan(self._transfer, self._settings.filter, self._links, shortcut)

    def _load_root(self) -> Entry | None:
        transfer, index, policy = self._transfer, self.index, self._transfer.route.policy
        must_look = policy.compares or policy.no_clobber
        if index.is_flat and must_look and self._names is None:
            if (root := index.load_whole()) is None:
                self._refuse_hidden_root()
            return root
        root = transfer.old
        if index.is_flat:  # A copy replaces whatever is there, but nothing may bury a file.
            self._refuse_hidden_root()
            implied = Entry(index.prefix, is_dir=True, version=IMPLIED)
            root = implied if policy.moves or must_look or index.hides_below_files() else None
        for error in index.load([""] if root else []).values():
            raise transfer.target.explain(error)
        return root

    def _refuse_hidden_root(self) -> None:
        """A move's was refused already, on any store."""
        if not self._transfer.route.policy.moves and self.index.hides_below_files():
            refuse_files_above(self._transfer.target, self.index.prefix, set())

    def _planned(self) -> Iterator[list[Step]]:
        for listings in self._scan:
            self.survey.add(listings)
            steps = self.planner.plan(listings)
            if self._unchanged and (count := self._unchanged.file_count - self._unnamed_count):
                self._unnamed_count += count
                self.survey.file_count += count
                self.survey.is_bare = False
                steps.append(SkipMany(count))
            if self._known is not None and not self._settings.dry_run:
                self._outwait_listed_second(steps)
            yield steps
        if self._unchanged is not None:
            self._unchanged.close()

    def _outwait_listed_second(self, steps: Sequence[Step]) -> None:
        """A store shows a new mode only by the object's time, which counts in whole seconds.

        So the journal can vouch only for attributes that were read once that second was over.
        """
        route = self._transfer.route
        if not (route.source.is_flat and "keeps_attributes" in route.target.features):
            return
        sources = (step.source for step in steps if isinstance(step, Copy | MakeDirectory))
        times = (it.mtime_ns for it in sources if lacks_attributes(route.source, it))
        now = time.time_ns()
        latest = max((it for it in times if it is not None and it <= now), default=0)
        self._pace.stop.wait(max(latest + SECOND_NS - now, 0) / SECOND_NS)

    def _plan_deletions(self, writes: Iterable[Sequence[Step]]) -> Iterator[Sequence[Step]]:
        transfer, survey, deletions = self._transfer, self.survey, self.deletions
        yield from deletions.plan()
        if deletions.file_count and transfer.route.source.is_flat:
            yield guards.spare_hidden(transfer, survey, deletions)
        renamed = self._renames.find(writes, (name for name, _ in deletions.files()))
        counts = guards.Counts(
            deletions.file_count, renamed, self.index.file_count + self._unnamed_count
        )
        guards.refuse_excess(transfer, self._settings, survey, counts)
        if deletions.file_count:
            yield from guards.spare_moved(
                transfer, self._new_scan(self._unchanged_folders()), survey, deletions
            )
        if deletions.file_count and self.planner.far_referents:
            yield guards.spare_referents(transfer, self.planner.far_referents, deletions)
        if deletions.are_any:
            guards.refuse_overlap(transfer, survey, deletions)
