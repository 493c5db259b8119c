"""The libcurl wrapper, by itself. The s3 and http plugins test it against their servers."""

import gc
import os
import signal
import socket
import threading

import pytest

from modfs.toolkit.curl import Pool, Request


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
