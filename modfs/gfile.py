"""`tf.io.gfile` without TensorFlow: `from modfs import gfile`. Errors are the built-in ones."""

from __future__ import annotations

import contextlib
import errno
import glob as _patterns
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from modfs.errors import os_error
from modfs.filesystem import default_filesystem
from modfs.interop.gfile_file import AnyPath, GFile, as_text

__all__ = [
    "FileStatistics",
    "GFile",
    "copy",
    "exists",
    "get_registered_schemes",
    "glob",
    "isdir",
    "join",
    "listdir",
    "makedirs",
    "mkdir",
    "remove",
    "rename",
    "rmtree",
    "stat",
    "walk",
]


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    """0 where the store keeps no time."""
    is_directory: bool


def copy(src: AnyPath, dst: AnyPath, overwrite: bool = False) -> None:
    """Copy one file to the name `dst`."""
    filesystem, target = default_filesystem(), as_text(dst)
    if not overwrite:
        _refuse_existing(target)
    if target.endswith("/") or filesystem.isdir(target):
        raise filesystem.host.locate(target).explain(os_error(errno.EISDIR))
    filesystem.copy(as_text(src), target)


def exists(path: AnyPath) -> bool:
    return bool(as_text(path)) and default_filesystem().exists(as_text(path))


def get_registered_schemes() -> list[str]:
    """Give every scheme, and `""` for local paths."""
    return ["", *default_filesystem().schemes()]


def glob(pattern: AnyPath | Iterable[AnyPath]) -> list[str]:
    """Give what matches each pattern in turn: `*`, `?`, `[a-z]`, `[^a-z]`, and `\\` to escape."""
    patterns = (
        [pattern]
        if isinstance(pattern, str | bytes) or not isinstance(pattern, Iterable)
        else pattern
    )
    filesystem = default_filesystem()
    return [match for each in patterns for match in filesystem.glob(_translate(as_text(each)))]


def isdir(path: AnyPath) -> bool:
    return bool(as_text(path)) and default_filesystem().isdir(as_text(path))


def join(path: AnyPath, *paths: AnyPath) -> str:
    return posixpath.join(as_text(path), *map(as_text, paths))


def listdir(path: AnyPath) -> list[str]:
    return default_filesystem().listdir(as_text(path))


def makedirs(path: AnyPath) -> None:
    """Create a directory and its parents. It may exist, or be `""`, the `dirname` of a name."""
    if as_text(path):
        default_filesystem().makedirs(as_text(path))


def mkdir(path: AnyPath) -> None:
    """Create a directory, whose parent must exist. It may exist."""
    try:
        default_filesystem().mkdir(as_text(path))
    except FileExistsError:
        if not isdir(path):
            raise


def remove(path: AnyPath) -> None:
    default_filesystem().remove(as_text(path))


def rename(src: AnyPath, dst: AnyPath, overwrite: bool = False) -> None:
    """Give a file or directory the name `dst`."""
    if not overwrite:
        _refuse_existing(as_text(dst))
    default_filesystem().rename(as_text(src), as_text(dst))


def rmtree(path: AnyPath) -> None:
    """Remove a directory with all that it holds, or a file."""
    entry = default_filesystem().stat(as_text(path))
    if entry.is_dir and entry.link is None:
        default_filesystem().rmtree(as_text(path))
    else:
        remove(path)


def stat(path: AnyPath) -> FileStatistics:
    entry = default_filesystem().stat(as_text(path))
    return FileStatistics(entry.size, entry.mtime_ns or 0, entry.is_dir)


def walk(
    top: AnyPath, topdown: bool = True, onerror: Callable[[OSError], object] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk`. Without `onerror`, any error but an absent directory raises."""

    def pass_over_absent(error: OSError) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            raise error

    return default_filesystem().walk(
        as_text(top), topdown=topdown, onerror=onerror or pass_over_absent
    )


def _refuse_existing(uri: str) -> None:
    filesystem = default_filesystem()
    if filesystem.exists(uri):
        error = os_error(errno.EEXIST, "File exists; overwrite=True replaces it")
        raise filesystem.host.locate(uri).explain(error)


_TERM = re.compile(r"\\(?P<escaped>.)|\[(?P<negated>\^?)(?P<members>(?:\\.|[^\]\\])+)\]|\*+", re.S)
_MEMBER = re.compile(r"\\?(.)(?:-\\?(.))?", re.S)


def _translate(pattern: str) -> str:
    """Respell a pattern for `modfs.glob`, which has no escapes and in which `**` recurses."""

    def respell(term: re.Match[str]) -> str:
        if term["escaped"]:
            return _patterns.escape(term["escaped"])
        if not term["members"]:
            return "*"
        members = [f"{a}-{b}" if b else a for a, b in _MEMBER.findall(term["members"])]
        # Without escapes, `]` is a member only when first and `-` only when last.
        members.sort(key=lambda member: (member != "]", member == "-"))
        return f"[{'!' if term['negated'] else ''}{''.join(members)}]"

    return _TERM.sub(respell, pattern)
