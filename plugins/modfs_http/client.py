"""Requests to one server: credentials, TLS and redirects."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import certifi
import pycurl

from modfs.plugin import ConfigError, os_error
from modfs.toolkit.curl import Pool, Request, Stream
from modfs_http.urls import Site, redirected, request_target

MOST_REDIRECTS = 20
_REDIRECTS = (301, 302, 303, 307, 308)
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
_PROXY_VARIABLES = ("http_proxy", "all_proxy", "ALL_PROXY")
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


class Client:
    def __init__(
        self,
        site: Site,
        headers: Mapping[str, str],
        *,
        ca_bundle: Path | None,
        netrc: bool,
        allow_downgrade: bool,
        timeout: float,
    ) -> None:
        self._site = site
        self._private_headers = headers
        self._netrc = netrc
        self._allow_downgrade = allow_downgrade
        self._timeout = timeout
        bundle = os.fsencode(_find_ca_bundle(ca_bundle))
        self._pool = Pool([(pycurl.CAINFO, bundle), (pycurl.PROXY_CAINFO, bundle)])
        self._has_answered = False

    def get(self, url: str, span: tuple[int, int] | None = None) -> tuple[str, Stream]:
        """Give the last URL and reply, whatever its status. `span` is the first and last byte."""
        site = Site.of(url)
        cookies: list[str] = []
        for _ in range(MOST_REDIRECTS + 1):
            response = self._send(*self._request(site, url, span, cookies))
            location = response.headers.get("location")
            if response.status not in _REDIRECTS or not location:
                return url, response
            cookies = response.cookies
            response.close()
            was_secure = site.scheme == "https"
            site, url = redirected(url, location)
            if was_secure and site.scheme == "http" and not self._allow_downgrade:
                raise os_error(
                    errno.EPROTO,
                    f"The server redirects to unencrypted http://{site}. "
                    "Set `allow_downgrade` to follow it",
                )
        raise os_error(errno.ELOOP, f"The server redirects more than {MOST_REDIRECTS} times")

    def close(self) -> None:
        self._pool.close()

    def _send(self, request: Request, options: list[tuple[int, Any]]) -> Stream:
        try:
            response = self._pool.stream(request, self._timeout, options)
        except TimeoutError as error:
            if self._has_answered:
                raise
            # A server that has never answered is not waited for a second time.
            raise os_error(errno.ETIMEDOUT, error.strerror) from None
        self._has_answered = True
        return response

    def _request(
        self, site: Site, url: str, span: tuple[int, int] | None, cookies: list[str]
    ) -> tuple[Request, list[tuple[int, Any]]]:
        trusted = self._site.shares_credentials_with(site)
        headers = {"accept": "*/*", **(self._private_headers if trusted else {})}
        # Offsets count the stored bytes, so the server must not compress them on the way.
        headers["accept-encoding"] = "identity"
        if span is not None:
            headers["range"] = f"bytes={span[0]}-{span[1]}"
        options: list[tuple[int, Any]] = [
            (pycurl.COOKIEFILE, ""),
            *((pycurl.COOKIELIST, cookie.encode()) for cookie in cookies),
        ]
        # libcurl would put escapes in upper case. A plain proxy needs its whole URL, though.
        if site.scheme == "https" or not any(map(os.environ.get, _PROXY_VARIABLES)):
            options.append((pycurl.REQUEST_TARGET, request_target(url)))
        if trusted and self._netrc:
            options.append((pycurl.NETRC, pycurl.NETRC_OPTIONAL))
        return Request("GET", url, {name.title(): it for name, it in headers.items()}), options


def _find_ca_bundle(configured: Path | None) -> str:
    """pycurl's wheels bring an OpenSSL that does not know where this system keeps its CAs."""
    if configured is not None:
        if not configured.is_file():
            raise ConfigError(f"ca_bundle names {configured}, which is not a file")
        return str(configured)
    named = (os.environ.get(name) for name in _CA_VARIABLES)
    return (
        next(filter(None, named), None)
        or next(filter(os.path.isfile, _SYSTEM_BUNDLES), None)
        or certifi.where()
    )
