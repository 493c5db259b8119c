"""Paths as the host spells them, and as `os` does.

A path is the UTF-8 reading of a name's bytes under any locale, so that a file has one key in a
bucket. `os` takes the locale's reading.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

IS_UTF8 = sys.getfilesystemencoding() == "utf-8"


def for_system(text: str) -> str:
    return text if IS_UTF8 else os.fsdecode(text.encode(errors="surrogateescape"))


def from_system(text: str) -> str:
    return text if IS_UTF8 else os.fsencode(text).decode(errors="surrogateescape")


file_of: Callable[[str], str] = "/".__add__ if IS_UTF8 else lambda path: "/" + for_system(path)
"""Give the absolute name of a path. Every call pays for it, so under UTF-8 it only joins."""
