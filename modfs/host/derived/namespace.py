"""Removing and renaming files, and the other calls that take a name but move no bytes."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Mapping, Sequence

from modfs.errors import SourceChangedError, os_error
from modfs.host import threads
from modfs.host.derived.directories import Directories
from modfs.host.derived.listing import Listing
from modfs.host.derived.native import Native, slot
from modfs.plugin import Attributes, DeclinedError

DELETE_BATCH = 1000


class Namespace:
    def __init__(self, native: Native, listing: Listing, directories: Directories) -> None:
        self._native = native
        self._table = native.table
        self._listing = listing
        self._directories = directories

    @slot(lambda can: can.deletes)
    def delete(self, path: str) -> None:
        self._listing.refuse_directory_name(path)
        # The right to remove a file does not imply the right to look at it.
        with contextlib.suppress(PermissionError):
            entry = self._listing.stat(path)
            if entry.is_dir and entry.link is None:
                raise os_error(errno.EISDIR)
        if "delete" in self._table:
            self._table["delete"](path)
        elif error := self.delete_many([path]).get(path):
            raise error

    @slot(lambda can: can.deletes)
    def delete_many(self, paths: Sequence[str]) -> Mapping[str, OSError]:
        singly = list(paths)
        errors: dict[str, OSError] = {}
        if "delete_many" in self._table:
            own_directories = self._native.real_directories or "rmdir" in self._table
            singly = [path for path in paths if own_directories and path.endswith("/")]
            batched = [path for path in paths if not (own_directories and path.endswith("/"))]
            for start in range(0, len(batched), DELETE_BATCH):
                errors.update(self._table["delete_many"](batched[start : start + DELETE_BATCH]))
        outcomes = threads.map_ordered(self._try_delete, singly, self._native.overlap)
        errors.update((p, e) for p, e in zip(singly, outcomes, strict=True) if e is not None)
        return {path: e for path, e in errors.items() if not isinstance(e, FileNotFoundError)}

    def _try_delete(self, path: str) -> OSError | None:
        name = self._name(path)
        try:
            if name.endswith("/"):
                self._directories.unmark(name)
            elif "delete" in self._table:
                self._table["delete"](name)
            else:
                error: OSError | None = self._table["delete_many"]([name]).get(name)
                return error
        except OSError as failure:
            return failure
        return None

    @slot(lambda can: can.deletes)
    def delete_version(self, path: str, version: str) -> None:
        if "delete_version" in self._table:
            self._table["delete_version"](path, version)
        elif self._listing.stat_file(path).version != version:
            raise SourceChangedError
        elif error := self._try_delete(path):
            raise error

    @slot(lambda can: can.writes and can.deletes)
    def rename(self, source: str, target: str) -> None:
        if "rename" not in self._table:
            raise DeclinedError
        spelled_as_directory = source.endswith("/") or target.endswith("/")
        if spelled_as_directory or not self._native.real_directories:
            is_dir = self._listing.stat(source).is_dir
            if is_dir and not self._native.real_directories:
                raise DeclinedError
            if not is_dir and target[-1:] in ("", "/"):
                raise os_error(errno.EISDIR)
        source, target = self._name(source), self._name(target)
        try:
            self._table["rename"](source, target)
        except FileNotFoundError:
            self._listing.stat(source)  # No folder is made for a source that is absent.
            self._directories.with_parents(target, lambda: self._table["rename"](source, target))

    @slot()
    def make_hard_link(self, source: str, target: str) -> None:
        link = self._table["make_hard_link"]
        self._directories.with_parents(target, lambda: link(source, target))

    @slot()
    def set_attributes(self, path: str, attributes: Attributes) -> None:
        self._table["set_attributes"](self._name(path), attributes)

    @slot(derivable=True)
    def read_link(self, path: str) -> str | None:
        if "read_link" not in self._table:
            return self._listing.stat(path).link
        text: str | None = self._table["read_link"](self._name(path))
        return text

    @slot()
    def make_link(self, path: str, text: str) -> None:
        name = self._name(path)
        self._directories.with_parents(name, lambda: self._table["make_link"](name, text))

    @slot(lambda can: can.is_durable)
    def sync_files(self, paths: Sequence[str]) -> None:
        self._native.optional("sync_files")([self._name(path) for path in paths])

    @slot(derivable=True)
    def folds_names(self, prefix: str) -> bool:
        return bool(self._native.optional("folds_names")(prefix))

    @slot(derivable=True)
    def hides_below_files(self, prefix: str) -> bool:
        return bool(self._native.optional("hides_below_files")(prefix))

    @slot(derivable=True)
    def is_cached_view(self, prefix: str) -> bool:
        return bool(self._native.optional("is_cached_view")(prefix))

    @slot(derivable=True)
    def is_being_written(self, path: str) -> bool | None:
        ask = self._table.get("is_being_written")
        answer: bool | None = ask(path) if ask else False
        return answer

    @slot(derivable=True)
    def locate(self, path: str) -> tuple[str, str]:
        ask = self._table.get("locate")
        place: tuple[str, str] = ask(path) if ask else (self._native.identity(), path)
        return place

    @slot(derivable=True)
    def flush_caches(self) -> None:
        self._native.optional("flush_caches")()

    @slot(derivable=True)
    def lasting_version(self, version: str) -> str:
        return str(self._table.get("lasting_version", str)(version))

    def _name(self, path: str) -> str:
        return path.removesuffix("/") if self._native.real_directories else path
