"""A request's body, with the checksums by which the store verifies it."""

from __future__ import annotations

import hashlib
import io
from binascii import b2a_base64
from typing import BinaryIO

from zlib_ng import zlib_ng

from modfs_s3.transport import CHUNK_SIZE, Stream, source_ended_early

CRC32_HEADER = "x-amz-checksum-crc32"
MD5_HEADER = "content-md5"


class Payload:
    """The next `size` bytes of a source. Large ones are read once to hash and once to send."""

    __slots__ = ("_md5", "_signed", "body", "crc32")

    def __init__(self, source: BinaryIO, size: int, crc32: int | None, *, signed: bool) -> None:
        self.body: bytes | Stream
        self.crc32 = crc32
        self._md5: str | None = None
        self._signed = signed
        if size <= CHUNK_SIZE or type(source) is io.BytesIO:
            self.body = _read_exactly(source, size)
            if crc32 is None:
                self.crc32 = zlib_ng.crc32(self.body)
        else:
            self.body = Stream(source, size)

    def checksum_headers(self, *, crc32: bool, md5: bool) -> dict[str, str]:
        if isinstance(self.body, Stream):
            self._hash_stream(self.body, md5=md5 and self._md5 is None)
        elif md5:
            self._md5 = md5_text(self.body)
        headers = {}
        if crc32 and self.crc32 is not None:
            headers[CRC32_HEADER] = crc32_text(self.crc32)
        if md5 and self._md5:
            headers[MD5_HEADER] = self._md5
        return headers

    def _hash_stream(self, stream: Stream, *, md5: bool) -> None:
        hashes = {}
        if md5:
            hashes["md5"] = hashlib.md5(usedforsecurity=False)
        if self._signed and stream.sha256 is None:
            hashes["sha256"] = hashlib.sha256()
        if not hashes and self.crc32 is not None:
            return
        crc32 = 0
        stream.rewind()
        while chunk := stream.read():
            if self.crc32 is None:
                crc32 = zlib_ng.crc32(chunk, crc32)
            for hasher in hashes.values():
                hasher.update(chunk)
        if self.crc32 is None:
            self.crc32 = crc32
        if md5:
            self._md5 = _base64(hashes["md5"].digest())
        if "sha256" in hashes:
            stream.sha256 = hashes["sha256"].hexdigest()


def crc32_text(crc32: int) -> str:
    return _base64(crc32.to_bytes(4))


def md5_text(data: bytes) -> str:
    return _base64(hashlib.md5(data, usedforsecurity=False).digest())


def _base64(digest: bytes) -> str:
    return b2a_base64(digest, newline=False).decode()


def _read_exactly(source: BinaryIO, size: int) -> bytes:
    data = bytes(source.read(size))
    while len(data) < size:
        more = source.read(size - len(data))
        if not more:
            raise source_ended_early()
        data += more
    return data
