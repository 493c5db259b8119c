"""Holding a file's bytes against the checksums in its entry."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from modfs.plugin import Checksum, Entry
from modfs.toolkit.checksums import ALGORITHMS, CRCS, Hash, PartsHash, new_hash
from modfs.toolkit.parts import equal_parts

PartSizes: TypeAlias = Callable[[Entry], Sequence[int] | None]
"""The operation `part_sizes`."""

MIB = 2**20
_USUAL_PART_SIZES = tuple(size * MIB for size in (8, 5, 16, 50, 15, 10, 64, 32, 100, 128, 256, 512))
"""The defaults of the AWS tools, rclone, MinIO, s5cmd, s3cmd and others, commonest first."""
_MOST_GUESSES = 3


class DamagedError(OSError):
    """The bytes were damaged on their way. Reading them again may help."""

    def __init__(self, *args: object) -> None:
        super().__init__(
            errno.EIO,
            "The bytes read do not match the stored checksum; the file or the network damages them",
        )


class Check:
    """Hashes a file's bytes as they pass, to hold them against one of its stored checksums."""

    def __init__(
        self, checksum: Checksum, divisions: Sequence[Sequence[int]] = (), is_guess: bool = False
    ) -> None:
        self.checksum = checksum
        self.divisions = divisions
        """For a checksum of parts, the lengths that they have or may have."""
        self.is_guess = is_guess
        """Whether the divisions are guessed, so that a mismatch says nothing at all."""
        self._hashes: list[Hash] = [PartsHash(checksum.algorithm, sizes) for sizes in divisions]
        self._hashes = self._hashes or [new_hash(checksum.algorithm)]

    def anew(self) -> Check:
        return Check(self.checksum, self.divisions, self.is_guess)

    def update(self, data: bytes | memoryview) -> None:
        for running in self._hashes:
            running.update(data)

    @property
    def matches(self) -> bool:
        return any(running.hexdigest() == self.checksum.digest for running in self._hashes)

    @property
    def is_certain(self) -> bool:
        """Whether a mismatch proves that the bytes differ from the file's."""
        return self.checksum.certain and not self.is_guess

    @property
    def digest(self) -> str:
        """Of the bytes seen, to tell whether two reads agree."""
        return self._hashes[0].hexdigest()


def best_check(entry: Entry, part_sizes: PartSizes, proving: bool = False) -> Check | None:
    """Start the best check that a file's entry allows. `proving` equality takes more than a CRC."""
    usable = [it for it in entry.checksums if it.algorithm in ALGORITHMS]
    if len(usable) > 1:
        usable.sort(key=lambda it: (not it.certain, ALGORITHMS.index(it.algorithm)))
    for checksum in usable:
        if not checksum.algorithm.endswith("-parts"):
            if not (proving and checksum.algorithm in CRCS):
                return Check(checksum)
        elif check := _check_of_parts(part_sizes, entry, checksum):
            return check
    return None


def _check_of_parts(part_sizes: PartSizes, entry: Entry, checksum: Checksum) -> Check | None:
    count = int(checksum.digest.rpartition("-")[2])
    sizes = [entry.size] if count <= 1 else part_sizes(entry)
    if sizes is not None and len(sizes) == count:
        return Check(checksum, [sizes])
    least = -(-entry.size // (max(count, 1) * MIB)) * MIB
    fitting = [it for it in (*_USUAL_PART_SIZES, least) if it and -(-entry.size // it) == count]
    guesses = [equal_parts(entry.size, it) for it in dict.fromkeys(fitting)][:_MOST_GUESSES]
    return Check(checksum, guesses, is_guess=True) if guesses else None


def conclude(check: Check, read_again: Callable[[], Iterator[bytes]]) -> bool:
    """Raise if the whole file that `check` has seen was damaged. Say whether it is verified."""
    if check.matches or check.is_guess:
        return check.matches
    for _ in range(0 if check.is_certain else 2):
        again = check.anew()
        for data in read_again():
            again.update(data)
        if again.matches:
            break
        if again.digest == check.digest:
            return True
    raise DamagedError
