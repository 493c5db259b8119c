"""The half of `modfs.Path` that works on names alone."""

from __future__ import annotations

import fnmatch
import functools
import os
import pathlib
import posixpath
import re
from collections.abc import Callable
from typing import Any, Self, TypeAlias

from pathlib_abc import JoinablePath

from modfs.host import uri as uris
from modfs.redaction import redact

_URI = re.compile(f"({uris.SCHEME.pattern})://([^/]*)/?(.*)", re.DOTALL)


Pattern: TypeAlias = "str | os.PathLike[str]"


def pattern_text(pattern: Pattern) -> str:
    return str(pattern) if isinstance(pattern, PurePath) else os.fspath(pattern)


def parse(text: str) -> tuple[str, tuple[str, ...]]:
    """Give the anchor and the names. A URI is literal; other text is read as pathlib reads it."""
    if uri := _URI.fullmatch(text):
        scheme, authority, path = uri[1].lower(), uri[2], uri[3]
        if scheme != "file" or authority not in ("", "localhost"):
            names = path.removesuffix("/").split("/") if path else []
            return f"{scheme}://{authority}/", tuple(names)
        text = "/" + uris.unquote(path)
    names = [name for name in text.split("/") if name not in ("", ".")]
    if text.startswith("./") and names and names[0].endswith(":"):
        names.insert(0, ".")  # What tells the local folder `s3:` from a mangled URI.
    return "/" if text.startswith("/") else "", tuple(names)


def _spell(anchor: str, names: tuple[str, ...]) -> str:
    if not anchor and "" in names:  # Part of a key, which must not read as absolute or as a URI.
        anchor = "./"
    ends_in_empty_name = names[-1:] == ("",)
    return anchor + "/".join(names) + "/" * ends_in_empty_name or "."


class _Parser:
    """pathlib-abc's `PathParser`."""

    sep = "/"
    altsep = None
    splitext = staticmethod(posixpath.splitext)
    normcase = staticmethod(posixpath.normcase)

    def split(self, path: str) -> tuple[str, str]:
        anchor, names = parse(path)
        parent = _spell(anchor, names[:-1]) if anchor or names[:-1] else ""
        return parent, names[-1] if names else ""


