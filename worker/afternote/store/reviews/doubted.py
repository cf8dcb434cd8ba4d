"""Pages that are held because clinicians keep declining them as untrue.

The nightly job adds a hold, planning reads them, and only a person lifts one.
"""

from collections.abc import Iterable
from functools import lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.policy.review import Verdict
from afternote.store import keys
from afternote.store.clock import redis_now
from afternote.store.connection import Redis
from afternote.store.ledger.packing import kept_pages
from afternote.store.tally import page_count, read_days
from afternote.store.transaction import DAY, Transaction, transact

_DAYS = 90
_FEWEST = 5  # patients
_SHARE = 0.5  # of the decisions on the page


class Doubt(Struct, frozen=True):
    title: str
    since: int  # seconds
    untrue: int
    decided: int
    lifted: bool = False  # by a person, at `since`; only decisions from the next day on can hold it again


def doubted_pages(transaction: Transaction) -> dict[str, Doubt]:
    """The holds in force, by the page's English URL."""
    return _in_force(transaction.peek(keys.REVIEW_DOUBTED))


def read_doubts(transaction: Transaction) -> dict[str, Doubt]:
    """All the holds, lifted ones included."""
    return _decoded(transaction.read(keys.REVIEW_DOUBTED))


def hold_doubted_pages(redis: Redis) -> list[Doubt]:
    """Start holding each page that clinicians have lately found untrue often enough, and return the new ones."""
    decided = [verdict for verdict in Verdict if verdict is not Verdict.EXPIRED]
    days, pages = read_days(redis, _DAYS), {page.url: page for page in kept_pages(redis)}
    untrue = {name for counts in days.values() for name in counts if name.startswith(f"{Verdict.UNTRUE}:")}

    def count(verdicts: Iterable[Verdict], url: str, after: int) -> int:
        names = [page_count(verdict, url) for verdict in verdicts]
        return sum(counts.get(name, 0) for day, counts in days.items() if day > after for name in names)

    def hold(transaction: Transaction) -> list[Doubt]:
        known, new = read_doubts(transaction), {}
        for url in (url for url in pages if page_count(Verdict.UNTRUE, url) in untrue):
            after = known[url].since // DAY if url in known else 0
            doubt = Doubt(
                pages[url].title,
                int(redis_now(transaction.redis)),
                count([Verdict.UNTRUE], url, after),
                count(decided, url, after),
            )
            if url not in doubted_pages(transaction) and doubt.untrue >= max(_FEWEST, doubt.decided * _SHARE):
                new[url] = doubt
        if new:
            transaction.write(keys.REVIEW_DOUBTED, msgspec.msgpack.encode(known | new), None)
        return list(new.values())

    return transact(redis, hold)


def lift_doubt(transaction: Transaction, url: str) -> Doubt:
    known = read_doubts(transaction)
    if url not in doubted_pages(transaction):
        raise PermanentError("the refresh does not hold that page; give its URL as `afternote report` shows it")
    lifted = replace(known[url], lifted=True, since=int(redis_now(transaction.redis)))
    transaction.write(keys.REVIEW_DOUBTED, msgspec.msgpack.encode(known | {url: lifted}), None)
    return lifted


@lru_cache(1)
def _in_force(packed: bytes) -> dict[str, Doubt]:
    return {url: doubt for url, doubt in _decoded(packed).items() if not doubt.lifted}


def _decoded(packed: bytes) -> dict[str, Doubt]:
    return msgspec.msgpack.decode(packed, type=dict[str, Doubt]) if packed else {}
