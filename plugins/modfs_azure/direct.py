"""The commonest requests through libcurl, at a tenth of the SDK's cost.

Only a plain success counts here. Anything else is asked again through the SDK, which explains it.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from email.utils import formatdate
from typing import Any
from urllib.parse import quote

from azure.core.exceptions import AzureError
from azure.core.pipeline import PipelineContext, PipelineRequest
from azure.core.pipeline.policies import BearerTokenCredentialPolicy
from azure.core.pipeline.transport import HttpRequest

from modfs.toolkit import curl
from modfs.toolkit.failures import CONNECT_SECONDS

_SCOPE = "https://storage.azure.com/.default"


class Direct:
    def __init__(self, client: Any, proxy: str | None, ca_bundle: str | None, timeout: float):
        """`client` is the SDK's, for the container."""
        self._base, _, self._signature = client.url.partition("?")
        self._version = client.api_version
        self._timeout = timeout
        # The SDK turns an account's key into a policy that signs, and a SAS into a query.
        self._signer = client.credential
        if self._signer is not None and not hasattr(self._signer, "on_request"):
            self._signer = BearerTokenCredentialPolicy(self._signer, _SCOPE)
        self._is_usable = not (ca_bundle and os.path.isdir(ca_bundle))
        options = curl.store_options(self._base, proxy, ca_bundle, CONNECT_SECONDS)
        peer = curl.Peer(client.primary_hostname, "the account", "REQUESTS_CA_BUNDLE")
        self._pool = curl.Pool(options, peer)

    def request(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: bytes | curl.Body | None = None,
        query: str = "",
    ) -> curl.Request | None:
        """Give None if it cannot be signed."""
        if not self._is_usable:
            return None
        query = "&".join(filter(None, (query, self._signature)))
        url = f"{self._base}/{quote(path, safe='~/')}?{query}".removesuffix("?")
        stamps = {"x-ms-version": self._version, "x-ms-date": formatdate(usegmt=True)}
        length = {} if body is None else {"content-length": str(len(body))}
        signed = HttpRequest(method, url, {**headers, **stamps, **length})
        if self._signer is not None:
            try:
                self._signer.on_request(PipelineRequest(signed, PipelineContext(None)))
            except AzureError:
                return None
        return curl.Request(method, url, dict(signed.headers), body)

    def send(self, request: curl.Request) -> curl.Response:
        return self._pool.send(request, self._timeout)

    def send_together(
        self, requests: Sequence[curl.Request | None], status: int
    ) -> list[curl.Response | None]:
        """Give each reply that has `status`, and None in every other place."""
        replies = iter(self._pool.send_many([it for it in requests if it], self._timeout))
        placed = [next(replies) if request else None for request in requests]
        return [reply if reply and reply.status == status else None for reply in placed]

    def close(self) -> None:
        self._pool.close()
