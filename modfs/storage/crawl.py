"""The one tree walker: it lists the directories that it is told to enter, in bounded memory."""

from __future__ import annotations

import contextlib
import itertools
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from modfs.host.mount import Mount
from modfs.host.threads import start_thread
from modfs.plugin import Entry
from modfs.storage.spill import Spool, batched

BATCH = 500
SPLIT_AFTER = 5_000
"""A deep listing that is longer goes on as one for each subdirectory, if it has few enough."""
_MOST_SPLITS = 256
_MOST_CHILDREN = 1000
_BATCHES_AHEAD = 100
_PATIENCE_SECONDS = 0.02


Shortcut: TypeAlias = Callable[[str], Sequence[Entry] | None] | None


class Found(NamedTuple):
    """Some of one directory's entries. It comes after the `Found` that named the directory."""

    prefix: str
    entries: Sequence[Entry] = ()
    """Directly inside. A directory among them is listed only if it is entered."""
    marker: Entry | None = None
    """The directory's own, on a flat store."""
    note: Any = None
    """What `enter` was given with the directory that is being listed."""
    is_last: bool = False
    """Whether this ends the listing of a directory that was entered."""
    error: Exception | None = None


class Crawl:
    """Iterate to get the finds, entering directories on the way. Iterate again after more."""

    def __init__(
        self,
        mount: Mount,
        *,
        threads: int = 0,
        deep: bool = False,
        prunes: bool = False,
        shortcut: Shortcut = None,
    ) -> None:
        """With `threads`, listing starts at `enter` and runs ahead, and None comes while it waits.

        With `deep`, one listing of a flat store gives all the levels below, and names few
        directories or none. `prunes` says that many would not be entered. `shortcut` may give
        the entries of a directory in place of its listing.
        """
        self._mount = mount
        self._most_threads = 0 if mount.low_latency else min(threads, mount.width(threads))
        self._deep = deep and mount.is_flat
        self._prunes = prunes
        self._shortcut = shortcut
        self._splits = self._most_threads > 1 and "list_page" in mount.native
        self._pending: Spool[tuple[str, Any]] = Spool()
        self._given: dict[str, frozenset[str]] = {}
        """For each directory that a split has named, the paths that came before the split."""
        self._unfinished = self._threads = 0
        self._lock = threading.Lock()
        self._finds: queue.Queue[Found | BaseException] = queue.Queue(_BATCHES_AHEAD)
        self._closed = False

    def enter(self, prefix: str, note: Any = None) -> None:
        """`note` must pickle."""
        self._unfinished += 1
        with self._lock:
            self._pending.append((prefix, note))
            if self._threads < self._most_threads:
                self._threads += 1
                start_thread(self._work)

    def __iter__(self) -> Iterator[Found | None]:
        while self._unfinished:
            for found in self._await() if self._most_threads else self._list(*self._pending.pop()):
                if found is not None and found.is_last:
                    self._unfinished -= 1
                yield found

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._pending.close()

    # Threads

    def _await(self) -> Iterator[Found | None]:
        if self._finds.empty():
            yield None
        try:
            found = self._finds.get(timeout=_PATIENCE_SECONDS)
        except queue.Empty:
            return
        if isinstance(found, BaseException):
            raise found
        yield found

    def _work(self) -> None:
        try:
            while True:
                with self._lock:
                    if not self._pending:
                        self._threads -= 1
                        return
                    directory = self._pending.pop()
                if not all(map(self._hand_over, self._list(*directory))):
                    return
        except BaseException as error:
            self._hand_over(error)

    def _hand_over(self, found: Found | BaseException) -> bool:
        while not self._closed:
            with contextlib.suppress(queue.Full):
                self._finds.put(found, timeout=0.2)
                return True
        return False

    # Listing

    def _list(self, prefix: str, note: Any) -> Iterator[Found]:
        last: Sequence[Entry] = ()
        try:
            if self._shortcut and (given := self._shortcut(prefix)) is not None:
                last = given
            elif self._deep:
                yield from self._list_deep(prefix, note)
            else:
                for entries in batched(self._mount.filesystem.list_dir(prefix), BATCH):
                    if len(entries) < BATCH:
                        last = entries
                    else:
                        yield Found(prefix, entries, None, note)
        except Exception as error:
            yield Found(prefix, (), None, note, True, error)
        else:
            yield Found(prefix, last, None, note, True)

    def _list_deep(self, prefix: str, note: Any) -> Iterator[Found]:
        earlier = self._given.pop(prefix, frozenset())
        given: list[str] | None = [] if self._splits else None
        enough = min(SPLIT_AFTER, _MOST_CHILDREN) if self._prunes else SPLIT_AFTER
        for entries in batched(self._mount.filesystem.list_tree(prefix, True), BATCH):
            fresh = [it for it in entries if it.path not in earlier] if earlier else entries
            for directory, group in itertools.groupby(fresh, _directory_of):
                files, marker = [], None
                for entry in group:
                    if entry.is_dir:
                        marker = entry
                    else:
                        files.append(entry)
                yield Found(directory, files, marker, note)
            if given is not None:
                given += [entry.path for entry in entries]
                if len(given) >= enough and len(entries) == BATCH:
                    if (rest := self._split(prefix, earlier, given)) is not None:
                        yield Found(prefix, rest, None, note)
                        return
                    given = None

    def _split(self, prefix: str, earlier: frozenset[str], given: list[str]) -> list[Entry] | None:
        """Give the children that are still to come, unless one listing is the cheaper way."""

        def top_of(path: str) -> str:
            return path[: path.find("/", len(prefix)) + 1]

        complete: set[str] = set()
        if "sorted_pages" in self._mount.features and given == sorted(given):
            complete = set(map(top_of, given)) - {top_of(given[-1]), ""}
            # A request for each of many small directories would cost more than the pages do.
            if not self._prunes and len(complete) > 2 * len(given) // BATCH:
                return None
        children = list(itertools.islice(self._mount.filesystem.list_dir(prefix), _MOST_CHILDREN))
        directories = [entry.path for entry in children if entry.is_dir]
        if len(children) == _MOST_CHILDREN or not 0 < len(directories) <= _MOST_SPLITS:
            return None
        seen = earlier.union(given)
        shares: dict[str, set[str]] = {name: set() for name in directories if name not in complete}
        for path in seen:
            shares.get(top_of(path), set()).add(path)
        self._given.update((name, frozenset(share)) for name, share in shares.items())
        return [it for it in children if (it.path in shares if it.is_dir else it.path not in seen)]


def _directory_of(entry: Entry) -> str:
    return entry.path[: entry.path.rfind("/") + 1]
