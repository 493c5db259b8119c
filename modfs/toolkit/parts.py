"""Dividing a file into the parts that a store takes."""

from __future__ import annotations

import errno
import itertools
from collections.abc import Sequence

from modfs.plugin import Part, PartLimits, os_error

MIB = 2**20


def part_size(size: int, limits: PartLimits, least: int = 0) -> int:
    """Aim at a thousand parts while they stay small, and then at the store's limit."""
    if size > (most := limits.max_size * limits.max_count):
        raise os_error(errno.EFBIG, f"The store takes files of up to {most:,} bytes")
    wanted = max(min(size // 1000, 32 * MIB), -(-size // limits.max_count), least)
    if wanted > limits.preferred_size:
        return min(-(-wanted // MIB) * MIB if wanted > MIB else wanted, limits.max_size)
    return max(limits.preferred_size, limits.min_size)


def stream_part_size(limits: PartLimits, expected: int, index: int) -> int:
    """Give the size of a stream's part, counting from 0.

    Parts are equal for as long as they can be, because some stores demand it. Past the expected
    size and a tenth of the allowed parts they double, nine times, so that S3 takes over 5 TiB.
    """
    # Half of the parts stay in reserve, for a stream that is longer than expected.
    least = -(-expected // max(1, limits.max_count // 2))
    first = part_size(0, limits, least)
    steady = max(-(-expected // first), limits.max_count // 10, 1)
    step = max(1, (limits.max_count - steady) // 9)
    doublings = 0 if index < steady else 1 + (index - steady) // step
    return min(limits.max_size, first << doublings)


def equal_parts(size: int, length: int) -> list[int]:
    """Give the lengths of the parts of a file, of which only the last may be shorter."""
    return [min(length, size - offset) for offset in range(0, size, length)]


def parts_of(lengths: Sequence[int]) -> list[Part]:
    offsets = itertools.accumulate(lengths, initial=0)
    return list(map(Part, itertools.count(1), offsets, lengths))


def fits(lengths: Sequence[int], limits: PartLimits) -> bool:
    """Say whether a store takes a file in just these parts."""
    return (
        not limits.in_order
        and len(lengths) <= limits.max_count
        and max(lengths) <= limits.max_size
        and min(lengths[:-1], default=limits.min_size) >= limits.min_size
    )
