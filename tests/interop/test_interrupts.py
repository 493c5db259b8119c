"""Ctrl-C ends a program whose store has gone silent, whatever call it is in."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, signal, sys, threading, modfs
from modfs import aio
from modfs.host import threads
from tests.host.backends import DictBackend

signal.signal(signal.SIGINT, signal.default_int_handler)
threads.GRACE_SECONDS = 0.1

class Silent(DictBackend):
    def hang(self):
        print("waiting", flush=True)
        threading.Event().wait()

    def write(self, path, source, options):
        self.hang()

    def close(self):
        self.hang()

async def write():
    async with aio.open("demo://v/a", "w") as file:
        await file.write("new")

async def write_aside():
    task = asyncio.create_task(write())
    await asyncio.Event().wait()

modfs.register("demo", Silent)
"""


@pytest.mark.parametrize(
    "call",
    [
        "with modfs.filesystem.default_filesystem() as fs: fs.write_text('demo://v/a', 'new')",
        "with modfs.transaction() as tx: tx.write_text('demo://v/a', 'new')",
        "asyncio.run(aio.write_text('demo://v/a', 'new'))",
        "asyncio.run(write())",
        "asyncio.run(write_aside())",
    ],
)
def test_ctrl_c_ends_the_program(call, pytestconfig):
    command = [sys.executable, "-c", PROGRAM + call]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as program:
        try:
            assert program.stdout.readline() == b"waiting\n"
            program.send_signal(signal.SIGINT)
            assert program.wait(15) == -signal.SIGINT
        finally:
            program.kill()
