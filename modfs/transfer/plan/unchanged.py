"""Passing over all the files of a directory at once. Each is still looked at, on both sides."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from modfs.host.mount import Mount
from modfs.plugin import Entry
from modfs.toolkit.paths import last_name, parent_prefix
from modfs.transfer.control import Pace
from modfs.transfer.filters import Filter
from modfs.transfer.journal.equal import EqualFiles
from modfs.transfer.journal.folders import digest_of, sum_of
from modfs.transfer.route import Transfer


class UnchangedFolders:
    """Stands in for the listings of a directory whose regular files are as the journal has them.

    All else in it, such as directories and links, is planned as usual.
    """

    def __init__(
        self, transfer: Transfer, known: EqualFiles, chosen: Filter | None, pace: Pace
    ) -> None:
        self._source, self._target = transfer.route.source, transfer.route.target
        self._source_prefix, self._target_prefix = transfer.root.path, transfer.target.prefix
        self._known = known
        self._filter = chosen
        self._pace = pace
        self._in_target: dict[str, Sequence[Entry]] = {}
        self._is_real = functools.lru_cache(1024)(self._is_real_in_target)
        self.file_count = 0
        # Both sides must be told alike, and the target's root is asked for before the source's.
        self._root = self._compare(self._source_prefix)

    def in_source(self, prefix: str) -> Sequence[Entry] | None:
        """Give what a directory holds besides its unchanged files, or None if it must be listed."""
        return self._root if prefix == self._source_prefix else self._compare(prefix)

    def _compare(self, prefix: str) -> Sequence[Entry] | None:
        directory = prefix[len(self._source_prefix) :]
        digests = self._known.digests_of(directory)
        try:
            if digests is None or not self._is_real(directory):
                return None
            digest, count, ours, excluded = self._survey(self._source, prefix, directory)
            if digest != digests[0]:
                return None
            digest, _, theirs, kept = self._survey(
                self._target, self._target_prefix + directory, directory
            )
        except OSError:  # The listing will tell.
            return None
        # An excluded file still stands in the way of a name of another kind.
        names = ({last_name(it.path) for it in others} for others in (theirs, ours))
        if digest != digests[1] or not all(map(set.isdisjoint, names, (excluded, kept))):
            return None
        self.file_count += count
        self._in_target[self._target_prefix + directory] = theirs
        return ours

    def in_target(self, prefix: str) -> Sequence[Entry] | None:
        return self._in_target.pop(prefix, None)

    def _is_real_in_target(self, directory: str) -> bool:
        """The same files could be found through a link, which a sync must replace."""
        if not directory:
            return True
        entry = self._target.filesystem.stat(self._target_prefix + directory[:-1])
        return entry.is_dir and entry.link is None and self._is_real(parent_prefix(directory))

    def _survey(
        self, mount: Mount, prefix: str, directory: str
    ) -> tuple[str, int, list[Entry], list[str]]:
        """Give the digest and number of the chosen files, all else, and the excluded names."""
        total, count, rest, excluded = 0, 0, list[Entry](), list[str]()
        for names, versions, others in mount.filesystem.list_versions(prefix):
            self._pace.check()
            if self._filter is not None:
                chosen = [not self._filter.excludes(directory + name) for name in names]
                excluded += [
                    name for name, is_chosen in zip(names, chosen, strict=True) if not is_chosen
                ]
                names, versions = (list(itertools.compress(it, chosen)) for it in (names, versions))
            total, count = total + sum_of(names, versions), count + len(names)
            rest += others
        return digest_of(total), count, rest, excluded
