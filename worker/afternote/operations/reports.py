"""What was sent, held, declined and lacked a page, for `afternote report` and the console. It names no patient.

It adds up counts that were kept day by day, so its time does not depend on the number of notes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime
from math import sqrt

from msgspec import Struct

from afternote.links import Page
from afternote.policy.review import DECLINES, Verdict
from afternote.spreadsheets import write_rows
from afternote.store.connection import Redis
from afternote.store.ledger.packing import kept_pages
from afternote.store.reviews.doubted import Doubt, doubted_pages
from afternote.store.reviews.queue import count_waiting
from afternote.store.tally import page_name, read_days
from afternote.store.transaction import DAY, Transaction

# Each counts links. A withdrawn link is also a declined one, and a released one is also sent.
COLUMNS = ("sent", "held", "released", "declined", *map(str, DECLINES), "swapped", "added", "withdrawn", "expired")

_Z = 1.96


class PageCounts(Struct, frozen=True):
    title: str
    url: str
    counts: dict[str, int]  # by COLUMNS


class Sample(Struct, frozen=True):
    """Of the links that were held only because their note was picked at random."""

    decided: int
    untrue: int
    rate: float
    low: float  # Wilson's 95% interval
    high: float

    @property
    def words(self) -> str:
        interval = f"95% interval {self.low:.1%} to {self.high:.1%}"
        return f"{self.rate:.1%} ({interval}): {self.untrue:,} of {self.decided:,} sampled links were untrue"


class Report(Struct, frozen=True, kw_only=True):
    since: date  # in UTC
    days: int
    totals: dict[str, int]  # by COLUMNS
    waiting: int  # now
    sample: Sample | None
    pages: list[PageCounts]  # commonest first
    unmet: list[tuple[str, int]]  # needs that had no page, each with its number of notes
    doubted: dict[str, Doubt]  # by URL


def read_report(redis: Redis, days: int) -> Report:
    amounts, by_day = Counter[str](), read_days(redis, days)
    for counts in by_day.values():
        amounts.update(counts)
    by_kind: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, amount in (+amounts).items():
        kind, _, subject = name.partition(":")
        by_kind[kind][subject] = amount
    for verdict in DECLINES:
        by_kind["declined"] += by_kind[verdict]
    known = {page_name(page.url): page for page in kept_pages(redis)}
    pages = [
        PageCounts(page.title, page.url, {column: by_kind[column][name] for column in COLUMNS})
        for name in {name for column in COLUMNS for name in by_kind[column]}
        for page in [known.get(name, Page("", "(unknown)"))]
    ]
    return Report(
        since=datetime.fromtimestamp(min(by_day) * DAY, UTC).date(),
        days=days,
        totals={column: by_kind[column].total() for column in COLUMNS},
        waiting=count_waiting(redis),
        sample=_sample(by_kind["sample"]),
        pages=sorted(pages, key=lambda page: (-page.counts["sent"] - page.counts["held"], page.title, page.url)),
        unmet=sorted(by_kind["unmet"].items(), key=lambda need: (-need[1], need[0])),
        doubted=doubted_pages(Transaction(redis)),
    )


def as_csv(report: Report) -> bytes:
    """One table, whose `row` column tells the totals, the sample, the pages and the unmet needs apart."""
    return write_rows([("row", "name", "url", *COLUMNS, "notes", "remark"), *_rows(report)])


def _rows(report: Report) -> Iterator[tuple[object, ...]]:
    blank = ("",) * len(COLUMNS)
    yield "total", f"since {report.since}", "", *report.totals.values(), "", f"{report.waiting} waiting now"
    if report.sample:
        yield "sample", "misleading rate", "", *blank, "", report.sample.words
    for page in report.pages:
        remark = "now held, as it is often declined as untrue" if page.url in report.doubted else ""
        yield "page", page.title, page.url, *page.counts.values(), "", remark
    for need, notes in report.unmet:
        yield "no page", need, "", *blank, notes, ""


def _sample(verdicts: Counter[str]) -> Sample | None:
    if not (decided := verdicts.total() - verdicts[Verdict.EXPIRED]):
        return None
    untrue = verdicts[Verdict.UNTRUE]
    centre = (untrue + _Z**2 / 2) / (decided + _Z**2)
    margin = _Z * sqrt(untrue * (decided - untrue) / decided + _Z**2 / 4) / (decided + _Z**2)
    return Sample(decided, untrue, untrue / decided, max(0.0, centre - margin), min(1.0, centre + margin))
