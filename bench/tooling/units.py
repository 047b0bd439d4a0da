"""Sizes, times and figures as people write them."""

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


def parse_microseconds(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(us|ms|s)", text.strip().lower())
    time = round(float(match[1]) * {"us": 1, "ms": 1e3, "s": 1e6}[match[2]]) if match else 0
    if not 0 < time <= 60_000_000:
        raise ValueError(f"{text!r} is not a time from 1us to 60s, such as 200us or 2ms")
    return time


def format_microseconds(time: int) -> str:
    return f"{time:,} us" if time % 1000 else f"{time // 1000:,} ms"


def format_figure(value: float) -> str:
    """At least three significant digits from 0.1 up, and never an exponent."""
    decimals = sum(value < bound for bound in (1, 10, 100))
    return f"{value:,.{decimals}f}"
