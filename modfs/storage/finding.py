"""Choosing files by their name, kind, size and age."""

from __future__ import annotations

import errno
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, TypedDict, get_args

from modfs.plugin import Entry, os_error

if TYPE_CHECKING:
    from datetime import datetime, timedelta

Kind: TypeAlias = Literal["file", "directory", "link"]


class LimitOptions(TypedDict, total=False):
    """A file must meet all that are given."""

    larger: int | None
    """Only files of more bytes than this."""
    smaller: int | None
    older: datetime | timedelta | None
    """Only files last changed before this time, or longer ago than this."""
    newer: datetime | timedelta | None


class Limits(NamedTuple):
    larger: int | None = None
    smaller: int | None = None
    before_ns: int | None = None
    after_ns: int | None = None

    def admit(self, entry: Entry) -> bool:
        """Raise if the store does not tell what is asked about."""
        is_sized = self.larger is not None or self.smaller is not None
        if is_sized and entry.size < 0:
            raise os_error(errno.ENODATA, "Its size is not known, so no size filter can judge it")
        if self.larger is not None and entry.size <= self.larger:
            return False
        if self.smaller is not None and entry.size >= self.smaller:
            return False
        if self.before_ns is None and self.after_ns is None:
            return True
        if (changed := entry.mtime_ns) is None:
            raise os_error(errno.ENODATA, "Its time is not known, so no age filter can judge it")
        return (self.before_ns is None or changed < self.before_ns) and (
            self.after_ns is None or changed > self.after_ns
        )


def limits_from(options: LimitOptions) -> Limits | None:
    for name in options.keys() - LimitOptions.__optional_keys__:
        raise TypeError(f"There is no option {name!r}")
    sizes = options.get("larger"), options.get("smaller")
    if not all(size is None or (isinstance(size, int) and size >= 0) for size in sizes):
        raise ValueError("larger and smaller are whole numbers of bytes")
    times = [it if it is None else _moment_ns(it) for it in map(options.get, ("older", "newer"))]
    limits = Limits(*sizes, *times)
    return None if limits == Limits() else limits


def _moment_ns(given: object) -> int:
    from datetime import datetime, timedelta

    if isinstance(given, timedelta):
        return time.time_ns() - given // timedelta(microseconds=1) * 1000
    if isinstance(given, datetime):
        return round(given.timestamp() * 10**6) * 1000
    raise TypeError(f"older and newer take a datetime or a timedelta, not {given!r}")


def kind_of(entry: Entry) -> Kind | None:
    if entry.link is not None:
        return "link"
    return "directory" if entry.is_dir else None if entry.special else "file"


def matcher(name: str | None, kind: Kind | None, limits: Limits | None) -> Callable[[Entry], bool]:
    """A size or an age is asked only of files, unless `kind` names something else."""
    from fnmatch import fnmatchcase

    if kind is not None and kind not in get_args(Kind):
        raise ValueError(f"type must be file, directory or link, not {kind!r}")
    if name is not None and "/" in name:
        raise ValueError(
            f"The name '{name}' can match nothing: only a path's last part is compared"
        )
    kind = kind or ("file" if limits else None)

    def matches(entry: Entry) -> bool:
        if (kind and kind_of(entry) != kind) or not (name is None or fnmatchcase(entry.name, name)):
            return False
        try:
            return limits is None or limits.admit(entry)
        except OSError as error:
            error.filename = entry.path
            raise

    return matches
