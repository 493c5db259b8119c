"""Planning the deletions of a mirror, in full before any is made."""

from __future__ import annotations

from modfs.plugin import Entry
from modfs.storage.spill import SpillMap, Spool
from modfs.toolkit.paths import lineage, parent_prefix
from modfs.transfer.filters import Filter
from modfs.transfer.planning.holdings import IMPLIED, Holdings
from modfs.transfer.planning.plan import Planner
from modfs.transfer.tasks import Fail, Step, Unlock


class Doomed:
    """Paths to delete."""

    def __init__(self) -> None:
        self.files: Spool[tuple[str, int]] = Spool()
        """Each with its size."""
        self.directories: Spool[str] = Spool()
        """On a real target, each after its parent."""


class Deletions:
    """Sorts out what is left in `holdings` once the whole source has been planned."""

    def __init__(self, planner: Planner, holdings: Holdings, chosen: Filter | None) -> None:
        self._planner = planner
        self._holdings = holdings
        self._filter = chosen
        self._kept: SpillMap[bool] = SpillMap()
        self._blockers: Spool[tuple[str, Entry]] = Spool()
        self._last_directory: tuple[str, bool, bool] | None = None
        self.in_the_way = Doomed()
        """What must go before a name of another kind can be copied."""
        self.others = Doomed()
        self.preparations: list[Step] = []
        self.failures: list[Fail] = []

    @property
    def file_count(self) -> int:
        return len(self.in_the_way.files) + len(self.others.files)

    @property
    def can_clear_the_way(self) -> bool:
        return not any(self._kept.get(key) for key, _ in self._blockers)

    def close(self) -> None:
        self._kept.close()
        self._blockers.close()
        for doomed in (self.in_the_way, self.others):
            doomed.files.close()
            doomed.directories.close()

    def plan(self) -> None:
        holdings = self._holdings
        for batch in holdings.entries.drain():
            names = [self._sort_out(key, entry) for key, entry in batch]
            for name, error in holdings.load([name for name in names if name]).items():
                self.failures.append(Fail("", holdings.prefix + name, error, at_target=True))

    def keep(self, name: str) -> None:
        """Note that a name stays, and with it every directory above."""
        key = self._holdings.key(name)
        self._kept.update((each, True) for each in (key, *lineage(key)))

    def is_kept(self, path: str) -> bool:
        return bool(self._kept.get(self._holdings.key(path[len(self._holdings.prefix) :])))

    def restore_blockers(self, *, all_remain: bool) -> None:
        """Put back what is still in the way, for the planner to find."""
        for key, entry in self._blockers.drain():
            if all_remain or self._kept.get(key):
                self._holdings.entries.put(key, entry)

    def _sort_out(self, key: str, entry: Entry) -> str | None:
        """Give the name of a directory that must be looked into."""
        planner, chosen = self._planner, self._filter
        name = entry.path[len(self._holdings.prefix) :]
        protected, in_the_way = self._standing(parent_prefix(name))
        if planner.blockers.get(key):
            self._blockers.append((key, entry))
            in_the_way = True
        protected = protected or bool(planner.spared.get(key.removesuffix("/")))
        if protected or (chosen is not None and chosen.excludes(name)):
            self.keep(name)
            return None
        doomed = self.in_the_way if in_the_way else self.others
        planner.touch(parent_prefix(name), self.preparations)
        if not entry.is_dir:
            doomed.files.append((entry.path, max(entry.size, 0) if entry.link is None else 0))
            return None
        if chosen is not None and not chosen.wants_directory(name) and not in_the_way:
            self.keep(name)
        elif entry.version != IMPLIED:
            doomed.directories.append(entry.path)
        mode = entry.attributes and entry.attributes.mode
        if mode is not None and not mode & 0o200 and not self._holdings.flat:
            self.preparations.append(Unlock(entry.path, mode | 0o700))
        return name

    def _standing(self, directory: str) -> tuple[bool, bool]:
        """Say whether all in a directory is protected, and whether it is in the way."""
        last = self._last_directory
        if last is None or last[0] != directory:
            keys = list(lineage(self._holdings.key(directory)))
            protected = any(self._planner.spared.get(key[:-1]) for key in keys) or (
                self._filter is not None and self._filter.excludes_directory(directory)
            )
            last = directory, protected, any(map(self._planner.blockers.get, keys))
            self._last_directory = last
        return last[1:]
