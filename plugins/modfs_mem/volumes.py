"""The trees behind `mem://`, one for each authority, shared by the whole process."""

from __future__ import annotations

import errno
import itertools
import os
import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from modfs.plugin import Attributes, Entry, os_error


class Content(NamedTuple):
    """The first `size` bytes of a buffer that only grows, so that versions can share it."""

    buffer: bytes | bytearray = b""
    size: int = 0

    def read(self, offset: int, length: int) -> bytes:
        return bytes(self.buffer[offset : min(offset + length, self.size)])

    def extended(self, data: bytes) -> Content:
        """Give this content followed by `data`. The caller holds the lock."""
        if not self.size:
            return Content(data, len(data))
        buffer = self.buffer
        if not isinstance(buffer, bytearray) or len(buffer) != self.size:
            buffer = bytearray(memoryview(buffer)[: self.size])
        buffer += data
        return Content(buffer, len(buffer))


class File(NamedTuple):
    content: Content
    version: str
    attributes: Attributes

    def describe(self, path: str) -> Entry:
        mtime_ns = self.attributes.mtime_ns
        return Entry(path, self.content.size, mtime_ns, False, self.version, self.attributes)


@dataclass(slots=True)
class Directory:
    children: dict[str, File | Directory] = field(default_factory=dict)
    attributes: Attributes = field(default_factory=lambda: Attributes(time.time_ns()))

    def describe(self, path: str) -> Entry:
        return Entry(path, 0, self.attributes.mtime_ns, True, None, self.attributes)

    def find(self, names: list[str]) -> File | Directory:
        node: File | Directory = self
        for name in names:
            if not isinstance(node, Directory):
                raise os_error(errno.ENOTDIR)
            if name not in node.children:
                raise os_error(errno.ENOENT)
            node = node.children[name]
        return node

    def find_directory(self, names: list[str]) -> Directory:
        node = self.find(names)
        if not isinstance(node, Directory):
            raise os_error(errno.ENOTDIR)
        return node

    def find_file(self, names: list[str]) -> File:
        node = self.find(names)
        if isinstance(node, Directory):
            raise os_error(errno.EISDIR)
        return node


class Memory:
    """Every volume, under one lock, which is never held while the user's code runs."""

    def __init__(self) -> None:
        self._roots: dict[str, Directory] = {}
        self._serials = itertools.count(1)
        self._start_process()
        # Forking under the lock gives the child a tree that no thread was half-way through.
        os.register_at_fork(
            before=lambda: self.lock.acquire(),
            after_in_parent=lambda: self.lock.release(),
            after_in_child=self._start_process,
        )

    def _start_process(self) -> None:
        self.lock = threading.RLock()
        self.identity = os.urandom(8).hex()

    def root(self, authority: str) -> Directory:
        with self.lock:
            return self._roots.setdefault(authority, Directory())

    def new_version(self) -> str:
        return f"{self.identity}-{next(self._serials)}"


MEMORY = Memory()
