"""When a version vouches for a file's content, and what a copy keeps besides the content."""

from __future__ import annotations

import time

from modfs.host.mount import Mount
from modfs.plugin import Attributes, Entry

SECOND_NS = 10**9
_LONGEST_FINE_TICK_NS = 50_000_000
QUIET_NS = 60 * SECOND_NS
"""Where nobody can tell whether a file is open for writing, it must have been still this long."""


def await_tick(settles_ns: int) -> bool:
    """Wait until an edit must show in a file's times. Give False if that would take too long."""
    remaining = settles_ns - time.time_ns()
    if 0 < remaining <= _LONGEST_FINE_TICK_NS:
        time.sleep(remaining / SECOND_NS)
    return remaining <= _LONGEST_FINE_TICK_NS


def is_steady(mount: Mount, entry: Entry) -> bool:
    """Say, before a file is read, whether any later edit must show in its version."""
    if not entry.settles_ns:
        return True
    if not await_tick(entry.settles_ns):
        return False
    # A long write stamps the file as it starts, and a second store to a mapped page never does.
    is_open = mount.filesystem.is_being_written(entry.path)
    return time.time_ns() > entry.settles_ns + QUIET_NS if is_open is None else not is_open


def version_read(listed: Entry, read: Entry, steady: bool) -> str | None:
    """Give the version of what was read, if no other content can share it."""
    is_trusted = not read.settles_ns or (steady and read.version == listed.version)
    return read.version if is_trusted else None


def version_written(written: Entry) -> str | None:
    """Give a new file's version, if an edit in the same tick would show by its time."""
    now = time.time_ns()
    remaining = written.settles_ns - now
    if remaining > 0:
        tick = 15_000_000 if remaining < _LONGEST_FINE_TICK_NS else 4 * SECOND_NS
        if written.mtime_ns is None or abs(now - written.mtime_ns) < tick:
            return None
    return written.version


def directory_version(entry: Entry) -> str | None:
    """Stands for a directory's mode, which a store holds in its marker."""
    return entry.version or (entry.attributes and f"mode {entry.attributes.mode}")


def same_time(first: int | None, second: int | None) -> bool:
    """Allow for a store that keeps only whole seconds, hundredths or the like."""
    if first is None or second is None:
        return False
    return first == second or any(
        abs(first - second) < unit and not (first % unit and second % unit)
        for unit in (100, 1000, SECOND_NS // 100, SECOND_NS, 2 * SECOND_NS)
    )


def looks_current(source: Entry, old: Entry) -> bool:
    """Judge by time alone. A target that kept no time need only be the later one."""
    wanted = attributes_of(source).mtime_ns
    if old.attributes is not None and old.attributes.mtime_ns is not None:
        return same_time(wanted, old.attributes.mtime_ns)
    if wanted is None or old.mtime_ns is None:
        return False
    return old.mtime_ns >= wanted or same_time(wanted, old.mtime_ns)


def lacks_attributes(mount: Mount, entry: Entry) -> bool:
    """Say whether only a `stat` would tell an entry's attributes."""
    return entry.attributes is None and "keeps_attributes" in mount.features


def attributes_of(entry: Entry, umask: int = 0) -> Attributes:
    """Give what a copy of `entry` keeps."""
    attributes = entry.attributes or Attributes()
    if attributes.mtime_ns is None:
        attributes = attributes._replace(mtime_ns=entry.mtime_ns)
    if umask and attributes.mode is not None:
        attributes = attributes._replace(mode=attributes.mode & ~umask)
    return attributes


def differences(wanted: Attributes | None, have: Attributes | None) -> tuple[str, ...]:
    """Name the attributes that both tell, and that differ."""
    if wanted == have or wanted is None or have is None:
        return ()
    times, modes = (wanted.mtime_ns, have.mtime_ns), (wanted.mode, have.mode)
    new_time = None not in times and not same_time(*times)
    new_mode = None not in modes and wanted.mode != have.mode
    return ("time",) * new_time + ("mode",) * new_mode


def is_private(mode: int | None) -> bool:
    """Say whether a directory's mode keeps anybody out."""
    return mode is not None and mode & 0o055 != 0o055
