"""Copying from file to file inside the kernel."""

from __future__ import annotations

import errno
import os

from modfs.plugin import DeclinedError, Entry, WriteOptions, os_error
from modfs.toolkit.staging import StagedWriter, aborting
from modfs_file.descriptors import copy_range, open_to_read
from modfs_file.entries import stat, wait_out_tick
from modfs_file.spelling import file_of
from modfs_file.staging import StagedFile, create_if_free
from modfs_file.targets import check_version, claim


def copy(origin: Entry, path: str, options: WriteOptions) -> Entry | None:
    if origin.version is None or origin.attributes is None:
        current = stat(origin.path)
        origin = current._replace(version=origin.version or current.version)
    if origin.is_dir:
        raise os_error(errno.EISDIR)
    if origin.version is None or options.append:
        raise DeclinedError
    if options.attributes is None:
        options = options._replace(attributes=origin.attributes)

    def fill(descriptor: int, holes: bool = True) -> None:
        copy_version(origin, descriptor, 0, origin.size, holes)

    if created := create_if_free(path, options, fill):
        return created
    target = claim(path, options)
    if target.in_place:
        raise DeclinedError
    draft = StagedFile.create(target, options)
    with aborting(draft.release):
        fill(draft.opened(), holes=not draft.on_view)
        return StagedWriter(draft, options, origin.size).commit()


def copy_version(origin: Entry, target: int, start: int, end: int, holes: bool) -> None:
    """Copy a range of `origin`, and fail unless it was that version throughout."""
    if origin.version is None:
        raise DeclinedError
    source = open_to_read(file_of(origin.path))
    try:
        wait_out_tick(origin)
        try:
            copy_range(source, target, start, end, holes)
        finally:
            # Versions never come back, so one look afterwards covers the whole copy.
            check_version(os.fstat(source), origin.version)
    finally:
        os.close(source)
