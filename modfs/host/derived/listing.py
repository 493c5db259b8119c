"""`stat` and listings, which agree on what a directory is whichever way the plugin lists."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Iterator

from modfs.errors import marks, os_error
from modfs.host.derived.native import Native, slot
from modfs.host.loading.validation import WAYS_TO_LIST
from modfs.plugin import Entry, Page, Versions
from modfs.toolkit.paths import as_prefix, is_plain

PAGE_SIZE = 1000
_NOT_NAMES = frozenset({"", ".", ".."})


class Listing:
    def __init__(self, native: Native) -> None:
        self._native = native
        self._table = native.table
        self._stat = native.table["stat"]
        self.has_prefixes = native.has(*WAYS_TO_LIST) and not native.real_directories
        """True where directories are only prefixes and markers."""
        self._is_real = native.real_directories

    def stat_file(self, path: str) -> Entry:
        """Ask the plugin alone, in one call."""
        entry = self._native.checked_entry("stat", self._stat(path), path)
        return entry._replace(path=as_prefix(path)) if entry.is_dir else entry

    @slot()
    def stat(self, path: str) -> Entry:
        if not self._is_real:
            return self._stat_prefix(path) if self.has_prefixes else self.stat_file(path)
        if path[-1:] == "/":
            entry = self.stat_file(path[:-1])
            if not entry.is_dir:
                raise os_error(errno.ENOTDIR)
            return entry
        entry = self._stat(path)
        if type(entry) is Entry and entry.path == path and not entry.is_dir:
            return entry
        entry = self._native.checked_entry("stat", entry, path)
        return entry._replace(path=as_prefix(path)) if entry.is_dir else entry

    def _stat_prefix(self, path: str) -> Entry:
        prefix = as_prefix(path)
        if prefix != path:
            try:
                return self.stat_file(path)
            # Rights are often granted for "data/*", which does not cover the name "data".
            except (FileNotFoundError, PermissionError):
                if not self.is_directory(path):
                    raise
        elif not self._holds_anything(prefix):
            self._require_directory(prefix)
        return Entry(prefix, is_dir=True)

    def is_directory(self, path: str) -> bool:
        """Say whether a name at which the plugin found no file is a prefix."""
        try:
            return self.has_prefixes and self._holds_anything(as_prefix(path))
        except PermissionError:
            return False

    def refuse_directory_name(self, path: str) -> None:
        """Raise the fitting error if `path` is spelled as a directory, and so cannot be a file."""
        if path[-1:] in ("", "/") and (self.has_prefixes or self._native.real_directories):
            self.stat(path)
            raise os_error(errno.EISDIR)

    @slot(lambda can: can.lists)
    def list_dir(self, path: str, name_start: str = "", /) -> Iterator[Entry]:
        prefix = as_prefix(path)
        start = prefix + name_start
        found = False
        for entry in self._children(prefix, name_start):
            found = True
            if entry.path != prefix and entry.path.startswith(start):
                yield entry
        plugin_has_checked = self._native.real_directories and "list_dir" in self._table
        if not (found or name_start or plugin_has_checked):
            self._require_directory(prefix)

    @slot(lambda can: can.lists)
    def list_tree(self, path: str, with_marker: bool = False) -> Iterator[Entry]:
        prefix = as_prefix(path)
        found = False
        for entry in self._descendants(prefix):
            found = True
            # A marker that holds bytes is data, which a copy must not pass over in silence.
            if entry.path != prefix or (self.has_prefixes and (with_marker or entry.size)):
                yield entry
        if not found:
            self._require_directory(prefix)

    @slot()
    def list_versions(self, prefix: str) -> Iterator[Versions]:
        for names, versions, others in self._table["list_versions"](prefix):
            if len(names) != len(versions):
                raise self._native.broke("list_versions", "must give one version for each name")
            checked = self._checked("list_versions", others, prefix, shallow=True)
            yield Versions(names, versions, list(checked))

    def _require_directory(self, prefix: str) -> None:
        """Raise unless a prefix under which nothing was listed is an empty directory."""
        name = prefix[:-1]
        if not prefix:
            return
        if name[-1:] in ("", "/"):
            raise os_error(errno.ENOENT)
        try:
            is_dir = self.stat_file(name).is_dir
        except PermissionError:
            if not self.has_prefixes:
                raise
            raise os_error(errno.ENOENT) from None  # The listing was allowed, and is proof.
        if not is_dir:
            raise os_error(errno.ENOTDIR)

    def _holds_anything(self, prefix: str) -> bool:
        if "list_page" in self._table:
            # Some stores skip a page's worth of deleted keys at a time, so only the first is small.
            entries = self._pages(prefix, recursive=True, first_limit=1)
        else:
            entries = self._table["list_dir" if "list_dir" in self._table else "list_tree"](prefix)
        return next(self._checked("listing", entries, prefix), None) is not None

    def _children(self, prefix: str, name_start: str) -> Iterator[Entry]:
        if name_start in (".", ".."):  # MinIO takes these for a whole name, and refuses it.
            name_start = ""
        if "list_page" in self._table and (name_start or "list_dir" not in self._table):
            entries = self._pages(prefix + name_start, recursive=False)
            return self._checked("list_page", entries, prefix, shallow=True)
        if "list_dir" in self._table:
            return self._checked("list_dir", self._table["list_dir"](prefix), prefix, shallow=True)
        return self._top_level(prefix)

    def _descendants(self, prefix: str) -> Iterator[Entry]:
        if "list_tree" in self._table:
            return self._checked("list_tree", self._table["list_tree"](prefix), prefix)
        if "list_page" in self._table:
            return self._checked("list_page", self._pages(prefix, recursive=True), prefix)
        return self._walk(prefix)

    def _top_level(self, prefix: str) -> Iterator[Entry]:
        directories: set[str] = set()
        for entry in self._descendants(prefix):
            end = entry.path.find("/", len(prefix)) + 1
            if not end:
                yield entry
            elif (directory := entry.path[:end]) not in directories:
                directories.add(directory)
                real = self._native.real_directories
                yield self.stat(directory) if real else Entry(directory, is_dir=True)

    def _walk(self, prefix: str) -> Iterator[Entry]:
        pending = [prefix]
        while pending:
            directory = pending.pop()
            for entry in self._children(directory, ""):
                if entry.path != directory:
                    if entry.is_dir and entry.link is None:
                        pending.append(entry.path)
                    yield entry
                elif directory == prefix:
                    yield entry

    def _pages(self, prefix: str, recursive: bool, first_limit: int = PAGE_SIZE) -> Iterator[Entry]:
        cursor, limit = None, first_limit
        while True:
            try:
                page = self._table["list_page"](prefix, recursive, cursor, limit)
            except FileNotFoundError as error:
                # An absent prefix is an empty page, so it may be the whole store that is absent.
                marks(error).may_concern_store = True
                raise
            if not isinstance(page, Page):
                raise self._native.broke("list_page", "must give a Page")
            yield from page.entries
            if page.cursor is None:
                return
            if page.cursor == cursor:
                raise self._native.broke("list_page", "gave the same cursor again")
            cursor, limit = page.cursor, PAGE_SIZE

    def _checked(
        self, operation: str, entries: Iterable[Entry], prefix: str, shallow: bool = False
    ) -> Iterator[Entry]:
        """Spell directories as prefixes, and refuse names that lie outside the listed one."""
        start = len(prefix)
        for entry in entries:
            if type(entry) is Entry and type(path := entry.path) is str:
                # Most entries are sound files right here, and a large tree has millions.
                name = path[start:]
                plain = not (entry.is_dir or "/" in name or name in _NOT_NAMES)
                if (
                    plain
                    and path[:start] == prefix
                    and type(entry.size) is type(entry.mtime_ns) is int
                ):
                    yield entry
                    continue
            yield self._respelled(operation, entry, prefix, shallow)

    def _respelled(self, operation: str, entry: Entry, prefix: str, shallow: bool) -> Entry:
        start, real = len(prefix), self._native.real_directories
        if not isinstance(entry, Entry) or type(entry.path) is not str:
            raise self._native.broke(operation, "must give Entry objects with a str path")
        if type(entry.size) is not int or type(entry.mtime_ns) is not int:
            self._native.check_fields(operation, entry)
        path = entry.path
        if path[-1:] == "/":
            if not entry.is_dir:
                entry = entry._replace(is_dir=True)
        elif entry.is_dir:
            path = as_prefix(path)
            entry = entry._replace(path=path)
        if not path.startswith(prefix) or (real and not is_plain(path[start:])):
            problem = f"gave {path!r}, which is not below {prefix!r}: give whole paths"
            raise self._native.broke(operation, problem)
        if shallow and path.find("/", start, -1) >= 0:
            raise self._native.broke(operation, f"gave {path!r}, not a child of {prefix!r}")
        return entry
