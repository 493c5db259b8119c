"""Reads the lines of a listing: those of MLSD, of `ls -l` and of DOS."""

from __future__ import annotations

import calendar
import errno
import re
import time
from typing import NamedTuple

from modfs.plugin import Entry, os_error

_UNIX_LINE = re.compile(
    r"(?P<kind>[-bcdlps])\S{9,} .*? (?P<size>\d+) "
    r"(\w{3} +\d+ +(\d{4}|\d\d?:\d\d)|\d{4}-\d\d-\d\d \d\d:\d\d) (?P<name>.+)"
)
_DOS_LINE = re.compile(
    r"\d+[-/.]\d\d[-/.]\d+ +\d\d?:\d\d ?([AP]M)? +"
    r"(<(?P<kind>DIR|JUNCTION|SYMLINKD?)> +|(?P<size>\d[\d,]*) )(?P<name>.+)"
)
_UNIX_KINDS = {"-": "file", "d": "dir"}
_LINK_TYPE = re.compile(r"os\.unix=s(?:ym)?link:?(.*)", re.IGNORECASE)


class Facts(NamedTuple):
    """What RFC 3659 calls `type`, `size`, `modify` and `unique`, and a link's text."""

    kind: str
    size: int = 0
    modified: str | None = None
    unique: str | None = None
    link: str | None = None

    def entry(self, path: str) -> Entry:
        if self.kind == "dir":
            return Entry(path, is_dir=True, link=self.link)
        mtime_ns = _nanoseconds(self.modified)
        return Entry(path, self.size, mtime_ns, link=self.link, special=self.kind != "file")


def parse_facts(line: str) -> tuple[str, Facts]:
    # A link's text, which is inside a fact, may hold a blank.
    pairs, _, name = line.partition("; " if "=slink:" in line.partition(" ")[0] else " ")
    split = (pair.partition("=") for pair in pairs.split(";"))
    facts = {key.lower(): value for key, _, value in split}
    if link := _LINK_TYPE.fullmatch(facts.get("type", "")):
        return name, Facts("link", link=link[1] or None)
    kind = facts.get("type", "").lower()
    if not kind or (kind == "file" and not facts.get("size", "").isdigit()):
        raise os_error(errno.EIO, "The server's listing lacks a type or a size")
    size = int(facts["size"]) if kind == "file" else 0
    return name, Facts(kind, size, facts.get("modify"), facts.get("unique"))


def parse_line(line: str) -> tuple[str, Facts] | None:
    if match := _UNIX_LINE.fullmatch(line):
        if match["kind"] == "l":
            name, _, text = match["name"].partition(" -> ")
            return name, Facts("link", link=text or None)
        return match["name"], Facts(_UNIX_KINDS.get(match["kind"], "other"), int(match["size"]))
    if not (match := _DOS_LINE.fullmatch(line)):
        return None
    if match["size"]:
        return match["name"], Facts("file", int(match["size"].replace(",", "")))
    if match["kind"] == "DIR":
        return match["name"], Facts("dir")
    name, _, text = match["name"].partition(" [")
    return name, Facts("link", link=text.removesuffix("]") or None)


def _nanoseconds(modified: str | None) -> int | None:
    try:
        return calendar.timegm(time.strptime((modified or "")[:14], "%Y%m%d%H%M%S")) * 10**9
    except ValueError:
        return None
