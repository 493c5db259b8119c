"""A pytest plugin that counts advice, and cases which do not apply, apart from skipped tests."""

from __future__ import annotations

from typing import Any

import pytest

PREFIX = "does not apply: "
ADVICE = PREFIX + "advice: "


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    # The mark is in the reason because that survives the trip from a pytest-xdist worker.
    if not isinstance(report.longrepr, tuple):
        return None
    if advice := report.longrepr[2].partition(ADVICE)[2]:
        return "advised", "a", f"ADVICE ({advice})"
    _, marked, reason = report.longrepr[2].partition(PREFIX)
    return ("inapplicable", "-", f"INAPPLICABLE ({reason})") if marked else None


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if reports := terminalreporter.stats.get("advised"):
        terminalreporter.section("what the plugin could have")
        for report in reports:
            suite = report.nodeid.partition("::test_")[0]
            terminalreporter.line(f"{suite}: {report.longrepr[2].partition(ADVICE)[2]}")
