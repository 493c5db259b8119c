"""Making and removing directories: real ones, or markers where there are only prefixes."""

from __future__ import annotations

import contextlib
import errno
import itertools
from collections.abc import Callable
from typing import TypeVar

from modfs.errors import os_error
from modfs.host.derived.listing import Listing
from modfs.host.derived.native import Native, slot
from modfs.toolkit.paths import as_prefix, lineage, parent_prefix

_T = TypeVar("_T")

_RACES = 8
"""How often parents are made again because another writer's failure has removed them."""


class Directories:
    def __init__(self, native: Native, listing: Listing, write_empty: Callable[[str], object]):
        self._native = native
        self._table = native.table
        self._listing = listing
        self._write_empty = write_empty
        self._provisional: set[str] = set()
        """The prefixes that were made for writes of which none has succeeded yet."""
        self.open_writers: dict[int, str] = {}
        """Their paths. They may have nothing in their directory yet, and still need it."""

    @slot(lambda can: can.has_markers and can.writes)
    def mkdir(self, path: str) -> None:
        if self._native.real_directories:
            if not path:
                raise os_error(errno.EEXIST)
            self._table["mkdir"](path.removesuffix("/"))
            return
        if self._kind(path) is not None:
            raise os_error(errno.EEXIST)
        if parent := parent_prefix(path):
            self._listing.stat(parent)
        self._mark(path)

    @slot(lambda can: (can.has_markers and can.writes) or "mkdir" in can.operations)
    def makedirs(self, path: str) -> None:
        if self._native.real_directories:
            self._make_real(path.removesuffix("/"), set())
            self.keep_parents(as_prefix(path))
            return
        kind = self._kind(path)
        if kind == "file":
            raise os_error(errno.EEXIST)
        if kind is None:
            self._mark(path)

    @slot(lambda can: can.has_markers and can.deletes)
    def rmdir(self, path: str) -> None:
        if not self._native.real_directories and next(self._listing.list_tree(path), None):
            raise os_error(errno.ENOTEMPTY)
        if not path:
            raise os_error(errno.EBUSY, "The root of a store cannot be removed")
        if self._native.real_directories:
            self._table["rmdir"](path.removesuffix("/"))
        else:
            self.unmark(as_prefix(path))

    def unmark(self, prefix: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            if "rmdir" in self._table:
                self._table["rmdir"](prefix[:-1])
            elif "delete" in self._table:
                self._table["delete"](prefix)
            elif error := self._table["delete_many"]([prefix]).get(prefix):
                raise error

    def with_parents(self, path: str, create: Callable[[], _T], *, finishes: bool = True) -> _T:
        """Call `create`, and again after making the parents if it missed them.

        Unless it `finishes` the file, `keep_parents` or `drop_parents` must follow its success.
        """
        in_vain = 0
        try:
            for attempt in itertools.count():
                try:
                    result = create()
                    break
                except FileNotFoundError:
                    made: set[str] = set()
                    # With all the parents in place, what is missing is most likely the source.
                    if attempt == _RACES or in_vain == 3 or not self._make_parents(path, made):
                        raise
                    in_vain = 0 if made else in_vain + 1
        except BaseException:
            self.drop_parents(path)
            raise
        if finishes and self._provisional:
            self.keep_parents(path)
        return result

    def keep_parents(self, path: str) -> None:
        if self._provisional:
            self._provisional.difference_update([*lineage(path)])

    def drop_parents(self, path: str) -> None:
        """Remove the directories that were made for a write that failed, if nobody needs them."""
        if not self._provisional or "rmdir" not in self._table:
            return
        for prefix in reversed([it for it in lineage(path) if it in self._provisional]):
            if any(other.startswith(prefix) for other in self.open_writers.copy().values()):
                return
            try:
                with contextlib.suppress(FileNotFoundError):
                    self._table["rmdir"](prefix[:-1])
            except OSError:
                return
            self._provisional.discard(prefix)

    def _make_parents(self, path: str, made: set[str]) -> bool:
        parent = parent_prefix(path)
        if not parent or not self._native.real_directories or "mkdir" not in self._table:
            return False
        try:
            self._make_real(parent[:-1], made)
        except FileExistsError:
            raise os_error(errno.ENOTDIR) from None
        finally:
            self._provisional.update(made)
        return True

    def _make_real(self, path: str, made: set[str]) -> None:
        missing, misses_left = [path], path.count("/") + _RACES
        while missing:
            try:
                if missing[-1] and self._make_one(missing[-1]):
                    made.add(missing[-1] + "/")
                missing.pop()
            except FileNotFoundError:
                if not (misses_left := misses_left - 1):
                    raise
                missing.append(parent_prefix(missing[-1])[:-1])

    def _make_one(self, path: str) -> bool:
        try:
            self._table["mkdir"](path)
        except (FileNotFoundError, NotADirectoryError):
            raise
        # A system may report a lack of rights before it notices that there is nothing to do.
        except OSError as error:
            kind = self._kind(path)
            if kind is None and isinstance(error, FileExistsError):
                raise os_error(errno.ENOENT) from None
            if kind != "directory":
                raise
            return False
        return True

    def _kind(self, path: str) -> str | None:
        name = path if path.endswith("//") or path == "/" else path.removesuffix("/")
        try:
            return "directory" if self._listing.stat(name).is_dir else "file"
        except FileNotFoundError:
            if not path:  # The store itself is missing, and is never created implicitly.
                raise
            return None

    def _mark(self, path: str) -> None:
        prefix = as_prefix(path)
        if "mkdir" in self._table:
            self._table["mkdir"](prefix[:-1])
        else:
            self._write_empty(prefix)
