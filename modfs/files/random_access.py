"""Reading any range of one version of a file, from any thread or forked child."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterable, Iterator
from typing import Any, Self

from modfs.errors import SourceChangedError
from modfs.host import forks, threads
from modfs.host.derived.reading import STREAM_CHUNK
from modfs.host.host import Host
from modfs.host.uri import URILike
from modfs.plugin import UNKNOWN_SIZE, Entry, RandomAccessFileOps, Reader
from modfs.storage import verify

MERGE_GAP = 32 * 2**10
"""Ranges this close are fetched together: the bytes between cost less than a request."""
MERGE_LIMIT = 8 * 2**20


class RandomAccessFile:
    """One version of a file. Reads are short only at its end."""

    _reader: Reader | None = None

    def __init__(self, host: Host, uri: URILike, version_id: str | None = None) -> None:
        if version_id is not None and not (isinstance(version_id, str) and version_id):
            raise ValueError(f"version_id must be one that history gave, not {version_id!r}")
        self.version_id = version_id
        """The stored version that was asked for, if any."""
        self._host = host
        self.location = location = host.locate(uri)
        self._generation = forks.generation
        self._operations = location.mount.random_access
        try:
            self._reader = self._open_on(self._operations)
        except OSError as error:
            location.explain(error)
            raise
        self.entry = self._reader.entry
        self._size = self.entry.size
        self.sequential = self._reader.sequential or self._size == UNKNOWN_SIZE
        self.is_pipe = self._reader.sequential and self.entry.special
        self.overlap = 1 if self.sequential else location.mount.overlap
        self.low_latency = location.mount.low_latency

    def __repr__(self) -> str:
        return f"<RandomAccessFile {self.name!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        with contextlib.suppress(Exception):
            self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        self._open_reader()
        return _reopen, (self._host, self.location.absolute_uri, self.entry, self.version_id)

    @property
    def name(self) -> str:
        return self.location.shown

    @property
    def version(self) -> str | None:
        """The version being read, as `if_version` takes it."""
        return self.entry.version

    @property
    def closed(self) -> bool:
        return self._reader is None

    @property
    def known_size(self) -> int | None:
        return None if self._size == UNKNOWN_SIZE else self._size

    @property
    def size(self) -> int:
        """The length in bytes. Where the store does not tell it, this reads the whole file."""
        if self._size == UNKNOWN_SIZE:
            size = 0
            while count := len(self.read_at(size, STREAM_CHUNK)):
                size += count
            self._size = size
        return self._size

    def read_at(self, offset: int, length: int) -> bytes:
        """Give a range. One that is the whole file is held against the stored checksum."""
        if offset or not 0 <= self._size <= length or not self.entry.checksums:
            return self.read_unchecked(offset, length)
        try:
            mount, entry = self.location.mount, self.entry
            return verify.read_whole(mount, lambda: (entry, self.read_unchecked(0, length)))[1]
        except OSError as error:
            self.location.explain(error)
            raise

    def read_unchecked(self, offset: int, length: int) -> bytes:
        offset, length = _checked_range(offset, length)
        try:
            reader = self._open_reader()
            return self._operations.read_at(reader, offset, length)
        except OSError as error:
            self.location.explain(error)
            raise

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """As `read_at`, filling a writable buffer and giving the number of bytes."""
        view = memoryview(buffer).cast("B")
        if not offset and 0 <= self._size <= len(view) and self.entry.checksums:
            view[: self._size] = self.read_at(0, self._size)
            return self._size
        count = done = self.read_some(offset, buffer)
        while self.is_pipe and count:
            count = self.read_some(offset + done, view[done:])
            done += count
        return done

    def read_some(self, offset: int, buffer: memoryview) -> int:
        """As `read_into`, unchecked. A pipe gives what has arrived, and 0 only at its end."""
        offset, _ = _checked_range(offset, 0)
        try:
            reader = self._open_reader()
            return self._operations.read_into(reader, offset, memoryview(buffer).cast("B"))
        except OSError as error:
            self.location.explain(error)
            raise

    def read_ranges(self, ranges: Iterable[tuple[int, int]]) -> list[bytes]:
        """Give the bytes of each `(offset, length)`, in order. Requests overlap."""
        self._open_reader()
        wanted = [_checked_range(offset, length) for offset, length in ranges]
        spans = _merged(wanted, 0 if self.low_latency else MERGE_GAP)
        results = [b""] * len(wanted)

        def fetch(span: tuple[int, int, list[int]]) -> None:
            start, end, members = span
            data = self.read_at(start, end - start)
            for index in members:
                offset, length = wanted[index]
                results[index] = data[offset - start : offset - start + length]

        for _ in threads.map_ordered(fetch, spans, min(self.overlap, len(spans))):
            pass
        return results

    def chunks(self) -> Iterator[bytes]:
        """Give all the bytes in order, unchecked."""
        return (self.read_unchecked(at, STREAM_CHUNK) for at in range(0, self.size, STREAM_CHUNK))

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader is None:
            return
        if self._generation == forks.generation:
            self._operations.close_reader(reader)
        else:
            forks.abandon(reader)

    def _open_on(self, operations: RandomAccessFileOps) -> Reader:
        if self.version_id is None:
            return operations.open_reader(self.location.path)
        return operations.open_revision(self.location.path, self.version_id)

    def _open_reader(self) -> Reader:
        if self._reader is None:
            raise ValueError("I/O operation on closed file")
        if self._generation != forks.generation:
            self._resume_in_child(self._reader)
        return self._reader

    def _resume_in_child(self, inherited: Reader) -> None:
        mount = self._host.relocate(self.location).mount
        if "fork_safe" not in mount.features:
            forks.abandon(inherited)
            reader = self._open_on(mount.random_access)
            if not _is_same(reader.entry, self.entry):
                mount.random_access.close_reader(reader)
                raise SourceChangedError
            self._reader = reader
        self._operations = mount.random_access
        self._generation = forks.generation


def _is_same(now: Entry, then: Entry) -> bool:
    return (now.version, now.size, now.mtime_ns) == (then.version, then.size, then.mtime_ns)


def _reopen(host: Host, uri: str, expected: Entry, version_id: str | None) -> RandomAccessFile:
    file = RandomAccessFile(host, uri, version_id)
    if not _is_same(file.entry, expected):
        file.close()
        raise file.location.explain(SourceChangedError())
    return file


def _checked_range(offset: int, length: int) -> tuple[int, int]:
    offset, length = operator.index(offset), operator.index(length)
    if offset < 0 or length < 0:
        raise ValueError(f"The offset and length must not be negative: {offset}, {length}")
    return offset, length


def _merged(ranges: list[tuple[int, int]], gap: int) -> list[tuple[int, int, list[int]]]:
    """Give spans as start, end, and the indexes of the ranges inside."""
    spans: list[tuple[int, int, list[int]]] = []
    for index in sorted(range(len(ranges)), key=ranges.__getitem__):
        offset, length = ranges[index]
        if not length:
            continue
        if spans:
            start, end, members = spans[-1]
            if offset <= end + gap and offset + length <= max(end, start + MERGE_LIMIT):
                members.append(index)
                spans[-1] = (start, max(end, offset + length), members)
                continue
        spans.append((offset, offset + length, [index]))
    return spans
