"""Finding out whether two files of one size are equal, as cheaply as their stores allow."""

from __future__ import annotations

import contextlib
import itertools
from typing import TYPE_CHECKING

from modfs.plugin import Attributes, DeclinedError, Entry, Origin, WriteOptions
from modfs.transfer.control import Meter
from modfs.transfer.moving.digests import Check, best_checksum
from modfs.transfer.moving.reading import chunk_size, chunks, opened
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


def compare(route: Route, source: Entry, old: Entry, meter: Meter, *, edited: bool) -> Done | str:
    """Give the skip, or the reason to copy. `edited` says that they were equal until lately."""
    if route.manner.quick:
        if looks_current(_described(route.source, source), _described(route.target, old)):
            return Done("skip", source.size, "same size and time")
        return "time differs"
    try:
        if source.size > MIB:  # A listing carries fewer checksums than a `stat`.
            source, old = _described(route.source, source), _described(route.target, old)
        trusted = settle(source) and settle(old)
        verdict = _compare_content(route, source, old, meter, edited)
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


def _compare_content(
    route: Route, source: Entry, old: Entry, meter: Meter, edited: bool
) -> str | None:
    """Give None if they are equal."""
    if source.size != old.size and min(source.size, old.size) >= 0:
        return "size differs"
    equal = True if source.size == old.size == 0 else _by_stored_checksums(source, old)
    if equal is None and route.source.low_latency:
        equal = _by_hashing(route.source, source, old, meter, edited)
    if equal is None and route.target.low_latency:
        equal = _by_hashing(route.target, old, source, meter, edited)
    if equal is None and route.manner.server_side and not route.is_local:
        return UNCOMPARABLE  # Copying inside the store costs less than fetching both.
    if equal is None:
        equal = same_bytes(route, source, old, meter)
    return None if equal else DIFFERENT


def _by_stored_checksums(source: Entry, old: Entry) -> bool | None:
    """Give None if they do not tell."""
    for ours, theirs in itertools.product(source.checksums, old.checksums):
        if ours.algorithm == theirs.algorithm:
            if ours.digest == theirs.digest and ours.algorithm != "crc32":
                return True
            if ours.digest != theirs.digest and ours.certain and theirs.certain:
                return False
    return None


def _by_hashing(mount: Mount, near: Entry, far: Entry, meter: Meter, edited: bool) -> bool | None:
    """Hold a local file against the checksums of the other. Give None if they do not tell."""
    proof = best_checksum(far, proving=True)
    crcs = [it for it in far.checksums if it.algorithm == "crc32" and it.certain]
    checks = [Check(checksum, far.size) for checksum in (proof, *crcs) if checksum]
    if not checks:
        return None
    if not _hash(mount, near, checks, meter):
        return False
    if any(check.checksum.certain and not check.matches for check in checks):
        return False
    if proof is None:
        return None
    # A mismatch may mean only that an ETag is no MD5, but after an edit it is what one expects.
    return True if checks[0].matches else False if edited and not crcs else None


def _hash(mount: Mount, entry: Entry, checks: list[Check], meter: Meter) -> bool:
    """Give False if the file is no longer that version."""
    with opened(mount, entry.path) as reader:
        with contextlib.closing(chunks(mount, reader, meter.pace, MIB)) as pieces:
            for data in pieces:
                for check in checks:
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
