"""Changing a local copy of a file, and putting it back unless someone else has changed it."""

from __future__ import annotations

import errno
import shutil
import time
from typing import BinaryIO

from modfs.errors import SourceChangedError, os_error
from modfs.files.random_access import RandomAccessFile
from modfs.files.reading import RawReader
from modfs.host.host import Host
from modfs.host.location import Location
from modfs.host.uri import URILike
from modfs.plugin import Entry, WriteOptions
from modfs.storage import verify, walk
from modfs.toolkit import retry

_LONGEST_TICK_SECONDS = 2.0
_DOWNLOADS = 3


def require_writable(location: Location) -> None:
    """Refuse now what would be refused after all the work."""
    try:
        location.mount.require("open_writer")
    except OSError as error:
        raise location.explain(error) from None


def download(host: Host, uri: URILike, target: BinaryIO) -> Entry:
    """Put one version of a file, verified, into an empty `target`, and give its entry."""
    for _ in range(_DOWNLOADS - 1):
        try:
            return _download(host, uri, target)
        except (verify.DamagedError, SourceChangedError):
            target.seek(0)
            target.truncate()
    return _download(host, uri, target)


def _download(host: Host, uri: URILike, target: BinaryIO) -> Entry:
    with RandomAccessFile(host, uri) as file, RawReader(file) as source:
        if file.entry.special:
            raise file.location.explain(os_error(errno.ESPIPE, "It is not a regular file"))
        # Until the tick is over, another edit could leave the version as it is.
        if file.version is None:
            retry.outwait_second(file.entry)
        elif (seconds := (file.entry.settles_ns - time.time_ns()) / 1e9) > 0:
            retry.sleep(min(seconds, _LONGEST_TICK_SECONDS))
        shutil.copyfileobj(source, target, verify.chunk_size(file.location.mount))
        return file.entry


def options_for(location: Location, original: Entry | None) -> WriteOptions:
    """Have the store check that it still holds `original`, or nothing, where it can."""
    features = location.features_in_force()
    if original is None:
        return WriteOptions(exclusive="exclusive_write" in features)
    return WriteOptions(
        if_version=original.version if "conditional_write" in features else None,
        attributes=original.attributes and original.attributes._replace(mtime_ns=None),
        amends=True,
    )


def require_unchanged(location: Location, original: Entry | None) -> None:
    """For a store that cannot check as it writes, and before the first of several files shows."""
    if _marks_of(walk.look(location)) != _marks_of(original):
        message = "Someone else changed the file meanwhile, so it was not replaced"
        raise location.explain(SourceChangedError(message))


def _marks_of(entry: Entry | None) -> object:
    return entry and (entry.version or (entry.size, entry.mtime_ns))
