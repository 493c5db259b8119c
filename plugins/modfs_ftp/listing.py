"""Asks an FTP server about files: with MLST and MLSD, or else the commands that came before."""

from __future__ import annotations

import calendar
import errno
import ftplib
import re
import time
from typing import NamedTuple

from modfs.plugin import Entry, os_error
from modfs_ftp.session import RefusedError, Session, UnknownCommandError

_LONG_LISTING = re.compile(
    r"(?P<kind>[-bcdlps])\S{9,} .*? (?P<size>\d+) \w{3} +\d+ +(\d{4}|\d\d?:\d\d) (?P<name>.+)"
)
_KINDS = {"-": "file", "d": "dir"}


class Facts(NamedTuple):
    """What RFC 3659 calls `type`, `size`, `modify` and `unique`."""

    kind: str
    size: int = 0
    modified: str | None = None
    unique: str | None = None

    def entry(self, path: str) -> Entry:
        if self.kind == "dir":
            return Entry(path, is_dir=True)
        return Entry(path, self.size, _nanoseconds(self.modified), special=self.kind != "file")


class Lister:
    """Paths here are absolute."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._modern = True

    def facts(self, path: str) -> Facts:
        try:
            return self._ask(path)
        except RefusedError:
            if path == "/":
                raise
        # Only the parent's listing tells "absent" from "forbidden".
        parent, _, name = path.rpartition("/")
        found = self.children(parent or "/", times=False).get(name)
        if found is None:
            raise os_error(errno.ENOENT)
        return found

    def children(self, path: str, *, times: bool = True) -> dict[str, Facts]:
        try:
            return self._list(path, times)
        except RefusedError:
            if self.facts(path).kind != "dir":
                raise os_error(errno.ENOTDIR) from None
            raise

    def links(self, path: str) -> dict[str, str]:
        """Give the text of each link in a directory, as far as the server tells.

        MLSD may show a link to a folder as a folder, and removing that would empty its target.
        """
        try:
            lines = self._lines(path, "LIST -a")
        except (FileNotFoundError, PermissionError, UnknownCommandError):
            return {}
        matches = filter(None, map(_LONG_LISTING.fullmatch, lines))
        names = (match["name"].partition(" -> ") for match in matches if match["kind"] == "l")
        return {name: text for name, _, text in names}

    def _ask(self, path: str) -> Facts:
        if self._modern:
            try:
                with self._session.use(path) as ftp:
                    lines = ftp.sendcmd(f"MLST {path}").split("\n")
                facts = _parse_facts(lines[1].lstrip(" "))[1]
                return facts._replace(kind="dir") if facts.kind in ("cdir", "pdir") else facts
            except UnknownCommandError:
                self._modern = False
        with self._session.use(path) as ftp:
            try:
                size = ftp.size(path)
            except ftplib.error_perm:
                ftp.cwd(path)
                return Facts("dir")
        return Facts("file", size or 0, self._modified(path))

    def _list(self, path: str, times: bool) -> dict[str, Facts]:
        if self._modern:
            try:
                listed = map(_parse_facts, self._lines(path, "MLSD"))
                return {
                    name: facts
                    for name, facts in listed
                    if facts.kind not in ("cdir", "pdir") and name not in (".", "..")
                }
            except UnknownCommandError:
                self._modern = False
        lines = self._lines(path, "LIST -a")
        found = dict(_parse_long(line) for line in lines if not line.startswith("total "))
        return {
            name: facts._replace(modified=self._modified(f"{path.rstrip('/')}/{name}"))
            if times and facts.kind == "file"
            else facts
            for name, facts in found.items()
            if name not in (".", "..")
        }

    def _lines(self, path: str, command: str) -> list[str]:
        lines: list[str] = []
        with self._session.use(path) as ftp:
            # Given a path, LIST expands patterns, and lists an absent one as empty.
            ftp.cwd(path)
            try:
                ftp.retrlines(command, lines.append)
            except ftplib.error_perm:
                ftp.voidcmd("TYPE I")
                raise
            ftp.voidcmd("TYPE I")
        return lines

    def _modified(self, path: str) -> str | None:
        with self._session.use(path) as ftp:
            try:
                return ftp.sendcmd(f"MDTM {path}")[4:].strip()
            except ftplib.error_perm:
                return None


def _parse_facts(line: str) -> tuple[str, Facts]:
    pairs, _, name = line.partition(" ")
    split = (pair.partition("=") for pair in pairs.split(";"))
    facts = {key.lower(): value for key, _, value in split}
    kind = facts.get("type", "").lower()
    if not kind or (kind == "file" and not facts.get("size", "").isdigit()):
        raise os_error(errno.EIO, "The server's listing lacks a type or a size")
    size = int(facts["size"]) if kind == "file" else 0
    return name, Facts(kind, size, facts.get("modify"), facts.get("unique"))


def _parse_long(line: str) -> tuple[str, Facts]:
    match = _LONG_LISTING.fullmatch(line)
    if not match:
        raise os_error(errno.EIO, "The server has no MLSD, and does not list as `ls -l` does")
    name = match["name"].partition(" -> ")[0] if match["kind"] == "l" else match["name"]
    return name, Facts(_KINDS.get(match["kind"], "other"), int(match["size"]))


def _nanoseconds(modified: str | None) -> int | None:
    try:
        return calendar.timegm(time.strptime((modified or "")[:14], "%Y%m%d%H%M%S")) * 10**9
    except ValueError:
        return None
