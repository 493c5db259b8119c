"""Making and removing directories: real ones, or markers where there are only prefixes."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Callable
from typing import TypeVar

from modfs.errors import os_error
from modfs.host.derived.listing import Listing
from modfs.host.derived.native import Native, slot
from modfs.toolkit.paths import as_prefix, parent_prefix

_T = TypeVar("_T")


class Directories:
    def __init__(self, native: Native, listing: Listing, write_empty: Callable[[str], object]):
        self._native = native
        self._table = native.table
        self._listing = listing
        self._write_empty = write_empty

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
            self._make_real(path.removesuffix("/"))
            return
        kind = self._kind(path)
        if kind == "file":
            raise os_error(errno.EEXIST)
        if kind is None:
            self._mark(path)

    @slot(lambda can: can.has_markers and "delete" in can.operations)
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
            else:
                self._table["delete"](prefix)

    def with_parents(self, path: str, publish: Callable[[], _T]) -> _T:
        """Call `publish`, and once more after making the parents if it missed them."""
        try:
            return publish()
        except FileNotFoundError:
            if not self.make_parents(path):
                raise
        return publish()

    def make_parents(self, path: str) -> bool:
        """Make the parents of `path`, and say whether it is a path that needs any."""
        parent = parent_prefix(path)
        if not parent or not self._native.real_directories or "mkdir" not in self._table:
            return False
        try:
            self._make_real(parent[:-1])
        except FileExistsError:
            raise os_error(errno.ENOTDIR) from None
        return True

    def _make_real(self, path: str) -> None:
        missing = []
        while path:
            try:
                self._make_one(path)
                break
            except FileNotFoundError:
                missing.append(path)
                path = parent_prefix(path)[:-1]
        for directory in reversed(missing):
            self._make_one(directory)

    def _make_one(self, path: str) -> None:
        try:
            self._table["mkdir"](path)
        # A system may report a lack of rights before it notices that there is nothing to do.
        except OSError as error:
            if isinstance(error, FileNotFoundError | NotADirectoryError):
                raise
            if self._kind(path) != "directory":
                raise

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
