"""`webdav://host/path` (RFC 4918), and the model of a remote plugin with real directories."""

from __future__ import annotations

import base64
import errno
import re
import unicodedata
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote, urlsplit
from xml.etree import ElementTree

from modfs.plugin import (
    Backend,
    ConfigError,
    Entry,
    InvalidURIError,
    Reader,
    Secret,
    SourceChangedError,
    WriteOptions,
    os_error,
)
from modfs.toolkit import web
from modfs.toolkit.curl import Body, Peer, Pool, Request, Response, store_options
from modfs.toolkit.directories import Directories
from modfs.toolkit.failures import CONNECT_SECONDS, status_error

_QUERY = (
    b'<?xml version="1.0"?><propfind xmlns="DAV:"><prop>'
    b"<resourcetype/><getcontentlength/><getlastmodified/><getetag/></prop></propfind>"
)
_DAV = {"": "DAV:"}


class WebdavBackend(Backend):
    api = (1, 1)
    # A PUT may write in place, so modfs sends each file under a temporary name and renames it.
    features = frozenset({"real_directories"})
    max_concurrency = None

    def __init__(
        self,
        authority: str,
        *,
        base_url: str | None = None,
        username: str | None = None,
        password: Secret | None = None,
        token: Secret | None = None,
        ca_bundle: Path | None = None,
        proxy: Secret | None = None,
        timeout: float = 60,
    ) -> None:
        if base_url and authority:
            raise InvalidURIError("base_url names the server, so write three slashes: :///path")
        if (password or token) and not base_url:
            raise ConfigError("Set base_url too, or the login would go to any server in a URI")
        url = urlsplit(base_url or f"https://{authority}")
        if url.scheme not in ("http", "https") or not url.hostname or url.query or url.fragment:
            raise ConfigError("Write webdav://host/path, or set base_url to https://host/folder")
        user = username or unquote(url.username or "")
        login = base64.b64encode(f"{user}:{password or unquote(url.password or '')}".encode())
        proof = f"Bearer {token.strip()}" if token else f"Basic {login.decode()}"
        if not proof.isprintable():
            raise ConfigError("The token holds a line break")
        self._login = {"authorization": proof} if user or token else {}
        self._server = f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}"
        self._root = unquote(url.path).rstrip("/") + "/"
        self._timeout = timeout
        options = store_options(self._server, proxy, str(ca_bundle or ""), CONNECT_SECONDS)
        self._pool = Pool(options, Peer(url.hostname, "the URI or base_url"))
        self._look = Directories(self.stat, self.list_dir)

    def locate(self, path: str) -> tuple[str, str]:
        return self._server, self._root[1:] + path

    def stat(self, path: str) -> Entry:
        return self._describe(path, depth=0)[path][0]

    def list_dir(self, prefix: str) -> list[Entry]:
        found = self._describe(prefix[:-1], depth=1)
        if not found.pop(prefix[:-1])[0].is_dir:
            raise os_error(errno.ENOTDIR)
        return [entry for entry, _ in found.values()]

    def open_reader(self, path: str) -> Reader:
        return Reader(*self._describe(path, depth=0)[path])

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        entry, last, data = reader.entry, offset + length - 1, bytearray(length)
        wanted = {"range": f"bytes={offset}-{last}"}
        reply = self._send("GET", entry.path, wanted, also=(416,), into=memoryview(data))
        whole = (0, last, int(reply.headers.get("content-length", entry.size)))
        *span, size = web.content_range(reply.headers) or whole
        etag = web.opaque(reply.headers.get("etag"))
        seconds = web.seconds_of(reply.headers.get("last-modified"))
        if etag and reader.handle:
            is_same = etag == reader.handle
        else:
            is_same = seconds is None or entry.mtime_ns in (None, seconds * 10**9)
        if reply.status == 416 or size != entry.size or not is_same:
            raise SourceChangedError
        if span != [offset, last] or reply.received < length:
            raise os_error(errno.EIO, "The server did not send the range that was asked for")
        return bytes(data)

    def write(self, path: str, source: BinaryIO, options: WriteOptions) -> None:
        with self._look.creating(path):
            self._send("PUT", _new(path), body=Body(source, options.size or 0))

    def delete(self, path: str) -> None:
        self._look.require_file(path)  # DELETE would take a directory with all that it holds.
        self._send("DELETE", path)

    def mkdir(self, path: str) -> None:
        self._look.require_free(path)
        with self._look.creating(path, directory=True):
            self._send("MKCOL", _new(path) + "/")

    def rmdir(self, path: str) -> None:
        self._look.require_empty(path)
        self._send("DELETE", path + "/")

    def rename(self, source: str, target: str) -> None:
        moved, replaced = self._look.check_rename(source, target)
        if source == target:
            return
        slash = "/" if moved.is_dir else ""
        destination = self._url(_new(target) + slash)
        headers = {"destination": destination, "overwrite": "T" if replaced else "F"}
        with self._look.renaming(moved, target):
            # Sent again after it took effect, a MOVE can remove the target and then lack a source.
            self._send("MOVE", source + slash, headers, once=bool(replaced))

    def close(self) -> None:
        self._pool.close()

    def _url(self, path: str) -> str:
        if re.search(r"[\x00-\x1f\x7f]", path):
            raise os_error(errno.EINVAL, "WebDAV servers alter or refuse a control character")
        return self._server + quote(self._root + path)

    def _send(
        self, method: str, path: str, headers: Any = (), also: tuple[int, ...] = (), **rest: Any
    ) -> Response:
        request = Request(method, self._url(path), self._login | dict(headers), **rest)
        reply = self._pool.send(request, self._timeout)
        if reply.status == 409:
            raise os_error(errno.ENOENT, "The server finds no parent directory (409 Conflict)")
        # After a change, 207 lists what failed, and 202 says that nothing has happened yet.
        if reply.status not in (200, 201, 204, 206, *also):
            raise status_error(reply.status)
        return reply

    def _describe(self, path: str, depth: int) -> dict[str, tuple[Entry, str | None]]:
        """Give the entry and the ETag of `path`, and with a `depth` of 1 those of its children."""
        headers = {"depth": str(depth), "content-type": "application/xml"}
        reply = self._send("PROPFIND", path, headers, also=(207, 301, 308), body=_QUERY)
        if reply.status > 300:  # A directory, to a server that insists on its slash.
            reply = self._send("PROPFIND", f"{path}/", headers, also=(207,), body=_QUERY)
        try:
            found = list(map(self._parse, ElementTree.XML(reply.body).findall("response", _DAV)))
        except (ElementTree.ParseError, ValueError):
            found = []
        described = {entry.path: (entry, etag) for entry, etag in found}
        if path not in described:
            raise os_error(errno.EIO, "The reply is not WebDAV's for this path; check the address")
        return described

    def _parse(self, response: ElementTree.Element) -> tuple[Entry, str | None]:
        href = re.sub("^https?://[^/]*", "", response.findtext("href", "", _DAV).strip())
        name = unquote(href, errors="surrogateescape").rstrip("/") + "/"
        if status := response.findtext("status", "", _DAV).split()[1:2]:
            code = int(status[0])
            if code >= 300:  # One absent child must not make its directory pass for absent.
                raise os_error(errno.EIO, f"The server answered {code} for {name[:-1]!r}")
        known = {
            field.tag.removeprefix("{DAV:}"): field
            for group in response.findall("propstat", _DAV)
            if " 200" in group.findtext("status", "", _DAV)
            for field in group.findall("prop/*", _DAV)
        }
        text = {tag: (field.text or "").strip() for tag, field in known.items()}
        is_dir = known.get("resourcetype", response).find("collection", _DAV) is not None
        size = 0 if is_dir else int(text.get("getcontentlength", ""))
        seconds, etag = web.seconds_of(text.get("getlastmodified")), text.get("getetag")
        version = None if is_dir else web.version_of(etag, size)
        path = name.removeprefix(self._root)[:-1]
        return Entry(path, size, seconds and seconds * 10**9, is_dir, version), web.opaque(etag)


def _new(path: str) -> str:
    """Servers take a decomposed name for the composed one, and would replace that file."""
    if not unicodedata.is_normalized("NFC", path.rpartition("/")[2]):
        raise os_error(errno.EINVAL, "WebDAV servers alter a name that is not in Unicode form NFC")
    return path
