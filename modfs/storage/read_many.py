"""Reading many whole files in order, ahead of the caller and within a bound on memory.

Sizes show only on asking, so there are two stages with half of the bound each. The first takes
batches, fetches their small files and learns the size of the others. The second fetches those.
"""

from __future__ import annotations

import functools
import itertools
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from modfs.errors import ModfsError, SourceChangedError
from modfs.host import forks, threads
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.host.mount import OVERLAP, Mount
from modfs.host.uri import URILike
from modfs.plugin import UNKNOWN_SIZE, Entry
from modfs.storage import verify

MEMORY = 256 * 2**20
SMALL = 2**20
"""The most that a batch may bring of one file. `curl.Pool.send_many` stops there too."""
_BATCH = 32
_BATCHES = 4
_ENDLESS = sys.maxsize

_URI = TypeVar("_URI", bound=URILike)
_T = TypeVar("_T")


class Large(NamedTuple):
    """A file that is still to be read."""

    size: int


Found: TypeAlias = bytes | Large | Exception


def read_many(
    host: Host, uris: Iterable[_URI], raises: bool, memory: int
) -> Iterator[tuple[_URI, bytes | Exception]]:
    for uri, found in _with_large(host, read_small(host, uris, memory // 2), memory // 2):
        if raises and isinstance(found, Exception):
            raise found
        yield uri, found


def read_small(
    host: Host, uris: Iterable[_URI], memory: int = MEMORY // 2
) -> Generator[tuple[_URI, Found], None, None]:
    """Give each file's verified bytes or its failure, or `Large` to leave it to the caller."""
    places = max(1, memory // SMALL)
    length = min(_BATCH, -(-places // _BATCHES))
    width, small = min(_BATCHES, places // length), _SmallFiles(host, min(SMALL, memory))
    source, window = _Source(uris), deque[tuple[list[_URI], _Job[list[Found]]]]()
    try:
        while True:
            while len(window) < width and (batch := source.take(length)):
                job = _Job(functools.partial(small.read, batch), is_near=small.is_near)
                window.append((batch, job))
            if not window:
                return source.finish()
            yield from zip(window[0][0], window[0][1].result(), strict=True)
            window.popleft()
    finally:
        for _, job in window:
            job.cancel()


def _with_large(
    host: Host, small: Generator[tuple[_URI, Found], None, None], memory: int
) -> Iterator[tuple[_URI, bytes | Exception]]:
    source, held, running = _Source(small), 0, 0
    window = deque[tuple[_URI, int, bytes | Exception | _Job[bytes | Exception]]]()

    def give_oldest() -> tuple[_URI, bytes | Exception]:
        nonlocal held, running
        uri, size, waiting = window[0]
        found = waiting.result() if isinstance(waiting, _Job) else waiting
        window.popleft()
        held, running = held - size, running - isinstance(waiting, _Job)
        return uri, found

    try:
        for uri, found in source:
            if not (window or isinstance(found, Large)):
                yield uri, found
                continue
            size = found.size if isinstance(found, Large) else sys.getsizeof(found)
            while window and (
                held + size > memory or running >= OVERLAP or len(window) >= _BATCH * _BATCHES
            ):
                yield give_oldest()
            held += size
            if isinstance(found, Large):
                running += 1
                window.append((uri, size, _Job(functools.partial(_read_large, host, uri))))
            else:
                window.append((uri, size, found))
            while window and not running:
                yield give_oldest()
        while window:
            yield give_oldest()
        source.finish()
    finally:
        small.close()
        for *_, waiting in window:
            if isinstance(waiting, _Job):
                waiting.cancel()


class _Source(Generic[_T]):
    """Holds back an iterable's error until all that came before it has been given."""

    def __init__(self, items: Iterable[_T]) -> None:
        self._error: Exception | None = None
        self._items = self._until_error(items)

    def __iter__(self) -> Iterator[_T]:
        return self._items

    def take(self, count: int) -> list[_T]:
        return list(itertools.islice(self._items, count))

    def finish(self) -> None:
        if self._error is not None:
            raise self._error

    def _until_error(self, items: Iterable[_T]) -> Iterator[_T]:
        try:
            for item in items:  # noqa: UP028 - `yield from` would close the caller's generator.
                yield item
        except Exception as error:
            self._error = error


class _Job(Generic[_T]):
    """A task that a forked child starts again, since the parent's threads are not there."""

    def __init__(self, call: Callable[[], _T], is_near: bool = False) -> None:
        self._call = call
        self._generation = forks.generation
        self._task = threads.Task(call) if is_near else threads.submit(call)

    def result(self) -> _T:
        return self._task.result() if self._generation == forks.generation else self._call()

    def cancel(self) -> None:
        if self._generation == forks.generation:
            self._task.cancel()


class _SmallFiles:
    def __init__(self, host: Host, largest: int) -> None:
        self._host = host
        self._largest = largest
        self._batches_pay: dict[Mount, bool] = {}
        """Whether most of a store's latest files were small. A large one costs a connection."""
        self.is_near = False
        """Whether the latest files came so fast that threads would only slow them."""

    def read(self, uris: Sequence[URILike]) -> list[Found]:
        found: dict[int, Found] = {}
        stores: dict[Mount, dict[int, Location]] = {}
        for index, uri in enumerate(uris):
            try:
                location = self._host.locate(uri)
                stores.setdefault(location.mount, {})[index] = location
            except (OSError, ModfsError) as error:
                found[index] = error
        self.is_near = all(mount.low_latency for mount in stores)
        for mount, files in stores.items():
            found.update(zip(files, self._read_from(mount, [*files.values()]), strict=True))
        return [found[index] for index in range(len(uris))]

    def _read_from(self, mount: Mount, files: list[Location]) -> list[Found]:
        found: dict[int, Found] = {}
        if "read_files" in mount.native and not mount.is_capped and self._largest == SMALL:
            if mount not in self._batches_pay:
                found[0] = self._read_alone(files[0])
            if self._batches_pay.get(mount, type(found.get(0)) is not Large):
                found |= _read_together(mount, files, len(found))
        missed = [index for index in range(len(files)) if index not in found]
        width = min(len(missed), mount.width(OVERLAP // 2))
        alone = threads.map_ordered(self._read_alone, (files[index] for index in missed), width)
        found.update(zip(missed, alone, strict=True))
        self._batches_pay[mount] = 2 * sum(type(it) is Large for it in found.values()) < len(files)
        return [found[index] for index in range(len(files))]

    def _read_alone(self, location: Location) -> Found:
        mount, path, _ = location
        try:
            if verify.needs_no_check(mount):  # Opening a pipe would use it up.
                return self._large(mount.filesystem.stat(path)) or verify.read_file(mount, path)[1]
            with verify.opened(mount, path) as reader:
                entry, read_at = reader.entry, mount.random_access.read_at
                if large := self._large(entry):
                    return large
                return verify.read_whole(mount, lambda: (entry, read_at(reader, 0, entry.size)))[1]
        except SourceChangedError:
            return Large(_ENDLESS)
        except (OSError, ModfsError) as error:
            return location.explain(error)

    def _large(self, entry: Entry) -> Large | None:
        if entry.special or entry.size == UNKNOWN_SIZE:
            return Large(_ENDLESS)
        return Large(entry.size) if entry.size > self._largest else None


def _read_together(mount: Mount, files: list[Location], start: int) -> dict[int, Found]:
    """What is missing from the result is read alone, with retries and an error of its own."""
    wanted = [at for at in range(start, len(files)) if files[at].path[-1:] not in ("", "/")]
    try:
        answers = mount.random_access.read_files([files[at].path for at in wanted])
    except OSError:
        return {}
    found: dict[int, Found] = {}
    for at, answer in zip(wanted, answers, strict=True):
        if answer is not None:
            entry, data = answer
            if check := verify.check_for(mount, entry):
                check.update(data)
            if check is None or check.matches:
                found[at] = data
    return found


def _read_large(host: Host, uri: URILike) -> bytes | Exception:
    location = host.locate(uri)
    try:
        return verify.read_file(location.mount, location.path)[1]
    except (OSError, ModfsError) as error:
        return location.explain(error)
