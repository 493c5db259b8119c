"""`cache+base://`: reads go through a folder that processes share, and all else to the base."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from modfs.plugin import (
    UNKNOWN_SIZE,
    Base,
    ConfigError,
    Entry,
    HistoryPage,
    Reader,
    SourceChangedError,
    Wrapper,
)
from modfs.toolkit.caching import Held, Holdings
from modfs.toolkit.sizes import parse_size
from modfs_cache import changes, remembered
from modfs_cache.copies import Copy, label_in
from modfs_cache.folder import Folder
from modfs_cache.lending import Lease
from modfs_cache.reading import CachedFile

_CHEAP_TO_CHECK = 2**20


class _Place(NamedTuple):
    """What is known of a path before the store is asked."""

    name: str
    now: float
    record: str | None
    """Under `max_age`, the name of what is remembered of it. Each change gives it another."""


class CacheBackend(Wrapper):
    """Also a `modfs.toolkit.caching.Cache`."""

    api = (1, 1)
    keeps = frozenset({"names", "content"})
    features = frozenset({"pinned_read"})
    max_concurrency = None

    def __init__(
        self,
        authority: str,
        dir: Path | None = None,
        size: int | str | None = None,
        max_age: float = 0,
    ) -> None:
        super().__init__(authority)
        if not max_age >= 0:
            raise ConfigError(f"The cache's max_age is in seconds, 0 or more, not {max_age}")
        try:
            limit = None if size is None else parse_size(str(size))
        except ValueError as error:
            raise ConfigError(f"The cache's size is wrong: {error}") from None
        self._folder = Folder(os.path.abspath(dir or _default_directory()), limit)
        self._max_age = max_age
        if not self.base.can("open_revision"):
            vars(self).update(open_revision=None, list_history=None, keeps_history=None)

    def open_reader(self, path: str) -> Reader:
        place = self._place(path)
        if place.record is None:
            return self._around(self.base.open_reader(path), place)
        entry = remembered.recall(self._folder, place.record, path, self._max_age)
        name = entry and self._name(place, entry)
        if entry and name and os.path.exists(self._folder.file(name, "index")):
            origin = _Origin(self.base, entry, functools.partial(self._forget, place))
            return self._cached(name, origin, is_sequential=False)
        reader = self.base.open_reader(path)
        if self._name(place, reader.entry):
            remembered.remember(self._folder, place.record, reader.entry, place.now)
        return self._around(reader, place)

    def open_revision(self, path: str, version_id: str) -> Reader:
        place = self._place(path)._replace(record=None)
        return self._around(self.base.open_revision(path, version_id), place)

    def on_change(self, path: str) -> None:
        changes.record(self._folder, functools.partial(self.base.locate, path))

    def list_history(
        self, prefix: str, recursive: bool, cursor: str | None, limit: int
    ) -> HistoryPage:
        """It is not inherited, since it goes with `open_revision`."""
        return self.base.list_history(prefix, recursive, cursor, limit)

    def keeps_history(self) -> bool:
        return self.base.keeps_history()

    def _place(self, path: str) -> _Place:
        located, now = self.base.locate(path), time.time()
        stamps = changes.stamps_of(self._folder, *located) if self._max_age else None
        # What the store granted to one login it may refuse to another.
        record = stamps and _digest(*located, stamps, self.base.account())
        return _Place(_digest(*located), now, record)

    def _around(self, reader: Reader, place: _Place) -> Reader:
        if (name := self._name(place, reader.entry)) is None:
            return reader._replace(handle=reader)
        origin = _Origin(self.base, reader.entry, functools.partial(self._forget, place), reader)
        return self._cached(name, origin, reader.sequential)

    def _name(self, place: _Place, entry: Entry) -> str | None:
        """Give the name of this content's copy, or None if nothing would show that it is stale."""
        if entry.special or entry.size == UNKNOWN_SIZE:
            return None
        if entry.version is not None and entry.settles_ns <= place.now * 1e9:
            return f"{place.name}-{_digest(entry.version, entry.size)}"
        if place.record is None:
            return None
        facts = entry.version, entry.size, entry.mtime_ns, place.record
        return f"{place.name}-{_digest(*facts, place.now // self._max_age)}"

    def _cached(self, name: str, origin: _Origin, is_sequential: bool) -> Reader:
        entry, host = origin.entry, self.authority.rpartition("@")[2]
        # Where names cannot be listed they are URLs, whose query may be a secret.
        path = entry.path if self.base.can("list_dir") else entry.path.partition("?")[0]
        label = f"{self.base.scheme}://{host}/{path}"
        attach = functools.partial(Copy, self._folder, name, entry.size, label)
        file = CachedFile(origin, attach, self.base.part_sizes)
        if not file.is_whole:
            return Reader(entry, file, is_sequential)
        # It was verified when it was filled. Checking again, or reading ahead, would only slow it.
        if entry.size > _CHEAP_TO_CHECK:
            entry = entry._replace(checksums=())
        return Reader(entry, file, sequential=True)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        if isinstance(reader.handle, Reader):
            return self.base.read_at(reader.handle, offset, length)
        file: CachedFile = reader.handle
        if (data := file.read_at(offset, length)) is not None:
            return data
        # BytesIO hands its buffer over as bytes without a copy.
        content = io.BytesIO(bytes(length))
        file.read_into(offset, view := content.getbuffer())
        view.release()
        return content.getvalue()

    def read_into(self, reader: Reader, offset: int, buffer: memoryview) -> int:
        if isinstance(reader.handle, Reader):
            return self.base.read_into(reader.handle, offset, buffer)
        reader.handle.read_into(offset, buffer)
        return len(buffer)

    def close_reader(self, reader: Reader) -> None:
        if isinstance(reader.handle, Reader):
            self.base.close_reader(reader.handle)
        else:
            reader.handle.close()

    # What `local_path` and `modfs cache` use

    def can_hold(self, reader: Reader) -> bool:
        return isinstance(reader.handle, CachedFile) and reader.handle.can_be_whole

    def holds(self, reader: Reader) -> bool:
        file = reader.handle
        if not isinstance(file, CachedFile) or file.copy is None:
            return False
        return file.settle(file.copy) and file.is_whole

    def lease(self) -> Lease:
        return Lease(self._folder)

    def holdings(self) -> Holdings:
        folder, files = self._folder, []
        folder.enter()
        stored = folder.survey()
        for used_ns, name, room, _ in stored:
            with contextlib.suppress(FileNotFoundError):
                size = os.stat(folder.file(name, "data")).st_size
                files.append(Held(label_in(folder.file(name, "index")), size, room, used_ns))
        return Holdings(folder.path, folder.limit(), sum(it.room for it in stored), files)

    def clear(self) -> None:
        self._folder.clear()

    def _forget(self, place: _Place) -> None:
        if place.record is not None:
            with contextlib.suppress(OSError):
                self._folder.remove(place.record)


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _default_directory() -> str:
    import platformdirs

    return os.path.join(platformdirs.user_cache_dir("modfs"), "content")


class _Origin:
    """The file in the store. If its entry was only remembered, the first fetch opens it."""

    def __init__(
        self, base: Base, entry: Entry, forget: Callable[[], None], reader: Reader | None = None
    ) -> None:
        self._base, self.entry, self._forget, self._reader = base, entry, forget, reader
        self._mutex = threading.Lock()

    def read_into(self, offset: int, view: memoryview) -> None:
        try:
            self._base.read_into(self._opened(), offset, view)
        except (SourceChangedError, FileNotFoundError):
            self._forget()
            raise

    def _opened(self) -> Reader:
        with self._mutex:
            if self._reader is None:
                reader, then = self._base.open_reader(self.entry.path), self.entry
                now = reader.entry
                if (now.version, now.size, now.mtime_ns) != (
                    then.version,
                    then.size,
                    then.mtime_ns,
                ):
                    self._base.close_reader(reader)
                    raise SourceChangedError
                self._reader = reader
            return self._reader

    def close(self) -> None:
        if self._reader is not None:
            self._base.close_reader(self._reader)
