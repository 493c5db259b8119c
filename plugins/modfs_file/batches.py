"""Copying many small files to free names, with no more system calls than that takes.

All that is unusual is left to `copying`.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Sequence

from modfs.plugin import Entry
from modfs_file.descriptors import copy_range
from modfs_file.entries import describe, version_of, wait_out_tick
from modfs_file.leases import has_writer
from modfs_file.mounts import kind_of
from modfs_file.spelling import IS_UTF8
from modfs_file.staging import O_TMPFILE

_READ_AT_ONCE = 16 * 2**10
"""Up to here, a read and a write cost less than a copy in the kernel."""
_TO_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW


def copy_files(files: Sequence[tuple[Entry, str]]) -> list[Entry | None]:
    if not (O_TMPFILE and IS_UTF8 and files):
        return [None] * len(files)
    wait_out_tick(max((origin for origin, _ in files), key=lambda origin: origin.settles_ns))
    copies: list[Entry | None] = []
    now = time.time_ns()
    with contextlib.closing(_Directories()) as directories:
        for origin, path in files:
            try:
                source_folder, _, source_name = origin.path.rpartition("/")
                folder, _, name = path.rpartition("/")
                source = os.open(source_name, _TO_READ, dir_fd=directories[source_folder])
                try:
                    status = _copy(origin, source, directories[folder], name, now)
                finally:
                    os.close(source)
                copies.append(status and describe(path, status))
            except OSError:
                copies.append(None)
    return copies


def _copy(origin: Entry, source: int, folder: int, name: str, now: int) -> os.stat_result | None:
    size, attributes = origin.size, origin.attributes
    if attributes is None or attributes.mode is None or attributes.mtime_ns is None:
        return None
    if has_writer(source) is not False:
        return None
    target = os.open(".", O_TMPFILE | os.O_WRONLY, attributes.mode, dir_fd=folder)
    try:
        if size > _READ_AT_ONCE:
            copy_range(source, target, 0, size, True)
        elif size and os.write(target, os.read(source, size)) != size:
            return None
        # Versions never come back, so one look afterwards covers the whole copy.
        if version_of(os.fstat(source)) != origin.version:
            return None
        os.fchmod(target, attributes.mode)
        os.utime(target, ns=(now, attributes.mtime_ns))
        os.link(f"/proc/self/fd/{target}", name, dst_dir_fd=folder)
        return os.fstat(target)
    finally:
        os.close(target)


class _Directories(dict[str, int]):
    """Descriptors by path, so that the kernel looks up one name for each file."""

    _MOST = 8

    def __missing__(self, path: str) -> int:
        if len(self) == self._MOST:
            os.close(self.pop(next(iter(self))))
        descriptor = os.open(f"/{path}", os.O_PATH | os.O_DIRECTORY)
        if not kind_of(f"/{path}", os.fstat(descriptor).st_dev).is_local:
            os.close(descriptor)
            raise OSError("Only a local disk tells of every failure at once")
        self[path] = descriptor
        return descriptor

    def close(self) -> None:
        while self:
            os.close(self.popitem()[1])
