"""Whether a `close` means that the program finished writing. Every kind of writer asks here."""

from __future__ import annotations

import io
import sys
import threading
from collections.abc import Iterator
from types import FrameType


def is_an_end(error: BaseException | None) -> bool:
    """Say whether `error` marks the end of the work, and no failure."""
    return error is None or isinstance(error, StopIteration | StopAsyncIteration)


def is_quiet(error: BaseException) -> bool:
    """Say whether callers swallow `error`, so that a loss under it would pass unseen."""
    return isinstance(error, GeneratorExit) or (
        isinstance(error, SystemExit) and error.code in (None, 0)
    )


class Opened:
    """The circumstances in which a file was opened, to compare with those of its `close`."""

    def __init__(self) -> None:
        # The traceback tells if one of them is raised anew.
        self._older = [(error, error.__traceback__) for error in _chain(sys.exception())]
        self._finalizer = _finalizer()
        self._older_crash = _crash()

    def failure(self) -> BaseException | None:
        """Give the exception that is in flight, if it was raised since and is a failure."""
        for depth, error in enumerate(_chain(sys.exception())):
            traceback = error.__traceback__
            if any(error is old and traceback is then for old, then in self._older):
                break
            # An iterator may have turned an error that it handled into its end.
            is_over = depth and (traceback is None or traceback.tb_frame not in stack())
            if not is_an_end(error) and not is_over:
                return error
        return crash if (crash := _crash()) is not self._older_crash else None

    def is_being_collected(self) -> bool:
        """Say whether the caller is a finalizer, other than one that opened the file itself."""
        return _finalizer() not in (None, self._finalizer)


def in_finalizer() -> bool:
    return _finalizer() is not None


def stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _chain(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and all(error is not seen for seen in chain):
        chain.append(error)
        error = error.__context__
    return chain


def _crash() -> BaseException | None:
    """In an exit handler, give the uncaught exception that ended the program."""
    main = threading.main_thread()
    is_exiting = threading.current_thread() is main and not main.is_alive()
    return getattr(sys, "last_value", None) if is_exiting and not hasattr(sys, "ps1") else None


def _finalizer() -> FrameType | None:
    for frame in stack():
        name = frame.f_code.co_name
        if name == "__del__":
            return frame
        if name == "close":
            # `io`'s own finalizer has no frame, and sets this before it calls `close`.
            owner = frame.f_locals.get("self")
            if isinstance(owner, io.IOBase) and getattr(owner, "_finalizing", False) is True:
                return frame
        elif name in ("__call__", "_exitfunc") and frame.f_globals.get("__name__") == "weakref":
            # A `weakref.finalize` that the program calls itself is given no dead reference.
            is_automatic = name == "_exitfunc" or frame.f_locals.get("_") is not None
            if is_automatic:
                return frame
    return None
