"""The operations of `http` and `https`. A path is all that follows the host, query included."""

from __future__ import annotations

import base64
import re
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from modfs.plugin import Backend, ConfigError, Entry, InvalidURIError, Reader, Secret, Sink
from modfs.toolkit.curl import Stream
from modfs.toolkit.web import content_range
from modfs_http.client import Client
from modfs_http.entries import Stamp, describe, pins_version
from modfs_http.failures import status_error
from modfs_http.ranges import RangedFile
from modfs_http.streams import StreamedFile
from modfs_http.urls import Site, parse_authority

_Value = TypeVar("_Value")


class HttpBackend(Backend):
    """Files on a web server, read-only."""

    api = (1, 1)
    max_concurrency = 32
    _scheme = "http"

    def __init__(
        self,
        authority: str,
        tokens: dict[str, Secret] | None = None,
        headers: dict[str, dict[str, Secret]] | None = None,
        netrc: bool = False,
        ca_bundle: Path | None = None,
        allow_downgrade: bool = False,
        confirm_end: bool = True,
        timeout: float = 15.0,
    ) -> None:
        if timeout <= 0:
            raise ConfigError("timeout must be a positive number of seconds")
        self._site, login = parse_authority(self._scheme, authority)
        super().__init__(str(self._site))
        self._confirm_end = confirm_end
        self._client = Client(
            self._site,
            _private_headers(self._site, login, tokens or {}, headers or {}),
            ca_bundle=ca_bundle,
            netrc=netrc,
            allow_downgrade=allow_downgrade,
            timeout=timeout,
        )

    def stat(self, path: str) -> Entry:
        _, response = self._probe(path)
        with closing(response):
            return describe(path, response)

    def read_file(self, path: str) -> tuple[Entry, bytes]:
        response = self._get_whole(path)
        with closing(self._stream(path, response)) as file:
            data = file.read(0, sys.maxsize)
        return describe(path, response)._replace(size=len(data)), data

    def open_reader(self, path: str) -> Reader:
        final_url, response = self._probe(path)
        if response.status == 206:
            response.close()
            if pins_version(response):
                file = RangedFile(self._client, self._site.url(path), final_url, Stamp.of(response))
                return Reader(describe(path, response), file)
            response = self._get_whole(path)
        return Reader(describe(path, response), self._stream(path, response), sequential=True)

    def read_at(self, reader: Reader, offset: int, length: int) -> bytes:
        file: RangedFile | StreamedFile = reader.handle
        return file.read(offset, length)

    def stream_range(
        self, reader: Reader, offset: int, length: int, buffer: memoryview, sink: Sink
    ) -> None:
        if not isinstance(reader.handle, RangedFile):
            sink(offset, memoryview(self.read_at(reader, offset, length)))
            return
        with closing(reader.handle.pieces(offset, length, len(buffer))) as pieces:
            for piece in pieces:
                sink(offset, memoryview(piece))
                offset += len(piece)

    def close_reader(self, reader: Reader) -> None:
        reader.handle.close()

    def close(self) -> None:
        self._client.close()

    def _probe(self, path: str) -> tuple[str, Stream]:
        """Ask for the first byte. A URL that is signed for GET refuses HEAD.

        The reply is either a range that tells the file's size, or the whole file.
        """
        final_url, response = self._client.get(self._site.url(path), (0, 0))
        status = response.status
        if status == 206 and (span := content_range(response.headers)) and span[2]:
            return final_url, response
        # Some servers send the range under status 200.
        if status == 200 and "content-range" not in response.headers and response.length != 1:
            return final_url, response
        response.close()
        if status not in (200, 203, 206, 400, 416, 501):
            raise _refusal(path, status)
        return final_url, self._get_whole(path)

    def _get_whole(self, path: str) -> Stream:
        _, response = self._client.get(self._site.url(path))
        if response.status not in (200, 203):
            response.close()
            raise _refusal(path, response.status)
        return response

    def _stream(self, path: str, response: Stream) -> StreamedFile:
        return StreamedFile(self._client, self._site.url(path), response, self._confirm_end)


class HttpsBackend(HttpBackend):
    """Files on a web server, read-only, over TLS."""

    _scheme = "https"


def _refusal(path: str, status: int) -> OSError:
    error = status_error(status)
    if status == 404 and "#" in path:
        error.strerror = f"{error.strerror}. A # counts as part of the name: remove any fragment"
    return error


def _private_headers(
    site: Site,
    login: bytes | None,
    tokens: Mapping[str, str],
    headers: Mapping[str, Mapping[str, str]],
) -> dict[str, str]:
    configured = _for_site(site, "headers", headers) or {}
    chosen = {name.lower(): value.strip() for name, value in configured.items()}
    if token := _for_site(site, "tokens", tokens):
        chosen["authorization"] = f"Bearer {token.strip()}"
    if login is not None:
        chosen["authorization"] = f"Basic {base64.b64encode(login).decode()}"
    for name, value in chosen.items():
        if not re.fullmatch(r"[a-z0-9!#$%&'*+.^_`|~-]+", name) or not value.isprintable():
            raise ConfigError(f"A header or token for {site} holds a character that HTTP forbids")
        if name == "range":
            raise ConfigError("The Range header cannot be configured")
    return chosen


def _for_site(site: Site, option: str, by_host: Mapping[str, _Value]) -> _Value | None:
    try:
        sites = {parse_authority(site.scheme, host)[0]: value for host, value in by_host.items()}
    except InvalidURIError:
        raise ConfigError(f'The keys of {option} are "host" or "host:port"') from None
    return sites.get(site)
