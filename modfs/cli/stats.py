"""The table that `--stats` shows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from modfs.cli.text import human_size, table

if TYPE_CHECKING:
    from modfs.host.layers.stats import CallTotals


def stats_lines(totals: list[CallTotals]) -> list[str]:
    rows = [
        (
            total.scheme,
            total.operation,
            f"{total.calls:,}",
            f"{total.errors:,}",
            human_size(total.bytes),
            f"{total.seconds / total.calls * 1000:,.1f}",
            f"{total.slowest_seconds * 1000:,.1f}",
        )
        for total in totals
    ]
    heading = ("SCHEME", "OPERATION", "CALLS", "ERRORS", "BYTES", "MEAN MS", "MAX MS")
    return table([heading, *rows], numbers_from=2)
