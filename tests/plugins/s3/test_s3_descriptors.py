"""Connections fit the process's descriptors, however few are allowed or many are in use."""

import os
import subprocess
import sys

import pytest

PRELUDE = """
import os, resource, sys
from concurrent.futures import ThreadPoolExecutor
from modfs.plugin import WriteOptions
from modfs_s3 import S3Backend

def allow(count):
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))
"""


def run(code, server, *arguments):
    command = [sys.executable, "-c", PRELUDE + code, *arguments]
    done = subprocess.run(
        command, env=os.environ | server.env, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "reads",
    ["backend.read_files(['a'] * 9)", "ThreadPoolExecutor(2).map(backend.read_file, 'a' * 4)"],
    ids=["batches", "alone"],
)
def test_idle_connections_to_many_buckets_leave_descriptors_free(minio, bucket, reads):
    minio.put(bucket, "a", b"content")
    code = f"""
allow(64)
for backend in [S3Backend(sys.argv[1]) for _ in range(40)]:
    assert {{data for _, data in {reads}}} == {{b"content"}}
"""
    run(code, minio, bucket)


def test_a_batch_above_descriptor_1023_neither_spins_nor_waits_for_ever(proxy, bucket):
    code = """
import time
allow(2048)
held = [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]
backend = S3Backend(sys.argv[1], timeout=1)
sleep, naps = time.sleep, []
time.sleep = lambda seconds: naps.append(sleep(seconds))
started = time.monotonic()
entries = backend.write_files([(name, b"x", WriteOptions(size=1)) for name in "abc"])
assert [entry and entry.path for entry in entries] == [None, "b", "c"]
print(len(naps) / (time.monotonic() - started))
"""
    proxy.inject("stall", lambda request: request.key == "a")
    assert float(run(code, proxy, bucket)) < 150


def test_running_out_of_descriptors_is_not_blamed_on_the_network(minio, bucket):
    minio.put(bucket, "a", b"content")
    code = """
import contextlib, errno
allow(64)
backend = S3Backend(sys.argv[1])
backend.read_file("a")
backend.close()
held = []
with contextlib.suppress(OSError):
    while True:
        held.append(os.open(os.devnull, os.O_RDONLY))
assert backend.read_files(["a", "a"]) == [None, None]
codes = set()
while True:
    try:
        assert backend.read_file("a")[1] == b"content"
        break
    except OSError as error:
        codes.add(error.errno)
        os.close(held.pop())
assert codes == {errno.EMFILE}, codes
"""
    run(code, minio, bucket)
