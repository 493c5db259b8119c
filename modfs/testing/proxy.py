"""A TCP proxy on loopback that spoils chosen requests, whatever the protocol.

A request is all that a client sends before the server next speaks. The proxy talks only to its
one server, and changes no byte that it passes on, so signatures stay valid.
"""

from __future__ import annotations

import contextlib
import re
import selectors
import socket
import socketserver
import struct
import threading
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Self

FAULTS: Mapping[str, str] = MappingProxyType(
    {
        "reset": "resets the connection in place of passing the request on",
        "cut_request": "passes on half of the request's body, then closes",
        "lost_reply": "passes the request on, and resets the connection in place of the reply",
        "cut_reply": "passes on half of the reply's body, then closes",
        "403": "answers a request of plain HTTP with that status",
        "500": "answers a request of plain HTTP with that status",
        "503": "answers a request of plain HTTP with that status",
    }
)

_HTTP_REQUEST = re.compile(rb"[A-Z]+ \S+ HTTP/1\.[01]\r\n")
_HTTP_REPLY = re.compile(rb"HTTP/1\.[01] \d{3}")
_CHUNK = 2**18


class FaultProxy:
    """Inside a `with` block, serves `address` as the server at `host:port` would."""

    def __init__(self, server: str) -> None:
        host, _, port = server.rpartition(":")
        if not (host and port.isdecimal()):
            raise ValueError(f"Write the server as host:port, not {server!r}")
        self.server = host.strip("[]"), int(port)
        self.requests = 0
        """How many have come since the last `inject`."""
        self.spoiled: str | None = None
        """Once a fault has struck since the last `inject`, the request that it struck."""
        self.speaks_http = False
        self._fault: str | None = None
        self._skip = 0
        self._lasts = self._repeats = False
        self._first_line: bytes | None = None
        self._lock = threading.Lock()
        self._clients: set[socket.socket] = set()

    def __enter__(self) -> Self:
        self._listener = _Listener(self._serve)
        # A certificate for `localhost` must still fit.
        host = "localhost" if self.server[0] == "localhost" else "127.0.0.1"
        self.address = f"{host}:{self._listener.server_address[1]}"
        threading.Thread(target=self._listener.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()
        for client in self._clients.copy():
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def inject(
        self, fault: str, *, skip: int = 0, repeats: bool = False, lasts: bool = False
    ) -> None:
        """Spoil the request after the next `skip`.

        With `repeats`, also each resending of it over HTTP. With `lasts`, all that follow.
        """
        if fault not in FAULTS:
            raise ValueError(f"There is no fault {fault!r}. The faults are: {', '.join(FAULTS)}")
        with self._lock:
            self._fault, self._skip, self._repeats, self._lasts = fault, skip, repeats, lasts
            self.requests, self.spoiled, self._first_line = 0, None, None

    def heal(self) -> None:
        with self._lock:
            self._fault = None

    def _admit(self, start: bytes) -> tuple[str | None, str]:
        """Give a new request's fault, and its name in messages, without a URL and its tokens."""
        line = match[0] if (match := _HTTP_REQUEST.match(start)) else None
        with self._lock:
            self.speaks_http |= line is not None
            is_chosen = self.requests == self._skip or (self._lasts and self.requests > self._skip)
            self.requests += 1
            is_resent = self._repeats and line is not None and line == self._first_line
            self._first_line = line if is_chosen or is_resent else None
            name = f"request {self.requests}" + (f" ({line.split()[0].decode()})" if line else "")
            is_fit = line is not None or not (self._fault or "").isdecimal()
            return self._fault if (is_chosen or is_resent) and is_fit else None, name

    def _serve(self, client: socket.socket) -> None:
        self._clients.add(client)
        try:
            with contextlib.suppress(OSError), socket.create_connection(self.server, 10) as server:
                server.settimeout(None)
                _Relay(self, client, server).run()
        finally:
            self._clients.discard(client)
            client.close()


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, serve: Callable[[socket.socket], None]) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._serve = serve

    def finish_request(self, request: Any, client_address: Any) -> None:
        self._serve(request)


class _Relay:
    """One connection. Each step says whether the connection goes on."""

    def __init__(self, proxy: FaultProxy, client: socket.socket, server: socket.socket) -> None:
        self._proxy, self._client, self._server = proxy, client, server
        self._is_asking = False
        self._fault: str | None = None
        self._name = ""

    def run(self) -> None:
        with selectors.DefaultSelector() as selector:
            for end, step in ((self._client, self._ask), (self._server, self._answer)):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(end, selectors.EVENT_READ, (end, step))
            while True:
                for key, _ in selector.select():
                    end, step = key.data
                    if not ((data := end.recv(_CHUNK)) and step(data)):
                        return

    def _ask(self, data: bytes) -> bool:
        if not self._is_asking:
            self._is_asking = True
            self._fault, self._name = self._proxy._admit(data)
        if self._fault == "reset":
            return self._reset()
        if self._fault == "cut_request":
            return self._cut(self._server, data, _HTTP_REQUEST)
        if self._fault and self._fault.isdecimal():
            return self._refuse(self._fault)
        self._server.sendall(data)
        return True

    def _answer(self, data: bytes) -> bool:
        # After "100 Continue" the same request goes on.
        is_interim = data.startswith(b"HTTP/1.1 100") and data.endswith(b"\r\n\r\n")
        self._is_asking &= is_interim
        if self._fault == "lost_reply" and not is_interim:
            return self._reset()
        if self._fault == "cut_reply":
            return self._cut(self._client, data, _HTTP_REPLY)
        self._client.sendall(data)
        return True

    def _cut(self, end: socket.socket, data: bytes, http: re.Pattern[bytes]) -> bool:
        head, gap, body = data.partition(b"\r\n\r\n") if http.match(data) else (b"", b"", data)
        if body:
            self._proxy.spoiled = self._name
        end.sendall(head + gap + body[: len(body) // 2])
        return not body

    def _reset(self) -> bool:
        self._proxy.spoiled = self._name
        self._client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return False

    def _refuse(self, status: str) -> bool:
        self._proxy.spoiled = self._name
        head = f"HTTP/1.1 {status} Injected\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
        self._client.sendall(head.encode())
        # Closing with the request unread would be a reset, and hide the status.
        self._client.shutdown(socket.SHUT_WR)
        while self._client.recv(_CHUNK):
            pass
        return False
