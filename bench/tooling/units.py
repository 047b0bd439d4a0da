"""Sizes and figures as people write them."""

import re

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def parse_size(text: str) -> int:
    """Reads "4096", "64K" or "1.5MiB". Every unit is a power of 1,024."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmg])i?)?b?", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a size such as 4096, 64K or 1MiB")
    power = " kmg".index(match[2] or " ")
    return int(float(match[1]) * (1 << 10 * power))


def format_size(size: int) -> str:
    unit = 0
    while size and size % 1024 == 0 and unit + 1 < len(_UNITS):
        size //= 1024
        unit += 1
    return f"{size:,} {_UNITS[unit]}"


def format_figure(value: float) -> str:
    """At least three significant digits from 0.1 up, and never an exponent."""
    decimals = sum(value < bound for bound in (1, 10, 100))
    return f"{value:,.{decimals}f}"
