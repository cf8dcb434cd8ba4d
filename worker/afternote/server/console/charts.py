"""Charts over time. Positions are percentages of the plot, which a template turns into SVG."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from afternote.operations import words
from afternote.store.connection import Redis
from afternote.store.status import Activity, by_minute, depths
from afternote.store.tally import LATENCY_BOUNDS


class Span(Struct, frozen=True):
    label: str
    minutes: int
    step: int  # minutes a column
    labelled: int  # minutes between the clock times on the axis


SPANS = {"30m": Span("30 min", 30, 1, 10), "3h": Span("3 h", 180, 5, 60), "24h": Span("24 h", 1440, 30, 360)}


class Series(Struct, frozen=True):
    name: str
    tone: str
    values: list[float | None]


class Bar(Struct, frozen=True):
    tone: str
    bottom: float
    height: float


class Period(Struct, frozen=True):
    """The minutes of one column."""

    words: str
    label: str  # on the axis; most have none
    minutes: int


class Column(Struct, frozen=True):
    label: str
    tip: str
    bars: list[Bar]


class Chart(Struct, frozen=True):
    title: str
    unit: str
    legend: list[tuple[str, str]]
    ticks: list[tuple[float, str]]
    columns: list[Column]
    empty: str  # what to say in place of bars, if there are none


def read_charts(redis: Redis, span: Span) -> list[Chart]:
    """Columns begin at round clock times, so the last one is usually not over yet."""
    rows = by_minute(redis, span.minutes)
    last = int(rows[-1][0].timestamp()) // 60
    minutes = range(last - last % span.step + span.step - span.minutes, last + 1)
    rows, waiting = rows[-len(minutes) :], depths(redis, minutes)
    parts = [slice(start, start + span.step) for start in range(0, span.minutes, span.step)]
    periods = [_period(minutes[part], span) for part in parts]
    groups = [[activity for _, activity in rows[part]] for part in parts]
    deepest = [max((depth for depth in waiting[part] if depth is not None), default=None) for part in parts]
    return [_throughput(periods, groups), _latency(periods, groups), _waiting(periods, deepest)]


def _period(minutes: range, span: Span) -> Period:
    start, end = (f"{datetime.fromtimestamp(minute * 60, UTC):%H:%M}" for minute in (minutes.start, minutes.stop))
    label = "" if minutes.start % span.labelled else start
    return Period(f"{start} UTC" if span.step == 1 else f"{start}–{end} UTC", label, len(minutes))


def _throughput(periods: list[Period], groups: list[list[Activity]]) -> Chart:
    def rate(amount: Callable[[Activity], int]) -> list[float | None]:
        return [sum(map(amount, group)) / len(group) for group in groups]

    def unwritten(minute: Activity) -> int:
        return minute.skipped + sum(minute.outcomes[name] for name in ("unsigned", "no_text", "ignored"))

    series = [
        Series("delivered", "main", rate(lambda minute: minute.delivered)),
        Series("withdrawn", "second", rate(lambda minute: minute.withdrawn)),
        Series("skipped", "quiet", rate(unwritten)),
        Series("failed", "bad", rate(lambda minute: minute.failed)),
    ]
    periods = [replace(one, words=f"{one.words}, average a minute") if one.minutes > 1 else one for one in periods]
    return _stacked("Notes", "a minute", periods, series, "No notes in this time")


def _waiting(periods: list[Period], deepest: Sequence[float | None]) -> Chart:
    series = [Series("waiting", "second", list(deepest))]
    return _stacked("Waiting", "live and delivery, at most", periods, series, "No note was seen waiting")


def _stacked(title: str, unit: str, periods: list[Period], series: list[Series], empty: str) -> Chart:
    stacks = list(zip(*(one.values for one in series), strict=True))
    highest = max(sum(filter(None, stack)) for stack in stacks)
    top = _round_up(highest)
    columns = []
    for period, stack in zip(periods, stacks, strict=True):
        bars, level = [], 0.0
        for one, value in zip(series, stack, strict=True):
            if value:
                bars.append(Bar(one.tone, level, 100 * value / top))
                level += bars[-1].height
        columns.append(Column(period.label, _tip(period, series, stack, _figure), bars))
    ticks = [(100 * share, _figure(top * share)) for share in (0, 0.5, 1)]
    return Chart(title, unit, _legend(series), ticks, columns, "" if highest else empty)


def _latency(periods: list[Period], groups: list[list[Activity]]) -> Chart:
    """The scale has a step for each bucket, which makes it about logarithmic."""
    sums = [tuple(map(sum, zip(*(minute.latency_counts for minute in group), strict=True))) for group in groups]
    merged = [replace(groups[0][0], latency_counts=counts) for counts in sums]
    series = [
        Series("95%", "pale", [activity.latency(0.95) for activity in merged]),
        Series("median", "main", [activity.latency(0.5) for activity in merged]),
    ]
    steps: dict[float, int] = {bound: step for step, bound in enumerate(LATENCY_BOUNDS, 1)}
    highest = max((steps[bound] for bound in series[0].values if bound), default=0)
    top = max(4, highest + highest % 2)
    columns = []
    for period, bounds in zip(periods, zip(*(one.values for one in series), strict=True), strict=True):
        bars = [Bar(one.tone, 0, 100 * steps[bound] / top) for one, bound in zip(series, bounds, strict=True) if bound]
        columns.append(Column(period.label, _tip(period, series, bounds, words.latency), bars))
    ticks = [(100 * step / top, words.latency(LATENCY_BOUNDS[step - 1]).lstrip("≤ ")) for step in (top // 2, top)]
    empty = "" if highest else "No live note was delivered"
    return Chart("Latency", "inbox to chart", _legend(series[::-1]), [(0, "0"), *ticks], columns, empty)


def _tip(period: Period, series: list[Series], values: Sequence[float | None], say: Callable[[float], str]) -> str:
    said = [f"{one.name} {say(value)}" for one, value in zip(series, values, strict=True) if value is not None]
    return f"{period.words}: {', '.join(said) or 'no figure'}"


def _legend(series: list[Series]) -> list[tuple[str, str]]:
    return [(one.name, one.tone) for one in series] if len(series) > 1 else []


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _round_up(value: float) -> float:
    """The least round number that is no smaller, and whose half is whole."""
    power = 10 ** math.floor(math.log10(max(value, 1)))
    return float(next(top for step in (1, 2, 3, 4, 6, 8, 10) if (top := step * power) >= value and top % 2 == 0))
