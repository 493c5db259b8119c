"""Requests to the JSON API of Google Cloud Storage, with the credentials that gcsfs finds.

gcsfs's own calls would cut names at `#`, retry on top of the host, and lose the HTTP status.
"""

from __future__ import annotations

import errno
import importlib.util
import json
import os
from collections.abc import Container, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from modfs.plugin import ConfigError, PluginError, os_error, retryable
from modfs.toolkit.failures import CONNECT_SECONDS, connection_error, status_error
from modfs_gcs.credentials import find_credentials

if importlib.util.find_spec("gcsfs") is None:
    raise PluginError("gs:// needs the package gcsfs. Install it with: pip install 'modfs[gs]'")


class PreconditionError(OSError):
    """The object is not in the generation that the request asked for."""


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError:
            raise os_error(errno.EIO, "The endpoint's answer is not Cloud Storage's") from None


def choose_endpoint(configured: str | None) -> str:
    emulator = os.environ.get("STORAGE_EMULATOR_HOST", "")
    if not configured and emulator not in ("", "default"):
        configured = emulator if "://" in emulator else f"http://{emulator}"
    endpoint = (configured or f"https://storage.{_universe()}").rstrip("/")
    if not endpoint.lower().startswith(("http://", "https://")):
        raise ConfigError("The option endpoint_url must start with https:// or http://")
    return endpoint


def is_google(endpoint: str) -> bool:
    return (urlsplit(endpoint).hostname or "").endswith(f".{_universe()}")


def _universe() -> str:
    return os.environ.get("GOOGLE_CLOUD_UNIVERSE_DOMAIN") or "googleapis.com"


class GcsClient:
    def __init__(
        self,
        endpoint: str,
        token: str | None,
        project: str | None,
        requester_pays: bool,
        timeout: float,
        connections: int,
    ) -> None:
        import requests

        self.endpoint = endpoint
        self._timeout = (CONNECT_SECONDS, timeout)
        # The user's Google identity goes to another endpoint only if the configuration says so.
        token = token or (None if is_google(endpoint) else "anon")
        self._credentials = None if token == "anon" else find_credentials(token, project)
        self.project: str | None = project or getattr(self._credentials, "project", None) or None
        self.login = getattr(self._credentials, "credentials", None)
        """google-auth's own object."""
        self.billing = {}
        if requester_pays:
            if not self.project:
                raise ConfigError("The option requester_pays needs the option project")
            self.billing = {"userProject": self.project}
        self._session = requests.Session()
        # Any `auth` at all keeps requests from replacing the token with a login from ~/.netrc.
        self._session.auth = lambda request: request
        self._session.mount(endpoint, requests.adapters.HTTPAdapter(pool_maxsize=connections))

    def url(self, template: str, *names: str, **query: str | int | None) -> str:
        path = template.format(*(quote(name, safe="") for name in names))
        given = {name: value for name, value in query.items() if value is not None}
        return f"{self.endpoint}/{path}?{urlencode(given | self.billing, quote_via=quote)}"

    def send(
        self,
        method: str,
        url: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        accept: Container[int] = (),
        raw: bool = False,
    ) -> Reply:
        """With `raw`, give an object's bytes as they are stored, whatever their encoding."""
        import requests
        import urllib3

        headers = {"Accept-Encoding": "gzip", **(headers or {}), **self._authorization()}
        try:
            with self._session.request(
                method,
                url,
                data=body,
                headers=headers,
                timeout=self._timeout,
                stream=True,
                allow_redirects=False,
            ) as response:
                status = response.status_code
                content = response.raw.read(decode_content=not raw or status >= 300)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            address = urlsplit(self.endpoint).netloc.rpartition("@")[2]
            raise connection_error(address, error) from None
        reply = Reply(status, response.headers, content)
        if status < 300 or status in accept:
            return reply
        if status == 412:
            raise PreconditionError(errno.EIO, _explanation(reply))
        raise os_error(errno.ENOENT) if status == 404 else status_error(status, _explanation(reply))

    def close(self) -> None:
        self._session.close()

    def _authorization(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        if self._credentials is not None:
            from google.auth.exceptions import TransportError

            try:
                self._credentials.apply(headers)
            except TransportError as error:
                raise retryable(ConnectionError("Cannot renew the Google credentials")) from error
            except Exception as error:
                message = "The Google credentials were refused. Log in again, or check `token`"
                raise os_error(errno.EACCES, message) from error
        return headers


def _explanation(reply: Reply) -> str:
    try:
        return f"{json.loads(reply.body)['error']['message']} (HTTP {reply.status})"
    except (KeyError, TypeError, ValueError):
        return f"The server answered {reply.status}"
