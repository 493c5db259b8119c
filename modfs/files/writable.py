"""Files being written. Only `close`, `commit` and `sync` publish; every other way out discards."""

from __future__ import annotations

import contextlib
import errno
import io
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from modfs.errors import UnsupportedOperationError, os_error
from modfs.files import unclosed
from modfs.files.endings import Opened, is_an_end, is_quiet
from modfs.host import forks, threads
from modfs.host.location import Location
from modfs.plugin import WriteOptions

BUFFER_SIZE = 256 * 2**10
_EXIT_SECONDS = 2
_INTERRUPTED_APPEND_SECONDS = 3


class Publishing:
    """The ways to end a write, which are the same for a `WritableFile` and all that wrap one."""

    _file: WritableFile
    _ignore_next_close = False

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self._end_under(error)
        elif self._file._cut_short:
            self.commit()  # The block caught what a `close` inside it raised.
        else:
            self.close()

    def __del__(self) -> None:
        """Leave it to the file beneath, which discards and warns."""

    def _dealloc_warn(self, wrapper: object) -> None:
        """`io`'s wrappers call this when collected, and then `close`, which nobody asked for."""
        self._ignore_next_close = True

    def close(self) -> None:
        """Publish the file, unless an exception that was raised since the open is in flight.

        Then discard it and raise that exception again. An append is published even so.
        """
        ignored, self._ignore_next_close = self._ignore_next_close, False
        opened = self._file._opened
        if opened is None:
            self._file._publish(self._drain)
        elif not ignored and not opened.is_being_collected():
            self._close_under(opened.failure())

    def commit(self) -> None:
        """Publish and close the file, whatever exception is in flight."""
        if self._file.closed and self._file._failure is not None:
            self._file._blame_failure("The file is discarded, because writing it was cut short")
        if self._file.closed and self._file._is_discarded:
            raise self._file._location.explain(os_error(errno.EIO, "The file is discarded"))
        self._file._publish(self._drain)

    def abort(self) -> None:
        """Close the file, and discard all that was written since it was opened or synced."""
        try:
            self._file._discard()
        finally:
            self._release()

    def _close_under(self, error: BaseException | None) -> None:
        if error is None or self._file.closed:
            self._file._publish(self._drain)
        elif not self._end_under(error):
            error.add_note(
                f"{self._file.name} was closed while this exception was in flight, so what was "
                "written to it is discarded. To publish it even so, call commit()"
            )
            raise error

    def _end_under(self, error: BaseException) -> bool:
        """End the write while `error` is in flight, and say whether that lost nothing."""
        file = self._file
        if file._generation != forks.generation:
            self.abort()
        elif is_an_end(error):
            file._publish(self._drain)
        elif file._only_adds and file._is_forgotten():
            self._publish_append(error)
        else:
            file._cut_off(error)
            self._release()
            return False
        return True

    def _publish_append(self, error: BaseException) -> None:
        if (
            isinstance(error, Exception)
            or is_quiet(error)
            or self._file._location.mount.low_latency
        ):
            self._file._publish(self._drain)
            return
        # Ctrl-C must end the program even if the store is silent.
        publishing = threads.detach(self._file._publish, self._drain)
        publishing.wait(_INTERRUPTED_APPEND_SECONDS)
        if publishing.done:
            publishing.outcome()
        else:
            error.add_note(f"The append to {self._file.name} is still under way, and may be lost")

    def _drain(self) -> None:
        """Pass on all that this wrapper holds back."""

    def _release(self) -> None:
        """Let go of what this wrapper holds, after the file was discarded."""


