"""Writers that are never closed: the warning, and an exit status that tells of the loss."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import threading
import warnings
import weakref
from typing import Any, NamedTuple, NoReturn, Protocol

from modfs.files.endings import is_quiet, stack
from modfs.host import forks, pools
from modfs.toolkit import retry

LOSS_STATUS = 120
"""What Python exits with when it cannot flush its standard streams."""


class UnclosedWriterWarning(RuntimeWarning):
    """A file was never closed, so what was written to it is discarded."""


class Writer(Protocol):
    def _give_up(self) -> bool:
        """Discard the file if it is still open, and say whether that loses anything."""

    def _warn(self) -> None: ...


class Site(NamedTuple):
    """The line of the program that opened a file."""

    filename: str = "<unknown>"
    line: int = 0
    module: str = "modfs"


def call_site() -> Site:
    for frame in stack():
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith("modfs."):
            return Site(frame.f_code.co_filename, frame.f_lineno, module)
    return Site()


class _Process:
    def __init__(self) -> None:
        self.writers: weakref.WeakValueDictionary[int, Writer] = weakref.WeakValueDictionary()
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.has_lost_data = self.exits_with_failure = self.is_watched = False


_process = _Process()


def watch(writer: Writer) -> None:
    """See to it that the program does not end in silence while `writer` is open."""
    _process.writers[id(writer)] = writer
    if not _process.is_watched:
        _process.is_watched = True
        if sys.exit is _plain_exit:
            sys.exit = _exit_noting_status
        children = sys.modules.get("multiprocessing.process")
        if children and children.parent_process() and os._exit is _plain_hard_exit:
            os._exit = _exit_child  # Such a child ends with this call, and no exit handler.


def warn(message: str, site: Site) -> None:
    """Tell of a loss. Unless the program ignores or records the warning, it cannot exit with 0."""
    warning = UnclosedWriterWarning(message)
    kept, had_lost_data = weakref.ref(warning), _process.has_lost_data
    _process.has_lost_data |= not _is_ignored(message, site)
    try:
        warnings.warn_explicit(warning, UnclosedWriterWarning, *site)
        del warning
        if kept() is not None:  # It is in the list of `catch_warnings(record=True)`, as in a test.
            _process.has_lost_data = had_lost_data
    finally:
        if _process.has_lost_data:
            with contextlib.suppress(OSError):
                pools.tell_of_loss()


def _is_ignored(message: str, site: Site) -> bool:
    def matches(pattern: Any, text: str) -> bool:
        return pattern in (None, text) or (not isinstance(pattern, str) and pattern.match(text))

    for action, text, category, module, line in warnings.filters:
        applies = issubclass(UnclosedWriterWarning, category) and line in (0, site.line)
        if applies and matches(text, message) and matches(module, site.module):
            return action == "ignore"
    return False


def _discard_all() -> None:
    files = [reference() for reference in _process.writers.valuerefs()]
    hurry = threading.Event()
    hurry.set()
    with retry.cancelled_by(hurry):  # A silent store must not hold up the exit.
        forgotten = [file for file in files if file is not None and file._give_up()]
    for file in forgotten:
        try:
            file._warn()
        except UnclosedWriterWarning as error:  # A filter has made it an error.
            sys.excepthook(type(error), error.with_traceback(None), None)


_plain_exit, _plain_hard_exit = sys.exit, os._exit


def _exit_child(status: int) -> NoReturn:
    _process.exits_with_failure |= status != 0
    try:
        _discard_all()
        sys.stderr.flush()
    finally:
        _plain_hard_exit(status or (LOSS_STATUS if _process.has_lost_data else 0))


@functools.wraps(_plain_exit)
def _exit_noting_status(status: Any = None, /) -> NoReturn:
    """Exit handlers cannot learn the status, and one that is not 0 must not be replaced."""
    try:
        _plain_exit(status)
    except SystemExit as leaving:
        if not is_quiet(leaving) and threading.current_thread() is threading.main_thread():
            vars(leaving)["modfs_witness"] = _Witness()
        raise


class _Witness:
    """Goes with a `SystemExit`. If no code is running when that is let go, nothing caught it."""

    def __del__(self) -> None:
        _process.exits_with_failure |= sys._getframe().f_back is None


def has_crashed() -> bool:
    uncaught = getattr(sys, "last_traceback", None)
    return uncaught is not None and uncaught.tb_frame.f_back is None


def is_exiting_with_failure() -> bool:
    return _process.exits_with_failure


class _UnflushableStderr:
    """Fails the interpreter's last flush: the one way to set the status and let shutdown finish."""

    closed = False

    def __init__(self) -> None:
        self._stream = sys.stderr

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        with contextlib.suppress(AttributeError, ValueError):  # It is None, or closed.
            self._stream.flush()
        if sys.is_finalizing():
            sys.stderr = self._stream
            raise OSError("A file was never closed")


def fail_the_exit() -> None:
    is_failing_anyway = is_exiting_with_failure() or has_crashed()
    if not (is_failing_anyway or isinstance(sys.stderr, _UnflushableStderr)):
        sys.stderr = _UnflushableStderr()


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
        if self._is_exiting:
            _discard_all()
            if _process.has_lost_data:
                fail_the_exit()


atexit.register(_AfterExitHandlers())
