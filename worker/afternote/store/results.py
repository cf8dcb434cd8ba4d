"""The latest results of each step of a note's path, from which `status` tells that a step keeps going wrong.

A tally adds them with the work that they describe. They are counted in notes, not minutes, so that a quiet feed is
judged like a busy one, and a fixed fault clears as soon as notes succeed.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.transaction import DAY, Transaction

Step = Literal["analysis", "text", "signature", "patient", "delivery"]

ALL_SOURCES = "*"
_KEPT = 100
_DAYS = 7


class Results(Struct, frozen=True):
    notes: int  # the latest hundred at most
    good: int
    rate: float  # the share that were good
    bad_in_a_row: int  # counted back from the latest
    cause: str  # the commonest among the bad


def add_results(transaction: Transaction, step: Step, source: str, causes: Sequence[str]) -> None:
    """An empty cause is a success."""
    name = f"{step}:{source}"
    transaction.run("LPUSH", keys.RESULTS_OF + name, *causes[-_KEPT:])
    transaction.run("LTRIM", keys.RESULTS_OF + name, 0, _KEPT - 1)
    transaction.run("EXPIRE", keys.RESULTS_OF + name, _DAYS * DAY)
    transaction.run("SADD", keys.RESULTS, name)


@redis_errors()
def latest_results(redis: Redis) -> dict[str, dict[str, Results]]:
    """By step, and then by source."""
    names = sorted(name.decode() for name in redis.smembers(keys.RESULTS))
    pipeline = redis.pipeline(transaction=False)
    for name in names:
        pipeline.lrange(keys.RESULTS_OF + name, 0, -1)
    found: dict[str, dict[str, Results]] = {}
    for name, causes in zip(names, pipeline.execute(), strict=True):
        if causes:
            step, _, source = name.partition(":")
            found.setdefault(step, {})[source] = _summary([cause.decode() for cause in causes])
    return found


def _summary(causes: list[str]) -> Results:
    bad = Counter(filter(None, causes))
    good = len(causes) - bad.total()
    commonest = max(bad, key=bad.__getitem__, default="")
    return Results(len(causes), good, good / len(causes), len(list(takewhile(bool, causes))), commonest)
