import pytest

from modfs.host.derived.multipart import part_size
from modfs.plugin import PartLimits

AWS = PartLimits(min_size=5 * 2**20)


def sizes(expected):
    return [part_size(AWS, expected, index) for index in range(AWS.max_count)]


def test_a_stream_of_unknown_length_can_reach_five_tebibytes():
    assert sum(sizes(0)) > 5 * 2**40
    assert max(sizes(0)) <= AWS.max_size


@pytest.mark.parametrize("expected", [1, 2**30, 100 * 2**30, 5 * 2**40])
def test_a_file_of_the_expected_size_goes_in_equal_parts(expected):
    parts = sizes(expected)
    assert len(set(parts[: -(-expected // parts[0])])) == 1
    assert parts[0] * AWS.max_count >= expected
