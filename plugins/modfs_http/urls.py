"""Making URLs of what users type and servers send, and telling whose they are."""

from __future__ import annotations

import errno
import re
import string
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urljoin, urlsplit

from modfs.plugin import InvalidURIError, os_error

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f.]*:[0-9a-f:.]*")
_SENT_AS_TYPED = string.punctuation.replace("#", "")


class Site(NamedTuple):
    """The server that a URL names. It holds no secret."""

    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> Site:
        """Raise `ValueError`, with a message that may quote the URL, if it names no server."""
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme not in _DEFAULT_PORTS or not _HOST.fullmatch(host) or parts.port == 0:
            raise ValueError
        return cls(parts.scheme, host, parts.port or _DEFAULT_PORTS[parts.scheme])

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"

    def url(self, path: str) -> str:
        """Escape only what a request line cannot hold: spaces, controls, non-ASCII and `#`."""
        return f"{self.scheme}://{self}/{quote(path, _SENT_AS_TYPED, errors='surrogateescape')}"

    def shares_credentials_with(self, other: Site) -> bool:
        return other == self or (self.port, other) == (80, Site("https", self.host, 443))


def parse_authority(scheme: str, authority: str) -> tuple[Site, bytes | None]:
    """Give the server, and `user:password` if there is one."""
    login, _, address = authority.rpartition("@")
    try:
        if re.search(r"[\s/?#]", address):
            raise ValueError
        site = Site.of(f"{scheme}://{address}")
    except ValueError:
        raise InvalidURIError(
            f"Write {scheme}://host/path or {scheme}://user:password@host:port/path, "
            "with any /, ? or # in the password percent-encoded"
        ) from None
    if not login:
        return site, None
    user, _, password = login.encode(errors="surrogateescape").partition(b":")
    return site, unquote_to_bytes(user) + b":" + unquote_to_bytes(password)


def request_target(url: str) -> str:
    return "/" + re.sub(r"^[^/]*//[^/?]*/?", "", url)


def redirected(url: str, location: str) -> tuple[Site, str]:
    """Give where a `Location` header, decoded as Latin-1, leads from `url`."""
    target = quote(location.partition("#")[0], _SENT_AS_TYPED, encoding="latin-1")
    try:
        # Joining drops dot segments and doubled slashes, which a signature may cover.
        if target.startswith("/") and not target.startswith("//"):
            site = Site.of(url)
            return site, site.url(target[1:])
        if not urlsplit(target).scheme:
            target = urljoin(url, target)
        return Site.of(target), target
    except ValueError:
        raise os_error(errno.EPROTO, "The server redirects to what is not an HTTP URL") from None
