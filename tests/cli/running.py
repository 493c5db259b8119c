"""Running modfs as a process, on pipes or a terminal, and trees for it to work on."""

import contextlib
import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from typing import NamedTuple

from modfs import ModularFileSystem

MODFS = [sys.executable, "-m", "modfs"]
TREE = {"a.txt": b"alpha", "b.bin": bytes(range(256)), "sub/c.txt": b"gamma!", "sub/deep/d": b""}


class Outcome(NamedTuple):
    status: int
    out: bytes
    err: str

    @property
    def lines(self):
        return self.out.decode().splitlines()

    @property
    def records(self):
        return [json.loads(line) for line in self.lines]

    def only_message(self, status=1):
        """Give the one line on standard error of a command that failed and printed nothing else."""
        assert (self.status, self.out, self.err.count("\n")) == (status, b"", 1), self.err
        return self.err.rstrip("\n")


def fill(root, files=TREE):
    with ModularFileSystem() as fs:
        for name, data in files.items():
            fs.write_bytes(f"{root}/{name}", data)


def contents(root):
    with ModularFileSystem() as fs:
        files = [entry.path for entry in fs.scandir(root, recursive=True) if not entry.is_dir]
        return {path[len(str(root)) + 1 :]: fs.read_bytes(path) for path in files}


def process(*arguments, command=MODFS, **settings):
    settings = {"stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL, **settings}
    done = subprocess.run([*command, *map(str, arguments)], stderr=subprocess.PIPE, **settings)
    return Outcome(done.returncode, done.stdout or b"", done.stderr.decode())


@contextlib.contextmanager
def started(command, **settings):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **{**streams, **settings}) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_until(condition, child):
    deadline = time.monotonic() + 60
    while not condition():
        assert child.poll() is None, child.stderr.read()
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class Terminal:
    def __init__(self, child, keyboard):
        self.child = child
        self.shown = b""
        self._keyboard = keyboard

    def type(self, text):
        os.write(self._keyboard, text.encode())

    def wait_for(self, text):
        while text.encode() not in self.shown:
            assert self._read(), f"{text!r} never showed in {self.shown!r}"

    def finish(self):
        while self._read():
            pass
        return self.child.wait()

    def _read(self):
        assert select.select([self._keyboard], [], [], 60)[0], f"stuck after {self.shown!r}"
        try:
            data = os.read(self._keyboard, 65536)
        except OSError:  # Linux's way to say that the other end has closed.
            return False
        self.shown += data
        return bool(data)


@contextlib.contextmanager
def on_terminal(command, columns=100):
    keyboard, screen = pty.openpty()
    fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    try:
        with started(
            command,
            stdin=screen,
            stdout=screen,
            stderr=screen,
            env={**os.environ, "TERM": "xterm-256color"},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        ) as child:
            os.close(screen)
            yield Terminal(child, keyboard)
    finally:
        os.close(keyboard)
