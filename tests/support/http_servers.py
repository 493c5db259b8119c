"""Web servers on loopback: aiohttp's static handler, and one whose manners a test chooses."""

import asyncio
import contextlib
import hashlib
import http.server
import re
import ssl
import sys
import threading
from dataclasses import dataclass, field
from email.utils import formatdate
from typing import NamedTuple

import trustme
from aiohttp import web


class Authority:
    """A private CA, with a certificate for 127.0.0.1."""

    def __init__(self, folder):
        self._ca = trustme.CA()
        self.bundle = folder / "ca.pem"
        self._ca.cert_pem.write_to_path(self.bundle)

    def context(self, name="127.0.0.1"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(name).configure_cert(context)
        return context


@contextlib.contextmanager
def static_server(folder, tls=None):
    """Serve a folder through aiohttp, and give its URL."""
    app = web.Application()
    app.router.add_static("/", folder)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    loop = asyncio.new_event_loop()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@dataclass
class File:
    content: bytes
    ranges: bool = True
    framing: str = "length"
    """`length`, `chunked`, or `close` for a body that ends when the connection does."""
    etag: bool = True
    modified: float | None = None
    longest_range: int | None = None
    cuts: list = field(default_factory=list)
    """For each of the next replies that are long enough, the bytes after which it breaks off."""
    headers: dict = field(default_factory=dict)

    def __call__(self, handler):
        status, body, headers = 200, self.content, {}
        if self.etag:
            headers["ETag"] = f'"{hashlib.md5(body).hexdigest()}"'
        if self.modified is not None:
            headers["Last-Modified"] = formatdate(self.modified, usegmt=True)
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", handler.headers.get("Range", ""))
        if asked and self.ranges:
            first = int(asked[1])
            status, body = 206, body[first : int(asked[2]) + 1][: self.longest_range]
            headers["Content-Range"] = f"bytes {first}-{first + len(body) - 1}/{len(self.content)}"
            if not body:
                status, headers = 416, {"Content-Range": f"bytes */{len(self.content)}"}
        cut = self.cuts.pop(0) if self.cuts and self.cuts[0] < len(body) else None
        handler.reply(status, body, {**headers, **self.headers}, self.framing, cut)


def answer(status, **headers):
    return lambda handler: handler.reply(status, b"a page about it", headers)


def redirect(location, status=302):
    return answer(status, Location=location)


def silence(handler):
    handler.server.stopping.wait()


def in_turn(*routes):
    """Answer each request by the next route, and all later ones by the last."""
    waiting = list(routes)
    return lambda handler: (waiting.pop(0) if len(waiting) > 1 else waiting[0])(handler)


class Seen(NamedTuple):
    target: str
    headers: dict
    client_port: int


class _Handler(http.server.BaseHTTPRequestHandler):
    """Refuses HEAD, as a URL that is signed for GET does."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        target = self.requestline.split(" ")[1]
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Seen(target, headers, self.client_address[1]))
        self.server.routes.get(target, answer(404))(self)

    def reply(self, status, body, headers, framing="length", cut=None):
        self.send_response(status)
        framed = {
            "length": {"Content-Length": len(body)},
            "chunked": {"Transfer-Encoding": "chunked"},
            "close": {"Connection": "close"},
        }
        for name, value in {**framed[framing], **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        body = body[:cut]
        self.server.bytes_sent += len(body)
        if framing == "chunked":
            ending = b"0\r\n\r\n" if cut is None else b""
            body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + ending
        self.wfile.write(body)
        if cut is not None:
            self.close_connection = True

    def log_message(self, *args):
        pass


class ScriptedServer(http.server.ThreadingHTTPServer):
    """`routes` maps each exact request target to a function of the handler, such as a `File`."""

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.routes = {}
        self.requests = []
        self.bytes_sent = 0
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def serve(self, route, target="/file"):
        self.routes[target] = route
        return self.url + target

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Clients hang up on bodies they do not need.
            super().handle_error(request, client_address)

    def __exit__(self, *exception):
        self.stopping.set()
        self.shutdown()
        self.server_close()
