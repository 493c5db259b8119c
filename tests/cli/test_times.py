import time
from datetime import UTC, datetime

import click
import pytest

from modfs.cli.times import moment, span, span_or_seconds


@pytest.fixture(autouse=True)
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        ("1H 30M", 5400),
        (" 2 Weeks ", 14 * 86400),
        ("1.5d", 129600),
        ("1 hour, 5 min", 3900),
        ("6mo", 180 * 86400),
    ],
)
def test_a_duration_is_read_as_typed(text, seconds):
    assert span(text) == seconds


def test_only_some_options_take_bare_seconds():
    assert (span_or_seconds("3600"), span_or_seconds("1h")) == (3600, 3600)
    with pytest.raises(click.BadParameter, match="has no unit"):
        span("3600")


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2026-03-01", "2026-02-28 23:00"),
        ("2026-01-02 14:30", "2026-01-02 13:30"),
        ("2026/01/02", "2026-01-01 23:00"),
        ("2026-07-01T14:30:00Z", "2026-07-01 14:30"),
        ("2026-07-01 14:30 UTC", "2026-07-01 14:30"),
        ("2026-07-01 14:30 UTC+2", "2026-07-01 12:30"),
        ("2026-07-01 14:30 -08:00", "2026-07-01 22:30"),
        ("1 March 2026 2pm", "2026-03-01 13:00"),
        ("Wed, 01 Jul 2026 14:30:00 GMT", "2026-07-01 14:30"),
        ("31/12/2025", "2025-12-30 23:00"),
        ("@1767225600", "2026-01-01 00:00"),
    ],
)
def test_a_time_is_read_as_typed(text, utc):
    assert moment(text) == int(datetime.fromisoformat(utc).replace(tzinfo=UTC).timestamp()) * 10**9


@pytest.mark.parametrize("text", ["3d", "3 days ago", "72H AGO"])
def test_a_duration_as_a_time_means_that_long_ago(text):
    before = time.time_ns()
    assert before <= moment(text) + 3 * 86400 * 10**9 <= time.time_ns()


def test_days_have_names():
    assert moment("Yesterday 14:00") < moment("today") <= moment("now")
    assert moment("yesterday 14:00") - moment("yesterday 13:00") == 3600 * 10**9


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2026", "day or the month first. Write 2026-01-02 or 2026-02-01"),
        ("1M", "minutes or months"),
        ("30", "has no unit"),
        ("2026-07-01 14:30 CST", "letters that several share"),
        ("2026-10-25 02:30", "clocks changed"),
        ("March 2026", "names no day"),
        ("soon", "is not a time"),
        ("2026-13-01", "is not a time"),
        ("", "is not a time"),
    ],
)
def test_an_ambiguous_time_gets_its_cause(text, cause):
    with pytest.raises(click.BadParameter, match=cause):
        moment(text)
