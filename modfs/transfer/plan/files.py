"""The plan of single files, and of the hard links among the files of any move."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from modfs.storage.spill import SpillMap, Spool, batched
from modfs.toolkit.paths import last_name
from modfs.transfer.model import TAKEN, Copy, Fail, Link, Skip, Step
from modfs.transfer.resolve.destinations import stays_a_link
from modfs.transfer.resolve.overlap import link_objection
from modfs.transfer.route import Pairing, Route, Transfer, place_of
from modfs.transfer.settings import Settings

_BATCH = 500


def plan_files(transfer: Transfer, settings: Settings) -> Iterator[list[Step]]:
    chosen = settings.filter
    for pairings in batched(transfer.pairings, _BATCH):
        yield [
            step
            for pairing in pairings
            if chosen is None or not chosen.excludes(last_name(pairing.entry.path))
            if (step := _step_for(transfer.route, pairing, settings)) is not None
        ]


def _step_for(route: Route, pairing: Pairing, settings: Settings) -> Step | None:
    _, entry, target, _, old = pairing
    try:
        if settings.filter and settings.filter.limits and not settings.filter.limits.admit(entry):
            return None
    except OSError as doubt:
        return Fail(entry.path, target.path, doubt)
    if entry.link is not None and settings.links == "skip":
        return Skip(entry.path, target.path, 0, "a symbolic link")
    if old is not None and settings.no_clobber:
        return Skip(entry.path, target.path, max(entry.size, 0), TAKEN)
    if route.policy.moves and stays_a_link(settings, entry, target):
        error = old and link_objection(route, entry, old, place_of(route.target, old.path))
        return (
            Fail(entry.path, target.path, error) if error else Link(entry, target.path, "requested")
        )
    may_be_itself = route.policy.is_veiled and old and not old.is_dir and old.size == entry.size
    return Copy(
        entry, target.path, "requested", next(route.serials), old if may_be_itself else None
    )


class HardLinks:
    """Holds back the further names of a file until its first is in place."""

    def __init__(self, route: Route) -> None:
        self._is_on = route.policy.keeps_extras and route.target.can("make_hard_link")
        self._first: SpillMap[str] = SpillMap()
        self._later: Spool[Copy] = Spool()

    def close(self) -> None:
        self._first.close()
        self._later.close()

    def without_later_names(self, plan: Iterable[Sequence[Step]]) -> Iterable[Sequence[Step]]:
        return (
            ([it for it in steps if not self._holds(it)] for steps in plan) if self._is_on else plan
        )

    def later_names(self, *, are_linked: bool) -> Iterator[list[Copy]]:
        """Unless they `are_linked`, each is copied: after a failure, an old file may be first."""
        copies = (it if are_linked else it._replace(twin=None) for it in self._later.drain())
        return batched(copies, _BATCH)

    def _holds(self, step: Step) -> bool:
        if not isinstance(step, Copy) or step.source.inode is None or step.source.link is not None:
            return False
        if (first := self._first.get(step.source.inode)) is None:
            self._first.put(step.source.inode, step.path)
            return False
        self._later.append(step._replace(twin=first))
        return True
