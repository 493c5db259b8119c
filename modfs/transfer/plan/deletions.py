"""Planning the deletions of a mirror, in full before anything is written."""

from __future__ import annotations

from collections.abc import Iterator

from modfs.plugin import Entry
from modfs.storage.remove import Directories
from modfs.storage.spill import SpillMap, Spool
from modfs.toolkit.paths import lineage, parent_prefix
from modfs.transfer.filters import Filter
from modfs.transfer.model import Fail, Skip, Step, Unlock
from modfs.transfer.plan.directories import is_locked
from modfs.transfer.plan.index import IMPLIED, TargetIndex
from modfs.transfer.plan.planner import Planner

REFERENT = "a link in the source leads to it"


class Doomed:
    """Paths to delete."""

    def __init__(self) -> None:
        self.files: Spool[tuple[str, int]] = Spool()
        """Each with its size."""
        self.directories = Directories()


class Deletions:
    """Sorts out what is left in the index once the whole source has been planned."""

    def __init__(self, planner: Planner, index: TargetIndex, chosen: Filter | None) -> None:
        self._planner = planner
        self._index = index
        self._filter = chosen
        self._kept: SpillMap[bool] = SpillMap()
        self._blockers: Spool[tuple[str, Entry]] = Spool()
        self._last_directory: tuple[str, bool, bool] | None = None
        self.in_the_way = Doomed()
        """What must go before a name of another kind can be copied."""
        self.others = Doomed()
        self.file_count = 0
        self.preparations: list[Step] = []

    @property
    def can_clear_the_way(self) -> bool:
        return not any(self._kept.get(key) for key, _ in self._blockers)

    @property
    def are_any(self) -> bool:
        return bool(self.file_count or self.others.directories or self.in_the_way.directories)

    def close(self) -> None:
        self._kept.close()
        self._blockers.close()
        for doomed in (self.in_the_way, self.others):
            doomed.files.close()
            doomed.directories.close()

    def plan(self) -> Iterator[list[Step]]:
        """Give what is to be told of the names that stay."""
        index = self._index
        for batch in index.entries.drain():
            notes: list[Step] = []
            names = [self._sort_out(name, entry, notes) for name, entry in batch]
            for name, error in index.load([name for name in names if name]).items():
                notes.append(Fail(None, index.prefix + name, error, at_target=True))
            yield notes

    def files(self) -> Iterator[tuple[str, int]]:
        """Give the name and size of each file that is still to go."""
        cut = len(self._index.prefix)
        for doomed in (self.in_the_way, self.others):
            yield from ((path[cut:], size) for path, size in doomed.files if not self.is_kept(path))

    def spare(self, name: str, reason: str) -> Skip:
        """Take back the deletion of a file."""
        self.keep(name)
        self.file_count -= 1
        return Skip(None, self._index.prefix + name, 0, reason)

    def keep(self, name: str) -> None:
        """Note that a name stays, and with it every directory above."""
        self._kept.update((each, True) for each in (name, *lineage(name)))

    def is_kept(self, path: str) -> bool:
        return bool(self._kept.get(path[len(self._index.prefix) :]))

    def restore_blockers(self, *, all_remain: bool) -> None:
        """Put back what is still in the way, for the planner to find."""
        for key, entry in self._blockers.drain():
            if all_remain or self._kept.get(key):
                self._index.entries.put(key, entry)

    def _sort_out(self, name: str, entry: Entry, notes: list[Step]) -> str | None:
        """Give the name of a directory that must be looked into."""
        planner, chosen, bare = self._planner, self._filter, name.removesuffix("/")
        protected, in_the_way = self._standing(parent_prefix(name))
        if planner.blockers.get(name):
            self._blockers.append((name, entry))
            in_the_way = True
        if protected or planner.spared.get(bare) or (chosen and _protects(chosen, name, entry)):
            self.keep(name)
            return None
        if planner.referents.get(bare):
            self.keep(name)
            notes.append(Skip(None, entry.path, 0, REFERENT))
            return None
        doomed = self.in_the_way if in_the_way else self.others
        planner.directories.touch(parent_prefix(name), self.preparations)
        if not entry.is_dir:
            doomed.files.append((entry.path, max(entry.size, 0) if entry.link is None else 0))
            self.file_count += 1
            return None
        if chosen is not None and not chosen.wants_directory(name) and not in_the_way:
            self.keep(name)
        elif entry.version != IMPLIED:
            doomed.directories.add(entry.path)
        if is_locked(entry.attributes) and not self._index.is_flat:
            assert entry.attributes is not None
            self.preparations.append(Unlock(entry.path, (entry.attributes.mode or 0) | 0o700))
        return name

    def _standing(self, directory: str) -> tuple[bool, bool]:
        """Say whether all in a directory is protected, and whether it is in the way."""
        last = self._last_directory
        if last is None or last[0] != directory:
            above = list(lineage(directory))
            protected = any(self._planner.spared.get(name[:-1]) for name in above) or (
                self._filter is not None and self._filter.excludes_directory(directory)
            )
            last = directory, protected, any(map(self._planner.blockers.get, above))
            self._last_directory = last
        return last[1:]


def _protects(chosen: Filter, name: str, entry: Entry) -> bool:
    if chosen.limits is None or entry.is_dir:
        return chosen.excludes(name)
    try:
        return chosen.excludes(name) or not chosen.limits.admit(entry)
    except OSError:
        return True
