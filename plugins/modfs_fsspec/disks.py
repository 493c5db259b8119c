"""fsspec's ways to this machine's disk, which the host must know for the same place as `file`."""

from __future__ import annotations

import hashlib
import os
from typing import Any

from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

from modfs_fsspec import packages
from modfs_fsspec.backend import FsspecBackend


def may_be_disk(filesystem_class: Any) -> bool:
    return issubclass(filesystem_class, (LocalFileSystem, DirFileSystem))


class DiskBackend(FsspecBackend):
    api = (1, 1)
    features = frozenset({"machine_root"})

    def __init__(self, authority: str, **options: Any) -> None:
        super().__init__(authority, **options)
        self._folder = _on_disk(self._fs, self._root)
        if self._folder is None or os.path.realpath(self._folder) != "/":
            self.features = frozenset()
        self._disk: Any = packages.own_plugin("file")("")
        described = repr((self.protocol, authority, sorted(options.items())))
        self._identity = f"fsspec {hashlib.sha256(described.encode()).hexdigest()[:16]}"

    def locate(self, path: str) -> tuple[str, str]:
        if self._folder is None:
            return self._identity, path
        place: tuple[str, str] = self._disk.locate(f"{self._folder}/{path}".lstrip("/"))
        return place


def _on_disk(filesystem: Any, path: str) -> str | None:
    while isinstance(filesystem, DirFileSystem):
        filesystem, path = filesystem.fs, filesystem._join(path)
    return filesystem._strip_protocol(path) if isinstance(filesystem, LocalFileSystem) else None
