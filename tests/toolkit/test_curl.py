"""The libcurl wrapper, by itself. The s3 and http plugins test it against their servers."""

import contextlib
import errno
import gc
import os
import signal
import socket
import threading

import pytest

from modfs.host import threads
from modfs.toolkit.curl import Drain, Pool, Request


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        yield listener


def url_of(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}/"


@pytest.mark.parametrize("way", ["send", "upload", "send_many", "stream"])
def test_ctrl_c_ends_a_request_to_a_silent_server(listener, way):
    left, gave_up = threading.Event(), []

    def interrupt():
        with listener.accept()[0] as connection:
            connection.recv(1)
            left.wait(0.2)
            os.kill(os.getpid(), signal.SIGINT)
            gave_up.append(not left.wait(10))

    get, put = (
        Request("GET", url_of(listener), {}),
        Request("PUT", url_of(listener), {}, bytes(2**25)),
    )
    calls = {
        "send": lambda: Pool().send(get, 60),
        "upload": lambda: Pool().send(put, 60),
        "send_many": lambda: Pool().send_many([get], 60),
        "stream": lambda: Pool().stream(get, 60),
    }
    server = threading.Thread(target=interrupt)
    server.start()
    with pytest.raises(KeyboardInterrupt):
        calls[way]()
    left.set()
    server.join()
    assert gave_up == [False]


def test_a_stream_that_is_dropped_unclosed_lets_go_of_its_socket(listener):
    connections, pool = [], Pool()

    def answer_half():
        connections.append(listener.accept()[0])
        connections[0].recv(2**16)
        connections[0].sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\nX-Mine: 1\r\n\r\nab")

    threading.Thread(target=answer_half).start()
    stream = pool.stream(Request("GET", url_of(listener), {}), 20)
    assert (stream.status, stream.headers["x-mine"], stream.read(2)) == (200, "1", b"ab")
    del stream
    gc.collect()
    with connections[0] as connection:
        connection.settimeout(10)
        assert connection.recv(1) == b""


@pytest.mark.parametrize("way", ["send", "send_many", "stream"])
def test_a_cancelled_worker_leaves_a_silent_server_and_closes_its_socket(listener, way):
    get, pool = Request("GET", url_of(listener), {}), Pool()
    task = threads.submit(getattr(pool, way), [get] if way == "send_many" else get, 60)
    with listener.accept()[0] as connection:
        connection.settimeout(20)
        assert connection.recv(2**16)
        task.cancel()
        assert connection.recv(1) == b""
    with pytest.raises(OSError, match="cancel") as caught:
        task.outcome()
    assert caught.value.errno == errno.ECANCELED


def drained(listener, status, body, limit, sink):
    def answer():
        with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
            connection.recv(2**16)
            connection.sendall(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n" % (status, len(body)))
            connection.sendall(body)

    threading.Thread(target=answer).start()
    buffer, drain = memoryview(bytearray(1000)), Drain(sink, 7, limit)
    return Pool().send(Request("GET", url_of(listener), {}, into=buffer, drain=drain), 20)


@pytest.mark.parametrize("size", [1, 999, 1000, 1001, 50_000, 50_001])
def test_a_drain_gets_each_byte_once_with_its_offset(listener, size):
    body, pieces = os.urandom(size), []
    reply = drained(listener, 206, body, size, lambda at, data: pieces.append((at, bytes(data))))
    assert reply.received == size
    assert pieces == [(7 + at, body[at : at + 1000]) for at in range(0, size, 1000)]


def test_a_drain_gets_nothing_past_its_limit(listener):
    ends = [0]
    reply = drained(listener, 200, bytes(10**5), 40_500, lambda at, it: ends.append(at + len(it)))
    assert reply.received > 40_500
    assert max(ends) <= 7 + 40_500


def test_a_drain_does_not_get_the_text_of_an_error(listener):
    reply = drained(listener, 503, b"busy" * 1000, 5000, lambda *_: pytest.fail("drained"))
    assert (reply.body, reply.received) == (b"busy" * 1000, 0)


@pytest.mark.parametrize("size", [10, 5000])
@pytest.mark.parametrize("error", [BlockingIOError, KeyboardInterrupt])
def test_what_a_drain_raises_reaches_the_caller(listener, error, size):
    def sink(offset, data):
        raise error

    with pytest.raises(error):
        drained(listener, 200, bytes(size), size, sink)
