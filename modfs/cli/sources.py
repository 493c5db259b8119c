"""When a source on the command line is a pattern."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modfs.filesystem import ModularFileSystem

    from modfs.cli.session import Session


def matches(fs: ModularFileSystem, pattern: str) -> list[str]:
    if found := fs.glob(pattern):
        return found
    cause = "Nothing matches this pattern. Check the names with modfs ls"
    raise FileNotFoundError(errno.ENOENT, cause, pattern)


def expand(fs: ModularFileSystem, source: str) -> list[str]:
    """A source is a pattern only if it holds `*` and names nothing. It costs no call otherwise."""
    return matches(fs, source) if "*" in source and not fs.exists(source) else [source]


def each_source(session: Session, sources: Iterable[str]) -> Iterator[str]:
    """Expand the sources one by one. A pattern that fails is reported, and the rest follow."""
    fs = session.fs
    for source in sources:
        uris = []
        with session.attempting(source):
            uris = expand(fs, source)
        yield from uris


def glob_cure(sources: Iterable[str]) -> Mapping[int, str]:
    """For rm and mv, which take names literally unless told otherwise."""
    if any(character in source for source in sources for character in "*?["):
        return {errno.ENOENT: "Add --glob if this is a pattern"}
    return {}
