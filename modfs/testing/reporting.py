"""A pytest plugin that counts cases which do not apply apart from skipped tests."""

from __future__ import annotations

import pytest

PREFIX = "does not apply: "


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    # The mark is in the reason because that survives the trip from a pytest-xdist worker.
    if not isinstance(report.longrepr, tuple):
        return None
    _, marked, reason = report.longrepr[2].partition(PREFIX)
    return ("inapplicable", "-", f"INAPPLICABLE ({reason})") if marked else None
