"""Answers a shell's request to complete a command line.

click finds the candidates. The scripts are modfs's own, because click's cut a URI at its colon
in bash, and end the word after a directory. Each answer is a line: a kind, a tab and a value.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import threading
from collections.abc import Iterator

import click
from click.shell_completion import CompletionItem, ShellComplete, split_arg_string

from modfs.cli.session import Session
from modfs.cli.text import printable
from modfs.host import uri as uris
from modfs.storage import walk

PATIENCE_SECONDS = 3.0
MOST_CANDIDATES = 1000

_BELOW_AUTHORITY = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*://[^/]*/(?:.*/)?)([^/]*)")
_SPECIAL_IN_BASH = re.compile(r"""[\s!"#$&'()*,;<>?\[\\\]^`{|}~]""")


def complete(group: click.Command, session: Session, shell: str) -> int:
    """Print the candidates for `COMP_LINE`, which ends at the cursor."""
    line = os.environ.get("COMP_LINE", "")
    arguments, incomplete, quote = _split(line)
    completer = ShellComplete(group, {"obj": session}, "modfs", "")
    for item in completer.get_completions(arguments, incomplete):
        if item.type != "plain":
            session.output.write(b"local\t\n")
            continue
        kind, value = "open" if item.value.endswith("/") else "whole", item.value
        if incomplete.startswith("-") and "=" in incomplete and shell == "fish":
            value = f"{incomplete.partition('=')[0]}={value}"
        if shell == "bash":
            value = _for_bash(value, incomplete, quote)
        session.output.write(os.fsencode(f"{kind}\t{value}\n"))
    return 0


def _split(line: str) -> tuple[list[str], str, str]:
    """Give the finished arguments, the word at the cursor, and the quote that is open in it."""
    line = _without_open_escape(line)
    # The letter stands for the cursor, so that a word is there even after a space.
    words = split_arg_string(line + "x")
    closers = (q for q in ("", "'", '"') if split_arg_string(f"{line}x{q} x") == [*words, "x"])
    return words[1:-1], words[-1][:-1], next(closers, "")


def _without_open_escape(text: str) -> str:
    """Candidates can share a start that ends between a backslash and what it escapes."""
    backslashes = len(text) - len(text.rstrip("\\"))
    return text[:-1] if backslashes % 2 else text


def _for_bash(value: str, incomplete: str, quote: str) -> str:
    """Bash replaces only `COMP_WORD`, the typed text after the last `:`, `=` or open quote."""
    typed = _without_open_escape(os.environ.get("COMP_WORD", ""))
    if incomplete.startswith("-") and "=" in incomplete:
        incomplete = incomplete.partition("=")[2]
    rest = value[len(incomplete) :]
    if quote == "'":
        return typed + rest.replace("'", "'\\''")
    if quote == '"':
        return typed + re.sub(r'["$`\\]', r"\\\g<0>", rest).replace("!", '"\\!"')
    return typed + _SPECIAL_IN_BASH.sub(r"\\\g<0>", rest)


def complete_uri(session: Session, incomplete: str) -> list[CompletionItem]:
    """Complete a remote path or a scheme. Local paths are left to the shell."""
    found: list[str] = []

    def search() -> None:
        # An error in the middle of a half-typed line would help nobody.
        with contextlib.suppress(Exception):
            _search(session, incomplete, found)

    searcher = threading.Thread(target=search, daemon=True)
    searcher.start()
    searcher.join(PATIENCE_SECONDS)
    if not found and "://" not in incomplete:
        return [CompletionItem(incomplete, type="file")]
    return [CompletionItem(uri) for uri in sorted(found) if printable(uri) == uri]


def _search(session: Session, incomplete: str, found: list[str]) -> None:
    if match := _BELOW_AUTHORITY.fullmatch(incomplete):
        found.extend(itertools.islice(_children(session, *match.groups()), MOST_CANDIDATES))
    elif "://" in incomplete:
        # It may be half of a host's name, so only a store that lists its buckets is called.
        if session.fs.host.locate_buckets(service := incomplete.partition("://")[0] + "://"):
            buckets = (f"{entry.path}/" for entry in session.fs.scandir(service))
            found.extend(bucket for bucket in buckets if bucket.startswith(incomplete))
    elif incomplete and not any(name.startswith(incomplete) for name in os.listdir()):
        starts = (f"{scheme}://" for scheme in session.fs.schemes())
        found.extend(start for start in starts if start.startswith(incomplete))


def _children(session: Session, directory: str, typed_name: str) -> Iterator[str]:
    location = session.fs.host.locate(directory)
    name_start = uris.unquote(typed_name) if uris.is_quoted(directory) else typed_name
    for entry in walk.children(location, name_start):
        uri = walk.for_user(location, entry).path
        yield uris.as_directory(uri) if entry.is_dir else uri
