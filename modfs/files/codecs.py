"""The compression formats, each behind the interface of the standard library's `bz2`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from modfs.host.location import Location


class Compressor(Protocol):
    def compress(self, data: Any, /) -> bytes: ...
    def flush(self) -> bytes: ...


class Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes | None: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


class Codec(NamedTuple):
    """Each compressor and decompressor serves one member of a file."""

    name: str
    compressor: Callable[[], Compressor]
    decompressor: Callable[[], Decompressor]
    errors: type[Exception]
    is_padded: bool = False
    """Whether zeros may follow a member."""


def _gzip() -> Codec:
    from zlib_ng import zlib_ng

    framing = 16 + zlib_ng.MAX_WBITS

    class Inflater:
        needs_input = True

        def __init__(self) -> None:
            self._stream = zlib_ng.decompressobj(framing)

        eof = property(lambda self: self._stream.eof)
        unused_data = property(lambda self: self._stream.unused_data)

        def decompress(self, data: bytes, max_length: int) -> bytes:
            output = self._stream.decompress(data or self._stream.unconsumed_tail, max_length)
            self.needs_input = len(output) < max_length and not self._stream.unconsumed_tail
            return output

    error: Any = zlib_ng.error  # Its stub takes the class for an instance.
    return Codec("gzip", lambda: zlib_ng.compressobj(wbits=framing), Inflater, error, True)


def _bz2() -> Codec:
    import bz2

    return Codec("bz2", bz2.BZ2Compressor, bz2.BZ2Decompressor, OSError)


def _xz() -> Codec:
    import lzma

    return Codec("xz", lzma.LZMACompressor, lzma.LZMADecompressor, lzma.LZMAError, True)


def _zstd() -> Codec:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    def compressor() -> Compressor:
        return zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})

    return Codec("zstd", compressor, zstd.ZstdDecompressor, zstd.ZstdError)


def _lz4() -> Codec:
    from lz4 import frame

    class Framer:
        def __init__(self) -> None:
            self._stream = frame.LZ4FrameCompressor(content_checksum=True)
            self._header: bytes = self._stream.begin()

        def compress(self, data: Any) -> bytes:
            header, self._header = self._header, b""
            return header + bytes(self._stream.compress(data))

        def flush(self) -> bytes:
            return self._header + bytes(self._stream.flush())

    return Codec("lz4", Framer, frame.LZ4FrameDecompressor, RuntimeError)


_CODECS = {"gzip": _gzip, "bz2": _bz2, "xz": _xz, "zstd": _zstd, "lz4": _lz4}
_ENDINGS = {
    **dict.fromkeys(("gz", "gzip", "tgz"), "gzip"),
    **dict.fromkeys(("bz2", "tbz2"), "bz2"),
    **dict.fromkeys(("xz", "txz"), "xz"),
    **dict.fromkeys(("zst", "zstd", "tzst"), "zstd"),
    "lz4": "lz4",
}


def codec_for(compression: str, location: Location) -> Codec | None:
    if compression == "infer":
        # Where names cannot be listed they are URLs, which a query may follow.
        path = location.path if location.mount.can("list_dir") else location.path.partition("?")[0]
        _, dot, ending = path.rpartition(".")
        name = dot and _ENDINGS.get(ending.lower())
        return _CODECS[name]() if name else None
    if compression not in _CODECS:
        raise ValueError(
            f"compression is None, infer or one of {', '.join(_CODECS)}: {compression!r}"
        )
    return _CODECS[compression]()
