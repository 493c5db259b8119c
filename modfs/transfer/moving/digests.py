"""Computing the checksums that stores keep."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from zlib_ng.zlib_ng import crc32, crc32_combine

from modfs.plugin import Checksum, Entry, Part

__all__ = ["crc32"]

MIB = 2**20
_USUAL_PART_SIZES = tuple(size * MIB for size in (8, 5, 16, 50, 15, 10, 64, 32, 100, 128, 256, 512))
"""The defaults of the AWS tools, rclone, MinIO, s5cmd, s3cmd and others, commonest first."""
_CHEAPEST_FIRST = ("crc32", "md5-parts", "sha1", "md5", "sha256")


class Hash(Protocol):
    def update(self, data: bytes | memoryview, /) -> None: ...
    def hexdigest(self) -> str: ...


class _Crc32:
    def __init__(self) -> None:
        self._value = 0

    def update(self, data: bytes | memoryview) -> None:
        self._value = crc32(data, self._value)

    def hexdigest(self) -> str:
        return f"{self._value:08x}"


class _PartsMd5:
    def __init__(self, part_size: int) -> None:
        self._part_size = self._room = part_size
        self._finished: list[str] = []
        self._current = named_hash("md5")

    def update(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while len(view) > self._room:
            self._current.update(view[: self._room])
            self._finished.append(self._current.hexdigest())
            view, self._room, self._current = view[self._room :], self._part_size, named_hash("md5")
        self._current.update(view)
        self._room -= len(view)

    def hexdigest(self) -> str:
        return md5_of_parts([*self._finished, self._current.hexdigest()])


def named_hash(algorithm: str) -> Hash:
    if algorithm == "crc32":
        return _Crc32()
    import hashlib

    return hashlib.new(algorithm, usedforsecurity=False)


def md5_of_parts(digests: Sequence[str]) -> str:
    whole = named_hash("md5")
    whole.update(bytes.fromhex("".join(digests)))
    return f"{whole.hexdigest()}-{len(digests)}"


def crc32_of_parts(parts: Iterable[Part]) -> str:
    whole = 0
    for part in parts:
        assert part.crc32 is not None
        whole = crc32_combine(whole, part.crc32, part.size)
    return f"{whole:08x}"


def likely_part_sizes(checksum: Checksum, size: int) -> list[int]:
    """Guess how a file was cut for its `md5-parts`, of which stores tell only the count."""
    count = int(checksum.digest.rpartition("-")[2])
    if count <= 1:
        return [max(size, 1)]
    least = -(-size // (count * MIB)) * MIB

    def fitting(part_size: int) -> bool:
        return part_size > 0 and -(-size // part_size) == count

    usual = list(filter(fitting, _USUAL_PART_SIZES))
    return usual[:3] or ([least] if fitting(least) and not fitting(least + MIB) else [])


def hashes_for(checksum: Checksum, size: int) -> list[Hash]:
    """Give hashes of which one should arrive at `checksum`. There may be none."""
    if checksum.algorithm == "md5-parts":
        return [_PartsMd5(part_size) for part_size in likely_part_sizes(checksum, size)]
    return [named_hash(checksum.algorithm)] if checksum.algorithm in _CHEAPEST_FIRST else []


def best_checksum(entry: Entry, *, proving: bool = False) -> Checksum | None:
    """Choose what to check a file against.

    A CRC shows damage, but two files share one too easily: `proving` their equality needs more.
    """
    usable = [
        checksum
        for checksum in entry.checksums
        if checksum.algorithm in _CHEAPEST_FIRST[proving:]
        and (checksum.algorithm != "md5-parts" or likely_part_sizes(checksum, entry.size))
    ]
    if len(usable) < 2:
        return usable[0] if usable else None
    return min(usable, key=lambda it: (not it.certain, _CHEAPEST_FIRST.index(it.algorithm)))


class Check:
    """Hashes bytes as they pass, to hold them against a file's stored checksum."""

    def __init__(self, checksum: Checksum, size: int) -> None:
        self.checksum = checksum
        self._hashes = hashes_for(checksum, size)

    def update(self, data: bytes | memoryview) -> None:
        for running in self._hashes:
            running.update(data)

    @property
    def matches(self) -> bool:
        return any(running.hexdigest() == self.checksum.digest for running in self._hashes)

    @property
    def digest(self) -> str:
        """Of the bytes seen, to tell whether two reads agree."""
        return self._hashes[0].hexdigest()
