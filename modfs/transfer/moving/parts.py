"""What workers do for a large file: open its upload, send each part, verify and publish."""

from __future__ import annotations

import contextlib
import errno
import functools
from collections.abc import Sequence
from typing import BinaryIO, cast

from modfs.host.threads import map_ordered
from modfs.plugin import (
    Checksum,
    Entry,
    Origin,
    Part,
    PartLimits,
    Reader,
    SourceChangedError,
    Upload,
    os_error,
    temporary_name,
)
from modfs.toolkit.paths import parent_prefix
from modfs.transfer.control import Meter
from modfs.transfer.moving.digests import (
    best_checksum,
    crc32_of_parts,
    likely_part_sizes,
    md5_of_parts,
    named_hash,
)
from modfs.transfer.moving.mover import ATTEMPTS, LARGEST_STORE_COPY, Mover, finished
from modfs.transfer.moving.reading import (
    MOST_READS,
    READ_AHEAD,
    DamagedError,
    RangeSource,
    ReadInto,
    check_stored,
    chunk_size,
    opened,
)
from modfs.transfer.route import (
    MIB,
    Route,
    blame_source,
    blame_target,
    is_native,
    overlap_width,
    settle,
)
from modfs.transfer.tasks import Copy, Done, OpenUpload, SendPart, SentPart

LARGEST_HELD_PART = 64 * MIB
"""Between two remote stores a larger part is read twice: for its checksum, then to be sent."""
_STORE_COPY_PART = 64 * MIB


