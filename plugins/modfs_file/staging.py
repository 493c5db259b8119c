"""A file that is written out of sight, and then takes its target's name in one step."""

from __future__ import annotations

import contextlib
import errno
import os
import time
from collections.abc import Callable
from stat import S_ISREG
from typing import TypeVar

from modfs.plugin import Entry, SourceChangedError, WriteOptions, os_error, temporary_name
from modfs.toolkit.staging import Draft, aborting, first_mode
from modfs_file import metadata
from modfs_file.conditions import holding, rename_exclusively
from modfs_file.descriptors import copy_range, open_to_read, write_all, write_sparsely
from modfs_file.durability import flush, flush_names, flush_path
from modfs_file.entries import COARSE_TICK_NS, describe, wait_out_tick
from modfs_file.leases import is_open_elsewhere
from modfs_file.mounts import kind_of
from modfs_file.spelling import file_of
from modfs_file.targets import Target, check_version, in_directory, look

# A file without a name leaves nothing behind a kill. It gets its name through /proc.
O_TMPFILE: int = getattr(os, "O_TMPFILE", 0) if os.path.isdir("/proc/self/fd") else 0

_Result = TypeVar("_Result")


def create_if_free(path: str, options: WriteOptions, fill: Callable[[int], None]) -> Entry | None:
    """The short way, which most files of a first copy take. Give None if it does not apply."""
    file = file_of(path)
    if not O_TMPFILE or options.durable or options.if_version is not None:
        return None
    if os.access(file, os.F_OK, follow_symlinks=False):
        return None
    directory = file[: file.rindex("/") + 1]
    try:
        descriptor = os.open(directory, O_TMPFILE | os.O_WRONLY, _first_mode(options, None))
    except OSError:
        return None  # The long way gets round the cause, or reports it.
    try:
        fill(descriptor)
        if options.attributes is not None:
            metadata.apply(descriptor, options.attributes)
        _link(descriptor, file)
        return describe(path, os.fstat(descriptor))
    except FileExistsError:
        return None
    finally:
        os.close(descriptor)


