"""Many small requests in flight from one thread, which costs far less than a thread for each."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

import pycurl

from modfs_s3.addressing import Address
from modfs_s3.connection import WAKING_DESCRIPTORS, Connection
from modfs_s3.settings import Settings
from modfs_s3.transport import Request, Response

# `select` cannot watch a descriptor above 1023, so such a socket is served at intervals.
_SHORTEST_WAIT_SECONDS = 0.001
_LONGEST_WAIT_SECONDS = 0.02


class Bundle:
    """Connections that are driven together, by one thread at a time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._multi = pycurl.CurlMulti()
        self._connections: list[Connection] = []

    @property
    def descriptors(self) -> int:
        return len(self._connections) + WAKING_DESCRIPTORS

    def exchange(
        self,
        prepared: Sequence[tuple[Request, str, Mapping[str, str]]],
        address: Address,
        patience: float,
    ) -> list[Response | None]:
        """Give None for a request that got no whole reply. If this raises, close the bundle."""
        multi = self._multi
        while len(self._connections) < len(prepared):
            self._connections.append(Connection(self._settings))
            multi.setopt(pycurl.M_MAXCONNECTS, len(self._connections))
        connections = self._connections[: len(prepared)]
        for connection, (request, url, headers) in zip(connections, prepared, strict=True):
            connection.begin(request, address, url, headers, patience)
            multi.add_handle(connection.curl)
        started = time.monotonic()
        while multi.perform()[1]:
            now = time.monotonic()
            if multi.select(_LONGEST_WAIT_SECONDS) <= 0:
                # It returns at once if it can watch no socket. Look less often as time goes by.
                wait = min(_SHORTEST_WAIT_SECONDS + (now - started) / 16, _LONGEST_WAIT_SECONDS)
                time.sleep(max(now + wait - time.monotonic(), 0))
        answered = set(multi.info_read()[1])
        for connection in connections:
            multi.remove_handle(connection.curl)
        responses = [connection.finish() for connection in connections]
        return [
            response if connection.curl in answered else None
            for connection, response in zip(connections, responses, strict=True)
        ]

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
        self._multi.close()