@functools.total_ordering
class PurePath(JoinablePath):  # type: ignore[misc]
    """An anchor, which is `scheme://authority/`, `/` or empty, and the names below it."""

    parser = _Parser()

    def __init__(self, *segments: str | os.PathLike[str]) -> None:
        anchor = ""
        names: tuple[str, ...] = ()
        for segment in segments:
            if isinstance(segment, PurePath):
                start, more = segment._anchor, segment._names
            else:
                text = os.fspath(segment)
                if not isinstance(text, str):
                    raise TypeError(f"A path is made of str, not {type(text).__name__}")
                start, more = parse(text)
            if start:
                # As a Windows path stays on its drive, a URI stays in its bucket.
                anchor, names = anchor if start == "/" and anchor else start, more
            else:
                is_escaped = len(more) > 1 and more[0] == "." and more[1].endswith(":")
                names += more[1:] if is_escaped and (anchor or names) else more
        self._set(anchor, names)

    def _set(self, anchor: str, names: tuple[str, ...]) -> None:
        self._anchor, self._names = anchor, names
        self._text = _spell(anchor, names)

    @classmethod
    def _of(cls, anchor: str, names: tuple[str, ...]) -> Self:
        path = object.__new__(cls)
        path._set(anchor, names)
        return path

    def with_segments(self, *segments: str | os.PathLike[str]) -> Self:
        return type(self)(*segments)

    # As a value

    def __vfspath__(self) -> str:
        return self._text

    __str__ = __modfs_uri__ = __vfspath__

    def __fspath__(self) -> str:
        """Refuse a URI, of which `open` or `os.makedirs` would make a local folder called `s3:`."""
        if self._is_uri:
            raise TypeError(f"{self!r} is not a local path: use its own methods, or modfs.open")
        return self._text

    def __bytes__(self) -> bytes:
        return os.fsencode(self)

    def __repr__(self) -> str:
        return f"modfs.Path({redact(self._text)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._anchor, self._names)

    def __hash__(self) -> int:
        return hash(self.parts)

    def __eq__(self, other: object) -> bool:
        return self.parts == other.parts if isinstance(other, PurePath) else NotImplemented

    def __lt__(self, other: PurePath) -> bool:
        return self._rank < other._rank if isinstance(other, PurePath) else NotImplemented

    @property
    def _rank(self) -> tuple[bool, Any]:
        """Local paths come first, in pathlib's order, which differs between Pythons."""
        return self._is_uri, self.parts if self._is_uri else pathlib.PurePosixPath(*self.parts)

    # Names

    @property
    def _is_uri(self) -> bool:
        return len(self._anchor) > 1

    @property
    def parts(self) -> tuple[str, ...]:
        return (self._anchor, *self._names) if self._anchor else self._names

    @property
    def name(self) -> str:
        return self._names[-1] if self._names else ""

    # Pythons differ on a name that ends in a dot, so ask the one that is running.

    @property
    def suffix(self) -> str:
        return pathlib.PurePosixPath(self.name).suffix

    @property
    def suffixes(self) -> list[str]:
        return pathlib.PurePosixPath(self.name).suffixes

    @property
    def stem(self) -> str:
        return self.name.removesuffix(self.suffix)

    def with_stem(self, stem: str) -> Self:
        return self.with_name(pathlib.PurePosixPath(self.name).with_stem(stem).name)

    def with_suffix(self, suffix: str) -> Self:
        return self.with_name(pathlib.PurePosixPath(self.name).with_suffix(suffix).name)

    @property
    def parent(self) -> Self:
        return self._of(self._anchor, self._names[:-1])

    @property
    def parents(self) -> tuple[Self, ...]:
        lengths = reversed(range(len(self._names)))
        return tuple(self._of(self._anchor, self._names[:length]) for length in lengths)

    @property
    def anchor(self) -> str:
        return self._anchor

    @property
    def drive(self) -> str:
        """A URI's scheme and authority. With `root` it makes the `anchor`."""
        return self._anchor[:-1]

    @property
    def root(self) -> str:
        return self._anchor[-1:]

    def is_reserved(self) -> bool:
        return False

    def joinpath(self, *segments: str | os.PathLike[str]) -> Self:
        return self.with_segments(self, *segments)

    def __truediv__(self, segment: str | os.PathLike[str]) -> Self:
        return self.joinpath(segment) if isinstance(segment, str | os.PathLike) else NotImplemented

    def __rtruediv__(self, segment: str | os.PathLike[str]) -> Self:
        is_path = isinstance(segment, str | os.PathLike)
        return self.with_segments(segment, self) if is_path else NotImplemented

    def with_name(self, name: str) -> Self:
        if not self._names:
            raise ValueError(f"{self!r} has an empty name")
        if name in ("", ".") or "/" in name:
            raise ValueError(f"Invalid name {name!r}")
        return self._of(self._anchor, (*self._names[:-1], name))

    def is_relative_to(self, other: str | os.PathLike[str]) -> bool:
        base = PurePath(other)
        return self._anchor == base._anchor and self._names[: len(base._names)] == base._names

    def relative_to(self, other: str | os.PathLike[str], *, walk_up: bool = False) -> Self:
        base = PurePath(other)
        for steps_up, ancestor in enumerate((base, *base.parents)):
            if self.is_relative_to(ancestor):
                return self._of("", ("..",) * steps_up + self._names[len(ancestor._names) :])
            if not walk_up or ancestor.name == "..":
                break
        raise ValueError(f"{self!r} is not in the subpath of {base!r}")

    def match(self, pattern: Pattern, *, case_sensitive: bool | None = None) -> bool:
        """Match a relative pattern from the right, and an absolute one as a whole."""
        anchor, names = parse(pattern_text(pattern))
        if not (anchor or names):
            raise ValueError("empty pattern")
        ours = self.parts if anchor else self.parts[-len(names) :]
        theirs = (anchor, *names) if anchor else names
        fold: Callable[[str], str] = str.lower if case_sensitive is False else str
        return len(ours) == len(theirs) and all(
            fnmatch.fnmatchcase(fold(name), fold(part))
            for name, part in zip(ours, theirs, strict=True)
        )

    def full_match(self, pattern: Pattern, *, case_sensitive: bool | None = None) -> bool:
        text = _spell(*parse(pattern_text(pattern)))
        if case_sensitive is False:
            return PurePath(self._text.lower()).full_match(text.lower())
        return bool(super().full_match(text))

    def is_absolute(self) -> bool:
        return bool(self._anchor)

    def as_posix(self) -> str:
        return self._text

    def as_uri(self) -> str:
        return self._text if self._is_uri else pathlib.Path(self).as_uri()
