"""The number of threads follows the latency, against a model of a store."""

import statistics

import pytest

from modfs.transfer.runners.tuner import ThreadTuner


@pytest.mark.parametrize(
    ("latency", "store_rate", "cpu_per_task", "expected"),
    [
        pytest.param(0.001, 1500, 0.0003, 16, id="a busy store nearby"),
        pytest.param(0.020, 3000, 0.0002, 64, id="a store that is full at 60 requests"),
        pytest.param(0.020, 10**6, 0.0006, 32, id="the process is the limit"),
        pytest.param(0.200, 10**6, 0.0003, 256, id="a distant store"),
    ],
)
def test_threads_settle_where_more_would_gain_nothing(latency, store_rate, cpu_per_task, expected):
    width, finished, seen = ThreadTuner(1), 0.0, []
    width.allow(16, 256)
    for tick in range(1000):
        finished += min(width.threads / latency, store_rate, 1 / cpu_per_task) / 50
        width.review(tick / 50, finished * cpu_per_task, int(finished), tasks_wait=True)
        seen.append(width.threads)
    assert statistics.median(seen) == expected
