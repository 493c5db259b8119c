"""What the target holds. The planner takes out what the source has too; the rest is extraneous."""

from __future__ import annotations

import contextlib
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from modfs.errors import marks
from modfs.host.threads import map_ordered
from modfs.plugin import Entry
from modfs.storage.spill import SpillMap, Spool, batched
from modfs.toolkit.paths import parent_prefix
from modfs.transfer.control import Pace
from modfs.transfer.planning.scan import Scan, is_temporary
from modfs.transfer.route import is_flat, overlap_width

if TYPE_CHECKING:
    from modfs.host.mount import Mount

IMPLIED = "implied"
"""The version of a directory that has no marker, and shows only by what it holds."""

_AT_ONCE = 2000


def folded(name: str) -> str:
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())


class Holdings:
    """A flat target is listed whole, and a real directory when it is first needed."""

    def __init__(self, mount: Mount, prefix: str, pace: Pace, *, folds: bool = False) -> None:
        self._mount = mount
        self._pace = pace
        self.prefix = prefix
        self.flat = is_flat(mount)
        self.folds = folds
        self.entries: SpillMap[Entry] = SpillMap()
        """By `key`. A link counts as a file, whatever it leads to."""
        self.temporaries: Spool[str] = Spool()

    def key(self, name: str) -> str:
        return folded(name) if self.folds else name

    def keys(self, names: list[str]) -> list[str]:
        return list(map(folded, names)) if self.folds else names

    def close(self) -> None:
        self.entries.close()
        self.temporaries.close()

    def load_flat(self) -> Entry | None:
        """List everything, and give the root unless it is absent."""
        root = None
        scan = Scan(self._mount, Entry(self.prefix, is_dir=True), self._pace)
        with contextlib.closing(scan):
            try:
                for listing in itertools.chain.from_iterable(scan):
                    if not listing.directory:
                        version = None if listing.marked else IMPLIED
                        root = root or Entry(self.prefix, is_dir=True, version=version)
                    self._imply(listing.directory)
                    if listing.own is not None and listing.directory:
                        self.entries.put(self.key(listing.directory), listing.own)
                    self._add(listing.files)
            except FileNotFoundError as error:
                if root is not None:
                    raise
                if marks(error).may_concern_store:
                    self._mount.filesystem.stat("")
        return root

    def lacks_marker(self, directory: str, old: Entry | None) -> bool:
        if old is None or old.version != IMPLIED or directory:
            return old is None or old.version == IMPLIED
        try:  # A listing leaves out the root's own.
            self._mount.native["stat"](self.prefix)
        except (FileNotFoundError, PermissionError):
            return True
        return False

    def load(self, directories: Sequence[str]) -> dict[str, Exception]:
        """List real directories, and give the error of each that could not be."""
        errors: dict[str, Exception] = {}
        if self.flat:
            return errors

        def begin(directory: str) -> Iterator[Entry]:
            try:
                entries = self._mount.filesystem.list_dir(self.prefix + directory)
                return itertools.chain(list(itertools.islice(entries, _AT_ONCE)), entries)
            except OSError as error:
                errors[directory] = error
                return iter(())

        listings = map_ordered(begin, directories, overlap_width(self._mount, 16))
        for directory, listing in zip(directories, listings, strict=True):
            try:
                for entries in batched(listing, _AT_ONCE):
                    self._add(entries)
            except OSError as error:
                errors[directory] = error
            self._pace.check()
        # One that has gone since its parent was listed holds nothing.
        return {name: e for name, e in errors.items() if not isinstance(e, FileNotFoundError)}

    def _imply(self, directory: str) -> None:
        while directory and self.entries.get(self.key(directory)) is None:
            entry = Entry(self.prefix + directory, is_dir=True, version=IMPLIED)
            self.entries.put(self.key(directory), entry)
            directory = parent_prefix(directory)

    def _add(self, entries: Iterable[Entry]) -> None:
        cut, found = len(self.prefix), {}
        for entry in entries:
            if entry.is_dir and entry.link is not None:
                entry = entry._replace(path=entry.path[:-1], is_dir=False)
            name = entry.path[cut:]
            if name[-4:] == ".tmp" and is_temporary(name):
                self.temporaries.append(name)
            else:
                found[name] = entry
        self.entries.update(zip(self.keys(list(found)), found.values(), strict=True))
