"""Sizes as people type them."""

from __future__ import annotations

import re


def parse_size(text: str) -> int:
    """Read bytes, as in `10M`. `K` and `KiB` are 1,024, and `KB` is 1,000, as in coreutils."""
    match = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([kmgtp])(ib|i|b)?|b)?", text.strip().lower())
    if not match:
        raise ValueError(f"{text} is not a size. Write one like 500K, 20M or 1.5G.")
    number, unit, style = match.groups()
    power = "kmgtp".index(unit) + 1 if unit else 0
    count: int = round(float(number) * (1000 if style == "b" else 1024) ** power)
    if count < 1:
        raise ValueError("it must be at least one byte.")
    return count
