"""Files for code that never closes them, as code written for s3fs and TensorFlow often does not."""

from __future__ import annotations

import gc
import sys
import threading
import weakref
from typing import Any

from modfs.files import unclosed
from modfs.files.writable import WritableFile
from modfs.host.location import Location
from modfs.plugin import WriteOptions
from modfs.storage import walk

_MOST_WRAPPERS = 8


class ForgivingFile(WritableFile):
    """Is published when it is collected, unless a failure was seen or a file would be replaced."""

    _face: weakref.ref[Any] | None = None
    _saw_failure = False
    _collector: _Collector  # On the class, since a module's names may be gone at exit.

    def __init__(self, location: Location, options: WriteOptions) -> None:
        self._earlier_crash = id(getattr(sys, "last_traceback", None))
        self._extends = options.append
        super().__init__(location, options)
        self._collector.watch(self, (self._writer, location))

    def handed_out_as(self, face: object) -> None:
        """Name the object that the program holds, and may have wrapped."""
        self._face = weakref.ref(face)

    def write(self, data: Any) -> int:
        self.notice_failure()
        return super().write(data)

    def notice_failure(self) -> None:
        if sys.exception() is not None and self._opened and self._opened.failure():
            self._saw_failure = True

    def sync(self) -> None:
        super().sync()
        self._extends = True

    def __del__(self) -> None:
        if self._is_open:
            self.notice_failure()
        self._collector.dispose_of(self)

    def _give_up(self) -> bool:
        crashed = self._earlier_crash != id(getattr(sys, "last_traceback", None))
        is_failing = unclosed.is_exiting_with_failure() or (crashed and unclosed.has_crashed())
        if self._is_forgotten() and not (self._saw_failure or is_failing or self._may_stay_open):
            try:
                self._publish_forgotten()
            except Exception as error:
                self._discard_quietly()
                self._warn(f"was never closed and could not be published ({error})")
        return super()._give_up()

    def _publish_forgotten(self) -> None:
        if not self._extends and walk.look(self._location) is not None:
            return
        if not self._lock.acquire(blocking=False):  # A daemon thread is still writing.
            return
        try:
            self._opened = None  # Its wrappers may now close it.
            close_wrappers_of(self._face and self._face())
            face = self._face and self._face()
            self._publish(getattr(face, "_drain", self._drain))
        finally:
            self._lock.release()


def close_wrappers_of(face: object) -> None:
    for wrapper in _wrappers_of(face):
        if not getattr(wrapper, "closed", False):
            wrapper.close()


def _wrappers_of(face: object) -> list[Any]:
    """Give what would finish its work on `face` when collected, the outermost first.

    At exit they are still alive, and hold text or a trailer without which the file is cut short.
    """
    found: list[Any] = []
    level = [] if face is None else [face]
    for _ in range(_MOST_WRAPPERS):
        if not level:
            break
        holders = gc.get_referrers(*level)
        tables = [it for it in holders if type(it) is dict]
        holders += gc.get_referrers(*tables) if tables else []
        level = [it for it in holders if _is_wrapper(it) and it is not face]
        level = [it for it in level if all(it is not other for other in found)]
        found += level
    return found[::-1]


def _is_wrapper(holder: object) -> bool:
    kind = type(holder)
    is_generator = hasattr(kind, "throw")
    # A class with `write` and `close` alone may be a compressor's inner layer.
    finishes = hasattr(kind, "__del__") or hasattr(kind, "write")
    return finishes and hasattr(kind, "close") and not is_generator


class _Collector:
    """The cycle collector finalises in any order, so a file waits until its wrappers are done."""

    def __init__(self) -> None:
        self._thread: int | None = None
        self._waiting: list[ForgivingFile] = []
        self._needed: dict[int, object] = {}

    def watch(self, file: ForgivingFile, needed: object) -> None:
        """Keep what is `needed` to publish out of any cycle, where it would be finalised too."""
        self._needed[id(file)] = needed
        if self not in gc.callbacks:
            gc.callbacks.append(self)

    def dispose_of(self, file: ForgivingFile) -> None:
        if self._thread == threading.get_ident():
            self._waiting.append(file)
            return
        try:
            WritableFile.__del__(file)
        finally:
            self._needed.pop(id(file), None)

    def __call__(self, phase: str, info: object) -> None:
        self._thread = threading.get_ident() if phase == "start" else None
        while self._waiting:
            self.dispose_of(self._waiting.pop())


ForgivingFile._collector = _Collector()
