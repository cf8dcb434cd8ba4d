"""Formats durations, counts and sizes, so that the terminal and the console show them alike."""

import math
from datetime import UTC, datetime

from afternote.store.tally import LATENCY_BOUNDS

_UNITS = ((172_800, 86_400, "days"), (7200, 3600, "h"), (60, 60, "min"))


def duration(seconds: float) -> str:
    for least, size, unit in _UNITS:
        if seconds >= least:
            return f"{seconds // size:.0f} {unit}"
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{round(seconds, 1) if seconds < 10 else int(seconds):g} s"


def ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return "just now" if seconds < 10 else f"{duration(seconds)} ago"


def latency(bound: float | None) -> str:
    """Latencies are counted in buckets, so only a bound is known."""
    if bound is None:
        return "–"
    return f"> {duration(LATENCY_BOUNDS[-2])}" if math.isinf(bound) else f"≤ {duration(bound)}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def size(bytes_: int) -> str:
    return f"{bytes_ / 2**30:.1f} GB" if bytes_ >= 2**30 else f"{bytes_ / 2**20:.0f} MB"


def sentence(phrase: str) -> str:
    return phrase[:1].upper() + phrase[1:].rstrip(".") + "."
