"""Reads a tar archive as GNU tar does."""

from __future__ import annotations

import bz2
import errno
import functools
import lzma
import re
import tarfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import IO, Any

from modfs.plugin import Attributes, Entry, os_error
from modfs_archives.tree import Node, Tree, components, directory
from modfs_archives.unpacking import CHUNK, Unpacked, damaged, decoding, lacking, zstd

KEPT_WHILE_INDEXING = 512 * 2**20
"""An archive that unpacks to no more is unpacked once. A listing alone should not fill a disk."""

_BLOCK = tarfile.BLOCKSIZE
_DUMPED_DIRECTORY, _VOLUME_LABEL, _CONTINUATION = b"D", b"V", b"M"


def _gunzip(file: IO[bytes]) -> Any:
    from zlib_ng import gzip_ng

    return gzip_ng.open(file)  # type: ignore[no-untyped-call]


_CODECS: dict[bytes, Callable[[IO[bytes]], Any] | str] = {
    rb"\x1f\x8b": _gunzip,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.BZ2File,
    rb"\xfd7zXZ\0|\x5d\0\0": lzma.LZMAFile,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda file: zstd().ZstdFile(file),
    rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18": "lz4",
    rb"LZIP[\0\1]": "lzip",
    rb"\x89LZO\0": "lzop",
    rb"\x1f\x9d": "LZW (.Z)",
    rb"\xff\x06\0\0sNaPpY": "Snappy",
}


class TarReader:
    def __init__(self, file: IO[bytes], identity: str) -> None:
        self.tree = Tree()
        self._identity = identity
        self._bytes = _unpacked(file)
        self._tar = tarfile.TarFile(
            fileobj=self._bytes, tarinfo=_Header, encoding="utf-8", errors="surrogateescape"
        )
        for member in self._tar:
            self._add(member)
        self._check_end()

    def open(self, member: tarfile.TarInfo) -> IO[bytes]:
        file = self._tar.extractfile(member)
        assert file is not None
        return file

    def end_of(self, member: tarfile.TarInfo) -> int | None:
        return None if isinstance(self._bytes, Unpacked) else member.offset_data + member.size

    def expect_any_order(self) -> None:
        if isinstance(self._bytes, Unpacked):
            self._bytes.expect_any_order()

    def _add(self, member: tarfile.TarInfo) -> None:
        if member.type == _CONTINUATION:
            raise os_error(errno.ENOTSUP, "This is a later volume of an archive in several")
        if member.islnk():
            self._add_hard_link(member)
        elif member.type != _VOLUME_LABEL:
            self.tree.add(components(member.name), _node(member))

    def _add_hard_link(self, member: tarfile.TarInfo) -> None:
        """It is to what has that name so far, which may be its own: tar met the file twice."""
        names = components(member.name)
        node = self.tree.resolve(components(member.linkname), follow_last=False)[1]
        if node is None or node.member is None:
            self.tree.refuse(names, f"is a hard link to {member.linkname}, which is absent")
        elif self.tree.resolve(names, follow_last=False)[1] is not node:
            node.entry = node.entry._replace(inode=f"{self._identity}:{node.member.offset}")
            self.tree.add(names, node)

    def _check_end(self) -> None:
        """Read to the very end, where a compressor's checksum is.

        A zeroed header looks like the end mark. Then a member's bytes follow, and the true mark.
        """
        self._bytes.seek(self._tar.offset + _BLOCK)
        goes_on = any(self._bytes.read(_BLOCK))
        has_rest, last = False, b""
        while data := self._bytes.read(CHUNK):
            has_rest |= data.count(0) < len(data)
            last = (last + data)[-2 * _BLOCK :]
        if goes_on or (has_rest and not any(last)):
            raise damaged(f"it goes on after an end mark at byte {self._tar.offset}")


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        """tarfile takes a damaged or missing header for the archive's end, and lists too little."""
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise damaged(f"{error} at byte {archive.offset}") from None

    def _proc_member(self, archive: Any) -> Any:
        """Where POSIX has the start of a long name, GNU has times, which tarfile takes for one."""
        archive.fileobj.seek(self.offset)
        header = archive.fileobj.read(_BLOCK)
        if header[257:265] == tarfile.GNU_MAGIC:
            self.name = header[:100].partition(b"\0")[0].decode(errors="surrogateescape")
        return super()._proc_member(archive)  # type: ignore[misc]


def _node(member: tarfile.TarInfo) -> Node:
    if member.issym():
        return Node(Entry("", link=member.linkname), member)
    mtime_ns = int(Decimal(member.pax_headers.get("mtime") or member.mtime).scaleb(9))
    entry = Entry("", mtime_ns=mtime_ns, attributes=Attributes(mtime_ns, member.mode & 0o777))
    if member.isdir() or member.type == _DUMPED_DIRECTORY or member.name.endswith("/"):
        return directory(entry._replace(is_dir=True))
    if member.isdev():
        return Node(entry._replace(special=True), member)
    return Node(entry._replace(size=member.size), member)


def _unpacked(file: IO[bytes]) -> Any:
    head = file.read(_BLOCK)
    file.seek(0)
    # A plain archive starts with a member's name, which may look like anything.
    for magic, codec in () if head[257:262] == b"ustar" and head[155] == 32 else _CODECS.items():
        if re.match(magic, head):
            if isinstance(codec, str):
                raise lacking(codec)
            return Unpacked(functools.partial(_pieces, file, codec), KEPT_WHILE_INDEXING)
    return file


def _pieces(file: IO[bytes], codec: Callable[[IO[bytes]], Any]) -> Iterator[bytes]:
    file.seek(0)
    with decoding(), codec(file) as stream:
        while piece := stream.read(CHUNK):
            yield piece
