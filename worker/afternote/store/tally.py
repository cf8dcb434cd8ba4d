"""Operating figures. They are stored with the work that they count, so they are right across any number of workers."""

import time
from bisect import bisect_left
from collections import Counter
from functools import lru_cache

from afternote.digests import digest
from afternote.links import Page
from afternote.notes import NoteEvent, Outcome
from afternote.store import keys
from afternote.store.clock import today
from afternote.store.connection import Redis, redis_errors
from afternote.store.results import ALL_SOURCES, Step, add_results
from afternote.store.transaction import DAY, Transaction

REPORT_DAYS = 400
LATENCY_BOUNDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, float("inf"))


class Tally:
    def __init__(self) -> None:
        self._amounts = Counter[str]()
        self._results: dict[tuple[Step, str], list[str]] = {}
        self._daily = Counter[str]()

    def add(self, name: str, amount: int = 1) -> None:
        if amount:
            self._amounts[name] += amount

    def daily(self, name: str) -> None:
        """Count for `afternote report`, which adds up days and never reads a note."""
        self._daily[name] += 1

    def page(self, what: str, page: Page) -> None:
        self.daily(page_count(what, page.url))

    def result(self, step: Step, cause: str, source: str = ALL_SOURCES) -> None:
        """How one note fared at a step. An empty cause is a success."""
        self._results.setdefault((step, source), []).append(cause)

    def read(self, event: NoteEvent, source: str) -> None:
        """Add what analysis made of a note to the results. Drafts, cancellations and the like prove nothing."""
        if event.outcome in (Outcome.PROCESSED, Outcome.REJECTED):
            self.result("analysis", event.reason if event.outcome is Outcome.REJECTED else "")
        if event.outcome in (Outcome.PROCESSED, Outcome.NO_TEXT) and not event.status_only:
            self.result("text", "" if event.text else event.reason or "the note has no text")
        if event.signed or event.unknown_status:
            self.result("signature", event.unknown_status, source)

    def latency(self, seconds: float) -> None:
        self.add(f"latency:{LATENCY_BOUNDS[bisect_left(LATENCY_BOUNDS, seconds)]}")
        self.add("latency_ms", max(0, round(seconds * 1000)))

    def store(self, transaction: Transaction) -> None:
        if self._daily:
            day = f"{keys.REPORT}{today(transaction.redis)}"
            for name, amount in self._daily.items():
                transaction.run("HINCRBY", day, name, amount)
            transaction.run("EXPIRE", day, REPORT_DAYS * DAY)
        for (step, source), causes in self._results.items():
            add_results(transaction, step, source, causes)
        if not self._amounts:
            return
        minute = f"{keys.MINUTE}{int(time.time()) // 60}"
        for name, amount in self._amounts.items():
            transaction.run("HINCRBY", keys.TOTALS, name, amount)
            transaction.run("HINCRBY", minute, name, amount)
        transaction.run("EXPIRE", minute, DAY + 60)


@redis_errors()
def read_days(redis: Redis, days: int) -> dict[int, dict[str, int]]:
    """The daily counts of today and the days before it, by the day's number since 1970."""
    last = today(redis)
    numbers, pipeline = range(last - days + 1, last + 1), redis.pipeline(transaction=False)
    for day in numbers:
        pipeline.hgetall(f"{keys.REPORT}{day}")
    return {
        day: {name.decode(): int(amount) for name, amount in counts.items()}
        for day, counts in zip(numbers, pipeline.execute(), strict=True)
    }


def page_count(what: str, url: str) -> str:
    return f"{what}:{page_name(url)}"


@lru_cache(50_000)
def page_name(url: str) -> str:
    return digest(url, size=6)
