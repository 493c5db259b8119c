"""Which names a transfer concerns: by gitignore's patterns, by a list, and by size and age.

As git does, this matches bytes: those of a name's UTF-8, whatever the locale.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modfs.errors import ModfsError
from modfs.storage.finding import Limits
from modfs.toolkit.paths import lineage
from modfs.transfer.lists import NameList, lines_in

# In brackets: a class, or a byte and perhaps the end of its range.
_MEMBER = rb"\[:([^\]]*):\] | (\\.|[^\\]) (?:-(\\.|[^\\\]]))?+"
_TOKEN = re.compile(
    rb"""(?P<stars>\*+)
    | \[ (?P<negated>[!^]?+) (?P<members> (?>%(member)s) (?:(?!\])(?:%(member)s))*+ ) \]
    | \\(?P<escaped>.) | (?P<plain>[^\\\[])"""
    % {b"member": _MEMBER},
    re.VERBOSE | re.DOTALL,
)
_MEMBERS = re.compile(_MEMBER, re.VERBOSE | re.DOTALL)
_CLASSES = {
    b"alnum": rb"0-9A-Za-z",
    b"alpha": rb"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9A-Fa-f",
}
_STAR = rb"[^/]*"


class PatternError(ModfsError, ValueError):
    """A pattern, or a file of them, makes no sense."""


class _Line(str):
    """A pattern from a file. It means just what it does to git, even if that is nothing."""

    __slots__ = ()


class _Rule(NamedTuple):
    regex: re.Pattern[bytes]
    verdict: bool
    directories_only: bool
    anchored: bool
    """Whether it is for the whole path, and not for the last name at any depth."""


class Filter:
    """Names are relative to the transfer's root, and those of directories end in `/`."""

    def __init__(
        self, exclude: Sequence[str], include: Sequence[str], limits: Limits | None = None
    ) -> None:
        self.limits = limits
        self.names: NameList | None = None
        taken_back = _compile(include)
        # Taken as git would, `*` would shut every folder before an inclusion could look inside.
        self._only_included = bool(taken_back) and set(exclude) <= {"*", "**"}
        if self._only_included:
            self._rules = taken_back
        else:
            inverted = [rule._replace(verdict=not rule.verdict) for rule in taken_back]
            self._rules = [*_compile(exclude), *inverted]
        self._rules.reverse()
        self._last_directory = ("", False)

    @property
    def is_by_patterns(self) -> bool:
        return self.limits is None and self.names is None

    def only(self, names: NameList) -> Filter:
        narrower = Filter([], [])
        vars(narrower).update(vars(self), names=names)
        return narrower

    def excludes(self, name: str) -> bool:
        """Say whether to leave out a name whose directory is not itself excluded."""
        if self._only_included:
            return not name.endswith("/") and not self._is_included(name)
        return bool(self._verdict(name))

    def excludes_directory(self, directory: str) -> bool:
        """Say whether a directory, or any above it, is excluded."""
        last = self._last_directory
        if last[0] != directory:
            last = self._last_directory = directory, any(map(self.excludes, lineage(directory)))
        return last[1]

    def wants_directory(self, directory: str) -> bool:
        """Say whether a directory that is entered counts for itself, or only for what it holds."""
        return self.limits is None and (not self._only_included or self._is_included(directory))

    def _is_included(self, name: str) -> bool:
        for candidate in (name, *reversed(list(lineage(name)))):
            if (verdict := self._verdict(candidate)) is not None:
                return verdict
        return False

    def _verdict(self, name: str) -> bool | None:
        is_directory = name.endswith("/")
        path = _utf8(name.removesuffix("/"))
        last = path.rpartition(b"/")[2]
        for regex, verdict, directories_only, anchored in self._rules:
            if (is_directory or not directories_only) and regex.fullmatch(
                path if anchored else last
            ):
                return verdict
        return None


def patterns_in(content: bytes) -> list[str]:
    """Give the patterns in a file, or raise `ValueError`."""
    lines = lines_in(content)
    return [_Line(line.decode()) for line in lines if line.strip(b" ") and line[:1] != b"#"]


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _compile(patterns: Sequence[str]) -> list[_Rule]:
    rules = []
    for text in patterns:
        is_typed = not isinstance(text, _Line)
        if not text.strip(" ") or text.startswith("#"):
            continue
        spellings = _spellings(text) if is_typed else {_utf8(text)}
        try:
            rules += [_rule(line, is_typed) for line in spellings]
        except PatternError as cure:
            if is_typed:
                raise PatternError(f"The pattern '{text}' can match nothing; {cure}") from None
    return rules


def _spellings(typed: str) -> set[bytes]:
    """Give a pattern's bytes. One from the command line was decoded by the locale."""
    try:
        given = os.fsencode(typed)
    except UnicodeEncodeError:
        return {_utf8(typed)}
    is_utf8 = given.decode(errors="ignore").encode() == given
    return {given} if is_utf8 else {given, _utf8(typed)}


def _rule(line: bytes, is_typed: bool) -> _Rule:
    bare = line.rstrip(b" ")
    last_space_is_escaped = (len(bare) - len(bare.rstrip(b"\\"))) % 2
    line = line[: len(bare) + last_space_is_escaped]
    body = line.removeprefix(b"!").removesuffix(b"/")
    if is_typed and body.startswith(b"./"):
        body = body[1:]  # Shells complete names so. Left as it is, it would match nothing.
    anchored, body = b"/" in body, body.removeprefix(b"/")
    if not body:
        raise PatternError("write * for everything")
    regex = re.compile(_joined(list(_pieces(body, is_typed))), re.DOTALL)
    return _Rule(regex, not line.startswith(b"!"), line.endswith(b"/"), anchored)


def _pieces(glob: bytes, is_typed: bool) -> Iterator[bytes]:
    """Give a regular expression for each token, as git's `wildmatch` reads them."""
    # git takes off the literal start first, so `**` right after it counts as starting a name.
    at, literal_start = 0, len(re.split(rb"[*?\[\\]", glob)[0])
    while at < len(glob):
        if not (token := _TOKEN.match(glob, at)):
            raise PatternError("put \\ before a literal [, ! or \\")
        starts_name, at = at == literal_start or glob[at - 1 : at] == b"/", token.end()
        if token["members"]:
            yield b"(?!/)[%s%s]" % (token["negated"] and b"^", _set(token["members"], is_typed))
        elif not token["stars"]:
            yield b"[^/]" if token["plain"] == b"?" else re.escape(token[0][-1:])
        elif len(token[0]) == 1 or not starts_name:
            yield _STAR
        elif glob.startswith(b"/", at):
            at += 1
            yield b"(?:.*/)?"
        else:
            yield b".*" if glob[at : at + 2] in (b"", b"\\/") else _STAR


def _set(members: bytes, is_typed: bool) -> bytes:
    inside = b""
    for member in _MEMBERS.finditer(members):
        name, first, last = member.groups()
        if name is not None:
            if name not in _CLASSES:
                raise PatternError("name a class such as [:digit:]")
            inside += _CLASSES[name]
            continue
        low, high = first[-1], (last or first)[-1]
        if high < low and is_typed:
            raise PatternError("write a range from low to high")
        inside += b"\\x%02x-\\x%02x" % (low, max(low, high))
    return inside


def _joined(pieces: list[bytes]) -> bytes:
    """Between two stars the first match will do. Trying the others can take years."""
    regex, run = b"", None
    for piece in pieces:
        if piece == _STAR:
            regex += b"" if run is None else b"(?>%s?%s)" % (_STAR, run)
            run = b""
        elif run is None:
            regex += piece
        elif piece in (b".*", b"(?:.*/)?"):
            regex, run = regex + _STAR + run + piece, None
        else:
            run += piece
    return regex if run is None else regex + _STAR + run
