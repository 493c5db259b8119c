"""The tasks of a file that travels in parts: open it, begin, send each part, verify and publish."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import BinaryIO, cast

from modfs.errors import SourceChangedError
from modfs.host.mount import Mount
from modfs.host.threads import map_ordered
from modfs.plugin import (
    DeclinedError,
    Entry,
    Part,
    Reader,
    Sink,
    Upload,
    WriteOptions,
    temporary_name,
)
from modfs.storage import verify
from modfs.storage.spill import encoded
from modfs.storage.verify import MOST_READS, READ_AHEAD, Check, DamagedError
from modfs.toolkit import checksums
from modfs.toolkit.parts import equal_parts, fits, part_size, parts_of
from modfs.toolkit.paths import parent_prefix
from modfs.transfer.control import Meter
from modfs.transfer.model import (
    Begin,
    Begun,
    Complete,
    Divided,
    Done,
    Misread,
    Open,
    Opened,
    SendPart,
    SentPart,
    StoredUpload,
)
from modfs.transfer.route import MIB, Route, blame_source, blame_target, blaming, place_of
from modfs.transfer.versions import is_steady, version_read
from modfs.transfer.work import reuse
from modfs.transfer.work.files import (
    ATTEMPTS,
    confirm_kind,
    finished,
    is_verified,
    origin_of,
    write_options,
)
from modfs.transfer.work.ranges import RangeSource, ReadInto

LARGEST_STORE_COPY = 256 * MIB
"""A larger file is copied in parts, which can overlap, stop and resume."""
LARGEST_HELD_PART = 64 * MIB
"""Between two remote stores a larger part is read twice: for its checksum, then to be sent."""
STORE_COPY_PART = 64 * MIB
STREAMED_PART = 32 * MIB
FEWEST_STREAMED_PARTS = 16


def copies_in_parts(route: Route, source: Entry) -> bool:
    """Say whether the store should copy a file part by part.

    A checksum of parts survives only that, and without it no later sync could tell them equal.
    """
    has_parts = any(it.algorithm.endswith("-parts") for it in source.checksums)
    is_worth_it = source.size > LARGEST_STORE_COPY or (has_parts and source.size > 0)
    return is_worth_it and "copy_part" in route.target.native


def bytes_held(route: Route, task: SendPart) -> int:
    """Give a part's share of the bytes in flight."""
    if task.file.in_store:
        return 8 * MIB
    if _holds_part(route, task.part):
        return task.part.size
    return 4 * MIB if route.source_is_near or _streams_parts(route) else 8 * MIB


def _streams_parts(route: Route) -> bool:
    is_possible = "stream_range" in route.source.native and "stream_part" in route.target.native
    return is_possible and route.target_is_near


def _holds_part(route: Route, part: Part) -> bool:
    """An upload passes over its part up to three times. A disk can serve a large one again."""
    most = 8 * MIB if route.source_is_near else LARGEST_HELD_PART
    return not route.target_is_near and part.size <= most


# Opening


def open_source(route: Route, task: Open, meter: Meter) -> Opened:
    """Open a file and divide it, or decline if it must travel in order. The caller closes it."""
    copy, in_store = task.copy, task.in_store
    steady = is_steady(route.source, copy.source)
    with contextlib.ExitStack() as stack:
        reader = route.source.random_access.open_reader(copy.source.path)
        stack.callback(route.source.random_access.close_reader, reader)
        confirm_kind(route, copy.source, source := reader.entry)
        if source.size <= 0 or (reader.sequential and not in_store):
            raise DeclinedError
        check = verify.check_for(route.source, source, proving=in_store)
        with blaming(blame_target):
            lengths = _lengths(route, source.size, check, in_store)
            place = place_of(route.target, copy.path)
        wanted, base = parts_of(lengths), None
        if copy.base is not None and route.can_patch and check is None:
            base = reuse.promising_base(route, copy.base, reader, wanted)
        options = write_options(route, copy, source)._replace(copies_parts=in_store or bool(base))
        checksum = None if in_store or check is None else check.checksum
        version = version_read(copy.source, source, steady)
        file = Divided(
            *(source, Upload(copy.path, "", options), in_store, checksum),
            *(check is not None and check.is_guess, version, None, base),
        )
        fingerprint = _fingerprint(route, file, lengths)
        stack.pop_all()
    return Opened(file._replace(reader=reader), wanted, place, fingerprint)


