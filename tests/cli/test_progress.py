import pytest

from modfs.cli import progress
from modfs.cli.output import Output
from modfs.cli.text import duration, human_size
from modfs.transfer import Progress

MIB = 2**20


def status_after(*samples):
    meter = progress.Meter(started=0)
    for now, sample in samples:
        meter.record(now, sample)
    return meter.status(sample)


def test_time_left_follows_the_recent_rate():
    def at(mib):
        return Progress(1, 2, mib * MIB, 1000 * MIB, scanning=False)

    status = status_after((10, at(800)), (30, at(840)), (40, at(850)))
    assert (status.fraction, status.rate, status.time_left) == (0.85, "1.0 MiB/s", "2m30s left")


def test_nothing_is_promised_while_the_totals_may_grow():
    status = status_after((1, Progress(1, 2, MIB, 2 * MIB)))
    assert (status.fraction, status.time_left) == (None, "")
    assert (status.bytes, status.files) == ("1.0 MiB/2.0 MiB+", "1/2 files+")


def test_a_stream_of_unknown_length_has_no_total():
    status = status_after((1, Progress(0, 1, MIB, 0, scanning=False)))
    assert (status.fraction, status.bytes, status.time_left) == (None, "1.0 MiB", "")


def test_empty_files_progress_by_their_number():
    status = status_after((2, Progress(10, 40, scanning=False)))
    assert (status.fraction, status.time_left) == (0.25, "6.0s left")


@pytest.mark.parametrize(
    ("files_found", "seconds"), [(9, [5, 10, 20, 40, 80, 140, 200]), (0, [20, 40, 80, 140, 200])]
)
def test_a_log_gets_lines_at_growing_gaps_and_later_if_nothing_is_found(
    monkeypatch, files_found, seconds
):
    output, clock, printed_at = Output(), [0], []
    monkeypatch.setattr(output, "message", lambda _: printed_at.append(clock[0]))
    monkeypatch.setattr(progress, "monotonic", lambda: clock[0])
    display = progress.ProgressDisplay(output, may_draw=False)
    for clock[0] in range(250):
        display.update(Progress(files_total=files_found))
    assert printed_at == seconds


@pytest.mark.parametrize(
    ("size", "text"),
    [(1023, "1023 B"), (1024, "1.0 KiB"), (MIB - 1, "1.0 MiB"), (2**40, "1.0 TiB")],
)
def test_sizes_take_the_fitting_unit(size, text):
    assert human_size(size) == text


@pytest.mark.parametrize(("seconds", "text"), [(0.26, "0.3s"), (59.7, "1m00s"), (7500, "2h05m")])
def test_durations_keep_two_units(seconds, text):
    assert duration(seconds) == text
