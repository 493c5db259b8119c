"""What a source on the command line stands for: a file, a directory or a pattern's matches."""

from __future__ import annotations

import errno
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar

from modfs.errors import UnsupportedOperationError
from modfs.redaction import redact

if TYPE_CHECKING:
    from modfs.filesystem import ModularFileSystem
    from modfs.plugin import Entry

_T = TypeVar("_T")


class NoMatchError(FileNotFoundError):
    """A pattern matches nothing, in a store that exists."""


def is_pattern(fs: ModularFileSystem, source: str) -> bool:
    """It must hold `*` and name nothing, on a store that lists. Other names cost no call."""
    if "*" not in source or not fs.host.locate(source).mount.can("list_dir"):
        return False
    return not fs.exists(source)


def matching_entries(fs: ModularFileSystem, pattern: str) -> list[Entry]:
    from modfs.storage import glob

    return _some(glob.matching_entries(fs.host, pattern), pattern)


def _some(found: list[_T], pattern: str) -> list[_T]:
    if found:
        return found
    cure = brace_hint(pattern) or "Check the spelling"
    raise NoMatchError(errno.ENOENT, f"Nothing matches this pattern. {cure}", pattern)


def brace_hint(pattern: str) -> str | None:
    if re.search(r"\{[^{}]*,[^{}]*\}", pattern):
        return "Braces are literal here: give each alternative as a pattern of its own"
    return None


def matches(fs: ModularFileSystem, pattern: str) -> list[str]:
    return _some(fs.glob(pattern), pattern)


def expand(fs: ModularFileSystem, source: str) -> list[str]:
    return matches(fs, source) if is_pattern(fs, source) else [source]


def outermost(entries: list[Entry]) -> list[Entry]:
    """Drop what lies inside another of the entries, as the matches of `**` do."""
    directories = {entry.path for entry in entries if is_real_directory(entry)}

    def is_inside(uri: str) -> bool:
        return any(uri[:end] in directories for end, mark in enumerate(uri) if mark == "/")

    return [entry for entry in entries if not (directories and is_inside(entry.path))]


def is_real_directory(entry: Entry) -> bool:
    return entry.is_dir and entry.link is None


def contents(fs: ModularFileSystem, uri: str, recursive: bool) -> Iterator[Entry] | Entry:
    """Give a directory's entries, or a file's own. Listing first saves a directory a request."""
    try:
        return fs.scandir(uri, recursive)
    except (FileNotFoundError, NotADirectoryError, UnsupportedOperationError):
        entry = fs.stat(uri)
        if entry.is_dir:
            raise
        return entry


def masking(source: str) -> Callable[[str], str]:
    """Give what hides the secrets typed in `source`. Listed names that look secret stay exact."""
    return str if redact(source) == source else redact


def glob_cure(sources: Iterable[str]) -> Mapping[int, str]:
    """For rm and mv, which take names literally unless told otherwise."""
    if any(character in source for source in sources for character in "*?["):
        return {errno.ENOENT: "Add --glob if this is a pattern"}
    return {}