def _lengths(route: Route, size: int, check: Check | None, in_store: bool) -> Sequence[int]:
    """Give parts with which the source's checksum can still be checked, or kept."""
    limits = route.target.part_limits
    if check is not None and check.divisions:
        theirs = check.divisions[0]
        is_held = not (in_store or route.target_is_near)
        if fits(theirs, limits) and not (is_held and max(theirs) > LARGEST_HELD_PART):
            return theirs
    if in_store:
        return equal_parts(size, part_size(size, limits, STORE_COPY_PART))
    # Only bytes in order can be hashed. A disk can be read again for that.
    needs_order = check and (check.divisions or not route.target_is_near)
    if check and needs_order and check.checksum.algorithm not in checksums.CRCS:
        raise DeclinedError
    # A streamed part takes no memory, so it may be long enough for its request to cost little.
    least = min(size // FEWEST_STREAMED_PARTS, STREAMED_PART) if _streams_parts(route) else 0
    return equal_parts(size, part_size(size, limits, least))


def _fingerprint(route: Route, file: Divided, lengths: Sequence[int]) -> str:
    if file.version is None or "confirm_parts" not in route.target.native:
        return ""
    options, origin = file.upload.options, place_of(route.source, file.source.path)
    origin = origin._replace(store=origin.store + route.source.view + route.target.view)
    facts = (origin, file.version, options.attributes, lengths, options.copies_parts, file.checksum)
    # Hashed, since the path of a URL can be a secret.
    digest = checksums.new_hash("sha256")
    digest.update(encoded(repr(facts)))
    return digest.hexdigest()


def begin(route: Route, task: Begin, meter: Meter) -> Begun:
    upload, writable = task.upload, route.target.writable
    if task.earlier is not None:
        options = upload.options._replace(write_id=task.earlier.write_id)
        resumed = Upload(upload.path, task.earlier.upload_id, options)
        intact = set(writable.confirm_parts(resumed, [each.part for each in task.sent]))
        return Begun(resumed, [each for each in task.sent if each.part in intact])
    return Begun(upload._replace(id=writable.begin_upload(upload.path, upload.options)))


def abort(mount: Mount, stored: StoredUpload) -> None:
    """Remove what an unfinished upload or stream has left in the store."""
    if stored.upload_id:
        options = WriteOptions(write_id=stored.write_id, follow_link=stored.follow_link)
        mount.writable.abort_upload(Upload(stored.path, stored.upload_id, options))
    elif mount.can("delete"):
        staged = parent_prefix(stored.path) + temporary_name(stored.write_id)
        for error in mount.filesystem.delete_many([staged]).values():
            raise error


# Sending


def send_part(route: Route, task: SendPart, meter: Meter) -> SentPart:
    _, file, part = task
    if file.in_store:
        origin = origin_of(route, file.source)
        copied = route.target.writable.copy_part(file.upload, part, origin)
        return SentPart(copied._replace(checksums=()))
    with contextlib.ExitStack() as stack:
        reader = file.reader or _reopen(route, file.source, stack)
        # Under a limit on bandwidth, a reply would be kept waiting.
        if _streams_parts(route) and meter.pace.bytes_per_second is None:
            return _stream_part(route, task, reader, meter)
        for _ in range(ATTEMPTS - 1):
            with contextlib.suppress(DamagedError):
                return _carry_part(route, task, reader, meter)
            meter.moved = 0
        return _carry_part(route, task, reader, meter)


def _reopen(route: Route, source: Entry, stack: contextlib.ExitStack) -> Reader:
    with blaming(blame_source):
        reader = stack.enter_context(verify.opened(route.source, source.path))
        now = reader.entry
        if (now.size, now.mtime_ns, now.version) != (source.size, source.mtime_ns, source.version):
            raise SourceChangedError
    return reader


def _new_digest(file: Divided) -> checksums.Hash | None:
    """Start a part's share of the source's checksum, unless its CRC32 serves or nothing does."""
    algorithm = file.checksum.algorithm if file.checksum else "crc32"
    has_own_digest = algorithm != "crc32" and checksums.can_combine(algorithm)
    return checksums.new_hash(algorithm) if has_own_digest else None


def _stream_part(route: Route, task: SendPart, reader: Reader, meter: Meter) -> SentPart:
    _, file, part = task
    crc, digest = 0, None

    def pass_on(store: Sink, offset: int, data: memoryview) -> None:
        nonlocal crc, digest
        if offset == part.offset:  # Also after a retry.
            crc, digest, meter.moved = 0, _new_digest(file), 0
        meter.add(len(data))
        crc = checksums.crc32(data, crc)
        if digest is not None:
            digest.update(data)
        with blaming(blame_target):
            store(offset, data)

    def fill(store: Sink) -> None:
        sink = functools.partial(pass_on, store)
        with route.buffer(MIB) as buffer, blaming(blame_source):
            route.source.random_access.stream_range(reader, part.offset, part.size, buffer, sink)

    with blaming(blame_target):
        route.target.writable.stream_part(file.upload, part, fill)
    return SentPart(part._replace(crc32=crc), digest.hexdigest() if digest else f"{crc:08x}")


def _carry_part(route: Route, task: SendPart, reader: Reader, meter: Meter) -> SentPart:
    _, file, part = task
    digest = _new_digest(file)
    step = meter.pace.step(verify.chunk_size(route.source))

    def read_into(offset: int, buffer: memoryview) -> int:
        meter.pace.check()
        return route.source.random_access.read_into(reader, offset, buffer)

    with route.buffer(part.size if _holds_part(route, part) else step) as buffer:

        def hash_source(running: checksums.Hash) -> int:
            return RangeSource(read_into, task.part, buffer, running).crc32()

        if reused := reuse.reuse_part(route, file, part, hash_source):
            return reused
        source = RangeSource(read_into, part, buffer, digest)
        source.on_progress = meter.add
        if not route.target_is_near:
            part = part._replace(crc32=source.crc32())
        sent = route.target.writable.upload_part(file.upload, part, cast(BinaryIO, source))
        crc = source.crc32()
    if sent.crc32 not in (None, crc):
        raise DamagedError
    return SentPart(sent._replace(crc32=crc), digest.hexdigest() if digest else f"{crc:08x}")


# Publishing


def complete(route: Route, task: Complete, meter: Meter) -> Done | Misread:
    """Verify and publish, or give the parts that must be sent again."""
    _, file, sent, reason = task
    parts, checksum = [each.part for each in sent], file.checksum
    verified = route.source_is_near if checksum is None else True
    if checksum is not None and _digest(route, file, sent, meter) != checksum.digest:
        if file.is_guess:
            verified = False
        elif suspects := _misread_parts(route, file, parts, meter):
            return Misread(suspects)
        elif checksum.certain and not _source_matches(route, file, parts, meter):
            raise blame_source(DamagedError())
    meter.pace.check()
    written = route.target.writable.complete_upload(file.upload, parts)
    verified = file.in_store or (verified and is_verified(route, written))
    done = finished(file.upload.options, file.source.size, reason, verified, file.version, written)
    return done._replace(reused=sum(each.part.size for each in sent if each.is_reused))


def _digest(route: Route, file: Divided, sent: Sequence[SentPart], meter: Meter) -> str | None:
    """Give the checksum of the stored parts, or None if it cannot be had from them."""
    assert file.checksum is not None
    algorithm, upload = file.checksum.algorithm, file.upload
    if checksums.can_combine(algorithm):
        return checksums.combine(algorithm, [(it.digest or "", it.part.size) for it in sent])
    staged = parent_prefix(upload.path) + temporary_name(upload.options.write_id)
    with contextlib.suppress(FileNotFoundError), verify.opened(route.target, staged) as reader:
        read_into = functools.partial(route.target.random_access.read_into, reader)
        if reader.entry.size == file.source.size:
            return _hash_parts(read_into, algorithm, [each.part for each in sent], meter)
    return None


def _source_matches(route: Route, file: Divided, parts: Sequence[Part], meter: Meter) -> bool:
    """For a target whose parts cannot be read back: hash the source, holding it against them."""
    assert file.checksum is not None
    algorithm, digest, _ = file.checksum
    if checksums.can_combine(algorithm):
        return False
    return _hash_parts(_source_reading(route, file, meter), algorithm, parts, meter) == digest


def _hash_parts(
    read_into: ReadInto, algorithm: str, parts: Sequence[Part], meter: Meter
) -> str | None:
    whole, buffer = checksums.new_hash(algorithm), memoryview(bytearray(4 * MIB))
    for part in parts:
        meter.pace.check()
        if RangeSource(read_into, part, buffer, whole).crc32() != part.crc32:
            return None
    return whole.hexdigest()


def _source_reading(route: Route, file: Divided, meter: Meter) -> ReadInto:
    def read_into(offset: int, buffer: memoryview) -> int:
        assert file.reader is not None
        meter.pace.admit(len(buffer))
        return route.source.random_access.read_into(file.reader, offset, buffer)

    return read_into


def _misread_parts(route: Route, file: Divided, parts: Sequence[Part], meter: Meter) -> list[Part]:
    """Read each part until two reads agree, and give those whose first read was the odd one."""
    read_into = _source_reading(route, file, meter)

    def was_misread(part: Part) -> bool:
        seen = [part.crc32]
        for _ in range(MOST_READS):
            with route.buffer(8 * MIB) as buffer:
                crc = RangeSource(read_into, part, buffer).crc32()
            if crc in seen:
                return crc != part.crc32
            seen.append(crc)
        raise blame_source(DamagedError())

    verdicts = map_ordered(was_misread, parts, route.source.width(READ_AHEAD))
    return [Part(*part[:3]) for part, misread in zip(parts, verdicts, strict=True) if misread]
