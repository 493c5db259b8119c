"""What several of the library's tests need."""

import contextlib
import multiprocessing
import random
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import modfs

KIB = 2**10
MIB = 2**20
PART = 8 * MIB


class CrashError(Exception):
    """Stands for whatever goes wrong in a user's own code."""


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def assert_same(actual, expected):
    """Compare large contents without asking pytest for their difference."""
    assert len(actual) == len(expected)
    same = actual == expected
    assert same


@contextlib.contextmanager
def crashing(opened):
    """Enter `opened`, and leave it through an exception."""
    with pytest.raises(CrashError), opened as file:  # noqa: PT012
        yield file
        raise CrashError


def in_threads(count, work):
    """Give `work(0)`, `work(1)` and so on, all started at one moment."""
    start = threading.Barrier(count)

    def run(number):
        start.wait(60)
        return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


@contextlib.contextmanager
def forked(work):
    """Run `work(send)` in a forked child. Give a function that receives what it sends.

    The child is killed when the block ends.
    """
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=work, args=(theirs.send,))
    child.start()
    theirs.close()

    def receive():
        assert ours.poll(60), "the child hangs"
        return ours.recv()

    try:
        yield receive
    finally:
        child.kill()
        child.join()
        ours.close()


class Wire(socketserver.ThreadingTCPServer):
    """A relay in front of an S3 server, which counts the traffic of its own `fs`."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self._upstream = ("127.0.0.1", int(server.endpoint.rpartition(":")[2]))
        endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self.fs = modfs.ModularFileSystem({"s3": {**server.options, "endpoint_url": endpoint}})
        self.reset()

    def reset(self):
        self._up, self._down = [], []

    @property
    def sent(self):
        return sum(size for size, _ in self._up)

    @property
    def received(self):
        return sum(size for size, _ in self._down)

    @property
    def requests(self):
        """The method of each request so far."""
        words = (start.partition(b" /")[0] for _, start in self._up)
        methods = (b"GET", b"HEAD", b"PUT", b"POST", b"DELETE")
        return [word.decode() for word in words if word in methods]

    def finish_request(self, client, _address):
        with socket.create_connection(self._upstream) as upstream:
            replies = threading.Thread(target=self._pass, args=(upstream, client, "_down"))
            replies.daemon = True
            replies.start()
            self._pass(client, upstream, "_up")
            replies.join()

    def _pass(self, source, target, log):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(MIB):
                getattr(self, log).append((len(data), data[:8]))
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def watching(server):
    with Wire(server) as wire, wire.fs:
        threading.Thread(target=wire.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield wire
        finally:
            wire.shutdown()
