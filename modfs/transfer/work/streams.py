"""Carrying bytes in order: from files that cannot be divided, pipes, and files that grow."""

from __future__ import annotations

import contextlib
import errno
import functools
from collections.abc import Callable, Iterator

from modfs.errors import SourceChangedError, os_error
from modfs.host.mount import Mount
from modfs.plugin import Entry, Reader, WriteOptions
from modfs.storage import verify
from modfs.toolkit.checksums import crc32
from modfs.transfer.control import Meter
from modfs.transfer.model import STILL_OPEN, Begun, Copy, Done
from modfs.transfer.route import Route, blame_source, blame_target, blaming
from modfs.transfer.versions import is_steady, version_read
from modfs.transfer.work.files import (
    ATTEMPTS,
    confirm_kind,
    finished,
    is_verified,
    stat_again,
    write_options,
)


class Sink:
    """A file being written in order. The block publishes it, unless it raises."""

    def __init__(self, mount: Mount, path: str, options: WriteOptions, meter: Meter) -> None:
        self._mount = mount
        self._path = path
        self._meter = meter
        self._is_announced = False
        self.size = 0
        self.written: Entry | None = None
        with blaming(blame_target):
            self._writer = mount.writable.open_writer(path, options)

    def __enter__(self) -> Sink:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        is_published = False
        try:
            if error is None:
                self._meter.pace.check()
                with blaming(blame_target):
                    self.written = self._mount.writable.commit_writer(self._writer)
                is_published = True
        finally:
            if not is_published:
                with contextlib.suppress(Exception):
                    self._mount.writable.abort_writer(self._writer)

    def write(self, data: bytes) -> None:
        with blaming(blame_target):
            self._mount.writable.write_chunk(self._writer, memoryview(data))
        self.size += len(data)
        if not self._is_announced and self._writer.upload is not None:
            self._is_announced = True
            self._meter.announce(Begun(self._writer.upload))

    def refuse_to_empty(self) -> None:
        """A pipe that gave nothing most likely has a program that failed at its other end."""
        if self.size:
            return
        with blaming(blame_target):
            try:
                old = self._mount.filesystem.stat(self._path)
            except FileNotFoundError:
                return
            if old.size > 0:
                reason = "The input is empty, and the file is not; add --allow-empty to empty it"
                raise os_error(errno.ENODATA, reason)


def pass_through(
    mount: Mount, reader: Reader, take: Callable[[bytes], object], meter: Meter
) -> bool:
    """Hand over a whole file, and say whether more than its length vouches for it."""

    def read(count: Callable[[int], object]) -> Iterator[bytes]:
        step = meter.pace.step(verify.chunk_size(mount))
        with contextlib.closing(verify.chunks(mount, reader, step)) as pieces:
            for data in pieces:
                count(len(data))
                yield data

    with blaming(blame_source):
        check = verify.check_for(mount, reader.entry)
        for data in read(meter.add):
            if check is not None:
                check.update(data)
            take(data)
        if check is None:
            return verify.needs_no_check(mount)
        return verify.conclude(check, functools.partial(read, meter.pace.admit))


def stream(route: Route, copy: Copy, meter: Meter) -> Done:
    # What a pipe gave or took cannot be repeated.
    if route.policy.into_pipe or copy.source.special:
        return _stream_once(route, copy, meter)
    once = functools.partial(_stream_once, route, copy, meter)
    for _ in range(ATTEMPTS - 1):
        with contextlib.suppress(verify.DamagedError):
            return route.target.repeat(once)
    return route.target.repeat(once)


def _stream_once(route: Route, copy: Copy, meter: Meter) -> Done:
    listed, meter.moved = copy.source, 0
    steady = is_steady(route.source, listed)
    with verify.opened(route.source, listed.path) as reader:
        confirm_kind(route, listed, source := reader.entry)
        options = write_options(route, copy, source)
        with Sink(route.target, copy.path, options, meter) as sink:
            verified = pass_through(route.source, reader, sink.write, meter)
            if source.special and not route.policy.allow_empty:
                sink.refuse_to_empty()
    verified &= is_verified(route, sink.written)
    version = version_read(listed, source, steady)
    return finished(options, sink.size, copy.reason, verified, version, sink.written)


def copy_prefix(route: Route, copy: Copy, meter: Meter) -> Done:
    """Copy a file up to its listed length, if it has only grown and the target loses nothing.

    Any other file that keeps changing may be a checkpoint that is half rewritten.
    """
    listed = copy.source
    # A writer that is known to hold the file may be resting.
    has_grown = 0 <= listed.size < stat_again(route, listed).size + (copy.reason == STILL_OPEN)
    if not (has_grown and route.source.can("read_live")) or route.policy.into_pipe:
        raise SourceChangedError
    step = meter.pace.step(verify.chunk_size(route.source))

    def pieces() -> Iterator[tuple[int, bytes]]:
        for offset in range(0, listed.size, step):
            length = min(step, listed.size - offset)
            data = route.source.random_access.read_live(listed.path, offset, length)
            if len(data) != length:
                raise SourceChangedError
            yield offset, data

    options, first, second = write_options(route, copy, listed), 0, 0
    with Sink(route.target, copy.path, options, meter) as sink:
        with _old_bytes(route, copy) as read_old:
            for offset, data in pieces():
                meter.add(len(data))
                if not data.startswith(read_old(offset, len(data))):
                    raise SourceChangedError
                first = crc32(data, first)
                sink.write(data)
        for _, data in pieces():
            meter.pace.check()
            second = crc32(data, second)
        if first != second:
            raise SourceChangedError
    verified = route.source_is_near and is_verified(route, sink.written)
    return finished(options, sink.size, "still growing", verified, None, sink.written)


@contextlib.contextmanager
def _old_bytes(route: Route, copy: Copy) -> Iterator[Callable[[int, int], bytes]]:
    with contextlib.ExitStack() as stack:
        try:
            with blaming(blame_target):
                reader = stack.enter_context(verify.opened(route.target, copy.path))
        except FileNotFoundError:
            reader = None
        if reader is None:
            yield lambda offset, length: b""
        elif 0 <= reader.entry.size <= copy.source.size:
            yield functools.partial(route.target.random_access.read_at, reader)
        else:
            raise SourceChangedError
