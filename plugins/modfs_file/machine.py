"""Telling this machine's files from another's."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys

_TOP_LAYER = rb"(?m)^\S+ \S+ \S+ \S+ / .*upperdir=([^,\n]+)"


@functools.cache
def identity() -> str:
    """Give a name that outlasts a restart and a new host name, and shows none of its sources."""
    import hashlib

    traits = _on_macos() if sys.platform == "darwin" else _on_linux()
    return hashlib.sha256(b"modfs" + (traits or os.fsencode(os.uname().nodename))).hexdigest()[:16]


def _on_linux() -> bytes:
    # Machines and containers from one image share its id. Were they taken for one, a worker would
    # write to its own disk. A container has its own top layer, and a machine its network card.
    layer = re.search(_TOP_LAYER, _read("/proc/self/mountinfo"))
    return _read("/etc/machine-id") + (layer[1] if layer else b"") + _hardware_address()


def _hardware_address() -> bytes:
    with contextlib.suppress(OSError):
        for name in sorted(os.listdir("/sys/class/net")):
            card = f"/sys/class/net/{name}"
            if os.path.exists(f"{card}/device") and _read(f"{card}/addr_assign_type") == b"0\n":
                return _read(f"{card}/address")
    return b""


def _on_macos() -> bytes:
    import ctypes

    uuid, patience = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(5, 0)
    return b"" if ctypes.CDLL(None).gethostuuid(uuid, patience) else uuid.raw


def _read(file: str) -> bytes:
    with contextlib.suppress(OSError), open(file, "rb") as opened:
        return opened.read()
    return b""
