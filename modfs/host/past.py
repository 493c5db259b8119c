"""A store as it was at one moment, made of its stored versions. Nothing in it can change."""

from __future__ import annotations

import errno
from collections.abc import Callable

from modfs.errors import UnsupportedOperationError, os_error
from modfs.host import history
from modfs.plugin import Entry, HistoryPage, Page, Reader, Revision, Table

_ON_A_READER = ("read_at", "read_into", "stream_range", "close_reader")
_AS_THEY_ARE = (*_ON_A_READER, "part_sizes", "folds_names", "flush_caches", "close")
_REMEMBERED = 50_000


def as_it_was(scheme: str, table: Table, at_ns: int, identity: Callable[[], str]) -> Table:
    """Give the operations that read what `table` held at `at_ns`."""
    if "list_history" not in table:
        raise UnsupportedOperationError(
            f"{scheme} keeps no old versions, so it has no past to read"
        )
    past, locate = _Past(table, at_ns), table.get("locate", lambda path: (identity(), path))

    def locate_apart(path: str) -> tuple[str, str]:
        """No write reaches the past, so it overlaps nothing, not even its own present."""
        store, spelled = locate(path)
        return f"{store} at {at_ns}", spelled

    return {
        **{name: table[name] for name in _AS_THEY_ARE if name in table},
        "locate": locate_apart,
        "stat": past.stat,
        "list_page": past.list_page,
        "list_history": past.list_history,
        "open_reader": past.open_reader,
        "open_revision": table["open_revision"],
    }


class _Past:
    def __init__(self, table: Table, at_ns: int) -> None:
        self._table = table
        self._at_ns = at_ns
        self._is_versioned = "keeps_history" not in table
        self._listed: dict[str, Revision] = {}
        """What was listed lately is likely to be opened next."""

    def list_history(
        self, prefix: str, recursive: bool, cursor: str | None, limit: int
    ) -> HistoryPage:
        # Otherwise all that was written since would seem not to have existed, and a restore
        # would delete the only copies.
        if not (self._is_versioned or self._table["keeps_history"]()):
            raise UnsupportedOperationError("Versioning is off here, so the past cannot be read")
        self._is_versioned = True
        revisions, following = self._table["list_history"](prefix, recursive, cursor, limit)
        return HistoryPage([it for it in revisions if it.mtime_ns <= self._at_ns], following)

    def list_page(self, prefix: str, recursive: bool, cursor: str | None, limit: int) -> Page:
        """A file's versions may span pages, so a cursor also holds the last path judged."""
        length, _, rest = (cursor or "0 ").partition(" ")
        judged, inner = rest[: int(length)], rest[int(length) :]
        revisions, following = self.list_history(prefix, recursive, inner or None, limit)
        if len(self._listed) > _REMEMBERED:
            self._listed = {}
        entries = []
        for revision in revisions:
            if revision.path == judged:
                continue
            judged = revision.path
            if revision.is_folder:
                entries += [Entry(judged, is_dir=True)] * self._held_anything(judged)
            elif not revision.deleted:
                self._listed[judged] = revision
                entries.append(_entry_of(revision))
        return Page(entries, following and f"{len(judged)} {judged}{following}")

    def stat(self, path: str) -> Entry:
        reader = self.open_reader(path)
        if close_reader := self._table.get("close_reader"):
            close_reader(reader)
        return reader.entry

    def open_reader(self, path: str) -> Reader:
        revision = self._listed.get(path) or next(
            history.revisions_of(self.list_history, path), None
        )
        if revision is None or revision.deleted:
            raise os_error(errno.ENOENT, "There was no such file at that time")
        reader: Reader = self._table["open_revision"](path, revision.version_id)
        return reader._replace(entry=reader.entry._replace(mtime_ns=revision.mtime_ns))

    def _held_anything(self, prefix: str) -> bool:
        page = self.list_page(prefix, True, None, 20)
        while page.cursor and not page.entries:
            page = self.list_page(prefix, True, page.cursor, 1000)
        return bool(page.entries)


def _entry_of(revision: Revision) -> Entry:
    path, size, mtime_ns = revision.path, revision.size, revision.mtime_ns
    return Entry(path, size, mtime_ns, path[-1] == "/", revision.version, None, revision.checksums)
