"""What a worker does with one file: compare it, copy it in the store, or carry its bytes."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from modfs.errors import marks
from modfs.plugin import (
    DeclinedError,
    Entry,
    Origin,
    SourceChangedError,
    WriteOptions,
)
from modfs.transfer.control import Meter
from modfs.transfer.moving.compare import compare
from modfs.transfer.moving.digests import crc32
from modfs.transfer.moving.reading import (
    DamagedError,
    PacedBytes,
    check_stored,
    opened,
    pass_through,
    read_whole,
)
from modfs.transfer.route import (
    MIB,
    Route,
    attributes_of,
    blame_target,
    is_native,
    settle,
    trusted_version,
)
from modfs.transfer.tasks import EDITED, Copy, Done, NeedsParts

if TYPE_CHECKING:
    from modfs.host.mount import Mount

ATTEMPTS = 4
"""For a source that changes, or arrives damaged. The host retries failed requests."""
LARGEST_STORE_COPY = 256 * MIB
"""A larger file is copied in parts, which can overlap, stop and resume."""
_PACED_ABOVE = 2**16
_DECLINES_TOLERATED = 3
_new = tuple.__new__  # Half the cost of a named tuple's own constructor.


class Mover:
    """Shared by all threads."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self._manner = route.manner
        self._authority = route.source.authority
        self._store_copy = route.target.filesystem.copy
        self._declines_left = _DECLINES_TOLERATED if route.manner.server_side else 0
        target = route.target
        self._largest_store_copy = LARGEST_STORE_COPY if is_native(target, "copy_part") else 2**63
        self.writes_are_verified = target.low_latency or "verified_write" in target.features

    @property
    def copies_in_store(self) -> bool:
        return self._declines_left > 0

    def options(self, source: Entry, serial: int, crc: int | None = None) -> WriteOptions:
        return WriteOptions(
            source.size if source.size >= 0 else None,
            attributes=attributes_of(source),
            crc32=crc,
            follow_link=self._manner.follow_link,
            write_id=self.route.write_id(serial),
        )

    def copy(self, task: Copy, meter: Meter) -> Done | NeedsParts:
        source, path, reason, serial, old = task
        if old is not None:
            try:
                verdict = compare(self.route, source, old, meter, edited=reason == EDITED)
            except SourceChangedError:
                verdict = "changed while being compared"
            if not isinstance(verdict, str):
                return verdict
            reason = verdict
        if self._manner.dry_run:
            return Done("copy", max(source.size, 0), reason)
        if self._manner.renames and source.link is None:
            with contextlib.suppress(DeclinedError):
                self.route.target.filesystem.rename(source.path, path)
                return Done("move", source.size, reason)
        attempts_left = ATTEMPTS
        while True:
            try:
                return self._copy(source, path, reason, serial, meter)
            except SourceChangedError:
                attempts_left -= 1
                if not attempts_left:
                    raise
            meter.moved = 0
            source = self.route.source.filesystem.stat(source.path)

    def _copy(
        self, source: Entry, path: str, reason: str, serial: int, meter: Meter
    ) -> Done | NeedsParts:
        size = source.size
        if self._declines_left > 0 and 0 <= size <= self._largest_store_copy:
            try:
                return self.copy_in_store(source, path, reason, serial)
            except DeclinedError:
                self._declines_left -= 1
        if 0 <= size <= self.route.whole_limit:
            return self._copy_whole(source, path, reason, serial, meter)
        return NeedsParts(reason)

    def copy_in_store(self, source: Entry, path: str, reason: str, serial: int) -> Done:
        version = source.version if settle(source) else None
        write_id = f"{self._manner.token}-{serial:x}"
        options = WriteOptions(
            source.size,
            False,
            None,
            False,
            False,
            source.attributes if self.route.is_local else None,
            None,
            self._manner.follow_link,
            write_id,
        )
        try:
            written = self._store_copy(_new(Origin, (self._authority, source)), path, options)
        except OSError as error:
            # The source's fault, if any, shows when it is opened alone.
            if not isinstance(error, SourceChangedError) and not marks(error).passing:
                with opened(self.route.source, source.path):
                    pass
            blame_target(error)
            raise
        return finished(source.size, reason, True, version, written)

    def _copy_whole(self, listed: Entry, path: str, reason: str, serial: int, meter: Meter) -> Done:
        route = self.route
        settled = settle(listed)
        # Bytes are paced where they cross the network.
        paces_upload = route.source.low_latency and listed.size > _PACED_ABOVE
        if not paces_upload:
            meter.add(listed.size)
        source, data, verified = read_whole(route.source, listed.path)
        size = len(data)
        if source.size != size:
            source = source._replace(size=size)
        is_paced = paces_upload and meter.pace.bytes_per_second is not None
        stream = PacedBytes(data, meter) if is_paced else io.BytesIO(data)
        crc = None if route.target.low_latency else crc32(data)
        try:
            written = route.target.writable.write(path, stream, self.options(source, serial, crc))
            verified &= self.writes_are_verified or check_stored(written, crc)
        except Exception as error:
            blame_target(error)
            raise
        trusted = not source.settles_ns or (settled and source.version == listed.version)
        return finished(size, reason, verified, source.version if trusted else None, written)

    def copy_in_order(
        self, task: Copy, meter: Meter, on_writer: Callable[[object], object] | None = None
    ) -> Done:
        """Carry a file from its first byte to its last, through the target's writer."""
        listed, route = task.source, self.route
        settled = settle(listed)
        # What a pipe gave or took cannot be repeated.
        attempts_left = 1 if self._manner.in_order or listed.special else ATTEMPTS
        while True:
            try:
                with opened(route.source, listed.path) as reader:
                    source = reader.entry
                    with writing(
                        route.target, task.path, self.options(source, task.serial)
                    ) as sink:
                        if on_writer is not None:
                            on_writer(sink.writer)
                        size, verified = pass_through(route.source, reader, sink.write, meter)
                        meter.pace.check()
                break
            except (SourceChangedError, DamagedError):
                attempts_left -= 1
                if not attempts_left:
                    raise
                meter.moved = 0
        trusted = not source.settles_ns or (settled and source.version == listed.version)
        version = source.version if trusted else None
        verified &= self.writes_are_verified
        return finished(size, task.reason, verified, version, sink.written)


class Sink:
    def __init__(self, mount: Mount, writer: object) -> None:
        self.writer = writer
        self.written: Entry | None = None
        self._write_chunk = mount.writable.write_chunk

    def write(self, data: bytes) -> None:
        self._write_chunk(self.writer, memoryview(data))


@contextlib.contextmanager
def writing(mount: Mount, path: str, options: WriteOptions) -> Iterator[Sink]:
    """Publish what the block writes, unless it raises."""
    try:
        sink = Sink(mount, mount.writable.open_writer(path, options))
        try:
            yield sink
            sink.written = mount.writable.commit_writer(sink.writer)
        except BaseException:
            with contextlib.suppress(Exception):
                mount.writable.abort_writer(sink.writer)
            raise
    except Exception as error:
        blame_target(error)
        raise


def finished(
    size: int, reason: str, verified: bool, source_version: str | None, written: Entry | None
) -> Done:
    if written is None:
        return Done("copy", size, reason, verified, source_version)
    version = trusted_version(written)
    return _new(Done, ("copy", size, reason, verified, source_version, version, written.settles_ns))
