"""Arithmetic on paths and prefixes. A prefix names a directory: `""` or `"a/b/"`."""

from __future__ import annotations

import errno
from collections.abc import Iterator

from modfs.plugin import os_error, temporary_owner


def as_prefix(path: str) -> str:
    return path if not path or path[-1] == "/" else path + "/"


def parent_prefix(path: str) -> str:
    """Give `a/` for `a/b` and for `a/b/`, and `""` at the top."""
    return path[: path.rfind("/", 0, len(path) - 1) + 1]


def last_name(path: str) -> str:
    """Give `b` for `a/b` and for `a/b/`."""
    return path.removesuffix("/").rpartition("/")[2]


def lineage(path: str) -> Iterator[str]:
    """Give the directories of `a/b/c`: `a/`, then `a/b/`."""
    end = path.find("/")
    while end >= 0:
        yield path[: end + 1]
        end = path.find("/", end + 1)


def is_plain(path: str) -> bool:
    """Say whether no name in a path or prefix is empty, `.` or `..`, so that it is safe to join."""
    if path[:1] not in (".", "/") and "/." not in path and "//" not in path:
        return True
    return {"", ".", ".."}.isdisjoint(path.removesuffix("/").split("/"))


def is_temporary(path: str) -> bool:
    """Say whether a path ends in a name made by `temporary_name`."""
    return path.endswith((".tmp", ".tmp/")) and temporary_owner(last_name(path)) is not None


def refuse_respelling(greeting: str, path: str) -> None:
    """rclone lists a control character as its picture, once its cache has forgotten the name."""
    if any(c < " " or c == "\x7f" for c in path) and "rclone" in greeting.lower():
        raise os_error(errno.EINVAL, "This server cannot hold a name with a control character")


def folded(name: str) -> str:
    """Give one spelling for all the names that differ only in case or Unicode form."""
    if name.isascii():
        return name.lower()
    import unicodedata

    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())
