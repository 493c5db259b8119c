import pytest

from modfs.plugin import PartLimits
from modfs.toolkit.parts import MIB, part_size, stream_part_size

AWS = PartLimits(min_size=5 * 2**20)


def sizes(expected):
    return [stream_part_size(AWS, expected, index) for index in range(AWS.max_count)]


def test_a_stream_of_unknown_length_can_reach_five_tebibytes():
    assert sum(sizes(0)) > 5 * 2**40
    assert max(sizes(0)) <= AWS.max_size


@pytest.mark.parametrize("expected", [1, 2**30, 100 * 2**30, 5 * 2**40])
def test_a_file_of_the_expected_size_goes_in_equal_parts(expected):
    parts = sizes(expected)
    assert len(set(parts[: -(-expected // parts[0])])) == 1
    assert parts[0] * AWS.max_count >= expected


@pytest.mark.parametrize(
    ("size", "expected"), [(9 * MIB, 8), (20 * 2**30, 21), (200 * 2**30, 32), (5 * 2**40, 525)]
)
def test_part_size_follows_the_size(size, expected):
    assert part_size(size, PartLimits(min_size=5 * MIB)) == expected * MIB


def test_a_file_too_large_for_the_store_is_refused_at_once():
    with pytest.raises(OSError, match="up to 1,000 bytes"):
        part_size(1001, PartLimits(max_size=100, max_count=10))
