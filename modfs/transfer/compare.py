"""Finding out whether two files of one size are equal, as cheaply as their stores allow."""

from __future__ import annotations

import contextlib
import itertools
from typing import TYPE_CHECKING

from modfs.plugin import Attributes, DeclinedError, Entry, Origin, WriteOptions
from modfs.transfer.control import Meter
from modfs.transfer.digests import Check, best_checksum
from modfs.transfer.reading import chunk_size, chunks, opened
from modfs.transfer.route import MIB, Route, attributes_of, is_missing, settle, trusted_version
from modfs.transfer.tasks import Done

if TYPE_CHECKING:
    from modfs.host.mount import Mount

_SECOND = 10**9
DIFFERENT = "content differs"
UNCOMPARABLE = "content cannot be compared"


def same_time(first: int | None, second: int | None) -> bool:
    """Allow for a store that keeps only whole seconds, hundredths or the like."""
    if first is None or second is None:
        return False
    return first == second or any(
        abs(first - second) < unit and not (first % unit and second % unit)
        for unit in (100, 1000, _SECOND // 100, _SECOND, 2 * _SECOND)
    )


def lacks_attributes(mount: Mount, entry: Entry) -> bool:
    """Say whether only a `stat` would tell an entry's attributes."""
    return entry.attributes is None and "keeps_attributes" in mount.features


def looks_current(source: Entry, old: Entry) -> bool:
    """Judge by time alone. A target that kept no time need only be the later one."""
    wanted = attributes_of(source).mtime_ns
    if old.attributes is not None and old.attributes.mtime_ns is not None:
        return same_time(wanted, old.attributes.mtime_ns)
    if wanted is None or old.mtime_ns is None:
        return False
    return old.mtime_ns >= wanted or same_time(wanted, old.mtime_ns)


def compare(route: Route, source: Entry, old: Entry, meter: Meter) -> Done | str:
    """Give the skip, or the reason to copy."""
    if route.manner.quick:
        if looks_current(_described(route.source, source), _described(route.target, old)):
            return Done("skip", source.size, "same size and time")
        return "time differs"
    trusted = settle(source) and settle(old)
    try:
        verdict = _compare_content(route, source, old, meter)
        if verdict is not None:
            return verdict
        aligned = _align_attributes(route, source, old)
    except (FileNotFoundError, PermissionError):
        # If the fault is the source's, the copy will meet it too.
        return UNCOMPARABLE
    if aligned is None:
        return "mode differs"
    reason = "same content" if aligned is old else "same content, new time or mode"
    if not trusted:
        return Done("skip", source.size, reason)
    version = trusted_version(aligned)
    return Done("skip", source.size, reason, True, source.version, version, aligned.settles_ns)


def _compare_content(route: Route, source: Entry, old: Entry, meter: Meter) -> str | None:
    """Give None if they are equal."""
    if not source.size:
        return None
    sides = [(route.source, source), (route.target, old)]
    for asked in (False, True):
        equal = _by_checksums(sides, meter, asked)
        if equal is not None:
            return None if equal else DIFFERENT
        if source.size <= MIB or not any(entry.checksums for _, entry in sides):
            break
        # A listing carries fewer checksums than a `stat`.
        sides = [(mount, _described(mount, entry)) for mount, entry in sides]
        if [entry.version for _, entry in sides] != [source.version, old.version]:
            return DIFFERENT
    if route.manner.server_side and not route.is_local:
        return UNCOMPARABLE  # Copying inside the store costs less than fetching both.
    return None if same_bytes(route, source, old, meter) else DIFFERENT


def _by_checksums(sides: list[tuple[Mount, Entry]], meter: Meter, asked: bool) -> bool | None:
    """Give None if the checksums do not tell."""
    for first, second in itertools.product(*(entry.checksums for _, entry in sides)):
        if first.algorithm == second.algorithm:
            if first.digest == second.digest and first.algorithm != "crc32":
                return True
            if first.digest != second.digest and first.certain and second.certain:
                return False
    for (near, near_entry), (_, far_entry) in (sides, sides[::-1]):
        checksum = best_checksum(far_entry, proving=True) if near.low_latency else None
        if checksum is None or (checksum.algorithm == "md5-parts" and not asked):
            continue
        check = Check(checksum, far_entry.size)
        if not _hash(near, near_entry, check, meter):
            return False
        # A mismatch of an ETag may mean only that it is no MD5. The bytes then tell.
        if check.matches or checksum.certain:
            return check.matches
        return False if asked and _crc_differs(near, near_entry, far_entry, meter) else None
    return None


def _crc_differs(near: Mount, near_entry: Entry, far_entry: Entry, meter: Meter) -> bool:
    for checksum in far_entry.checksums:
        if checksum.algorithm == "crc32" and checksum.certain:
            check = Check(checksum, far_entry.size)
            return not (_hash(near, near_entry, check, meter) and check.matches)
    return False


def _hash(mount: Mount, entry: Entry, check: Check, meter: Meter) -> bool:
    """Give False if the file is no longer that version."""
    with opened(mount, entry.path) as reader:
        with contextlib.closing(chunks(mount, reader, meter.pace, MIB)) as pieces:
            for data in pieces:
                check.update(data)
        return reader.entry.version == entry.version


def same_bytes(route: Route, source: Entry, old: Entry, meter: Meter) -> bool:
    """Say whether both files are still those versions, and hold the same bytes."""
    pace, versions = meter.pace, (source.version, old.version)
    if 0 <= source.size <= MIB and 0 <= old.size <= MIB:
        if not route.is_local:
            pace.admit(source.size)
        first, ours = route.source.random_access.read_file(source.path)
        second, theirs = route.target.random_access.read_file(old.path)
        return ours == theirs and (first.version, second.version) == versions
    step = min(max(chunk_size(route.source, pace), chunk_size(route.target, pace)), 2 * MIB)
    with opened(route.source, source.path) as left, opened(route.target, old.path) as right:
        if (left.entry.version, right.entry.version) != versions:
            return False
        if min(source.size, old.size) < 0:
            step = min(step, MIB)
        with (
            contextlib.closing(chunks(route.source, left, pace, step)) as lefts,
            contextlib.closing(chunks(route.target, right, pace, step)) as rights,
        ):
            for ours, theirs in itertools.zip_longest(lefts, rights, fillvalue=b""):
                if not route.is_local:
                    pace.admit(len(ours))
                if ours != theirs:
                    return False
    return True


def _described(mount: Mount, entry: Entry) -> Entry:
    return mount.filesystem.stat(entry.path) if lacks_attributes(mount, entry) else entry


def _align_attributes(route: Route, source: Entry, old: Entry) -> Entry | None:
    """Bring an equal file's time and mode up to date. Give None if only a new copy can."""
    target = route.target
    if "keeps_attributes" not in target.features:
        return old
    wanted = _described(route.source, source).attributes
    if wanted is None or wanted[:2] == (None, None):
        return old
    current = _described(target, old)
    have = current.attributes or Attributes()
    new_mode = None not in (wanted.mode, have.mode) and wanted.mode != have.mode
    new_time = None not in (wanted.mtime_ns, have.mtime_ns) and not same_time(
        wanted.mtime_ns, have.mtime_ns
    )
    if not (new_mode or new_time):
        return old
    if route.manner.dry_run:
        return old._replace(version=None)
    changed = have._replace(
        mtime_ns=wanted.mtime_ns if new_time else have.mtime_ns,
        mode=wanted.mode if new_mode else have.mode,
    )
    try:
        if is_missing(target, "set_attributes"):
            origin = Origin(target.authority, old)
            written = target.filesystem.copy(
                origin, old.path, WriteOptions(old.size, attributes=changed)
            )
            return written or old._replace(version=None)
        target.filesystem.set_attributes(old.path, changed)
    except (DeclinedError, PermissionError):
        return None if new_mode else old
    after = target.filesystem.stat(old.path)
    unedited = after.size == old.size and same_time(attributes_of(after).mtime_ns, changed.mtime_ns)
    return after if unedited else after._replace(version=None)
