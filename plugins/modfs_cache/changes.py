"""For `max_age`: which paths have been changed through the cache, by any process.

The file is a table of random stamps. A change replaces the stamp to which its path hashes, and what
is remembered of a file counts only while its stamp and those of its directories stay. Paths that
share a stamp cost each other a request. A table that is lost is made anew, and then nothing counts.
"""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Callable

from modfs_cache.folder import Folder

_STAMP = 8
_STAMPS = 8192


def stamps_of(folder: Folder, store: str, spelled: str) -> str | None:
    """Give None if changes could not be recorded, so that nothing may be taken on trust."""
    names = spelled.rstrip("/").split("/")
    lineage = ("/".join(names[:count]) for count in range(len(names) + 1))
    with contextlib.suppress(OSError):
        locks = folder.enter()
        with open(_table(folder), "r+b", buffering=0, opener=_creating) as file:
            table = file.fileno()
            if os.fstat(table).st_size < _STAMP * _STAMPS:
                with folder.room(locks, 0):
                    missing = _STAMP * _STAMPS - file.seek(0, os.SEEK_END)
                    if file.write(os.urandom(max(missing, 0))) < missing:
                        return None
            return b"".join(os.pread(table, _STAMP, _offset(store, it)) for it in lineage).hex()
    return None


def record(folder: Folder, locate: Callable[[], tuple[str, str]]) -> None:
    """Where nobody uses `max_age` there is no table, and nothing to do."""
    try:
        file = open(_table(folder), "r+b", buffering=0)  # noqa: SIM115
    except OSError:
        return
    with file:
        try:
            store, spelled = locate()
            os.pwrite(file.fileno(), os.urandom(_STAMP), _offset(store, spelled.rstrip("/")))
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(_table(folder))


def _table(folder: Folder) -> str:
    return f"{folder.path}/changes"


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def _offset(store: str, spelled: str) -> int:
    return zlib.crc32(ascii((store, spelled)).encode()) % _STAMPS * _STAMP
