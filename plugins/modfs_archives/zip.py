"""Reads a zip archive as unzip does."""

from __future__ import annotations

import bz2
import calendar
import copy
import errno
import functools
import lzma
import stat
import struct
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from modfs.plugin import Attributes, Checksum, Entry, os_error
from modfs.toolkit import checksums
from modfs_archives.tree import Node, Tree, components, directory
from modfs_archives.unpacking import CHUNK, Unpacked, damaged, decoding, lacking, zstd

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_UNIX_SYSTEMS, _DOS_SYSTEMS = (3, 19), (0, 6, 10, 11, 14)
_EXACT_TIME, _OLD_UNIX, _PKWARE_UNIX, _UNICODE_PATH = 0x5455, 0x5855, 0x000D, 0x7075
_LONGEST_LINK = 4096
_LACKING = {1: "shrink", 6: "implode", 96: "JPEG", 97: "WavPack", 98: "PPMd"}


class ZipReader:
    def __init__(self, file: IO[bytes], identity: str) -> None:
        self.tree = Tree()
        self._zip = zipfile.ZipFile(file)
        members = self._zip.infolist()
        # zipfile ignores the count, and one damaged length can hide all later members from it.
        private: Any = zipfile
        count = private._EndRecData(file)[private._ECD_ENTRIES_TOTAL]
        if count != 0xFFFF and (count - len(members)) % 2**16:
            raise damaged(f"its index holds {len(members)} of {count} members")
        for info in members:
            fields = dict(_extra_fields(info.extra))
            name = _name(info, fields)
            names = [part for part in components(name) if part != ".."]
            self.tree.add(names, self._node(info, name, _time(info, fields)))

    def open(self, member: zipfile.ZipInfo) -> Any:
        if member.flag_bits & _ENCRYPTED:
            raise os_error(errno.EACCES, "The member is encrypted")
        method = member.compress_type
        if method == zipfile.ZIP_STORED:
            return self._zip.open(member)
        if method != zipfile.ZIP_DEFLATED and method not in _CODECS:
            raise lacking(_LACKING.get(method, f"method {method}"))
        return Unpacked(functools.partial(self._checked_pieces, member))

    def end_of(self, member: zipfile.ZipInfo) -> int | None:
        """Only the member's own header tells how long that is, and few pass a kibibyte."""
        return member.header_offset + 1024 + member.compress_size

    def expect_any_order(self) -> None:
        """Members are compressed one by one, so their order costs nothing."""

    def _node(self, info: zipfile.ZipInfo, name: str, mtime_ns: int | None) -> Node:
        mode = info.external_attr >> 16 if info.create_system in _UNIX_SYSTEMS else 0
        entry = Entry("", mtime_ns=mtime_ns, attributes=Attributes(mtime_ns, mode & 0o777 or None))
        if name.endswith("/"):
            return directory(entry._replace(is_dir=True))
        if stat.S_ISLNK(mode) and 0 < info.file_size <= _LONGEST_LINK:
            if info.flag_bits & _ENCRYPTED:
                return Node(entry._replace(special=True), info)
            with self.open(info) as file:
                return Node(Entry("", link=file.read().decode(errors="surrogateescape")), info)
        if info.CRC and not info.file_size:
            raise damaged(f"{name} is empty, and has the checksum of some content")
        crc32 = Checksum("crc32", f"{info.CRC:08x}")
        return Node(entry._replace(size=info.file_size, checksums=(crc32,)), info)

    def _checked_pieces(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        left, crc32 = member.file_size, 0
        with decoding():
            for piece in self._pieces(member):
                piece = piece[:left]
                left, crc32 = left - len(piece), checksums.crc32(piece, crc32)
                if not left and crc32 != member.CRC:
                    raise damaged("a member does not match its CRC-32")
                yield piece
                if not left:
                    return

    def _pieces(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        """zipfile unpacks most methods without a bound, so it gives only the stored bytes."""
        stored: Any = copy.copy(member)
        stored.CRC = None
        if member.compress_type != zipfile.ZIP_DEFLATED:
            stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
        with self._zip.open(stored) as file:
            yield from _CODECS.get(member.compress_type, _read)(file)


def _read(file: IO[bytes]) -> Iterator[bytes]:
    return iter(functools.partial(file.read, CHUNK), b"")


def _inflate64(file: IO[bytes]) -> Iterator[bytes]:
    import inflate64

    # It takes no limit, and a byte can stand for some 20,000.
    return map(inflate64.Inflater().inflate, iter(functools.partial(file.read, 1024), b""))


def _unlzma(file: IO[bytes]) -> Iterator[bytes]:
    _, length = struct.unpack("<HH", file.read(4))
    decoder = lzma.LZMADecompressor(lzma.FORMAT_ALONE)
    decoder.decompress(file.read(length) + b"\xff" * 8)  # As a .lzma file of unknown size starts.
    while not decoder.eof:
        data = file.read(CHUNK) if decoder.needs_input else b""
        if decoder.needs_input and not data:
            return
        yield decoder.decompress(data, CHUNK)


_CODECS: dict[int, Callable[[Any], Iterator[bytes]]] = {
    9: _inflate64,
    zipfile.ZIP_BZIP2: lambda file: _read(bz2.BZ2File(file)),
    zipfile.ZIP_LZMA: _unlzma,
    93: lambda file: _read(zstd().ZstdFile(file)),
    95: lambda file: _read(lzma.LZMAFile(file)),  # noqa: SIM115
}


def _extra_fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        yield kind, extra[4 : 4 + length]
        extra = extra[4 + length :]


def _name(info: zipfile.ZipInfo, fields: dict[int, bytes]) -> str:
    """Many tools write UTF-8 without saying so. Only DOS and Windows have another code page."""
    name, is_dos = info.orig_filename, info.create_system in _DOS_SYSTEMS
    if not info.flag_bits & _UTF8_NAME:
        stored, given = name.encode("cp437"), fields.get(_UNICODE_PATH, b"")
        if given[5:] and given[:5] == struct.pack("<BI", 1, zlib.crc32(stored)):
            stored = given[5:]
        if not is_dos or stored.decode(errors="ignore").encode() == stored:
            name = stored.decode(errors="surrogateescape")
    name = name.partition("\0")[0]
    return name.replace("\\", "/") if is_dos and "/" not in name else name


def _time(info: zipfile.ZipInfo, fields: dict[int, bytes]) -> int | None:
    """Prefer a field in UTC. The time that every member has is local, with no zone."""
    exact = fields.get(_EXACT_TIME, b"\0")
    old = fields.get(_OLD_UNIX) or fields.get(_PKWARE_UNIX, b"")
    stamp = exact[1:5] if exact and exact[0] & 1 else old[4:8]
    # The top bit means either before 1970 or after 2038.
    if len(stamp) == 4 and (stamp[3] < 0x80 or info.date_time[0] >= 2038):
        return int.from_bytes(stamp, "little") * 10**9
    try:
        calendar.timegm(info.date_time)  # Raises on the zero month that some writers leave.
        return int(time.mktime((*info.date_time, 0, 0, -1))) * 10**9
    except ValueError:
        return None
