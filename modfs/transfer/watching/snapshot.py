"""What a watched folder held when it was last looked at. Events only say where to look again."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from modfs.host.location import Location
from modfs.plugin import Entry
from modfs.storage import walk
from modfs.storage.crawl import Crawl
from modfs.toolkit.paths import is_temporary, lineage, parent_prefix
from modfs.transfer.route import place_of
from modfs.transfer.settings import Settings


class Changes:
    def __init__(self) -> None:
        self.names: set[str] = set()
        """New or changed. A directory stands for all that it holds."""
        self.has_removals = False
        self.has_new_names = False


class Snapshot:
    def __init__(self, source: Location, settings: Settings, *, keeps_links: bool) -> None:
        self._source = source
        self._filter = settings.filter
        self._follows = settings.links == "follow" or (settings.links == "keep" and not keeps_links)
        self._may_leave = settings.links == "follow"
        self._directories: dict[str, dict[str, int]] = {}
        """For each directory, a hash of each name's state."""

    @property
    def has_files(self) -> bool:
        return any(name[-1] != "/" for names in self._directories.values() for name in names)

    def look_at(self, names: Collection[str] | None) -> Changes:
        """Look again at some names, or at all. A directory may be another, so it is read whole."""
        changes, prefix, known = Changes(), self._source.prefix, self._directories
        wanted = {""} if names is None else {self._nearest_known(parent_prefix(it)) for it in names}
        renewed = {""} if names is None else {f"{it}/" for it in names}
        found: dict[str, dict[str, int]] = {}
        crawl = Crawl(self._source.mount)
        for directory in wanted:
            crawl.enter(prefix + directory)
        for path, entries, _, _, is_last, error in filter(None, crawl):
            states = found.setdefault(directory := path[len(prefix) :], {})
            for entry in entries:
                is_directory = entry.is_dir and entry.link is None
                name = entry.path[len(prefix) :]
                name = name if is_directory else name.removesuffix("/")
                if is_temporary(name) or (self._filter and self._filter.excludes(name)):
                    continue
                states[name[len(directory) :]] = 0 if is_directory else self._state_of(entry)
                is_due = is_directory and name not in wanted
                if is_due and (
                    name not in known or not renewed.isdisjoint(("", *lineage(name), name))
                ):
                    crawl.enter(entry.path)
            if is_last:
                del found[directory]
                # One that cannot be read has not been emptied.
                is_unread = error and not isinstance(error, FileNotFoundError | NotADirectoryError)
                self._compare(directory, known.get(directory, {}) if is_unread else states, changes)
        return changes

    def _nearest_known(self, directory: str) -> str:
        while directory and directory not in self._directories:
            directory = parent_prefix(directory)
        return directory

    def _compare(self, directory: str, now: dict[str, int], changes: Changes) -> None:
        before, self._directories[directory] = self._directories.get(directory, {}), now
        changes.names.update(directory + it for it, state in now.items() if before.get(it) != state)
        changes.has_new_names |= not now.keys() <= before.keys()
        gone = [directory + name for name in before.keys() - now.keys()]
        changes.has_removals |= bool(gone)
        while gone:
            name = gone.pop()
            gone += [name + it for it in self._directories.pop(name, ()) if it.endswith("/")]

    def _state_of(self, entry: Entry) -> int:
        facts: list[object] = [entry.link, entry.version, entry.size, entry.mtime_ns]
        if entry.link is not None and not self._follows:
            facts = [entry.link]
        elif entry.is_dir:
            with contextlib.suppress(OSError):
                mount, root = self._source.mount, self._source.prefix
                if self._may_leave or place_of(mount, root).holds(place_of(mount, entry.path)):
                    inside = walk.descendants(self._source.at(entry.path))
                    facts.append(sum(hash((it.path, it.version)) for it in inside))
        return hash(tuple(facts))
