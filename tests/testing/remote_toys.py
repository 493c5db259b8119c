"""Sound plugins as a newcomer writes them, over `http.client` and over a folder."""

import contextlib
import errno
import http.client
import http.server
import json
import os
import shutil
import stat
import threading
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode

from modfs.plugin import Backend, Entry, os_error
from modfs.toolkit.failures import connection_error, status_error
from modfs.toolkit.pages import page_of


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def serve(self):
        files, (path, _, query) = self.server.files, self.path.partition("?")
        key, length = unquote(path[1:]), int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        status, reply = 200, b""
        if query:
            asked = dict(parse_qsl(query, keep_blank_values=True))
            keys = sorted(it for it in list(files) if it >= asked["start"])[:3]
            reply = "".join(json.dumps([it, len(files[it])]) + "\n" for it in keys).encode()
        elif self.command == "PUT":
            files[key] = body
        elif key not in files:
            status = 404
        elif self.command == "DELETE":
            del files[key]
        else:
            reply = files[key]
        head = f"HTTP/1.1 {status} Reply\r\nContent-Length: {len(reply)}\r\n\r\n".encode()
        self.wfile.write(head if self.command == "HEAD" else head + reply)

    do_DELETE = do_GET = do_HEAD = do_PUT = serve  # noqa: N815


@contextlib.contextmanager
def key_server():
    """Serve keys over HTTP, three to a listing, and give the address."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files = {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


class Remote(Backend):
    api = (1, 1)
    features = frozenset({"atomic_write"})

    def __init__(self, authority):
        self.connection = http.client.HTTPConnection(authority, timeout=10)

    def stat(self, path):
        return Entry(path, int(self._ask("HEAD", quote(path))[0]["content-length"]))

    def read(self, path, offset, length):
        return self._ask("GET", quote(path))[1][offset:][:length]

    def list_page(self, prefix, recursive, cursor, limit):
        return page_of(self._scan, prefix, recursive, cursor, limit)

    def write(self, path, source, options):
        self._ask("PUT", quote(path), source.read())

    def delete(self, path):
        self._ask("DELETE", quote(path))

    def close(self):
        self.connection.close()

    def _scan(self, start):
        while batch := self._batch(start):
            yield from batch
            start = batch[-1].path + "\0"

    def _batch(self, start):
        lines = self._ask("GET", "?" + urlencode({"start": start}))[1].splitlines()
        return [Entry(*json.loads(line)) for line in lines]

    def _ask(self, method, target, body=None):
        try:
            self.connection.request(method, "/" + target, body)
            reply = self.connection.getresponse()
            data = self._body(reply)
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            raise self._lost(error) from error
        self._check(method, reply.status)
        return reply.headers, data

    def _body(self, reply):
        return reply.read()

    def _lost(self, error):
        return connection_error("the server", error)

    def _check(self, method, status):
        if status != 200:
            raise status_error(status)


class Folder(Backend):
    """Joins paths to a folder, and leaves it to modfs to keep them inside."""

    api = (1, 1)
    features = frozenset({"real_directories"})

    def __init__(self, authority, folder: Path):
        self.folder = str(folder)

    def stat(self, path):
        status = os.stat(self._file(path))
        return Entry(path, status.st_size, status.st_mtime_ns, stat.S_ISDIR(status.st_mode))

    def read(self, path, offset, length):
        with open(self._file(path), "rb") as file:
            file.seek(offset)
            return file.read(length)

    def list_dir(self, prefix):
        return [self.stat(prefix + name) for name in os.listdir(self._file(prefix))]

    def write(self, path, source, options):
        with open(self._file(path), "wb") as file:
            shutil.copyfileobj(source, file)

    def delete(self, path):
        if os.path.isdir(self._file(path)):
            raise os_error(errno.EISDIR)
        os.remove(self._file(path))

    def mkdir(self, path):
        os.mkdir(self._file(path))

    def rmdir(self, path):
        os.rmdir(self._file(path))

    def _file(self, path):
        return os.path.join(self.folder, path)
