"""Finding and running the server programs that tests talk to."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time

import pytest


def require(program):
    """Give a program's path. If it is missing, skip the test, or fail it in CI."""
    path = shutil.which(program)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{program} is not on PATH")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(command, port, env=None):
    """Run a server for the length of the block, which starts once it accepts connections."""
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(
            [str(word) for word in command],
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            deadline = time.monotonic() + 120
            while not _accepts(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    output = log.read().decode(errors="replace")
                    raise RuntimeError(f"{command[0]} did not start:\n{output}")
                time.sleep(0.05)
            yield server
        finally:
            server.kill()
            server.wait()


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