class WritableFile(Publishing, io.BufferedIOBase):
    """A binary file that appears under its name when it is closed or synced."""

    _is_open = False
    _is_discarded = False
    _opened: Opened | None = None
    _cut_short = False
    _given_up = False
    _may_stay_open = False
    """Whether to do without a warning: one was given, or all is published already."""

    def __init__(self, location: Location, options: WriteOptions) -> None:
        self._location = location
        self._operations = location.mount.writable
        self._generation = forks.generation
        self._lock = threading.RLock()
        self._buffer = bytearray()
        self._failure: BaseException | None = None
        self._only_adds = options.append
        self._poses_as_seekable = False
        self.mode = "ab" if options.append else "xb" if options.exclusive else "wb"
        self.version: str | None = None
        """After `close`, the version that was published, if the store told it."""
        try:
            location.mount.require("open_writer")
            self._position = _size_of(location) if options.append else 0
            self._writer = self._operations.open_writer(location.path, options)
        except OSError as error:
            location.explain(error)
            raise
        self._is_open = True
        self._opened, self._site = Opened(), unclosed.call_site()
        unclosed.watch(self)

    def __repr__(self) -> str:
        return f"<WritableFile {self.name!r}>"

    def __del__(self) -> None:
        if self._give_up():
            self._warn()

    def __reduce__(self) -> Any:
        raise TypeError("A file that is being written cannot be pickled")

    @property
    def _file(self) -> WritableFile:  # type: ignore[override]
        return self

    @property
    def name(self) -> str:
        return self._location.shown

    @property
    def closed(self) -> bool:
        return not self._is_open

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._poses_as_seekable

    def tell(self) -> int:
        self._check_open()
        return self._position

    def write(self, data: Any) -> int:
        if type(data) is not bytes:
            view = memoryview(data)
            data = view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes()
        size = len(data)
        self._check_usable()
        with self._lock:
            if not self._is_open:  # Another thread closed it meanwhile.
                self._check_open()
            if size < BUFFER_SIZE:
                self._buffer += data
                if len(self._buffer) >= BUFFER_SIZE:
                    self._step(None)
            else:
                self._step(self._operations.write_chunk, memoryview(data))
            self._position += size
        return size

    def flush(self) -> None:
        """Hand what was written to the plugin. This neither publishes nor makes anything safe."""
        self._check_open()
        if self._generation == forks.generation:
            with self._lock:
                self._step(self._operations.flush_writer)

    def sync(self) -> None:
        """Store all that was written so far under the file's name, durably."""
        self._check_usable()
        if "durable_write" not in self._location.mount.features:
            scheme = self._location.mount.scheme
            message = f"{scheme} cannot promise stable storage (it lacks durable_write)"
            raise self._location.explain(UnsupportedOperationError(message))
        with self._lock:
            self._step(self._operations.sync_writer)

    def _publish(self, drain: Callable[[], None]) -> None:
        if self._is_open and self._generation != forks.generation:
            self._discard()
            return
        if self._is_open and self._failure is None:
            try:
                drain()  # Not under the lock, which a wrapper takes inside its own.
            except BaseException as error:
                self._fail(error)
                raise
        with self._lock:
            if self._is_open:
                try:
                    self._finish()
                finally:
                    self._is_open, self._opened = False, None
            elif self._given_up and not sys.is_finalizing():
                # A daemon thread must not go on as if its file were published.
                message = "The file is discarded, because the program is ending"
                raise self._location.explain(os_error(errno.ECANCELED, message))

    def _discard(self) -> None:
        self._cut_short, self._opened = False, None
        if self._generation != forks.generation:  # The file belongs to the parent.
            self._is_open = False
            forks.abandon(self._writer)
            return
        with self._lock:
            was_open, self._is_open = self._is_open, False
            self._is_discarded |= was_open
            if was_open and self._failure is None:
                try:
                    self._operations.abort_writer(self._writer)
                except OSError as error:
                    self._location.explain(error)
                    raise

    def _cut_off(self, error: BaseException) -> None:
        """Discard the file because of `error`, with a warning if nobody is likely to see that."""
        passes_unseen = is_quiet(error) and self._is_forgotten() and not self._may_stay_open
        was_open = self._is_open
        self._fail(error)
        self._cut_short |= was_open
        if passes_unseen:
            self._warn(f"was cut short by {type(error).__name__}", "call commit() or abort() first")

    def _is_forgotten(self) -> bool:
        return self._is_open and self._generation == forks.generation and self._failure is None

    def _give_up(self) -> bool:
        if not self._is_forgotten():
            if self._is_open:
                self._discard_quietly()
            return False
        # A daemon thread may be stuck in a write.
        if self._lock.acquire(timeout=_EXIT_SECONDS):
            try:
                self._given_up = self._is_forgotten()
                self._discard_quietly()
            finally:
                self._lock.release()
            return self._given_up and not self._may_stay_open
        return self._is_forgotten() and not self._may_stay_open

    def _warn(
        self, cause: str = "was never closed", cure: str = "use `with`, or call close()"
    ) -> None:
        self._may_stay_open = True
        loss = "what was written to it since it was opened or synced is discarded"
        if self.mode == "ab" and "append_in_place" in self._location.mount.features:
            loss = "its last bytes may be missing"
        unclosed.warn(f"{self.name} {cause}, so {loss}: {cure}", self._site)

    def _finish(self) -> None:
        entry = self._step(self._operations.commit_writer)
        self.version = entry and entry.version

    def _step(self, operation: Callable[..., Any] | None, *args: Any) -> Any:
        """Pass on the buffer, then call `operation`. After a failure nothing can be published."""
        self._check_intact()
        try:
            if self._buffer:
                buffered, self._buffer = self._buffer, bytearray()
                self._operations.write_chunk(self._writer, memoryview(buffered))
            return operation(self._writer, *args) if operation else None
        except BaseException as error:
            self._spoil(error)
            raise

    def _spoil(self, error: BaseException) -> None:
        self._failure = self._location.explain(error)
        with contextlib.suppress(Exception):
            self._operations.abort_writer(self._writer)

    def _fail(self, error: BaseException) -> None:
        if self._is_open:
            self._discard_quietly()
            self._failure = self._failure or error

    def _discard_quietly(self) -> None:
        with contextlib.suppress(Exception):
            self._discard()

    def _check_open(self) -> None:
        if not self._is_open:
            raise ValueError("I/O operation on closed file")

    def _check_intact(self) -> None:
        if self._failure is not None:
            self._blame_failure("The file is discarded, because an earlier write failed")

    def _blame_failure(self, message: str) -> NoReturn:
        cause = getattr(self._failure, "strerror", None) or type(self._failure).__name__
        raise self._location.explain(os_error(errno.EIO, f"{message} ({cause})")) from self._failure

    def _check_usable(self) -> None:
        if self._is_open and self._failure is None and self._generation == forks.generation:
            return
        self._check_open()
        self._check_intact()
        message = "A file that was opened before a fork can be written only by the parent"
        raise self._location.explain(UnsupportedOperationError(message))


