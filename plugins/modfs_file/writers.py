"""The two ways to write a stream: beside the target and then over it, or into it."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable
from stat import S_ISLNK, S_ISREG
from typing import BinaryIO

from modfs.plugin import Entry, SourceChangedError, WriteOptions, os_error, temporary_name
from modfs_file import metadata
from modfs_file.descriptors import CHUNK_SIZE, copy_range, write_all
from modfs_file.durability import flush, flush_names
from modfs_file.entries import describe, version_of
from modfs_file.leases import is_open_elsewhere
from modfs_file.staging import StagedFile, create_if_free, is_unedited
from modfs_file.targets import Target, claim, look


class ReplacingWriter:
    """Stages the bytes, and publishes them by name.

    A published file must not grow, or a kill would leave more than the last sync. Copying it for
    every sync would be quadratic, so two files take turns: the one that loses the name becomes the
    spare, and needs only the bytes that it missed.
    """

    def __init__(self, path: str, target: Target, options: WriteOptions) -> None:
        self._path = path
        self._target = target
        self._options = options
        self._size = 0
        self._staged: StagedFile | None = StagedFile.create(target, options)
        self._published: tuple[StagedFile, os.stat_result] | None = None
        self._spare: tuple[StagedFile, os.stat_result] | None = None

    def start_from_target(self) -> None:
        """Begin with the target's bytes. Publishing checks that they were the expected version."""
        assert self._target.status is not None
        with open(self._target.file, "rb", buffering=0) as old:
            copy_range(old.fileno(), self._descriptor(), 0, self._target.status.st_size)
        self._size = self._target.status.st_size

    def write(self, data: bytes | memoryview) -> None:
        self._size += write_all(self._descriptor(), data, self._size)

    def sync(self) -> None:
        if self._staged is None:
            return
        staged = self._staged
        staged.options = staged.options._replace(durable=True)
        status = staged.publish(self._keep_spare)
        if status is None:
            raise SourceChangedError
        previous, self._published, self._staged = self._published, (staged, status), None
        if previous is not None and previous is not self._spare:
            previous[0].release()
        self._target = self._target._replace(status=status)
        expected = None if self._options.if_version is None else version_of(status)
        self._options = self._options._replace(exclusive=False, if_version=expected)

    def prepare(self) -> None:
        if self._staged is not None:
            self._staged.prepare()
        self._release_earlier()

    def commit(self) -> Entry | None:
        if self._staged is None:
            status = self._published[1] if self._published else None
        else:
            status = self._staged.publish()
        self.abort()
        return status and describe(self._path, status)

    def abort(self) -> None:
        self._release_earlier()
        if self._staged is not None:
            self._staged.release()

    def _release_earlier(self) -> None:
        for earlier in (self._spare, self._published):
            if earlier is not None:
                earlier[0].release()

    def _descriptor(self) -> int:
        if self._staged is None:
            self._staged = self._continue_after_sync()
        if self._staged.descriptor is None:
            raise os_error(errno.EBADF)
        return self._staged.descriptor

    def _continue_after_sync(self) -> StagedFile:
        assert self._published is not None
        published, status = self._published
        if published.descriptor is None:
            raise os_error(errno.EBADF)
        staged, size = self._take_spare() or (StagedFile.create(self._target, self._options), 0)
        try:
            assert staged.descriptor is not None
            copy_range(published.descriptor, staged.descriptor, size, self._size)
            if not is_unedited(os.fstat(published.descriptor), status):
                raise SourceChangedError("Another program edited the file since the last sync")
        except BaseException:
            staged.release()
            raise
        return staged

    def _keep_spare(self) -> None:
        """Give the published file a second name, just before it loses its first."""
        if self._published is not None:
            name = self._target.directory + temporary_name()
            with contextlib.suppress(OSError):  # Without hard links, every sync copies.
                os.link(self._target.file, name)
                self._published[0].name = name
                self._spare = self._published

    def _take_spare(self) -> tuple[StagedFile, int] | None:
        if self._spare is None:
            return None
        (spare, then), self._spare = self._spare, None
        assert spare.descriptor is not None
        assert spare.name is not None
        now = look(spare.name)
        if (
            now
            and now.st_nlink == 1
            and is_unedited(now, then)
            and not is_open_elsewhere(spare.descriptor)
        ):
            return StagedFile(
                self._target, self._options, spare.descriptor, spare.name
            ), now.st_size
        spare.release()
        return None


class InPlaceWriter:
    """Appends to a file, or feeds a device or pipe. What was written stays written."""

    def __init__(self, path: str, target: Target, options: WriteOptions) -> None:
        self._path = path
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
        write_all(self._descriptor(), data)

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
                self._entry = describe(self._path, os.fstat(descriptor))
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
            return os.open(target.file, flags | os.O_APPEND | os.O_CREAT, 0o666)
        return os.open(target.file, flags)


Writer = ReplacingWriter | InPlaceWriter


def open_writer(path: str, options: WriteOptions) -> Writer:
    target = claim(path, options)
    is_link = target.status is not None and S_ISLNK(target.status.st_mode)
    # A condition must be checked and met in one step, which only publishing by name can do.
    guarded = options.exclusive or options.if_version is not None
    if target.in_place or (options.append and not guarded and not is_link):
        return InPlaceWriter(path, target, options)
    writer = ReplacingWriter(path, target, options)
    if options.append and target.status is not None and S_ISREG(target.status.st_mode):
        try:
            writer.start_from_target()
        except BaseException:
            writer.abort()
            raise
    return writer


def write(path: str, source: BinaryIO, options: WriteOptions) -> Entry | None:
    start = source.tell()

    def fill(descriptor: int) -> None:
        _pour(source, options.size, lambda data: write_all(descriptor, data))

    if created := create_if_free(path, options, fill):
        return created
    source.seek(start)
    writer = open_writer(path, options)
    try:
        _pour(source, options.size, writer.write)
        return writer.commit()
    except BaseException:
        writer.abort()
        raise


def _pour(source: BinaryIO, expected: int | None, take: Callable[[bytes], object]) -> None:
    size = 0
    while data := source.read(CHUNK_SIZE):
        take(data)
        size += len(data)
    if expected not in (None, size):
        raise SourceChangedError(f"The source gave {size} bytes instead of {expected}")
