"""What the target holds. The planner takes out what the source has too; the rest is extraneous."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from modfs.errors import marks
from modfs.host.location import Location
from modfs.plugin import Entry
from modfs.storage.crawl import Crawl, Shortcut
from modfs.storage.packing import pack_entry, unpack_entry
from modfs.storage.spill import SpillMap, Spool
from modfs.toolkit.paths import folded, is_temporary, parent_prefix
from modfs.transfer.control import Pace
from modfs.transfer.plan.scan import LISTINGS_AT_ONCE
from modfs.transfer.route import naming

IMPLIED = "implied"
"""The version of a directory that has no marker, and shows only by what it holds."""


class TargetIndex:
    """A directory is listed when it is first needed, unless the whole target is listed at once."""

    def __init__(self, target: Location, pace: Pace, shortcut: Shortcut = None) -> None:
        self._target = target
        self._mount = target.mount
        self._pace = pace
        self._crawl = Crawl(self._mount, threads=LISTINGS_AT_ONCE, shortcut=shortcut)
        self._is_whole = False
        self._spellings: SpillMap[tuple[str, ...]] = SpillMap()
        self.prefix = target.prefix
        self.is_flat = self._mount.is_flat
        self.may_fold = self._mount.filesystem.folds_names(self.prefix)
        self.entries: SpillMap[Entry] = SpillMap(pack_entry, unpack_entry)
        """By name. A link counts as a file, whatever it leads to."""
        self.file_count = 0
        self.temporaries: Spool[Entry] = Spool()

    def close(self) -> None:
        for collection in (self._crawl, self._spellings, self.entries, self.temporaries):
            collection.close()

    def hides_below_files(self) -> bool:
        with naming(self._target):
            return self.is_flat and self._mount.filesystem.hides_below_files(self.prefix)

    def key(self, name: str) -> str:
        """Give the spelling under which the target holds a name. Only it knows how it folds."""
        if not self.may_fold:
            return name
        bare = name.removesuffix("/")
        near = self._spellings.get(folded(bare))
        if not near or bare in near or not self.opens(bare):
            return name
        return next((it for it in near if it.lower() == bare.lower()), near[0]) + name[len(bare) :]

    def files(self) -> Iterator[tuple[str, int]]:
        """Give the name and size of each file that the planner has not taken."""
        return ((name, entry.size) for name, entry in self.entries.items() if not entry.is_dir)

    def opens(self, name: str) -> bool:
        try:
            self._mount.filesystem.stat(self.prefix + name)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def load_whole(self) -> Entry | None:
        """List all of a flat target, and give its root unless that is absent."""
        self._is_whole, root = True, None
        crawl = Crawl(self._mount, threads=LISTINGS_AT_ONCE, deep=True)
        with contextlib.closing(crawl), naming(self._target):
            crawl.enter(self.prefix)
            for found in crawl:
                self._pace.check()
                if found is None:
                    continue
                if found.error is not None:
                    self._judge(found.error, is_root=found.prefix == self.prefix and root is None)
                    continue
                root = root or Entry(self.prefix, is_dir=True, version=IMPLIED)
                self._imply(directory := found.prefix[len(self.prefix) :])
                if found.marker is not None and directory:
                    self.entries.put(directory, found.marker)
                elif found.marker is not None:
                    root = found.marker
                for inner in (entry for entry in found.entries if entry.is_dir):
                    crawl.enter(inner.path)
                self._add(entry for entry in found.entries if not entry.is_dir)
        return root

    def load(self, directories: Sequence[str]) -> dict[str, Exception]:
        """List directories, and give the error of each that could not be."""
        errors: dict[str, Exception] = {}
        for directory in () if self._is_whole else directories:
            self._crawl.enter(self.prefix + directory)
        for found in self._crawl:
            self._pace.check()
            if found is not None:
                self._add(found.entries)
                if found.error is not None:
                    errors[found.prefix[len(self.prefix) :]] = found.error
        # One that has gone holds nothing, and a plain write must not need the right to list.
        harmless = (FileNotFoundError, PermissionError) if self.is_flat else FileNotFoundError
        return {name: error for name, error in errors.items() if not isinstance(error, harmless)}

    def _judge(self, error: Exception, *, is_root: bool) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error
        if marks(error).may_concern_store:
            self._mount.filesystem.stat("")
            if not is_root:
                raise error

    def _imply(self, directory: str) -> None:
        while directory and self.entries.get(directory) is None:
            self.entries.put(
                directory, Entry(self.prefix + directory, is_dir=True, version=IMPLIED)
            )
            directory = parent_prefix(directory)

    def _add(self, entries: Iterable[Entry]) -> None:
        cut, found = len(self.prefix), {}
        for entry in entries:
            if entry.is_dir and entry.link is not None:
                entry = entry._replace(path=entry.path[:-1], is_dir=False)
            elif entry.is_dir:
                self.file_count -= 1
                entry = entry._replace(version=IMPLIED) if self.is_flat else entry
            name = entry.path[cut:]
            if name[-4:] == ".tmp" and is_temporary(name):
                self.temporaries.append(entry)
            else:
                found[name] = entry
        self.file_count += len(found)
        self.entries.update(found.items())
        for name in found if self.may_fold else ():
            bare = name.removesuffix("/")
            self._spellings.put(folded(bare), (*(self._spellings.get(folded(bare)) or ()), bare))
