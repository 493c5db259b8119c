"""The `user:password@host:port` of a URI."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote

from modfs.plugin import InvalidURIError

# Hosts and users end up in a ProxyCommand, so nothing that a shell or `ssh` interprets gets in.
_ADDRESS = re.compile(r"(?:(\w[\w.+-]*)|\[([0-9a-fA-F:.]+(?:%\w+)?)\])(?::([0-9]{1,5})?)?")
_USER = re.compile(r"\w[\w.@+=,/\\-]*")


class Address(NamedTuple):
    host: str
    port: int | None = None
    user: str | None = None


def parse_authority(authority: str) -> tuple[Address, str | None]:
    """Give the address, and the password if there is one."""
    login, _, place = authority.rpartition("@")
    user, has_password, password = login.partition(":")
    match = _ADDRESS.fullmatch(place)
    port = int(match[3]) if match and match[3] else None
    user = unquote(user)
    if not match or not (port is None or 0 < port < 2**16) or (user and not _USER.fullmatch(user)):
        raise InvalidURIError(
            "Write sftp://host/absolute/path or sftp://user@host:port/absolute/path"
        )
    address = Address(match[1] or match[2], port, user or None)
    return address, unquote(password) if has_password else None