def part_size_for(size: int, limits: PartLimits, least: int = 0) -> int:
    """Aim at a thousand parts while they stay small, and then at the store's limit."""
    if size > limits.max_size * limits.max_count:
        most = limits.max_size * limits.max_count
        raise blame_target(os_error(errno.EFBIG, f"The store takes files of up to {most:,} bytes"))
    wanted = max(min(size // 1000, 32 * MIB), -(-size // limits.max_count), least)
    if wanted > limits.preferred_size:
        return min(-(-wanted // MIB) * MIB, limits.max_size)
    return max(limits.preferred_size, limits.min_size)


def bytes_held(route: Route, sending: SendPart) -> int:
    """Give a part's share of the bytes in flight."""
    if sending.upload.server_side:
        return 8 * MIB
    if _holds_part(route, sending.part):
        return sending.part.size
    return 4 * MIB if route.source.low_latency else 8 * MIB


def _holds_part(route: Route, part: Part) -> bool:
    """An upload passes over its part up to three times. A disk can serve a large one again."""
    most = 8 * MIB if route.source.low_latency else LARGEST_HELD_PART
    return not route.target.low_latency and part.size <= most


def open_source(mover: Mover, task: Copy, server_side: bool) -> OpenUpload | None:
    """Open a large file and divide it, or give None if it must travel in order.

    The upload has no id yet. The caller closes the reader.
    """
    route = mover.route
    settled = settle(task.source)
    with contextlib.ExitStack() as stack:
        reader = route.source.random_access.open_reader(task.source.path)
        stack.callback(route.source.random_access.close_reader, reader)
        source, checksum, part_size = reader.entry, None, 0
        server_side &= source.size > LARGEST_STORE_COPY and is_native(route.target, "copy_part")
        if server_side:
            part_size = part_size_for(source.size, route.target.part_limits, _STORE_COPY_PART)
        elif source.size > 0 and not reader.sequential:
            checksum = None if route.source.low_latency else best_checksum(source)
            part_size = _division(route, checksum, source.size)
        if not part_size:
            return None
        stack.pop_all()
    options = mover.options(source, task.serial)._replace(copies_parts=server_side)
    settled = not source.settles_ns or (settled and source.version == task.source.version)
    upload = Upload(task.path, "", options)
    return OpenUpload(source, upload, part_size, server_side, checksum, settled, reader)


def _division(route: Route, checksum: Checksum | None, size: int) -> int:
    """Give a part size with which `checksum` can still be checked, or 0 if there is none."""
    limits = route.target.part_limits
    usual = part_size_for(size, limits)
    if checksum is None or checksum.algorithm == "crc32":
        return usual
    if checksum.algorithm != "md5-parts":
        # Only bytes in order can be hashed. A disk can be read again for that.
        return usual if route.target.low_latency else 0
    theirs = likely_part_sizes(checksum, size)[0]
    most = limits.max_size if route.target.low_latency else min(limits.max_size, LARGEST_HELD_PART)
    return theirs if limits.min_size <= theirs <= most and size <= theirs * limits.max_count else 0


def send_part(route: Route, task: SendPart, meter: Meter) -> SentPart:
    opening, part = task
    try:
        if opening.server_side:
            origin = Origin(route.source.authority, opening.source)
            return SentPart(route.target.writable.copy_part(opening.upload, part, origin))
        with contextlib.ExitStack() as stack:
            reader = opening.reader or _reopen(route, opening.source, stack)
            for _ in range(ATTEMPTS - 1):
                with contextlib.suppress(DamagedError):
                    return _carry_part(route, task, reader, meter)
                meter.moved = 0
            return _carry_part(route, task, reader, meter)
    except Exception as error:
        blame_target(error)
        raise


def _reopen(route: Route, source: Entry, stack: contextlib.ExitStack) -> Reader:
    try:
        reader = stack.enter_context(opened(route.source, source.path))
    except Exception as error:
        blame_source(error)
        raise
    now = reader.entry
    if (now.size, now.mtime_ns, now.version) != (source.size, source.mtime_ns, source.version):
        raise blame_source(SourceChangedError())
    return reader


def _carry_part(route: Route, task: SendPart, reader: Reader, meter: Meter) -> SentPart:
    opening, part = task
    by_parts = opening.checksum is not None and opening.checksum.algorithm == "md5-parts"
    md5 = named_hash("md5") if by_parts else None
    step = part.size if _holds_part(route, part) else chunk_size(route.source, meter.pace)

    def read_into(offset: int, buffer: memoryview) -> int:
        meter.pace.check()
        return route.source.random_access.read_into(reader, offset, buffer)

    with route.buffer(step) as buffer:
        source = RangeSource(read_into, part.offset, part.size, buffer, md5)
        source.on_progress = meter.add
        if not route.target.low_latency:
            part = part._replace(crc32=source.crc32())
        sent = route.target.writable.upload_part(opening.upload, part, cast(BinaryIO, source))
        if sent.crc32 not in (None, source.crc32()):
            raise DamagedError
        return SentPart(sent._replace(crc32=source.crc32()), md5.hexdigest() if md5 else None)


def finish(
    mover: Mover, opening: OpenUpload, sent: Sequence[SentPart], reason: str, meter: Meter
) -> Done | list[Part]:
    """Verify and publish, or give the parts that must be sent again."""
    route, parts = mover.route, [each.part for each in sent]
    checksum = opening.checksum
    if checksum is not None and _digest(route, opening, sent, meter) != checksum.digest:
        if suspects := _misread_parts(route, opening, parts, meter):
            return suspects
        if checksum.certain and not _source_matches(route, opening, parts, meter):
            raise blame_source(DamagedError())
    meter.pace.check()
    try:
        written = route.target.writable.complete_upload(opening.upload, parts)
        verified = opening.server_side or (
            (route.source.low_latency or checksum is not None)
            and (mover.writes_are_verified or check_stored(written, int(crc32_of_parts(parts), 16)))
        )
    except Exception as error:
        blame_target(error)
        raise
    version = opening.source.version if opening.settled else None
    return finished(opening.source.size, reason, verified, version, written)


def _digest(
    route: Route, opening: OpenUpload, sent: Sequence[SentPart], meter: Meter
) -> str | None:
    """Give the checksum of the stored parts, or None if it cannot be had from them."""
    assert opening.checksum is not None
    parts = [each.part for each in sent]
    if opening.checksum.algorithm == "crc32":
        return crc32_of_parts(parts)
    if opening.checksum.algorithm == "md5-parts":
        return md5_of_parts([each.md5 or "" for each in sent])
    upload = opening.upload
    staged = parent_prefix(upload.path) + temporary_name(upload.options.write_id)
    with contextlib.suppress(FileNotFoundError), opened(route.target, staged) as reader:
        read_into = functools.partial(route.target.random_access.read_into, reader)
        if reader.entry.size == opening.source.size:
            return _hash_parts(read_into, opening.checksum, parts, meter)
    return None


def _source_matches(route: Route, opening: OpenUpload, parts: Sequence[Part], meter: Meter) -> bool:
    """For a target whose parts cannot be read back: hash the source, holding it against them."""
    checksum = opening.checksum
    assert checksum is not None
    if checksum.algorithm in ("crc32", "md5-parts"):
        return False
    return _hash_parts(_source_reading(route, opening, meter), checksum, parts, meter) == (
        checksum.digest
    )


def _hash_parts(
    read_into: ReadInto, checksum: Checksum, parts: Sequence[Part], meter: Meter
) -> str | None:
    whole, buffer = named_hash(checksum.algorithm), memoryview(bytearray(4 * MIB))
    for part in parts:
        meter.pace.check()
        if RangeSource(read_into, part.offset, part.size, buffer, whole).crc32() != part.crc32:
            return None
    return whole.hexdigest()


def _source_reading(route: Route, opening: OpenUpload, meter: Meter) -> ReadInto:
    def read_into(offset: int, buffer: memoryview) -> int:
        assert opening.reader is not None
        meter.pace.admit(len(buffer))
        return route.source.random_access.read_into(opening.reader, offset, buffer)

    return read_into


def _misread_parts(
    route: Route, opening: OpenUpload, parts: Sequence[Part], meter: Meter
) -> list[Part]:
    """Read each part until two reads agree, and give those whose first read was the odd one."""
    read_into = _source_reading(route, opening, meter)

    def was_misread(part: Part) -> bool:
        seen = [part.crc32]
        for _ in range(MOST_READS):
            with route.buffer(8 * MIB) as buffer:
                crc = RangeSource(read_into, part.offset, part.size, buffer).crc32()
            if crc in seen:
                return crc != part.crc32
            seen.append(crc)
        raise blame_source(DamagedError())

    verdicts = map_ordered(was_misread, parts, overlap_width(route.source, READ_AHEAD))
    return [Part(*part[:3]) for part, misread in zip(parts, verdicts, strict=True) if misread]
