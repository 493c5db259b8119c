"""Holding back the files that some program is still writing."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from modfs.host.location import Location
from modfs.plugin import Entry
from modfs.storage import walk
from modfs.transfer.finish import Round
from modfs.transfer.model import STILL_OPEN, Copy, Skip, Step
from modfs.transfer.route import Transfer
from modfs.transfer.versions import SECOND_NS

RETRY_SECONDS = 30.0
STILL_SECONDS = 5.0
"""Where nobody can tell whether a file is open, it must have been left alone for so long."""


class OpenFiles:
    """A filter on steps, which lasts from one pass to the next."""

    def __init__(self, source: Location) -> None:
        self._source = source
        self._waiting: dict[str, tuple[float, str | None]] = {}
        """For each name, when it is tried next, and the version that was tried last."""
        self.is_last_chance = False

    def admit(self, transfers: Sequence[Transfer]) -> None:
        """Any run will do."""

    def apply(self, transfer: Transfer, steps: Round) -> Iterator[list[Step]]:
        for some in steps:
            yield [self._judge(it) if isinstance(it, Copy) else it for it in some]

    def holds_back(self, name: str) -> bool:
        return name in self._waiting

    def ready(self) -> set[str]:
        """Give the names that were closed, and those that have changed and are due for a try."""
        names = set()
        for name, (due, tried) in list(self._waiting.items()):
            try:
                entry = walk.look(self._source.child(name))
            except OSError:
                entry = None
            if entry is None or not self._is_open(entry):
                del self._waiting[name]
                names.add(name)
            elif time.monotonic() >= due and entry.version != tried:
                names.add(name)
        return names

    def _judge(self, copy: Copy) -> Step:
        source, now = copy.source, time.monotonic()
        if copy.reason == STILL_OPEN or not self._is_open(source):
            return copy
        name = source.path[len(self._source.prefix) :]
        due, _ = self._waiting.setdefault(name, (now + RETRY_SECONDS, None))
        if now < due and not self.is_last_chance:
            return Skip(source.path, copy.path, source.size, "still being written")
        self._waiting[name] = now + RETRY_SECONDS, source.version
        return Copy(source, copy.path, STILL_OPEN, copy.serial)

    def _is_open(self, entry: Entry) -> bool:
        try:
            is_open = self._source.mount.filesystem.is_being_written(entry.path)
        except OSError:
            return False
        if is_open is None:
            return 0 <= time.time_ns() - (entry.mtime_ns or 0) < STILL_SECONDS * SECOND_NS
        return is_open
