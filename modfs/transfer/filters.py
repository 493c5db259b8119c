"""Which names a transfer concerns, by gitignore's patterns."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from typing import NamedTuple

from modfs.errors import ModfsError
from modfs.toolkit.paths import lineage


class PatternError(ModfsError, ValueError):
    """A pattern, or a file of them, makes no sense."""


class _Rule(NamedTuple):
    regex: re.Pattern[str]
    verdict: bool
    directories_only: bool


class Filter:
    """Names are relative to the transfer's root, and those of directories end in `/`."""

    def __init__(self, exclude: Sequence[str], include: Sequence[str]) -> None:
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
        return not self._only_included or self._is_included(directory)

    def _is_included(self, name: str) -> bool:
        for candidate in (name, *reversed(list(lineage(name)))):
            if (verdict := self._verdict(candidate)) is not None:
                return verdict
        return False

    def _verdict(self, name: str) -> bool | None:
        bare = name.removesuffix("/")
        for regex, verdict, directories_only in self._rules:
            if directories_only and bare == name:
                continue
            # A named group means that only a directory above matched, which has its own verdict.
            if (match := regex.search(bare)) and match.lastgroup is None:
                return verdict
        return None


def patterns_in(content: bytes) -> list[str]:
    """Give the lines of a file of patterns, or raise `ValueError`."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_wide else "utf-8-sig")
    if "\0" in text:
        raise ValueError("it holds zero bytes")
    return re.split(r"\r\n|\r|\n", text)


def _compile(patterns: Sequence[str]) -> list[_Rule]:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    rules = []
    for text in patterns:
        if not text.strip() or text.startswith("#"):
            continue
        directories_only = text.rstrip().endswith("/")
        body = text.rstrip().removesuffix("/") if directories_only else text
        # Shells complete names with `./`. Left as it is, such a pattern would match nothing.
        try:
            pattern = GitIgnoreSpecPattern(re.sub(r"^(!?)\./", r"\1/", body))
        except (ValueError, re.error):
            pattern = None
        if pattern is None or pattern.regex is None or pattern.include is None:
            cure = "put \\ before a literal [, ! or \\" if body else "write * for everything"
            raise PatternError(f"The pattern '{text}' can match nothing; {cure}")
        regex = re.compile(pattern.regex.pattern, re.DOTALL)
        rules.append(_Rule(regex, pattern.include, directories_only))
    return rules
