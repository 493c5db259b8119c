"""A file that is written out of sight, and then takes its target's name in one step."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from stat import S_ISREG
from typing import TypeVar

from modfs.plugin import Entry, SourceChangedError, WriteOptions, os_error, temporary_name
from modfs_file import metadata
from modfs_file.durability import flush, flush_names, flush_path
from modfs_file.entries import COARSE_TICK_NS, describe, wait_out_tick
from modfs_file.targets import Target, check_version, look

# A file without a name leaves nothing behind a kill. It gets its name through /proc.
O_TMPFILE: int = getattr(os, "O_TMPFILE", 0) if os.path.isdir("/proc/self/fd") else 0
NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK)
LOCK_PATIENCE_SECONDS = 30

_Result = TypeVar("_Result")


def create_if_free(path: str, options: WriteOptions, fill: Callable[[int], None]) -> Entry | None:
    """The short way, which most files of a first copy take. Give None if it does not apply."""
    file = "/" + path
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


class StagedFile:
    """Has a `descriptor`, a `name` in the target's directory, or both."""

    __slots__ = ("_flushed", "_ready", "descriptor", "name", "options", "target")

    def __init__(
        self, target: Target, options: WriteOptions, descriptor: int, name: str | None
    ) -> None:
        self.target = target
        self.options = options
        self.descriptor: int | None = descriptor
        self.name = name
        self._ready = False
        self._flushed = False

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
                    if error.errno not in (errno.ENOTSUP, errno.EISDIR, errno.EINVAL):
                        raise
            name = target.directory + temporary_name(options.write_id)
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            return cls(target, options, _take(name, lambda: os.open(name, flags, mode)), name)
        except PermissionError as error:
            if not replaces:
                raise
            message = "Replacing a file safely needs permission to write in its directory"
            raise os_error(errno.EACCES, message) from error

    def prepare(self) -> None:
        """Do all that can fail short of publishing, and free the descriptor."""
        self._make_ready()
        self._close()

    def publish(self, before_replacing: Callable[[], None] | None = None) -> os.stat_result | None:
        """Take the target's name. Give the file's status there, unless it is already replaced."""
        options, file = self.options, self.target.file
        if self.name is None and self.target.status is None and not options.durable:
            status = self._publish_new()
            if status is not None:
                return status
        self._make_ready()
        assert self.name is not None
        if not self._flushed:
            self._close()  # A network filesystem may tell of a failed write only now.
        own = os.stat(self._handle)
        if options.exclusive:
            _rename_exclusively(self.name, file)
        elif options.if_version is not None:
            with _holding(file, options.if_version) as old:
                self._replace(own, old, before_replacing)
        else:
            self._replace(own, self.target.status, before_replacing)
        self.name = None
        # Asked only now, because taking a name changes ctime.
        status = look(file) if self.descriptor is None else os.fstat(self.descriptor)
        if options.durable:
            flush_names([file])
        return status if status and is_unedited(status, own) else None

    def release(self) -> None:
        """Free the descriptor, and remove the file unless it was published."""
        name, self.name = self.name, None
        with contextlib.suppress(OSError):
            self._close()
        if name is not None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name)

    @property
    def _handle(self) -> int | str:
        handle = self.name if self.descriptor is None else self.descriptor
        assert handle is not None
        return handle

    def _publish_new(self) -> os.stat_result | None:
        """Take a name that is still free: one link, and no flush."""
        assert self.descriptor is not None
        if self.options.attributes is not None:
            metadata.apply(self.descriptor, self.options.attributes)
        try:
            _link(self.descriptor, self.target.file)
        except FileExistsError:
            if self.options.exclusive:
                raise
            return None
        return os.fstat(self.descriptor)

    def _make_ready(self) -> None:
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
            _take(name, lambda: _link(self.descriptor, name))
            self.name = name
        # Without a flush, a crash could leave the name on an empty file and the old bytes gone.
        if self.options.durable or current is not None:
            if self.descriptor is None:
                flush_path(self.name)
            else:
                flush(self.descriptor)
            self._flushed = True
        self._ready = True

    def _replace(
        self, own: os.stat_result, old: os.stat_result | None, before: Callable[[], None] | None
    ) -> None:
        assert self.name is not None
        if old is not None and own.st_ctime_ns <= old.st_ctime_ns:
            # Inode numbers are reused at once, so only a later ctime keeps versions from recurring.
            entry = describe(self.target.file[1:], old)
            wait_out_tick(entry)
            if (version := self.options.if_version) is not None:
                if not old.st_ctime_ns % 1_000_000_000:
                    remaining = min(entry.settles_ns - time.time_ns(), COARSE_TICK_NS)
                    time.sleep(max(remaining, 0) / 1e9)
                check_version(look(self.target.file), version)
        if before is not None:
            before()
        os.rename(self.name, self.target.file)

    def _close(self) -> None:
        descriptor, self.descriptor = self.descriptor, None
        if descriptor is not None:
            os.close(descriptor)


def _first_mode(options: WriteOptions, old: os.stat_result | None) -> int:
    """Open to nobody whom the final mode shuts out, and close to it in case chmod is refused."""
    mode = options.attributes.mode if options.attributes else None
    if old is None:
        return 0o666 if mode is None else mode & 0o777 | 0o600
    mode = old.st_mode if mode is None else mode
    return mode & (0o707 | mode << 3) & 0o777 | 0o600  # Its group is not yet the old file's.


def is_unedited(now: os.stat_result, then: os.stat_result) -> bool:
    return (now.st_ino, now.st_size, now.st_mtime_ns) == (
        then.st_ino,
        then.st_size,
        then.st_mtime_ns,
    )


def _link(descriptor: int | None, name: str) -> None:
    # The kernel ignores `src_dir_fd` here, but without one Python would not follow the link.
    os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor)


def _take(name: str, create: Callable[[], _Result]) -> _Result:
    """Create a temporary name, which only an earlier attempt at the same write can be holding."""
    try:
        return create()
    except FileExistsError:
        os.unlink(name)
        return create()


def _rename_exclusively(name: str, file: str) -> None:
    try:
        os.link(name, file)
    except OSError as error:
        if error.errno not in NO_HARD_LINKS:
            raise
        with _locked(os.open(os.path.dirname(file), os.O_RDONLY | os.O_DIRECTORY)):
            if look(file) is not None:
                raise os_error(errno.EEXIST) from None
            os.rename(name, file)
    else:
        os.unlink(name)


@contextlib.contextmanager
def _holding(file: str, version: str) -> Iterator[os.stat_result]:
    """Keep other conditional writers away from `file`, which must be at `version`."""
    try:
        try:
            descriptor = os.open(file, os.O_WRONLY | os.O_NONBLOCK)  # NFS locks only for writers.
        except OSError:
            descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        raise SourceChangedError from None
    with _locked(descriptor):
        check_version(os.fstat(descriptor), version)
        yield check_version(look(file), version)


@contextlib.contextmanager
def _locked(descriptor: int) -> Iterator[None]:
    """Lock `descriptor` against threads and processes alike, and close it afterwards."""
    try:
        deadline = time.monotonic() + LOCK_PATIENCE_SECONDS
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    message = "Another program keeps the file locked; try again when it is done"
                    raise os_error(errno.ETIMEDOUT, message) from None
                time.sleep(0.001)
        try:
            yield
        finally:
            # Closing would not be enough if a child was forked meanwhile.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    finally:
        os.close(descriptor)
