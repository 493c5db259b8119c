"""Finding the local files of which this process may still hold bytes in a buffer."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import os
import pathlib
from collections.abc import Iterator

_SQLITE = b"SQLite format 3\0"


def unfinished_below(folder: pathlib.Path) -> str | None:
    """Name a file that is open for writing. Only Linux tells."""
    if any(_open_for_writing(folder)):
        gc.collect()  # One that nothing refers to closes itself.
    return min(_open_for_writing(folder), default=None)


def _open_for_writing(folder: pathlib.Path) -> Iterator[str]:
    try:
        descriptors = os.listdir("/proc/self/fd")
    except OSError:
        return
    inside = f"{folder.resolve()}/"
    for number in descriptors:
        with contextlib.suppress(OSError):
            path = os.readlink(f"/proc/self/fd/{number}")
            access = fcntl.fcntl(int(number), fcntl.F_GETFL) & os.O_ACCMODE
            if path.startswith(inside) and access != os.O_RDONLY and _may_hold_back(path):
                yield os.path.basename(path)


def _may_hold_back(path: str) -> bool:
    """A mapping's stores are in the file at once, and so are SQLite's commits."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file, open("/proc/self/maps", "rb") as maps:
        return file.read(len(_SQLITE)) != _SQLITE and os.fsencode(f" {path}\n") not in maps.read()