class Stacked(Publishing, io.BufferedIOBase):
    """A binary writer that stands on a `WritableFile`, and shares its fate."""

    mode: str

    def __init__(self, file: WritableFile) -> None:
        self._file = file

    def __reduce__(self) -> Any:
        return self._file.__reduce__()

    @property
    def name(self) -> str:
        return self._file.name

    @property
    def closed(self) -> bool:
        return self._file.closed

    @property
    def version(self) -> str | None:
        return self._file.version

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def write(self, data: Any) -> int:
        view = memoryview(data)
        view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        self._guarded(self._take, view)
        return len(view)

    def flush(self) -> None:
        self._file._check_open()

    def sync(self) -> None:
        raise NotImplementedError

    def _take(self, data: memoryview) -> None:
        raise NotImplementedError

    def _guarded(self, call: Callable[..., Any], *args: Any) -> Any:
        """If `call` fails, nothing can be published."""
        file = self._file
        file._check_usable()
        with file._lock:
            file._check_open()
            try:
                return call(*args)
            except BaseException as error:
                if file._failure is None:
                    file._spoil(error)
                raise


def staged_append(location: Location, options: WriteOptions) -> WriteOptions:
    """An append in place would show at once. One with a condition is published by name."""
    is_in_place = options.append and "append_in_place" in location.mount.features
    if not is_in_place or options.exclusive or options.if_version is not None:
        return options
    try:
        version = location.mount.filesystem.stat(location.path).version
    except FileNotFoundError:
        return options._replace(exclusive=True)
    except OSError as error:
        location.explain(error)
        raise
    return options._replace(if_version=version or "")


def _size_of(location: Location) -> int:
    try:
        entry = location.mount.filesystem.stat(location.path)
    except FileNotFoundError:
        return 0
    if entry.is_dir:
        raise os_error(errno.EISDIR)
    return max(0, entry.size)
