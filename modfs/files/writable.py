"""Files being written. Only `close` and `sync` publish; every other way out discards."""

from __future__ import annotations

import atexit
import contextlib
import errno
import io
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, Self

from modfs.errors import UnsupportedOperationError, os_error
from modfs.host import forks
from modfs.host.location import Location
from modfs.plugin import WriteOptions

BUFFER_SIZE = 256 * 2**10
_EXIT_SECONDS = 2


class UnclosedWriterWarning(RuntimeWarning):
    """A file was never closed, so what was written to it is discarded."""


_writers: weakref.WeakValueDictionary[int, WritableFile] = weakref.WeakValueDictionary()


class _AfterExitHandlers:
    """Discards the writers that are still open when the program ends.

    Their own `__del__` would come when no request can be sent any more, or never. An exit handler
    would come too early, since a later one may close them. But `atexit` lets go of its handlers
    only when all have run, and threads and imports still work then.
    """

    _is_exiting = False

    def __call__(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        files = [reference() for reference in _writers.valuerefs()] if self._is_exiting else []
        forgotten = [file for file in files if file is not None and file._give_up()]
        for file in forgotten:
            file._warn()


atexit.register(_AfterExitHandlers())


class WritableFile(io.BufferedIOBase):
    """A binary file that appears under its name when it is closed or synced."""

    _is_open = False
    _in_block = False
    _closes_with_block = False
    _warned = False
    _given_up = False

    def __init__(self, location: Location, options: WriteOptions) -> None:
        self._location = location
        self._operations = location.mount.writable
        self._generation = forks.generation
        self._lock = threading.RLock()
        self._buffer = bytearray()
        self._failure: BaseException | None = None
        self._ignore_next_close = False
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
        _writers[id(self)] = self

    def __repr__(self) -> str:
        return f"<WritableFile {self.name!r}>"

    def __enter__(self) -> Self:
        self._check_open()
        self._in_block = True
        self._handled_before_block = sys.exception()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._leave_block()
        if error is None:
            self.close()
        else:
            self._fail(error)

    def __del__(self) -> None:
        self._leave_block()
        if self._is_open:
            forgotten = not self._warned and self._is_forgotten()
            self._discard_quietly()
            if forgotten:
                self._warn()

    def __reduce__(self) -> Any:
        raise TypeError("A file that is being written cannot be pickled")

    def _dealloc_warn(self, wrapper: object) -> None:
        """`io`'s wrappers call this when collected, and then `close`, which nobody asked for."""
        self._ignore_next_close = True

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

    def close(self) -> None:
        """Publish the file."""
        if self._ignore_next_close:
            self._ignore_next_close = False
        elif self._generation != forks.generation:
            self.abort()
        elif self._in_block and sys.exception() not in (None, self._handled_before_block):
            # A wrapper inside the block is unwinding. Whether the block fails shows at its end.
            with self._lock:
                self._closes_with_block |= self._is_open
                self._is_open = False
        else:
            with self._lock:
                if self._is_open:
                    try:
                        self._finish()
                    finally:
                        self._is_open = False
                elif self._given_up and not sys.is_finalizing():
                    # A daemon thread must not go on as if its file were published.
                    message = "The file is discarded, because the program is ending"
                    raise self._location.explain(os_error(errno.ECANCELED, message))

    def abort(self) -> None:
        """Close the file, and discard all that was written since it was opened or synced."""
        self._leave_block()
        if self._generation != forks.generation:  # The file belongs to the parent.
            self._is_open = False
            forks.abandon(self._writer)
            return
        with self._lock:
            was_open, self._is_open = self._is_open, False
            if was_open and self._failure is None:
                try:
                    self._operations.abort_writer(self._writer)
                except OSError as error:
                    self._location.explain(error)
                    raise

    def _is_forgotten(self) -> bool:
        return self._is_open and self._generation == forks.generation and self._failure is None

    def _give_up(self) -> bool:
        """Discard a forgotten file, and say whether it was one."""
        # A daemon thread may be stuck in a write.
        if not (self._is_forgotten() and self._lock.acquire(timeout=_EXIT_SECONDS)):
            return self._is_forgotten()
        try:
            self._given_up = self._is_forgotten()
            self._discard_quietly()
            return self._given_up
        finally:
            self._lock.release()

    def _warn(self) -> None:
        self._warned = True
        loss = "what was written to it since it was opened or synced is discarded"
        if self.mode == "ab" and "append_in_place" in self._location.mount.features:
            loss = "its last bytes may be missing"
        warnings.warn(
            f"{self.name} was never closed, so {loss}: use `with`, or call close()",
            UnclosedWriterWarning,
            stacklevel=3,
        )

    def _leave_block(self) -> None:
        self._in_block, self._handled_before_block = False, None
        if self._closes_with_block:
            self._closes_with_block, self._is_open = False, True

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
            self._failure = self._location.explain(error)
            with contextlib.suppress(Exception):
                self._operations.abort_writer(self._writer)
            raise

    def _fail(self, error: BaseException) -> None:
        if self._is_open:
            self._discard_quietly()
            self._failure = self._failure or error

    def _discard_quietly(self) -> None:
        with contextlib.suppress(Exception):
            self.abort()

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


def _size_of(location: Location) -> int:
    try:
        entry = location.mount.filesystem.stat(location.path)
    except FileNotFoundError:
        return 0
    if entry.is_dir:
        raise os_error(errno.EISDIR)
    return max(0, entry.size)


class TextWriter(io.TextIOWrapper):
    """The text form of a `WritableFile`. The plain wrapper would publish after an exception."""

    def __init__(
        self,
        file: WritableFile,
        encoding: str,
        errors: str | None,
        newline: str | None,
        line_buffering: bool,
    ) -> None:
        self._file = file
        # The wrapper gets `tell` and byte order marks right only over a file that can seek.
        file._poses_as_seekable = True
        try:
            super().__init__(file, encoding, errors, newline, line_buffering)
        except BaseException as error:
            file._fail(error)
            raise
        file._poses_as_seekable = False
        forks.watch(self)

    def after_fork(self) -> None:
        # The wrapper would take a child's text into its buffer, to be dropped without a word.
        vars(self)["write"] = lambda text, file=self._file: file._check_usable()

    def __enter__(self) -> Self:
        self._file.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._file._leave_block()
        if error is None:
            self.close()
        else:
            self._file._fail(error)

    def __del__(self) -> None:
        """Leave it to the binary file, which discards and warns."""

    @property
    def mode(self) -> str:
        return self._file.mode[0]

    @property
    def version(self) -> str | None:
        return self._file.version

    def sync(self) -> None:
        """Store all that was written so far under the file's name, durably."""
        self.flush()
        self._file.sync()

    def abort(self) -> None:
        """Close the file, and discard all that was written since it was opened or synced."""
        self._file.abort()

    def close(self) -> None:
        """Publish the file."""
        if not self._file.closed and self._file._generation == forks.generation:
            try:
                self.flush()
            except BaseException as error:
                self._file._fail(error)
                raise
        self._file.close()
