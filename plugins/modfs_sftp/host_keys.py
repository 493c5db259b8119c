"""Checking a server's key against known_hosts.

paramiko's own reader knows neither patterns nor markers, so it would miss a revocation.
"""

from __future__ import annotations

import errno
import fnmatch
import re
from pathlib import Path
from typing import NamedTuple

import paramiko

from modfs.plugin import os_error
from modfs_sftp.ssh_config import HostSettings

_LINE = re.compile(r"\s*(?:(@\S+)\s+)?([^#\s]\S*)\s+(\S+)\s+(\S+)")
_HASHED_NAME = re.compile(r"\|1\|[A-Za-z0-9+/]{27}=\|\S+")


class _Record(NamedTuple):
    marker: str | None
    kind: str
    key: str
    place: str


class KnownHost:
    def __init__(self, settings: HostSettings) -> None:
        self._settings = settings
        self._records = [
            _Record(match[1], match[3], match[4], f"{file}, line {number}")
            for file in settings.known_hosts
            for number, line in enumerate(_lines(file), 1)
            if (match := _LINE.match(line)) and _names(match[2], settings.known_as)
        ]

    def knows_algorithm(self, algorithm: str) -> bool:
        kind = "ssh-rsa" if algorithm.startswith("rsa-") else algorithm
        return any(record.kind == kind and not record.marker for record in self._records)

    def check(self, key: paramiko.PKey) -> None:
        settings = self._settings
        subject = f"The host key of {settings.known_as} ({key.fingerprint})"
        same = [record for record in self._records if record.key == key.get_base64()]
        for record in same:
            if record.marker == "@revoked":
                raise os_error(errno.EACCES, f"{subject} is revoked in {record.place}")
        if any(not record.marker for record in same):
            return
        for record in self._records:
            if not record.marker:
                raise os_error(
                    errno.EACCES,
                    f"{subject} differs from that in {record.place}. Someone may be posing as "
                    "the server. If its key really changed, remove that line",
                )
        if any(record.marker == "@cert-authority" for record in self._records):
            raise os_error(
                errno.EACCES,
                f"{subject} is known only through @cert-authority, which modfs cannot check. "
                f"Add the key itself to {settings.known_hosts[0]}",
            )
        if not settings.accepts_new_key:
            raise os_error(
                errno.EACCES,
                f"{subject} is not in {settings.known_hosts[0]}. Connect once with "
                f"`ssh -p {settings.port} {settings.host}` and accept it, if it is the right one",
            )
        self._remember(key)

    def _remember(self, key: paramiko.PKey) -> None:
        file = self._settings.known_hosts[0]
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        separator = "\n" if _lines(file)[-1] else ""
        with file.open("a") as records:
            records.write(
                f"{separator}{self._settings.known_as} {key.get_name()} {key.get_base64()}\n"
            )


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text("utf-8-sig", "replace").split("\n")
    except (FileNotFoundError, NotADirectoryError):
        return [""]
    except OSError as error:
        raise os_error(errno.EACCES, f"Cannot read {file}: {error.strerror}") from None


def _names(patterns: str, host: str) -> bool:
    if _HASHED_NAME.fullmatch(patterns):
        return paramiko.HostKeys.hash_host(host, patterns) == patterns
    matching = [
        pattern
        for pattern in patterns.lower().split(",")
        if fnmatch.fnmatchcase(host, pattern.removeprefix("!").replace("[", "[[]"))
    ]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
