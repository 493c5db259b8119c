"""Computing and combining the checksums that stores keep. Names are those of `Checksum`."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

CRCS = ("crc32", "crc64nvme", "crc32c")
"""These show damage, but two files share one too easily for it to prove them equal."""
ALGORITHMS = (*CRCS, "md5-parts", "sha1-parts", "sha256-parts", "sha1", "md5", "sha256")
"""The cheapest first. Only those of parts and the CRCs can be computed out of order."""

_MODELS = {"crc32c": "CRC32C", "crc64nvme": "CRC64-NVME"}
_WORTH_AN_IMPORT = 64 * 2**10


class Hash(Protocol):
    def update(self, data: bytes | memoryview, /) -> None: ...
    def hexdigest(self) -> str: ...


def crc32(data: bytes | memoryview, earlier: int = 0) -> int:
    """As `zlib.crc32`, several times faster on large data."""
    if len(data) < _WORTH_AN_IMPORT:
        return zlib.crc32(data, earlier)
    from zlib_ng import zlib_ng

    return zlib_ng.crc32(data, earlier)


def new_hash(algorithm: str) -> Hash:
    """Start a checksum of a whole file, or of one part if the name ends in `-parts`."""
    algorithm = algorithm.removesuffix("-parts")
    if algorithm in CRCS:
        return _Crc(algorithm)
    import hashlib

    return hashlib.new(algorithm, usedforsecurity=False)


def can_combine(algorithm: str) -> bool:
    return algorithm in CRCS or algorithm.endswith("-parts")


def combine(algorithm: str, parts: Iterable[tuple[str, int]]) -> str:
    """Give a file's digest from the digest and the length of each part, in order."""
    if algorithm in CRCS:
        return _hexadecimal(algorithm, combine_crcs(((int(d, 16), n) for d, n in parts), algorithm))
    digests = [digest for digest, _ in parts]
    whole = new_hash(algorithm)
    whole.update(bytes.fromhex("".join(digests)))
    return f"{whole.hexdigest()}-{len(digests)}"


def combine_crcs(parts: Iterable[tuple[int, int]], algorithm: str = "crc32") -> int:
    """Give a file's CRC from the CRC and the length of each part, in order."""
    from zlib_ng import zlib_ng

    join = zlib_ng.crc32_combine if algorithm == "crc32" else _model(algorithm).combine
    whole = 0
    for crc, size in parts:
        whole = join(whole, crc, size)
    return whole


class PartsHash:
    """A `-parts` checksum of bytes that come in order."""

    def __init__(self, algorithm: str, sizes: Sequence[int]) -> None:
        self._algorithm = algorithm
        self._sizes = sizes
        self._finished: list[tuple[str, int]] = []
        self._current, self._room = new_hash(algorithm), sizes[0]

    def update(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while len(view) > self._room and len(self._finished) + 1 < len(self._sizes):
            self._current.update(view[: self._room])
            self._finished.append((self._current.hexdigest(), 0))
            view = view[self._room :]
            self._current, self._room = new_hash(self._algorithm), self._sizes[len(self._finished)]
        self._current.update(view)
        self._room -= len(view)

    def hexdigest(self) -> str:
        return combine(self._algorithm, [*self._finished, (self._current.hexdigest(), 0)])


class _Crc:
    def __init__(self, algorithm: str) -> None:
        self._algorithm = algorithm
        self._calculate = crc32 if algorithm == "crc32" else _model(algorithm).calc
        self._value = 0

    def update(self, data: bytes | memoryview) -> None:
        if data:
            self._value = self._calculate(data, self._value)

    def hexdigest(self) -> str:
        return _hexadecimal(self._algorithm, self._value)


def _hexadecimal(algorithm: str, crc: int) -> str:
    return f"{crc:016x}" if algorithm == "crc64nvme" else f"{crc:08x}"


@functools.cache
def _model(algorithm: str) -> Any:
    import anycrc

    return anycrc.Model(_MODELS[algorithm])
