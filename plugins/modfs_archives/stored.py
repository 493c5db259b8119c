"""Where an archive is kept, and its bytes as a file that seeks."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Collection, Iterator
from typing import Any

from modfs.plugin import UNKNOWN_SIZE, Base, Entry, Reader, SourceChangedError, os_error
from modfs.toolkit import failures, fsspec_instances

_SUFFIX = re.compile(r"\.(zip|jar|whl|npz|tar|tgz|tbz2?|txz|tzst|tar\.\w+)(\?[^/]*)?\Z", re.I)
_LEAST_BLOCK, _LARGEST_BLOCK = 2**16, 2**23
_BLOCKS_KEPT = 4


def find(base: Base, path: str, known: Collection[str]) -> tuple[Entry, str]:
    """Give the file of the base into which `path` goes on, and the rest of the path."""
    failure = os_error(errno.ENOENT)
    for start in _guesses(base, path, known):
        try:
            entry = base.stat(start)
        except OSError as error:
            if isinstance(error, PermissionError):  # Rights may cover the archive alone.
                failure = error if failure.errno == errno.ENOENT else failure
            elif not isinstance(error, FileNotFoundError | NotADirectoryError | NoArchiveError):
                raise
            continue
        if not entry.is_dir:
            return entry._replace(path=start), path[len(start) + 1 :]
        if start == path.rstrip("/"):
            raise NoArchiveError
    raise failure if path.strip("/") else NoArchiveError()


def _guesses(base: Base, path: str, known: Collection[str]) -> Iterator[str]:
    """Give each start of `path`, the likeliest first: a wrong guess costs a request."""
    yield from [start for start in known if f"{path}/".startswith(f"{start}/")]
    starts = [path[: slash.start()] for slash in re.finditer(r"(?<=[^/])(/|\Z)", path)]
    if not base.can("list_dir"):
        starts.reverse()  # A web server answers for a folder with a page.
    starts.sort(key=lambda start: not _SUFFIX.search(start))
    yield from (start for start in starts if start not in known)


class NoArchiveError(OSError):
    def __init__(self, *args: object) -> None:
        super().__init__(errno.EINVAL, "This is a folder on disk or in a store: name an archive")


class StoredFile(io.RawIOBase):
    """One version of a file. From a remote store it is fetched in blocks that grow along a run."""

    def __init__(self, base: Base | FsspecFiles, path: str) -> None:
        self._process: int | None = None
        self._base = base
        self._reader = base.open_reader(path)
        self._process = os.getpid()
        self.entry = self._reader.entry
        self.failure: OSError | None = None
        """The store's last error. zipfile reports some as damage."""
        self.wanted_until: int | None = None
        """Where the member that is being read ends, so that no more is fetched."""
        self._position = 0
        self._blocks: deque[tuple[int, bytes]] = deque(maxlen=_BLOCKS_KEPT)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            offset += self._position if whence == os.SEEK_CUR else self._size()
        if offset < 0:
            raise os_error(errno.EINVAL)
        self._position = offset
        return offset

    def read(self, size: int | None = -1) -> bytes:
        left, found = self._size() - self._position if size is None or size < 0 else size, []
        while left > 0 and (data := self._some(left)):
            found.append(data)
            self._position += len(data)
            left -= len(data)
        return b"".join(found)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def release(self) -> None:
        """Close without waiting: the collector may run on a thread that the base is waiting for."""
        if self._base.low_latency:
            self.close()
        elif not self.closed and not sys.is_finalizing():
            with contextlib.suppress(RuntimeError):  # The program is ending.
                threading.Thread(target=self.close, name="modfs", daemon=True).start()

    __del__ = release

    def close(self) -> None:
        if not self.closed and self._process == os.getpid():
            with contextlib.suppress(OSError):
                self._base.close_reader(self._reader)
        super().close()

    def _size(self) -> int:
        if self.entry.size == UNKNOWN_SIZE:
            size = 0
            while data := self._fetch(size, _LARGEST_BLOCK):
                size += len(data)
            self.entry = self.entry._replace(size=size)
        return self.entry.size

    def _some(self, most: int) -> bytes:
        at, ahead = self._position, _LEAST_BLOCK
        if self._base.low_latency:
            return self._fetch(at, most)
        for start, data in self._blocks:
            if start <= at < start + len(data):
                return data[at - start : at - start + most]
            if 0 <= at - start - len(data) < _LEAST_BLOCK:
                ahead = max(ahead, min(4 * len(data), _LARGEST_BLOCK))
        if self.wanted_until is not None:
            ahead = max(_LEAST_BLOCK, min(ahead, self.wanted_until - at))
        # An index is read from its end, so the last block is a whole one.
        start = at if self.entry.size < 0 else max(0, min(at, self.entry.size - _LEAST_BLOCK))
        if data := self._fetch(start, at - start + max(most, ahead)):
            self._blocks.append((start, data[:_LARGEST_BLOCK]))
        return data[at - start : at - start + most]

    def _fetch(self, offset: int, length: int) -> bytes:
        try:
            return self._base.read_at(self._reader, offset, length)
        except OSError as error:
            self.failure = error
            raise


class FsspecFiles:
    """What the option `fo` names by a URL, in the form of a base."""

    low_latency = False

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        import fsspec

        with failures.translated():
            source = fsspec.get_filesystem_class(fsspec.core.split_protocol(url)[0])
            self._remote = fsspec_instances.create(
                source, source._get_kwargs_from_urls(url) | options
            )

    def stat(self, path: str) -> Entry:
        with failures.translated():
            fsspec_instances.forget_listings(self._remote)
            info = self._remote.info(path)
        return Entry(path, info["size"], version=repr(fsspec_instances.fingerprint(info)))

    def open_reader(self, path: str) -> Reader:
        entry = self.stat(path)
        with failures.translated():
            return Reader(entry, self._remote.open(path, "rb"))

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        try:
            with failures.translated(repeatable=False):
                reader.handle.seek(offset)
                data: bytes = reader.handle.read(length)
        finally:
            now = None
            with contextlib.suppress(FileNotFoundError):
                now = self.stat(reader.entry.path)
            if now != reader.entry:
                raise SourceChangedError
        return data

    def close_reader(self, reader: Reader) -> None:
        reader.handle.close()

    def close(self) -> None:
        fsspec_instances.release(self._remote)
