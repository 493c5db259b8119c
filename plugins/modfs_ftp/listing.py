"""Asks an FTP server about files: with MLST and MLSD, or else the commands that came before."""

from __future__ import annotations

import contextlib
import errno
import ftplib
import re
from collections.abc import Callable
from typing import TypeVar

from modfs.plugin import os_error
from modfs_ftp.facts import Facts, parse_facts, parse_line
from modfs_ftp.session import RefusedError, Session, UnknownCommandError, without

_T = TypeVar("_T")
_REFUSALS = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)

# vsftpd and Pure-FTPd report these under 226, the code of success.
_FAILED_LISTING = re.compile("failed|unable|cannot|denied|truncated", re.IGNORECASE)
# Servers trim blanks, and Windows also final dots. It takes a backslash for a slash.
_MAY_BE_ALTERED = re.compile(r".*(\s|[^./]\.+|\\[^/]*)", re.DOTALL)


class Lister:
    """Paths here are absolute."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._has_mlst = self._has_mlsd = True

    def facts(self, path: str) -> Facts:
        try:
            found = self._ask(path)
        except RefusedError:
            if path == "/":
                raise
            # Only the parent's listing tells "absent" from "forbidden".
            if (listed := self._listed(path)) is None:
                raise os_error(errno.ENOENT) from None
            return listed
        if may_be_altered(path) and self._listed(path) is None:
            raise os_error(errno.EINVAL, "The server takes this name for another")
        return found

    def glance(self, path: str) -> Facts | None:
        """Give what the server says of the path itself, at no cost of a listing."""
        try:
            return self._ask(path)
        except (FileNotFoundError, PermissionError):
            return None

    def children(self, path: str, *, times: bool = True) -> dict[str, Facts]:
        try:
            listed = self._list(path)
        except RefusedError:
            if self.facts(path).kind != "dir":
                raise os_error(errno.ENOTDIR) from None
            raise
        if not times:
            return listed
        folder = path.rstrip("/")
        return {name: self._complete(f"{folder}/{name}", facts) for name, facts in listed.items()}

    def links(self, path: str) -> dict[str, str]:
        """Give the text of each link in a directory, as far as the server tells.

        MLSD may show a link to a folder as a folder, and removing that would empty its target.
        """
        try:
            parsed = filter(None, map(parse_line, self._long_lines(path)))
        except (*_REFUSALS, UnknownCommandError):
            return {}
        return {name: facts.link for name, facts in parsed if facts.link}

    @property
    def hides_links(self) -> bool:
        return self._has_mlsd

    def _listed(self, path: str) -> Facts | None:
        parent, _, name = path.rpartition("/")
        found = self.children(parent or "/", times=False).get(name)
        return found._replace(kind="other") if found and found.kind == "link" else found

    def _complete(self, path: str, facts: Facts) -> Facts:
        """Add what a listing lacks: what a link leads to, and without MLSD a file's exact time."""
        if facts.kind == "link":
            target = self.glance(path)
            if target is None or target.kind == "link":
                return Facts("other", link=facts.link)
            return target._replace(link=facts.link)
        if facts.kind == "file" and not self._has_mlsd:
            return facts._replace(modified=self._modified(path))
        return facts

    def _ask(self, path: str) -> Facts:
        if self._has_mlst:
            try:
                with self._session.use(path) as ftp:
                    lines = ftp.sendcmd(f"MLST {path}").split("\n")
                facts = parse_facts(lines[min(1, len(lines) - 1)].lstrip(" "))[1]
                if facts.kind != "link":
                    return facts._replace(kind="dir") if facts.kind in ("cdir", "pdir") else facts
            except UnknownCommandError:
                self._has_mlst = False
        size = self._try(path, lambda ftp: ftp.size(path))
        if size is None:
            with self._session.use(path, vague=True) as ftp:
                ftp.cwd(path)
            return Facts("dir")
        # Some servers give a directory a size, and some let a file be entered.
        if self._try(path, lambda ftp: ftp.cwd(path)):
            listed = None
            with contextlib.suppress(PermissionError):
                listed = self._listed(path) if path != "/" else None
            if listed is None or listed.kind != "file":
                return Facts("dir")
        return Facts("file", size, self._modified(path))

    def _list(self, path: str) -> dict[str, Facts]:
        found: list[tuple[str, Facts] | None] = []
        if self._has_mlsd:
            try:
                found += map(parse_facts, self._lines(path, "MLSD"))
            except UnknownCommandError:
                self._has_mlsd = False
        if not self._has_mlsd:
            found += map(parse_line, self._long_lines(path))
        if None in found:
            raise os_error(errno.EIO, "The server has no MLSD, and lists as neither Unix nor DOS")
        return {
            name: facts
            for name, facts in filter(None, found)
            if facts.kind not in ("cdir", "pdir") and name not in (".", "..")
        }

    def _long_lines(self, path: str) -> list[str]:
        # Hidden files need `-a`, which some servers take for a name, and refuse or list as empty.
        try:
            lines = self._lines(path, "LIST -a")
        except (PermissionError, UnknownCommandError):
            lines = []
        lines = lines or self._lines(path, "LIST")
        return [line for line in lines if line and not line.startswith("total ")]

    def _lines(self, path: str, command: str) -> list[str]:
        lines: list[str] = []
        # Given a path, LIST expands patterns, and lists an absent one as empty.
        with self._session.use(path) as ftp:
            ftp.cwd(path)
        # The directory is there, so no refusal from here on may pass for its absence.
        with self._session.use(path, vague=True) as ftp:
            try:
                reply = ftp.retrlines(command, lines.append)
            except (ftplib.error_perm, ftplib.error_temp):
                ftp.voidcmd("TYPE I")
                raise
            ftp.voidcmd("TYPE I")
        if _FAILED_LISTING.search(without(path, reply)):
            raise os_error(errno.EACCES, f"The listing failed: {' '.join(reply.split())}")
        return lines

    def _modified(self, path: str) -> str | None:
        return self._try(path, lambda ftp: ftp.sendcmd(f"MDTM {path}")[4:].strip())

    def _try(self, path: str, command: Callable[[ftplib.FTP], _T]) -> _T | None:
        with (
            contextlib.suppress(RefusedError, UnknownCommandError),
            self._session.use(path, vague=True) as ftp,
        ):
            return command(ftp)
        return None


def may_be_altered(path: str) -> bool:
    return _MAY_BE_ALTERED.fullmatch(path) is not None
