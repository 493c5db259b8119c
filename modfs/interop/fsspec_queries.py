"""The half of the fsspec adapter that asks what exists.

fsspec's base class turns a failure into "absent" or into an empty listing, so little is inherited.
"""

from __future__ import annotations

import contextlib
import datetime
import errno
import glob
import hashlib
import secrets
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fsspec import AbstractFileSystem

from modfs.filesystem import ModularFileSystem, default_filesystem
from modfs.interop.fsspec_names import PROTOCOL, below, name_of, names_of, spelling, uri_of
from modfs.plugin import Entry

Info = dict[str, Any]


class Queries(AbstractFileSystem):  # type: ignore[misc]
    protocol = PROTOCOL
    _own: ModularFileSystem | None = None

    @property
    def _modfs(self) -> ModularFileSystem:
        return self._own or default_filesystem()

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        return names_of(path) if isinstance(path, list) else name_of(path)

    def info(self, path: Any, **_: Any) -> Info:
        return _describe(name_of(path), self._modfs.stat(uri_of(path)))

    def exists(self, path: Any, **_: Any) -> bool:
        return self._modfs.exists(uri_of(path))

    def isdir(self, path: Any) -> bool:
        return self._modfs.isdir(uri_of(path))

    def isfile(self, path: Any) -> bool:
        return self._modfs.isfile(uri_of(path))

    def modified(self, path: Any) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(self.info(path)["mtime"] or 0, datetime.UTC)

    def ukey(self, path: Any) -> str:
        """Differs whenever the content does: without a version to go by, on every call."""
        info = self.info(path)
        identity = (info["name"], info["version"] or secrets.token_hex())
        return hashlib.sha256(ascii(identity).encode()).hexdigest()

    def checksum(self, path: Any) -> int:
        return int(self.ukey(path), 16)

    def ls(self, path: Any, detail: bool = True, **_: Any) -> list[Any]:
        try:
            infos = sorted(self._scan(name_of(path)), key=lambda info: info["name"])
        except NotADirectoryError:
            infos = [self.info(path)]
        return infos if detail else [info["name"] for info in infos]

    def walk(
        self,
        path: Any,
        maxdepth: int | None = None,
        topdown: bool = True,
        on_error: str | Callable[[OSError], object] | None = None,
        detail: bool = False,
        **_: Any,
    ) -> Iterator[tuple[str, Any, Any]]:
        """Unless `on_error` says otherwise, only an absent directory is passed over."""
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        name = name_of(path)
        try:
            listing = self.ls(name)
        except OSError as error:
            if callable(on_error):
                on_error(error)
            elif on_error == "raise" or not (on_error or isinstance(error, FileNotFoundError)):
                raise
            return
        dirs: dict[str, Info] = {}
        files: dict[str, Info] = {}
        for info in listing:
            (files if info["type"] == "file" else dirs)[info["name"][len(below(name)) :]] = info
        here: tuple[str, Any, Any] = (name, dirs, files) if detail else (name, [*dirs], [*files])
        if topdown:
            yield here
        for child in here[1] if maxdepth != 1 else ():
            if is_real_directory(dirs[child]):
                deeper = maxdepth and maxdepth - 1
                yield from self.walk(dirs[child]["name"], deeper, topdown, on_error, detail)
        if not topdown:
            yield here

    def find(
        self,
        path: Any,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        **_: Any,
    ) -> Any:
        name = name_of(path)
        try:
            infos = list(self._below(name, maxdepth))
            infos.append(_describe(name, Entry(name, is_dir=True)))
        except (FileNotFoundError, NotADirectoryError):
            if self.isdir(name):
                raise
            infos = [self.info(name)] if self.exists(name) else []
        # On a store a file can share its name with a directory. Sorted last, it is the one kept.
        infos.sort(key=lambda info: (info["name"], info["type"]))
        found = {info["name"]: info for info in infos if withdirs or info["type"] == "file"}
        return found if detail else list(found)

    def _below(self, name: str, maxdepth: int | None) -> Iterator[Info]:
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        for info in self._scan(name, recursive=maxdepth is None):
            yield info
            if maxdepth and maxdepth > 1 and is_real_directory(info):
                with contextlib.suppress(FileNotFoundError):  # Removed since it was listed.
                    yield from self._below(info["name"], maxdepth - 1)

    def glob(self, path: Any, maxdepth: int | None = None, **options: Any) -> Any:
        return super().glob(spelling(path), maxdepth, **options)

    def du(
        self,
        path: Any,
        total: bool = True,
        maxdepth: int | None = None,
        withdirs: bool = False,
        **_: Any,
    ) -> Any:
        found = self.find(path, maxdepth, withdirs, detail=True)
        sizes = {name: info["size"] for name, info in found.items()}
        return sum(sizes.values()) if total else sizes

    def expand_path(
        self,
        path: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        assume_literal: bool = False,
        **_: Any,
    ) -> list[str]:
        """A name that exists is never a pattern."""
        names: set[str] = set()
        for name in names_of(path):
            literal = assume_literal or not glob.has_magic(name) or self.exists(name)
            with contextlib.suppress(FileNotFoundError):
                names.update(super().expand_path([name], recursive, maxdepth, literal))
        if not names:
            raise FileNotFoundError(errno.ENOENT, "Nothing matches", str(path))
        return sorted(names)

    def _scan(self, name: str, recursive: bool = False) -> Iterator[Info]:
        uri = uri_of(name)
        for entry in self._modfs.scandir(uri, recursive=recursive):
            yield _describe(name_of(below(name) + entry.path[len(below(uri)) :]), entry)


def is_real_directory(info: Mapping[str, Any]) -> bool:
    """Say whether to descend into an entry, which is never done through a link."""
    return info["type"] == "directory" and not info["islink"]


def _describe(name: str, entry: Entry) -> Info:
    return {
        "name": name,
        "size": 0 if entry.is_dir else entry.size,
        "type": "directory" if entry.is_dir else "file",
        "mtime": None if entry.mtime_ns is None else entry.mtime_ns / 1e9,
        "version": entry.version,
        "islink": entry.link is not None,
    }
