"""The two ways to write a stream: beside the target and then over it, or into it."""

from __future__ import annotations

import contextlib
import errno
import os
from stat import S_ISLNK, S_ISREG
from typing import BinaryIO

from modfs.plugin import Entry, WriteOptions, os_error
from modfs.toolkit.staging import StagedWriter, Writer, aborting, pour, write_whole
from modfs_file import metadata
from modfs_file.descriptors import write_all, write_sparsely
from modfs_file.durability import flush, flush_names
from modfs_file.entries import describe
from modfs_file.staging import StagedFile, create_if_free
from modfs_file.targets import Target, claim, in_directory


class InPlaceWriter:
    """Appends to a file, or feeds a device or pipe. What was written stays written."""

    def __init__(self, target: Target, options: WriteOptions) -> None:
        self._target = target
        self._options = options
        self._name_is_flushed = False
        self._finished = False
        self._entry: Entry | None = None
        self._open_descriptor: int | None = None
        if target.status is not None:
            self._descriptor()
        # A new file appears with its first bytes, so that an early failure leaves nothing.
        elif not os.access(target.directory, os.W_OK | os.X_OK, effective_ids=True):
            read_only = os.statvfs(target.directory).f_flag & os.ST_RDONLY
            raise os_error(errno.EROFS if read_only else errno.EACCES)

    def write(self, data: bytes | memoryview) -> None:
        try:
            write_all(self._descriptor(), data)
        except OSError as error:
            if error.errno != errno.ESPIPE:
                raise
            raise os_error(
                errno.ENOTSUP, "This mount takes only whole files, and no appends"
            ) from None

    def flush(self) -> None:
        """Nothing is held back."""

    def sync(self) -> None:
        try:
            flush(self._descriptor())
        except OSError as error:
            # Pipes and terminals store nothing, and say so.
            if not self._target.in_place or error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
        if not self._target.in_place and not self._name_is_flushed:
            flush_names([self._target.file])
            self._name_is_flushed = True

    def prepare(self) -> None:
        if self._open_descriptor is not None:
            self.commit()

    def commit(self) -> Entry | None:
        if not self._finished:
            descriptor = self._descriptor()
            if not self._target.in_place:
                if self._options.attributes is not None:
                    metadata.apply(descriptor, self._options.attributes)
                self._entry = describe(self._target.path, os.fstat(descriptor))
            if self._options.durable:
                self.sync()
            self._finished, self._open_descriptor = True, None
            os.close(descriptor)
        return self._entry

    def abort(self) -> None:
        descriptor, self._open_descriptor, self._finished = self._open_descriptor, None, True
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(descriptor)

    def _descriptor(self) -> int:
        if self._finished:
            raise os_error(errno.EBADF)
        if self._open_descriptor is None:
            self._open_descriptor = self._open()
        return self._open_descriptor

    def _open(self) -> int:
        target = self._target
        if target.descriptor is not None:
            return os.dup(target.descriptor)  # Opening it anew would lose the shell's position.
        flags = os.O_WRONLY | os.O_NOCTTY | os.O_NOFOLLOW
        if not target.in_place:
            flags |= os.O_APPEND | os.O_CREAT
            return in_directory(target.file, lambda: os.open(target.file, flags, 0o666))
        return os.open(target.file, flags)


def open_writer(path: str, options: WriteOptions) -> Writer:
    target = claim(path, options)
    is_link = target.status is not None and S_ISLNK(target.status.st_mode)
    # A condition must be checked and met in one step, which only publishing by name can do.
    guarded = options.exclusive or options.if_version is not None
    if target.in_place or (options.append and not guarded and not is_link):
        return InPlaceWriter(target, options)
    draft, size = StagedFile.create(target, options), 0
    if options.append and target.status is not None and S_ISREG(target.status.st_mode):
        # Publishing checks that these were the bytes of the expected version.
        with aborting(draft.release), open(target.file, "rb", buffering=0) as old:
            draft.fill_from(old.fileno(), size := target.status.st_size)
    return StagedWriter(draft, options, size)


def write(path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
    start = source.tell()

    def fill(descriptor: int) -> None:
        put, size = write_all if options.attributes is None else write_sparsely, 0

        def take(data: memoryview) -> None:
            nonlocal size
            size += put(descriptor, data, size)

        pour(source, take, options.size)

    if created := create_if_free(path, options, fill):
        return created
    source.seek(start)
    return write_whole(open_writer(path, options), source, options.size)
