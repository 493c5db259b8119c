"""Planning the times and modes of real directories, which can be set only when they are full."""

from __future__ import annotations

from collections.abc import Iterator

from modfs.plugin import Attributes, Entry
from modfs.storage.spill import SpillMap, Spool
from modfs.transfer.model import FinishDirectory, Step, Unlock
from modfs.transfer.versions import differences

_OWNER_WRITES = 0o200


def is_locked(attributes: Attributes | None) -> bool:
    mode = attributes and attributes.mode
    return mode is not None and not mode & _OWNER_WRITES


class DirectoryAttributes:
    def __init__(self, prefix: str, *, are_kept: bool) -> None:
        self._prefix = prefix
        self.are_kept = are_kept
        self._locked: SpillMap[int] = SpillMap()
        self._touched: SpillMap[bool] = SpillMap()
        """True where the content is sure to change, and False where it only may."""
        self._wanted: Spool[tuple[str, Attributes, tuple[str, ...] | None]] = Spool()

    def close(self) -> None:
        for collection in (self._locked, self._touched, self._wanted):
            collection.close()

    def note(self, directory: str, wanted: Attributes | None, old: Entry | None) -> None:
        if wanted is None or not self.are_kept:
            return None
        have = old and old.attributes
        if have is None:
            return self._wanted.append((directory, wanted, None))
        stays_locked = is_locked(have) and (is_locked(wanted) or not directory)
        if is_locked(have) and (is_locked(wanted) or directory):
            self._locked.put(directory, have.mode or 0)
        if directory:
            self._wanted.append((directory, wanted, differences(wanted, have)))
        elif stays_locked:  # A destination that was there already keeps its own mode.
            self._wanted.append((directory, Attributes(mode=have.mode), ()))
        return None

    def touch(self, directory: str, steps: list[Step], *, surely: bool = True) -> None:
        """Note that a directory's content is about to change, and with it its time."""
        if self.are_kept and not (before := self._touched.get(directory)):
            self._touched.put(directory, surely)
            if before is None and (mode := self._locked.get(directory)) is not None:
                steps.append(Unlock(self._prefix + directory, mode | 0o700))

    def final_steps(self) -> Iterator[FinishDirectory]:
        """Give each directory before its parent."""
        for directory, attributes, differ in self._wanted.drain():
            touched = self._touched.get(directory)
            if differ or differ is None or touched is not None:
                news = [it for it in differ or () if not (touched and it == "time")]
                reason = f"new {' and '.join(news)}" if news else ""
                yield FinishDirectory(self._prefix + directory, attributes, reason)
