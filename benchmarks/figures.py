"""Measurements, their verdicts, and the tables that show them."""

import math
import os
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from afternote.parallel import cores

MOST_NOTE_BYTES = 2000
NOISE_SECONDS, NOISE_SHARE = 0.15, 0.15  # the share is of the fixed cost
GROWTH_MARGIN = 1.5  # for caches and a busy machine


@dataclass(frozen=True)
class Figure:
    path: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def is_short(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)

    def cells(self) -> list[str]:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        required = [f"{words} {bound:,g}{self.unit}" for words, bound in bounds.items() if bound is not None]
        shown = number(self.value) + self.unit + (f" ({self.detail})" if self.detail else "")
        verdict = "SHORT" if self.is_short else "met" if required else ""
        return [self.path, shown, ", ".join(required), verdict]


@dataclass(frozen=True)
class Growth:
    """A feature's seconds on a small input, which is its fixed cost, on a usual one, and on ten times that."""

    feature: str
    size: str
    small: float
    usual: float
    tenfold: float
    linear: float = 10  # the factor by which the input grows, less the small one
    at_most: float = math.inf

    @property
    def noise(self) -> float:
        return max(NOISE_SECONDS, NOISE_SHARE * self.small)

    @property
    def factor(self) -> float:
        return max(self.tenfold - self.small, 0) / max(self.usual - self.small, self.noise)

    @property
    def fault(self) -> str:
        if self.tenfold > self.at_most:
            return f"OVER {self.at_most:g} s"
        return "FASTER THAN ITS INPUT" if self.factor > GROWTH_MARGIN * self.linear else ""

    @property
    def is_short(self) -> bool:
        return bool(self.fault)

    def cells(self) -> list[str]:
        times = (f"{number(seconds)} s" for seconds in (self.small, self.usual, self.tenfold))
        factor = f"{self.factor:.0f}×" if self.usual - self.small > self.noise or self.is_short else "too quick"
        return [self.feature, self.size, *times, factor, self.fault or "met"]


HEADINGS = {
    Figure: ("Path", "Figure", "Required", "Result"),
    Growth: ("Feature", "Usual input", "Small", "Usual", "Ten times", "Growth", "Result"),
}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2g}"


def percentile(values: Iterable[float], share: float) -> float:
    """The smallest value that this share of them do not exceed."""
    ordered = sorted(values)
    return ordered[math.ceil(share * len(ordered)) - 1]


def table(results: Sequence[Figure] | Sequence[Growth]) -> str:
    """Markdown that also lines up on a terminal."""
    rows = [HEADINGS[type(results[0])], *(result.cells() for result in results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    machine = f"{cores()} cores of {model[1] if model else platform.machine()}, {memory:.0f} GB"
    return f"{machine}, {platform.system()}, Python {platform.python_version()}"


def keep_to_two_cores() -> None:
    """Every process that is started later inherits this, the servers too."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
