"""A request's body, with the checksums by which the store verifies it."""

from __future__ import annotations

import hashlib
import io
from binascii import b2a_base64
from collections.abc import Collection
from typing import BinaryIO

from modfs.toolkit import checksums
from modfs_s3.transport import CHUNK_SIZE, Stream

CRC32_HEADER = "x-amz-checksum-crc32"
MD5_HEADER = "content-md5"
HEADERS = {"crc32": CRC32_HEADER, "md5": MD5_HEADER, "sha256": "x-amz-checksum-sha256"}


class Payload:
    """The next `size` bytes of a source. Large ones are read once to hash and once to send."""

    __slots__ = ("_signed", "body", "digests")

    def __init__(self, source: BinaryIO, size: int, crc32: int | None, *, signed: bool) -> None:
        self.body: bytes | Stream
        self.digests = {} if crc32 is None else {"crc32": f"{crc32:08x}"}
        """Those computed so far, in hexadecimal."""
        self._signed = signed
        if type(source) is io.BytesIO:
            source.getvalue()  # It sheds its spare room, and then reading it whole copies nothing.
        if size <= CHUNK_SIZE or type(source) is io.BytesIO:
            self.body = bytes(source.read(size))
            if len(self.body) < size:
                self.body += b"".join(iter(Stream(source, size - len(self.body)).read, b""))
        else:
            self.body = Stream(source, size)

    @property
    def crc32(self) -> int:
        return int(self.digests["crc32"], 16)

    def compute(self, algorithms: Collection[str]) -> None:
        """Add these, the CRC32 and the signature's hash to `digests`, in one pass."""
        body = self.body
        wanted = {"crc32", *algorithms}
        if self._signed and isinstance(body, Stream):
            wanted.add("sha256")
        hashes = {name: checksums.new_hash(name) for name in wanted if name not in self.digests}
        if not hashes:
            return
        if isinstance(body, Stream):
            body.rewind()
        for chunk in iter(body.read, b"") if isinstance(body, Stream) else [body]:
            for running in hashes.values():
                running.update(chunk)
        self.digests.update((name, running.hexdigest()) for name, running in hashes.items())
        if self._signed and isinstance(body, Stream):
            body.sha256 = self.digests["sha256"]

    def checksum_headers(self, algorithms: Collection[str]) -> dict[str, str]:
        self.compute(algorithms)
        return {HEADERS[name]: base64_of(self.digests[name]) for name in algorithms}


def crc32_text(crc32: int) -> str:
    return base64_of(f"{crc32:08x}")


def md5_text(data: bytes) -> str:
    return base64_of(hashlib.md5(data, usedforsecurity=False).hexdigest())


def base64_of(hexadecimal: str) -> str:
    return b2a_base64(bytes.fromhex(hexadecimal), newline=False).decode()
