"""The counts of archived notes, as totals for each 30 days. Archiving adds to them, and the refresh reads them.

A note's own list of attributes would take half of all that is kept of it. The totals lead to no note or patient.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

import msgspec

from afternote.store import keys
from afternote.store.connection import Redis
from afternote.store.frequencies.counters import Counted, TypeCounts
from afternote.store.transaction import Transaction, transact

_PERIOD_DAYS = 30
_PARTS_AT_ONCE = 50

Totals = dict[str, Counter[int]]  # by note type; attribute 0 stands for the document itself

_decode = msgspec.msgpack.Decoder(dict[str, TypeCounts]).decode


def fold(transaction: Transaction, notes: Iterable[Counted]) -> None:
    """Add the notes as one more part of their periods' totals. The running counters already have them."""
    periods: defaultdict[int, Totals] = defaultdict(lambda: defaultdict(Counter))
    for note in notes:
        counts = periods[note.day - note.day % _PERIOD_DAYS + _PERIOD_DAYS - 1][note.note_type]
        counts[0] += 1
        counts.update(note.attributes)
    for last_day, totals in periods.items():
        transaction.run("SADD", keys.FOLDED_PERIODS, last_day)
        transaction.run("RPUSH", f"{keys.FOLDED}{last_day}", _packed(totals))


def folded_totals(redis: Redis) -> Iterator[tuple[int, Totals]]:
    """Each period's last day, with its totals."""
    for last_day in map(int, redis.smembers(keys.FOLDED_PERIODS)):
        key = f"{keys.FOLDED}{last_day}"
        yield last_day, _sum(redis.lindex(key, at) for at in range(redis.llen(key)))


def drop_folded(transaction: Transaction, last_day: int) -> None:
    transaction.run("SREM", keys.FOLDED_PERIODS, last_day)
    transaction.run("UNLINK", f"{keys.FOLDED}{last_day}")


def merge_parts(redis: Redis, owner: str) -> None:
    for last_day in map(int, redis.smembers(keys.FOLDED_PERIODS)):
        while transact(redis, partial(_merge_first_parts, f"{keys.FOLDED}{last_day}", owner)):
            pass


def _merge_first_parts(key: str, owner: str, transaction: Transaction) -> bool:
    parts = transaction.redis.lrange(key, 0, _PARTS_AT_ONCE - 1)
    if len(parts) > 1:
        count_step(transaction, owner)
        transaction.run("LTRIM", key, len(parts), -1)
        transaction.run("LPUSH", key, _packed(_sum(parts)))
    return len(parts) > 1


def count_step(transaction: Transaction, owner: str) -> None:
    """Let the transaction take effect only once, and only while `owner` holds the lock on the counts."""
    step = int(transaction.redis.hget(keys.COUNTING, "step") or 0)
    transaction.require_field(keys.COUNTING, "owner", owner)
    transaction.require_field(keys.COUNTING, "step", step)
    transaction.run("HSET", keys.COUNTING, "step", step + 1)


def _sum(parts: Iterable[bytes]) -> Totals:
    totals: Totals = defaultdict(Counter)
    for part in parts:
        for note_type, each in _decode(part).items():
            totals[note_type].update(dict(zip(each.attributes, each.frequencies, strict=True)) | {0: each.documents})
    return totals


def _packed(totals: Totals) -> bytes:
    rows = {note_type: (counts.pop(0), list(counts), list(counts.values())) for note_type, counts in totals.items()}
    return msgspec.msgpack.encode(rows)
