"""rclone as an SFTP or WebDAV server and as a mount, which behave as those over a bucket do."""

import contextlib
import os
import subprocess
import time
from typing import NamedTuple

import pytest

from tests.support.programs import free_port, require, serving
from tests.support.ssh_server import make_key, public_half

_ENVIRONMENT = {"RCLONE_CONFIG": os.devnull}


class RcloneSftp(NamedTuple):
    uri: str
    """Of the served folder, with no slash at its end."""
    options: dict
    """For the `sftp` scheme."""


def _cache_options(work, write_cache):
    """With the cache, a file reaches the served folder shortly after it is closed."""
    cache = ["--vfs-cache-mode", "writes", "--vfs-write-back", "100ms"] if write_cache else []
    return ["--cache-dir", work / "cache", *cache]


@contextlib.contextmanager
def rclone_sftp(served, work, *, write_cache=False):
    """Serve the folder `served`. Keys and caches go into the folder `work`."""
    port, host, user = free_port(), make_key(work / "host"), make_key(work / "user")
    (work / "known_hosts").write_text(f"[127.0.0.1]:{port} {public_half(host)}\n")
    command = [require("rclone"), "serve", "sftp", served, "--addr", f"127.0.0.1:{port}"]
    command += ["--key", host, "--authorized-keys", f"{user}.pub"]
    options = {"key_file": user, "known_hosts": work / "known_hosts", "ssh_config": os.devnull}
    with serving([*command, *_cache_options(work, write_cache)], port, _ENVIRONMENT):
        yield RcloneSftp(f"sftp://me@127.0.0.1:{port}", {k: str(v) for k, v in options.items()})


@contextlib.contextmanager
def rclone_webdav(served, *options):
    """Serve the folder `served`, and give the address."""
    address = f"127.0.0.1:{(port := free_port())}"
    command = [require("rclone"), "serve", "webdav", served, "--addr", address, *options]
    with serving(command, port, _ENVIRONMENT):
        yield address


@contextlib.contextmanager
def rclone_mount(remote, work, *options, write_cache=False, env=None):
    """Mount a folder, or a remote that `env` configures, and give the path, inside `work`."""
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("this machine does not allow FUSE")
    point, unmount = work / "mount", require("fusermount3")
    point.mkdir()
    command = [require("rclone"), "mount", remote, point, *_cache_options(work, write_cache)]
    with open(work / "log", "wb") as log:
        environment = {**os.environ, **_ENVIRONMENT, **(env or {})}
        server = subprocess.Popen([*command, *options], env=environment, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while not os.path.ismount(point):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"rclone did not mount:\n{(work / 'log').read_text()}")
            time.sleep(0.05)
        yield point
    finally:
        subprocess.run([unmount, "-uz", point], check=False, capture_output=True)
        server.kill()
        server.wait()
