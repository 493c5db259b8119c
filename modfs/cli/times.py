"""Times and durations as people type them."""

from __future__ import annotations

import contextlib
import re
import time
import warnings
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from datetime import datetime

_DAY = 86400
_UNITS = {
    name: seconds
    for names, seconds in (
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", _DAY),
        ("w wk wks week weeks", 7 * _DAY),
        ("mo month months", 30 * _DAY),
        ("y yr yrs year years", 365 * _DAY),
    )
    for name in names.split()
}
_NUMBER = r"\d{1,12}(?:\.\d+)?"
_AMOUNT = re.compile(rf"({_NUMBER})\s*([A-Za-z]+)[\s,]*")
_EXAMPLES = "Write one like 2026-03-01, '2026-03-01 14:30', yesterday or 3d."


def span(text: str) -> float:
    """Give the seconds in a duration such as `90s`, `1h30m` or `2 weeks`."""
    if (seconds := _seconds_in(text.strip())) is None:
        raise click.BadParameter(f"{text} is not a duration. Write one like 90s, 1h30m or 7d.")
    return seconds


def span_or_seconds(text: str) -> float:
    """For an option that other tools take as a number of seconds."""
    return float(text) if re.fullmatch(_NUMBER, text.strip()) else span(text)


def moment(text: str) -> int:
    """Give nanoseconds since 1970. A duration means that long ago, and no zone means local time."""
    from datetime import UTC, datetime, timedelta

    text = text.strip()
    midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
    if re.fullmatch(f"@{_NUMBER}", text):
        return round(float(text[1:]) * 10**6) * 1000
    if text.lower() == "now":
        return time.time_ns()
    if (ago := _seconds_in(re.sub(r"(?i)\s+ago$", "", text))) is not None:
        return time.time_ns() - round(ago * 10**9)
    days = {"today": midnight, "yesterday": midnight - timedelta(days=1)}
    spelled = re.sub("(?i)^(today|yesterday)", lambda it: f"{days[it[0].lower()]:%Y-%m-%d}", text)
    try:
        meant = _with_zone(text, _date_in(spelled, midnight))
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{text} is not a time. {_EXAMPLES}") from None
    return (meant - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * 1000


def _seconds_in(text: str) -> float | None:
    if re.fullmatch(_NUMBER, text):
        raise click.BadParameter(f"{text} has no unit. Write {text}s, {text}h or {text}d.")
    amounts = _AMOUNT.findall(text)
    if not amounts or _AMOUNT.sub("", text) or any(it.lower() not in _UNITS for _, it in amounts):
        return None
    if len(amounts) == 1 and amounts[0][1] == "M":
        count = amounts[0][0]
        raise click.BadParameter(f"{text} may be minutes or months. Write {count}m or {count}mo.")
    return sum(float(count) * _UNITS[unit.lower()] for count, unit in amounts)


def _date_in(text: str, today: datetime) -> datetime:
    with contextlib.suppress(ValueError):
        return today.fromisoformat(text)
    from dateutil import parser

    # dateutil takes `UTC+2` as POSIX does, for two hours behind.
    plain = re.sub(r"(?i)\b(?:UTC|GMT)(?=[+-]\d)", "", text)
    orders = (False,) if re.match(r"\d{4}", text) else (False, True)
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        try:
            readings = sorted({parser.parse(plain, default=today, dayfirst=it) for it in orders})
        except parser.UnknownTimezoneWarning:
            reason = "names a zone by letters that several share. Write its offset, such as -08:00"
            raise click.BadParameter(f"{text} {reason}.") from None
    if len(readings) > 1:
        choices = " or ".join(f"{it:%Y-%m-%d}" for it in readings)
        raise click.BadParameter(f"{text} may have the day or the month first. Write {choices}.")
    elsewhen = today.replace(year=2000, month=1 + (today.month == 1), day=1 + (today.day == 1))
    other = parser.parse(plain, default=elsewhen)
    names_a_month = (other.year, other.month) != (elsewhen.year, elsewhen.month)
    if other.day != readings[0].day and names_a_month:
        raise click.BadParameter(f"{text} names no day. {_EXAMPLES}")
    return readings[0]


def _with_zone(text: str, meant: datetime) -> datetime:
    if meant.tzinfo is None and meant.timestamp() != meant.replace(fold=1).timestamp():
        raise click.BadParameter(
            f"{text} came twice or never here, as the clocks changed. Add an offset such as +01:00."
        )
    return meant.astimezone()
