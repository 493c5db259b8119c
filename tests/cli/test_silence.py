"""The notice that a store keeps a command waiting."""

import contextlib
import http.server
import sys
import threading
import time

import pytest

from modfs.cli import silence
from modfs.cli.app import run

PIECES = 50


class Slow(http.server.BaseHTTPRequestHandler):
    """Takes a second over a file: before its reply, or evenly along it."""

    def do_GET(self):
        time.sleep(1 if self.path == "/silent" else 0)
        self.send_response(200)
        self.send_header("Content-Length", str(PIECES * 1024))
        self.end_headers()
        with contextlib.suppress(OSError):
            for _ in range(PIECES if self.command == "GET" else 0):
                self.wfile.write(bytes(1024))
                time.sleep(1 / PIECES if self.path == "/moving" else 0)

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *args):
        pass


@pytest.fixture
def said(monkeypatch, capfd):
    monkeypatch.setattr(silence, "SILENCE_SECONDS", 0.5)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def said(path):
            assert run(["cat", f"http://Hunter2@127.0.0.1:{server.server_port}{path}"]) == 0
            return capfd.readouterr().err

        yield said
        server.shutdown()


def test_a_command_says_which_store_is_silent(said):
    assert said("/silent").startswith("modfs: http://***@127.0.0.1:")


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux about the connections")
def test_one_long_request_that_moves_is_no_silence(said):
    assert said("/moving") == ""