class StagedFile(Draft):
    """Has a `descriptor`, a `name` in the target's directory, or both.

    Copying the file for every sync would be quadratic, so two files take turns: the one that loses
    the target's name becomes the spare, and needs only the bytes that it missed.
    """

    def __init__(
        self, target: Target, options: WriteOptions, descriptor: int, name: str | None
    ) -> None:
        self.target = target
        self.options = options
        self.descriptor: int | None = descriptor
        self.name = name
        kind = kind_of(target.file, (target.status or os.fstat(descriptor)).st_dev)
        self.on_view, self._is_local = kind.is_view, kind.is_local
        self._size = 0
        self._ready = False
        self._published: os.stat_result | None = None
        self._earlier: StagedFile | None = None
        """The draft that the sync before this one published."""

    @classmethod
    def create(cls, target: Target, options: WriteOptions, *, named: bool = False) -> StagedFile:
        replaces = target.status is not None and S_ISREG(target.status.st_mode)
        mode = _first_mode(options, target.status if replaces else None)
        try:
            if O_TMPFILE and not named:
                try:
                    descriptor = os.open(target.directory, O_TMPFILE | os.O_RDWR, mode)
                    return cls(target, options, descriptor, None)
                except OSError as error:
                    # EPERM is ext4's word for a directory that has just been removed.
                    if error.errno not in (errno.ENOTSUP, errno.EISDIR, errno.EINVAL, errno.EPERM):
                        raise
            name = target.directory + temporary_name(options.write_id)
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            return cls(target, options, _take(name, lambda: os.open(name, flags, mode)), name)
        except PermissionError as error:
            if not replaces:
                raise
            message = "Replacing a file safely needs permission to write in its directory"
            raise os_error(errno.EACCES, message) from error

    def opened(self) -> int:
        if self.descriptor is None:
            raise os_error(errno.EBADF)
        return self.descriptor

    def write(self, data: memoryview) -> None:
        # Only a copy's zeros become holes: a program may write them to reserve the space.
        is_copy = self.options.attributes is not None and not self.on_view
        self._size += (write_sparsely if is_copy else write_all)(self.opened(), data, self._size)

    def fill_from(self, source: int, size: int) -> None:
        """Go on with the bytes of an open file, up to `size`."""
        copy_range(source, self.opened(), self._size, size, not self.on_view)
        self._size = size

    def prepare(self) -> None:
        self._make_ready(self.options.durable)
        self._close()
        self._release_earlier()

    def seal(self, durable: bool) -> int | None:
        if self._is_local:
            return None  # The kernel has answered for each byte.
        self._make_ready(durable)
        return os.stat(self._handle).st_size

    def commit(self, durable: bool) -> Entry | None:
        is_plain = self.name is None and self.target.status is None and not durable
        if is_plain and self._take_free_name():
            return describe(self.target.path, os.fstat(self.opened()))
        self._make_ready(durable)
        assert self.name is not None
        file, own = self.target.file, os.stat(self._handle)
        if self.options.exclusive:
            rename_exclusively(self.name, file)
        elif self.options.if_version is not None:
            with holding(file, self.options.if_version) as old:
                self._replace(own, old)
        else:
            self._replace(own, self.target.status)
        self.name = None
        # Asked only now, because taking a name changes ctime.
        status = look(file) if self.descriptor is None else os.fstat(self.descriptor)
        if durable:
            flush_names([file])
        if status is None or not self._is_unedited(status, own):
            return None
        self._published = status
        return describe(self.target.path, status)

    def resume(self, base: Entry, options: WriteOptions) -> StagedFile:
        assert self._published is not None
        target = self.target._replace(status=self._published)
        draft = self._take_spare(target, options) or StagedFile.create(target, options)
        with aborting(draft.release):
            if self.descriptor is None:
                self.descriptor = open_to_read(target.file)
            draft.fill_from(self.descriptor, base.size)
            if not self._is_unedited(os.fstat(self.descriptor), self._published):
                raise SourceChangedError("Another program edited the file since the last sync")
        draft._earlier = self
        return draft

    def release(self) -> None:
        self._release_earlier()
        name, self.name = self.name, None
        if self.on_view and name is not None and self.descriptor is not None and not self._size:
            # A mount stores an empty file only some time after `close`, which undoes a removal.
            with contextlib.suppress(OSError):
                os.write(self.descriptor, b"\0")
        with contextlib.suppress(OSError):  # Of a published file, `_finish_writing` has told.
            self._close()
        if name is not None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name)

    def _is_unedited(self, now: os.stat_result, then: os.stat_result) -> bool:
        if self.on_view:  # A rename there may be a copy, with a number and a time of its own.
            return now.st_size == then.st_size
        return (now.st_ino, now.st_size, now.st_mtime_ns) == (
            then.st_ino,
            then.st_size,
            then.st_mtime_ns,
        )

    def _release_earlier(self) -> None:
        earlier, self._earlier = self._earlier, None
        if earlier is not None:
            earlier.release()

    def _keep_spare(self) -> None:
        """Give the earlier file a second name, just before it loses its first."""
        if self._earlier is not None and not self.on_view:
            name = self.target.directory + temporary_name()
            with contextlib.suppress(OSError):  # Without hard links, every sync copies.
                os.link(self.target.file, name)
                self._earlier.name = name

    def _take_spare(self, target: Target, options: WriteOptions) -> StagedFile | None:
        spare = self._earlier
        if spare and spare.name and spare._published and (now := look(spare.name)):
            is_intact = now.st_nlink == 1 and self._is_unedited(now, spare._published)
            if is_intact and not is_open_elsewhere(spare.opened()):
                draft = StagedFile(target, options, spare.opened(), spare.name)
                draft._size, self._earlier = now.st_size, None
                return draft
        self._release_earlier()
        return None

    @property
    def _handle(self) -> int | str:
        handle = self.name if self.descriptor is None else self.descriptor
        assert handle is not None
        return handle

    def _take_free_name(self) -> bool:
        """One link, and no flush."""
        if self.options.attributes is not None:
            metadata.apply(self.opened(), self.options.attributes)
        try:
            in_directory(self.target.file, lambda: _link(self.opened(), self.target.file))
        except FileExistsError:
            if self.options.exclusive:
                raise
            return False
        return True

    def _make_ready(self, durable: bool) -> None:
        """Give the file its metadata and a temporary name, and flush it if it must be."""
        current = look(self.target.file)
        appeared = current is not None and self.target.status is None
        if self._ready and not appeared:
            return
        if current is not None:
            if self.options.exclusive:
                raise os_error(errno.EEXIST)
            self.target = self.target._replace(status=current)
        old = self.target.status
        if old is not None and S_ISREG(old.st_mode):
            metadata.inherit(self._handle, self.target.file, old)
        if self.options.attributes is not None:
            metadata.apply(self._handle, self.options.attributes)
        if self.name is None:
            name = self.target.directory + temporary_name(self.options.write_id)
            _take(name, lambda: in_directory(name, lambda: _link(self.opened(), name)))
            self.name = name
        # Without a flush, a crash could leave the name on an empty file and the old bytes gone.
        if durable or current is not None:
            if self.descriptor is None:
                flush_path(self.name)
            else:
                flush(self.descriptor)
        self._finish_writing()
        self._ready = True

    def _finish_writing(self) -> None:
        """A mount may store the file, and tell of a failure, only when a descriptor is closed."""
        if self.on_view:
            self._close()
        elif self.descriptor is not None and not self._is_local:
            os.close(os.dup(self.descriptor))

    def _replace(self, own: os.stat_result, old: os.stat_result | None) -> None:
        assert self.name is not None
        if old is not None and own.st_ctime_ns <= old.st_ctime_ns:
            # Inode numbers are reused at once, so only a later ctime keeps versions from recurring.
            entry = describe(self.target.path, old)
            wait_out_tick(entry)
            if (version := self.options.if_version) is not None:
                if not old.st_ctime_ns % 1_000_000_000:
                    remaining = min(entry.settles_ns - time.time_ns(), COARSE_TICK_NS)
                    time.sleep(max(remaining, 0) / 1e9)
                check_version(look(self.target.file), version)
        self._keep_spare()
        os.rename(self.name, self.target.file)

    def _close(self) -> None:
        descriptor, self.descriptor = self.descriptor, None
        if descriptor is not None:
            os.close(descriptor)


def _first_mode(options: WriteOptions, old: os.stat_result | None) -> int:
    return first_mode(options, old.st_mode if old else None) or 0o666


def _link(descriptor: int, name: str) -> None:
    # The kernel ignores `src_dir_fd` here, but without one Python would not follow the link.
    os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor)


def _take(name: str, create: Callable[[], _Result]) -> _Result:
    """Create a temporary name, which only an earlier attempt at the same write can be holding."""
    try:
        return create()
    except FileExistsError:
        os.unlink(name)
        return create()
