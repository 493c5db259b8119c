"""The messages of SFTP version 3 (draft-ietf-secsh-filexfer-02) and OpenSSH's PROTOCOL file."""

from __future__ import annotations

import errno
from enum import IntEnum
from stat import S_IFREG, S_ISDIR, S_ISLNK, S_ISREG
from typing import NamedTuple

from modfs.plugin import UNKNOWN_SIZE, UnsupportedOperationError, os_error

POSIX_RENAME = b"posix-rename@openssh.com"
HARDLINK = b"hardlink@openssh.com"
FSYNC = b"fsync@openssh.com"
STATVFS = b"statvfs@openssh.com"
LIMITS = b"limits@openssh.com"
COPY_DATA = b"copy-data"

READ, WRITE, APPEND, CREATE, EXCLUSIVE = 0x01, 0x02, 0x04, 0x08, 0x20

NO_HANDLE = bytes(4)
"""Stands in for a closed handle, whose number the server soon gives to another file."""

_LONGEST_PATH = 4095


class Message(IntEnum):
    INIT = 1
    VERSION = 2
    OPEN = 3
    CLOSE = 4
    READ = 5
    WRITE = 6
    LSTAT = 7
    FSTAT = 8
    SETSTAT = 9
    FSETSTAT = 10
    OPENDIR = 11
    READDIR = 12
    REMOVE = 13
    MKDIR = 14
    RMDIR = 15
    REALPATH = 16
    STAT = 17
    RENAME = 18
    READLINK = 19
    SYMLINK = 20
    STATUS = 101
    EXTENDED = 200


def uint32(number: int) -> bytes:
    return number.to_bytes(4)


def uint64(number: int) -> bytes:
    return number.to_bytes(8)


def string(data: bytes | memoryview) -> bytes:
    return uint32(len(data)) + data


def name(text: str) -> bytes:
    """Encode a path. OpenSSH would end the whole session over a NUL or an overlong one."""
    data = text.encode(errors="surrogateescape")
    if b"\0" in data:
        raise os_error(errno.EINVAL, "A name cannot hold a NUL character")
    if len(data) > _LONGEST_PATH:
        raise os_error(errno.ENAMETOOLONG)
    return string(data)


def changes(
    *,
    size: int | None = None,
    owner: tuple[int, int] | None = None,
    mode: int | None = None,
    mtime: int | None = None,
) -> bytes:
    """Encode the attributes to set."""
    flags, fields = 0, []
    if owner is not None:
        flags, fields = 0x2, [*owner]
    if mode is not None:
        flags, fields = flags | 0x4, [*fields, mode]
    if mtime is not None:
        flags, fields = flags | 0x8, [*fields, mtime, mtime]
    head = uint32(flags) if size is None else uint32(flags | 0x1) + uint64(size)
    return head + b"".join(map(uint32, fields))


class Status(NamedTuple):
    """What `stat` tells. Times are whole seconds, and there is no inode."""

    size: int
    owner: tuple[int, int] | None
    mode: int
    mtime: int | None

    @property
    def is_dir(self) -> bool:
        return S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return S_ISLNK(self.mode)

    @property
    def is_file(self) -> bool:
        return S_ISREG(self.mode)


class Reply:
    """A reply's fields, taken in order."""

    def __init__(self, data: bytes, position: int) -> None:
        self._data = data
        self._position = position

    def __bool__(self) -> bool:
        return self._position < len(self._data)

    def uint32(self) -> int:
        return int.from_bytes(self._take(4))

    def uint64(self) -> int:
        return int.from_bytes(self._take(8))

    def string(self) -> bytes:
        return self._take(self.uint32())

    def text(self) -> str:
        return self.string().decode(errors="surrogateescape")

    def only_name(self) -> str:
        self.uint32()
        return self.text()

    def status(self) -> Status:
        flags = self.uint32()
        size = self.uint64() if flags & 0x1 else UNKNOWN_SIZE
        owner = (self.uint32(), self.uint32()) if flags & 0x2 else None
        mode = self.uint32() if flags & 0x4 else 0o644
        mtime = self.uint64() & 0xFFFF_FFFF if flags & 0x8 else None  # The access time comes first.
        for _ in range(2 * self.uint32() if flags & 0x8000_0000 else 0):
            self.string()
        return Status(size, owner, mode if mode >> 12 else mode | S_IFREG, mtime)

    def _take(self, length: int) -> bytes:
        start, self._position = self._position, self._position + length
        if self._position > len(self._data):
            raise os_error(errno.EPROTO, "The server sent a malformed reply")
        return self._data[start : self._position]


class RefusedError(OSError):
    """The server's catch-all failure: a full disk, a name that exists, and much else."""


def failure(code: int, reply: Reply) -> Exception:
    """Give the exception for a status other than success."""
    if code == 1:
        return EOFError()
    if code == 2:
        return os_error(errno.ENOENT)
    if code == 3:
        return os_error(errno.EACCES)
    if code == 5:
        return os_error(errno.EINVAL)
    if code == 8:
        return UnsupportedOperationError("The server does not support this operation")
    text = reply.text()[:200] if reply else ""
    reason = "without a reason" if text in ("", "Failure") else f"with {text!r}"
    return RefusedError(errno.EIO, f"The server refused {reason}")
