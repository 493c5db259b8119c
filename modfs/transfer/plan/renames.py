"""Recognising the new names of files that the target holds under old ones."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence

from modfs.storage.spill import SpillMap, batched
from modfs.transfer.journal.equal import EqualFiles
from modfs.transfer.model import Base, Copy, Step
from modfs.transfer.route import Transfer


class Renames:
    def __init__(self, transfer: Transfer, known: EqualFiles | None) -> None:
        route = transfer.route
        self._prefix = transfer.target.prefix
        self._known = known if route.policy.compares else None
        self._lasting = route.source.filesystem.lasting_version
        self._old_names: SpillMap[tuple[str, str, str]] = SpillMap()
        """By the lasting part of the source's version: a name, and both its versions."""
        self._are_any = False
        is_worth_it = not route.policy.in_store and "copy" in route.target.native
        self.can_reuse = is_worth_it and self._known is not None and not route.is_local

    def close(self) -> None:
        self._old_names.close()

    def find(self, plan: Iterable[Sequence[Step]], old_names: Iterable[str]) -> int:
        """Give how many of the names that the source lacks are being copied to new ones."""
        if self._known is None or not any(map(_is_new, (it for steps in plan for it in steps))):
            return 0
        for names in batched(old_names, 1000):
            versions = self._known.versions_of(names) or ()
            recorded = [(name, *both) for name, both in zip(names, versions, strict=False) if both]
            self._old_names.update((self._lasting(it[1]), it) for it in recorded)
            self._are_any |= bool(recorded)
        found = (it for steps in plan for it in self._old_names_of(steps)) if self._are_any else ()
        with contextlib.closing(SpillMap[bool]()) as renamed:
            for old in filter(None, found):
                renamed.put(old[0], True)
            return sum(map(len, renamed.drain()))

    def with_bases(self, steps: Sequence[Step]) -> Sequence[Step]:
        if not (self.can_reuse and self._are_any):
            return steps
        return [
            step._replace(base=Base(self._prefix + old[0], step.source.size, old[2], old[1]))
            if old and isinstance(step, Copy)
            else step
            for step, old in zip(steps, self._old_names_of(steps), strict=True)
        ]

    def _old_names_of(self, steps: Sequence[Step]) -> list[tuple[str, str, str] | None]:
        versions = [_is_new(it) and isinstance(it, Copy) and it.source.version for it in steps]
        return self._old_names.get_many([self._lasting(it) if it else "" for it in versions])


def _is_new(step: Step) -> bool:
    return isinstance(step, Copy) and step.reason == "new" and step.source.size > 0
