"""Digests of the files that are equal in a directory, one for each side.

A digest is the sum of a hash of each name and version, so it can be built in any order. It claims
only that these very files were equal: one that misses a file is never matched, and does no harm.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from modfs.storage.spill import encoded

MOST_FOLDERS = 100_000
"""Each run adds the digests of so many, which bounds their memory."""


def sum_of(names: Sequence[str], versions: Iterable[str]) -> int:
    from xxhash import xxh3_128_intdigest

    lines = "\0".join(map("/".join, zip(names, versions, strict=True)))
    return sum(map(xxh3_128_intdigest, encoded(lines).split(b"\0"))) if names else 0


def digest_of(total: int) -> str:
    return f"{total:x}"


class FolderSums:
    def __init__(self) -> None:
        self._sums: dict[str, tuple[int, int]] = {}

    def add(self, files: Iterable[tuple[str, str, str]]) -> None:
        """Take names, each with its source's and its target's version."""
        for directory, group in itertools.groupby(files, lambda it: it[0][: it[0].rfind("/") + 1]):
            if directory in self._sums or len(self._sums) < MOST_FOLDERS:
                paths, ours, theirs = zip(*group, strict=True)
                names = [path[len(directory) :] for path in paths]
                source, target = self._sums.get(directory, (0, 0))
                self._sums[directory] = source + sum_of(names, ours), target + sum_of(names, theirs)

    def drain(self) -> Iterator[tuple[str, tuple[str, str]]]:
        sums, self._sums = self._sums, {}
        return (
            (name, (digest_of(ours), digest_of(theirs))) for name, (ours, theirs) in sums.items()
        )
