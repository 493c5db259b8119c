"""Passing over all the files of a directory at once. Each is still looked at, on both sides."""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from modfs.host.host import Host
from modfs.host.mount import Mount
from modfs.plugin import Entry
from modfs.storage.packing import pack_entry, unpack_entry
from modfs.toolkit.paths import last_name, parent_prefix
from modfs.transfer.control import Pace
from modfs.transfer.filters import Filter
from modfs.transfer.journal.equal import EqualFiles
from modfs.transfer.journal.folders import digest_of, sum_of
from modfs.transfer.route import Route, Transfer

if TYPE_CHECKING:
    from modfs.transfer.spec import RouteSpec

SCOUT_FROM = 20_000
"""With so many files in the journal, a helper process earns its start."""
_SECONDS_BETWEEN_REPLIES = 0.005
_MOST_OTHERS = 50_000
"""They are held in memory, where a listing would stream them."""
_NO_FILES = digest_of(0)


class Unchanged(NamedTuple):
    """A directory whose regular files are as the journal has them."""

    files: int
    ours: Sequence[Entry]
    """All else in it, such as directories and links, which is planned as usual."""
    theirs: Sequence[Entry]


class UnchangedFolders:
    """Stands in for both listings of such a directory."""

    def __init__(
        self, transfer: Transfer, known: EqualFiles, chosen: Filter | None, pace: Pace
    ) -> None:
        self._transfer = transfer
        self._compare_once, self._root_lock = functools.cache(self._compare), threading.Lock()
        self._known = known
        self._facts = transfer.root.path, transfer.target.prefix, chosen
        self._comparer = _Comparer(transfer.route, *self._facts, pace)
        self._closing = contextlib.ExitStack()
        self._scouted: dict[str, Any] = {}
        self._in_target: dict[str, Sequence[Entry]] = {}
        self.file_count = 0

    def close(self) -> None:
        self._closing.close()

    def send_scout(self, host: Host) -> None:
        """Have another process start with the first directory. A scan starts with the last."""
        route = self._transfer.route
        if route.source.has_layers or route.target.has_layers:
            return
        if folders := self._known.folders(if_files_reach=SCOUT_FROM):
            from modfs.transfer import processes, spec

            with contextlib.suppress(Exception):
                if processes.spare_cores():
                    route_spec = spec.spec_for(host, self._transfer)
                    scout = processes.HelperProcess(_scout, route_spec, self._facts, folders)
                    scout.listen(lambda replies: list(map(self._scouted.update, replies)))
                    self._closing.callback(scout.close)

    def in_source(self, prefix: str) -> Sequence[Entry] | None:
        """Give what a directory holds besides its unchanged files, or None if it must be listed."""
        directory = prefix[len(self._transfer.root.path) :]
        return self._compare(directory) if directory else self._root()

    def in_target(self, prefix: str) -> Sequence[Entry] | None:
        # Both sides must be told alike, and the target's root is asked for before the source's.
        if prefix == self._transfer.target.prefix and self._root() is None:
            return None
        return self._in_target.pop(prefix, None)

    def _root(self) -> Sequence[Entry] | None:
        with self._root_lock:  # Both sides ask, and its files must be counted once.
            return self._compare_once("")

    def _compare(self, directory: str) -> Sequence[Entry] | None:
        if directory in self._scouted:
            packed = self._scouted.pop(directory)
            found = packed and Unchanged(
                packed[0], *(list(map(unpack_entry, it)) for it in packed[1:])
            )
        else:
            found = self._comparer.compare(directory, self._known.digests_of(directory))
        if found is None:
            return None
        self.file_count += found.files
        self._in_target[self._transfer.target.prefix + directory] = found.theirs
        return sorted(found.ours, key=lambda entry: entry.path)


def _scout(
    _: Iterator[Any],
    spec: RouteSpec,
    facts: tuple[str, str, Filter | None],
    folders: Sequence[tuple[str, tuple[str, str]]],
) -> Iterator[dict[str, Any]]:
    comparer, reply, due = _Comparer(spec.route(), *facts, Pace()), {}, 0.0
    for directory, digests in folders:
        found = comparer.compare(directory, digests)
        reply[directory] = found and (found.files, *(list(map(pack_entry, it)) for it in found[1:]))
        if time.monotonic() > due:
            yield reply
            reply, due = {}, time.monotonic() + _SECONDS_BETWEEN_REPLIES
    yield reply


class _Side(NamedTuple):
    files: int
    rest: list[Entry]
    excluded: set[str]


class _Comparer:
    def __init__(
        self,
        route: Route,
        source_prefix: str,
        target_prefix: str,
        chosen: Filter | None,
        pace: Pace,
    ) -> None:
        self._source, self._target = route.source, route.target
        self._source_prefix, self._target_prefix = source_prefix, target_prefix
        self._filter = chosen
        self._pace = pace
        self._is_real = functools.lru_cache(1024)(self._is_real_in_target)

    def compare(self, directory: str, digests: tuple[str, str] | None) -> Unchanged | None:
        """Without `digests`, only a directory that holds no file can be unchanged."""
        try:
            if not self._is_real(directory):
                return None
            source, target = digests or (_NO_FILES, _NO_FILES)
            ours = self._survey(self._source, self._source_prefix, directory, source)
            theirs = ours and self._survey(self._target, self._target_prefix, directory, target)
        except OSError:  # The listing will tell.
            return None
        if ours is None or theirs is None:
            return None
        # An excluded file still stands in the way of a name of another kind.
        for one, other in ((ours, theirs), (theirs, ours)):
            if one.excluded and not one.excluded.isdisjoint(
                last_name(it.path) for it in other.rest
            ):
                return None
        return Unchanged(ours.files, ours.rest, theirs.rest)

    def _is_real_in_target(self, directory: str) -> bool:
        """The same files could be found through a link, which a sync must replace."""
        if not directory:
            return self._target.filesystem.stat(self._target_prefix).is_dir
        entry = self._target.filesystem.stat(self._target_prefix + directory[:-1])
        return entry.is_dir and entry.link is None and self._is_real(parent_prefix(directory))

    def _survey(self, mount: Mount, prefix: str, directory: str, digest: str) -> _Side | None:
        """Give None unless the chosen files have this digest."""
        total, count, rest, excluded = 0, 0, list[Entry](), set[str]()
        for names, versions, others in mount.filesystem.list_versions(prefix + directory):
            self._pace.check()
            if self._filter is not None:
                chosen = [not self._filter.excludes(directory + name) for name in names]
                excluded.update(itertools.compress(names, (not it for it in chosen)))
                names, versions = (list(itertools.compress(it, chosen)) for it in (names, versions))
            total, count = total + sum_of(names, versions), count + len(names)
            rest += others
            if (count and digest == _NO_FILES) or len(rest) > _MOST_OTHERS:
                return None
        return _Side(count, rest, excluded) if digest_of(total) == digest else None
