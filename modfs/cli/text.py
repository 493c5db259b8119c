"""Names, sizes and times as people read them."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from typing import NamedTuple

# Controls, the marks that reorder or break a line, and the stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SHORT_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}
_SIZE_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


class Status(NamedTuple):
    """Progress in words. A part that is not known yet is empty."""

    fraction: float | None
    bytes: str
    files: str
    rate: str
    time_left: str
    skipped: str
    deleted: str
    failed: str


def printable(text: str) -> str:
    """Give `text` as one line that a terminal shows and does not obey."""
    return text if text.isprintable() else _UNPRINTABLE.sub(_escape, text)


def quoted(name: str) -> str:
    """Give a name as it is or, if it needs escapes, as `$'...'`, which a shell reads back."""
    if printable(name) == name and not name.startswith("$'"):
        return name
    return "$'" + printable(name.replace("\\", "\\\\").replace("'", "\\'")) + "'"


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    if character in _SHORT_ESCAPES:
        return _SHORT_ESCAPES[character]
    errors = "surrogateescape" if "\udc80" <= character <= "\udcff" else "surrogatepass"
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors=errors))


def human_size(size: float) -> str:
    if size < 1024:
        return f"{size:.0f} B"
    for unit in _SIZE_UNITS:
        size /= 1024
        if round(size, 1) < 1024 or unit == _SIZE_UNITS[-1]:
            break
    return f"{size:.1f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def local_time(mtime_ns: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(mtime_ns // 10**9))


def utc_time(mtime_ns: int) -> str:
    """Give the time in RFC 3339's form, with nanoseconds if it has any."""
    seconds, nanoseconds = divmod(mtime_ns, 10**9)
    fraction = f".{nanoseconds:09}" if nanoseconds else ""
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + fraction + "Z"


def table(rows: Sequence[Sequence[str]], numbers_from: int | None = None) -> list[str]:
    """Give one line for each row. The columns from `numbers_from` on are aligned right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    texts = len(widths[:numbers_from])
    layout = "  ".join(f"{{:{'<' if n < texts else '>'}{w}}}" for n, w in enumerate(widths))
    return [layout.format(*row).rstrip() for row in cells]
