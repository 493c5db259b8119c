"""A folder in which whole copies have the names that `local_path` gives out."""

from __future__ import annotations

import contextlib
import os
import shutil

from modfs.plugin import Reader
from modfs_cache.copies import Copy
from modfs_cache.folder import Folder, first_lock
from modfs_cache.reading import CachedFile


class Lease:
    """The names are hard links, so their bytes stay whatever becomes of the cache's own."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._locks = folder, folder.enter()
        folder.sweep(self._locks)
        name = os.urandom(16).hex()
        self.path = f"{folder.path}/lent/{name}"
        self._links: list[tuple[str, int, str]] = []
        self._lock = first_lock(name)
        self._locks.wait_for(self._lock)
        try:
            for path in (os.path.dirname(self.path), self.path):
                os.makedirs(path, 0o700, exist_ok=True)
        except BaseException:
            self._locks.release(self._lock)
            raise

    def link(self, reader: Reader, target: str) -> bool:
        file: CachedFile = reader.handle
        if (copy := file.copy) is None:
            return False
        with contextlib.suppress(OSError):
            if file.settle(copy) and copy.link(target):
                self._links.append((copy.name, copy.size, target))
                return True
        return False

    def close(self) -> None:
        try:
            for name, size, target in self._links:
                with (
                    contextlib.suppress(OSError),
                    contextlib.closing(Copy(self._folder, name, size, None)) as copy,
                ):
                    copy.unlink(target)
                    copy.note_use()
            shutil.rmtree(self.path, ignore_errors=True)
        finally:
            self._locks.release(self._lock)
