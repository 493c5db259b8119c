"""For `max_age`: what the store last said of a file, and when."""

from __future__ import annotations

import contextlib
import json
import os
import time

from modfs.plugin import Attributes, Checksum, Entry
from modfs_cache.folder import Folder
from modfs_cache.locks import open_for_update


def recall(folder: Folder, place: str, path: str, max_age: float) -> Entry | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        folder.enter()
        with open(folder.file(place, "json"), "rb") as file:
            confirmed, size, mtime_ns, version, attributes, checksums = json.load(file)
            with contextlib.suppress(OSError):
                os.utime(file.fileno())
        if 0 <= time.time() - confirmed < max_age:
            if attributes is not None:
                pairs = (tuple(map(tuple, it)) for it in attributes[2:])
                attributes = Attributes(*attributes[:2], *pairs)
            sums = tuple(Checksum(*it) for it in checksums)
            return Entry(path, int(size), mtime_ns, False, version, attributes, sums)
    return None


def remember(folder: Folder, place: str, entry: Entry, confirmed: float) -> None:
    """A record that is read half written is no JSON, and counts as absent."""
    facts = entry.size, entry.mtime_ns, entry.version, entry.attributes, entry.checksums
    record = json.dumps([confirmed, *facts]).encode()
    with (
        contextlib.suppress(OSError),
        folder.room(folder.enter(), len(record)),
        open(folder.file(place, "json"), "wb", opener=open_for_update) as file,
    ):
        file.write(record)
