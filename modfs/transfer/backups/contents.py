"""Noting what a file is about to hold, and telling later whether it still does."""

from __future__ import annotations

import contextlib

from modfs.errors import SourceChangedError
from modfs.host.location import Location
from modfs.host.mount import Mount
from modfs.plugin import Checksum, Entry
from modfs.storage import verify, walk
from modfs.toolkit.checksums import ALGORITHMS, new_hash
from modfs.transfer.backups.record import State
from modfs.transfer.control import Pace
from modfs.transfer.versions import lacks_attributes


def look(place: Location) -> Entry | None:
    """On a flat store, only its marker makes a directory anything to remove or to bring back."""
    mount, path = place.mount, place.path
    if not mount.is_flat or path[-1:] not in ("", "/"):
        return walk.look(place)
    with contextlib.suppress(FileNotFoundError):
        marker: Entry | None = mount.native["stat"](path) if path else None
        return marker and marker._replace(is_dir=True)
    return None


def state_of(mount: Mount, entry: Entry, pace: Pace) -> State:
    """A version would not do: a file that an undo has put back has a new one."""
    if lacks_attributes(mount, entry):
        entry = mount.filesystem.stat(entry.path)
    for algorithm, digest, _ in _whole_checksums(entry):
        return State("file", entry.size, f"{algorithm}:{digest}")
    if not entry.special:  # Reading a pipe would use it up.
        with contextlib.suppress(SourceChangedError):
            size, digest = _measure(mount, entry.path, "crc32", pace)
            return State("file", size, f"crc32:{digest}")
    return State("file")


def holds(mount: Mount, entry: Entry, state: State, pace: Pace) -> bool:
    """A CRC is proof enough here, since an undo keeps whatever it removes."""
    if state.kind == "link" or entry.link is not None:
        return entry.link == state.link
    if entry.is_dir or entry.special or state.checksum is None or entry.size != state.size:
        return False
    algorithm, _, digest = state.checksum.partition(":")
    for stored in _whole_checksums(entry):
        if stored.algorithm == algorithm:
            return stored.digest == digest
    return _measure(mount, entry.path, algorithm, pace) == (state.size, digest)


def _whole_checksums(entry: Entry) -> list[Checksum]:
    known = (it for it in entry.checksums if it.certain and it.algorithm in ALGORITHMS)
    return [it for it in known if not it.algorithm.endswith("-parts")]


def _measure(mount: Mount, path: str, algorithm: str, pace: Pace) -> tuple[int, str]:
    running, size = new_hash(algorithm), 0
    with (
        verify.opened(mount, path) as reader,
        contextlib.closing(verify.chunks(mount, reader)) as chunks,
    ):
        for data in chunks:
            pace.admit(len(data) * ("no_network" not in mount.features))
            running.update(data)
            size += len(data)
    return size, running.hexdigest()
