"""The half of the fsspec adapter that asks what exists.

fsspec's base class turns a failure into "absent" or into an empty listing, so little is inherited.
"""

from __future__ import annotations

import contextlib
import datetime
import errno
import glob
import hashlib
import re
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from fsspec import AbstractFileSystem

from modfs.filesystem import ModularFileSystem, default_filesystem
from modfs.host import threads
from modfs.interop.fsspec_keywords import refuse
from modfs.interop.fsspec_names import PROTOCOL, below, name_of, spelling, uri_of
from modfs.plugin import Entry
from modfs.storage import walk

Info = dict[str, Any]
T = TypeVar("T")

CALLS_AT_ONCE = 16


class Queries(AbstractFileSystem):  # type: ignore[misc]
    protocol: str | tuple[str, ...] = PROTOCOL
    _own: ModularFileSystem | None = None

    @property
    def _modfs(self) -> ModularFileSystem:
        return self._own or default_filesystem()

    # How names are spelled and described, which a stand-in for another class changes.

    _spelling = staticmethod(spelling)
    _name = staticmethod(name_of)

    def _uri(self, path: Any) -> str:
        return uri_of(path)

    def _stored(self, path: Any, version_id: str | None = None) -> tuple[str, str | None]:
        """Give the URI to read, and the stored version of it."""
        return self._uri(path), version_id

    def _describe(self, name: str, entry: Entry) -> Info:
        return {
            "name": name,
            "size": 0 if entry.is_dir else entry.size,
            "type": "directory" if entry.is_dir else "file",
            "mtime": None if entry.mtime_ns is None else entry.mtime_ns / 1e9,
            "version": entry.version,
            "islink": entry.link is not None,
        }

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        return cls._names(path) if isinstance(path, list) else cls._name(path)

    @classmethod
    def _names(cls, paths: Any) -> list[str]:
        several = isinstance(paths, list | tuple | set)
        return [cls._name(path) for path in (paths if several else [paths])]

    # Queries

    def info(self, path: Any, version_id: str | None = None, **options: Any) -> Info:
        refuse(options)
        uri, version_id = self._stored(path, version_id)
        return self._describe(self._name(path), self._modfs.stat(uri, version_id=version_id))

    def exists(self, path: Any, version_id: str | None = None, **options: Any) -> bool:
        refuse(options)
        uri, version_id = self._stored(path, version_id)
        if version_id is None:
            return self._modfs.exists(uri)
        with contextlib.suppress(FileNotFoundError):
            return bool(self._modfs.stat(uri, version_id=version_id))
        return False

    def isdir(self, path: Any) -> bool:
        uri, version_id = self._stored(path)
        return version_id is None and self._modfs.isdir(uri)

    def isfile(self, path: Any) -> bool:
        uri, version_id = self._stored(path)
        return self._modfs.isfile(uri) if version_id is None else self.exists(path)

    def sizes(self, paths: Collection[Any]) -> list[int]:
        return list(overlapped(self.size, paths))

    def sign(self, path: Any, expiration: float = 100, **options: Any) -> str:
        uri, version_id = self._stored(path, options.pop("version_id", None))
        method = options.pop("method", "GET")
        refuse(options)
        return self._modfs.presign(uri, expiration, method, version_id=version_id)

    def modified(self, path: Any) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(self.info(path)["mtime"] or 0, datetime.UTC)

    def ukey(self, path: Any) -> str:
        """Differs whenever the content does: without a version to go by, on every call."""
        info = self.info(path)
        identity = (info["name"], info["version"] or secrets.token_hex())
        return hashlib.sha256(ascii(identity).encode()).hexdigest()

    def checksum(self, path: Any) -> int:
        return int(self.ukey(path), 16)

    def ls(self, path: Any, detail: bool = True, **options: Any) -> list[Any]:
        refuse(options)
        try:
            infos = sorted(self._scan(self._name(path)), key=lambda info: info["name"])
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
        **options: Any,
    ) -> Iterator[tuple[str, Any, Any]]:
        """Unless `on_error` says otherwise, only an absent directory is passed over."""
        refuse(options)
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        name = self._name(path)
        try:
            listing = self.ls(name, detail=True)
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
        prefix: str = "",
        **options: Any,
    ) -> Any:
        """With `prefix`, give only what begins with it, counted from `path`."""
        refuse(options)
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        name = self._name(path)
        try:
            if prefix:
                infos = self._starting_with(below(name) + prefix, maxdepth)
            else:
                infos = list(self._below(name, maxdepth))
                infos.append(self._describe(name, Entry(name, is_dir=True)))
        except (FileNotFoundError, NotADirectoryError):
            if self.isdir(name):
                raise
            infos = [self.info(name)] if self.exists(name) else []
        # On a store a file can share its name with a directory. Sorted last, it is the one kept.
        infos.sort(key=lambda info: (info["name"], info["type"]))
        found = {info["name"]: info for info in infos if withdirs or info["type"] == "file"}
        return found if detail else list(found)

    def _starting_with(self, start: str, maxdepth: int | None) -> list[Info]:
        folder, _, stem = start.rpartition("/")
        try:
            return list(self._with_contents(list(self._scan(folder, stem=stem)), maxdepth))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _below(self, name: str, maxdepth: int | None) -> Iterator[Info]:
        if maxdepth is None:
            return self._scan(name, recursive=True)
        return self._with_contents(list(self._scan(name)), maxdepth)

    def _with_contents(self, level: list[Info], maxdepth: int | None) -> Iterator[Info]:
        def contents(folder: str) -> list[Info]:
            with contextlib.suppress(FileNotFoundError):  # Removed since it was listed.
                return list(self._below(folder, maxdepth and maxdepth - 1))
            return []

        yield from level
        if maxdepth != 1:
            for found in overlapped(contents, [i["name"] for i in level if is_real_directory(i)]):
                yield from found

    def glob(self, path: Any, maxdepth: int | None = None, **options: Any) -> Any:
        pattern = self._spelling(path)
        if "?" in pattern and self._is_address(pattern):
            found = {pattern: self.info(pattern)} if self.exists(pattern) else {}
            return found if options.get("detail") else list(found)
        if magic := re.search(r"[*?[]", pattern):  # Let the store leave out what cannot match.
            options.setdefault("prefix", pattern[: magic.start()].rpartition("/")[2])
        return super().glob(pattern, maxdepth, **options)

    def _is_address(self, name: str) -> bool:
        """Say whether a `?` in `name` starts a query, as in a signed URL."""
        uri, version_id = self._stored(name)
        return version_id is not None or not self._modfs.host.locate(uri).mount.can("list_dir")

    def du(
        self,
        path: Any,
        total: bool = True,
        maxdepth: int | None = None,
        withdirs: bool = False,
        **options: Any,
    ) -> Any:
        found = self.find(path, maxdepth, withdirs, detail=True, **options)
        sizes = {name: info["size"] for name, info in found.items()}
        return sum(sizes.values()) if total else sizes

    def expand_path(
        self,
        path: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        assume_literal: bool = False,
        **options: Any,
    ) -> list[str]:
        """A name that exists is never a pattern."""
        refuse(options)
        names: set[str] = set()
        for name in self._names(path):
            literal = assume_literal or not glob.has_magic(name) or self.exists(name)
            with contextlib.suppress(FileNotFoundError):
                names.update(super().expand_path([name], recursive, maxdepth, literal))
        if not names:
            raise FileNotFoundError(errno.ENOENT, "Nothing matches", str(path))
        return sorted(names)

    def _scan(self, name: str, recursive: bool = False, stem: str = "") -> Iterator[Info]:
        uri = self._uri(name)
        if stem:
            folder = self._modfs.host.locate(uri)
            entries: Iterator[Entry] = (
                walk.for_user(folder, entry)
                for entry in walk.children(folder, stem)
                if entry.path.startswith(folder.prefix + stem)
            )
        else:
            entries = self._modfs.scandir(uri, recursive=recursive)
        for entry in entries:
            yield self._describe(self._name(below(name) + entry.path[len(below(uri)) :]), entry)


def is_real_directory(info: Mapping[str, Any]) -> bool:
    """Say whether to descend into an entry, which is never done through a link."""
    return info["type"] == "directory" and not info.get("islink")


def overlapped(call: Callable[[Any], T], items: Collection[Any]) -> Iterator[T]:
    return threads.map_ordered(call, items, min(len(items), CALLS_AT_ONCE))
