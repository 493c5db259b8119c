"""The plan of one tree: scan the source, hold it against the target, and apply the guards."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence

from modfs.plugin import Entry
from modfs.storage.spill import Spool
from modfs.transfer.control import Pace
from modfs.transfer.journal.equal import EqualFiles
from modfs.transfer.model import Copy, Fail, MakeDirectory, Skip, Step
from modfs.transfer.plan import guards
from modfs.transfer.plan.deletions import Deletions
from modfs.transfer.plan.index import IMPLIED, TargetIndex
from modfs.transfer.plan.links import LinkRules
from modfs.transfer.plan.planner import Planner
from modfs.transfer.plan.scan import Scan
from modfs.transfer.plan.survey import Survey
from modfs.transfer.route import Transfer
from modfs.transfer.settings import Settings
from modfs.transfer.versions import SECOND_NS, lacks_attributes


class TreePlan:
    """Its parts stay open for `finish`, until it is closed."""

    def __init__(
        self, transfer: Transfer, settings: Settings, known: EqualFiles | None, pace: Pace
    ) -> None:
        self._transfer = transfer
        self._settings = settings
        self._known = known
        self._pace = pace
        self._links = LinkRules(settings.links, transfer)
        with contextlib.ExitStack() as stack:
            closing = contextlib.closing
            # The source is listed while the target is.
            self._scan = stack.enter_context(closing(self._new_scan()))
            self.survey = stack.enter_context(closing(Survey(transfer)))
            index = self.index = stack.enter_context(closing(TargetIndex(transfer.target, pace)))
            planner = Planner(transfer, index, self._load_root(), self._links, known)
            self.planner = stack.enter_context(closing(planner))
            self.deletions = stack.enter_context(
                closing(Deletions(planner, index, settings.filter))
            )
            self.close = stack.pop_all().close

    def steps(self) -> Iterator[Sequence[Step]]:
        """Give all that comes before the deletions. A mirror's writes wait for its guards."""
        if not self._transfer.route.policy.deletes:
            yield from self._planned()
            return
        with contextlib.closing(Spool[Sequence[Step]](chunk=20)) as held_back:
            for steps in self._planned():
                if writes := [step for step in steps if not isinstance(step, Skip | Fail)]:
                    held_back.append(writes)
                    steps = [step for step in steps if isinstance(step, Skip | Fail)]
                yield steps
            yield from self._plan_deletions()
            yield from held_back

    def _new_scan(self) -> Scan:
        return Scan(self._transfer, self._settings.filter, self._links)

    def _load_root(self) -> Entry | None:
        transfer, index, policy = self._transfer, self.index, self._transfer.route.policy
        if index.is_flat and policy.compares:
            return index.load_whole()
        root = transfer.old
        if index.is_flat:  # A copy replaces whatever is there, but a move must not bury a file.
            root = Entry(index.prefix, is_dir=True, version=IMPLIED) if policy.moves else None
        for error in index.load([""] if root else []).values():
            raise transfer.target.explain(error)
        return root

    def _planned(self) -> Iterator[list[Step]]:
        for listings in self._scan:
            self.survey.add(listings)
            steps = self.planner.plan(listings)
            if self._known is not None and not self._settings.dry_run:
                self._outwait_listed_second(steps)
            yield steps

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

    def _plan_deletions(self) -> Iterator[Sequence[Step]]:
        transfer, survey, deletions = self._transfer, self.survey, self.deletions
        yield from deletions.plan()
        if deletions.file_count and transfer.route.source.is_flat:
            yield guards.spare_hidden(transfer, survey, deletions)
        held = self.index.file_count
        guards.refuse_excess(transfer, self._settings, survey, deletions.file_count, held)
        if deletions.file_count:
            yield from guards.spare_moved(transfer, self._new_scan, survey, deletions)
        if deletions.are_any:
            guards.refuse_overlap(transfer, survey, deletions)
