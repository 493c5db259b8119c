"""Copying from file to file inside the kernel."""

from __future__ import annotations

import errno
import os

from modfs.plugin import DeclinedError, Entry, WriteOptions, os_error
from modfs_file.descriptors import copy_range
from modfs_file.entries import describe, stat, wait_out_tick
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

    def fill(descriptor: int) -> None:
        copy_version(origin, descriptor, 0, origin.size)

    if created := create_if_free(path, options, fill):
        return created
    target = claim(path, options)
    if target.in_place:
        raise DeclinedError
    staged = StagedFile.create(target, options)
    try:
        assert staged.descriptor is not None
        fill(staged.descriptor)
        status = staged.publish()
    finally:
        staged.release()
    return status and describe(path, status)


def copy_version(origin: Entry, target: int, start: int, end: int) -> None:
    """Copy a range of `origin`, and fail unless it was that version throughout."""
    if origin.version is None:
        raise DeclinedError
    # It may have become a pipe, which must not block.
    source = os.open("/" + origin.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        wait_out_tick(origin)
        try:
            copy_range(source, target, start, end)
        finally:
            # Versions never come back, so one look afterwards covers the whole copy.
            check_version(os.fstat(source), origin.version)
    finally:
        os.close(source)
