"""What became of each message: a stream of short lines, with a small index by entry, message and document id.

Recording and delivery append lines with the work that they describe, and `trace` reads them. A line holds no note text.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.digests import digest
from afternote.logs import log
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.clock import today
from afternote.store.connection import Redis, redis_errors
from afternote.store.queues.claims import arrival_of
from afternote.store.transaction import DAY, Transaction

_LONGEST_ID = 200
_TRIMMED_AT_ONCE = 50_000
_SAME_AS_DOCUMENT = "\0"  # stored for a FHIR message's id, to save its bytes


class HistoryEntry(Struct, frozen=True, array_like=True, omit_defaults=True):
    """`outcome` is an intake `Outcome` or `failed`, and then `delivered`, `withdrawn`, `skipped` or `failed`."""

    entry: str
    outcome: str
    source: str = ""
    document: str = ""
    message_id: str = ""
    reason: str = ""
    namespace: str = ""  # the document's


class TimedEntry(Struct, frozen=True):
    at: datetime
    line: HistoryEntry


def describe_links(active: int, held: int) -> str:
    """How the reason of a `delivered` line begins."""
    return f"{active} active, {held} held"


def links_of(line: HistoryEntry) -> tuple[int, int]:
    """The active and held links of a `delivered` line."""
    found = re.match(r"(\d+) active, (\d+) held", line.reason)
    return (int(found[1]), int(found[2])) if found else (0, 0)


def append(transaction: Transaction, settings: Settings, line: HistoryEntry, *, also: Iterable[str] = ()) -> None:
    """Add a line, which `trace` finds by its ids and by `also`."""
    line = replace(line, document=line.document[:_LONGEST_ID], message_id=line.message_id[:_LONGEST_ID])
    day = today(transaction.redis)
    names = {name for name in (line.entry, line.document, line.message_id, *also) if name}
    if line.message_id and line.message_id == line.document:
        line = replace(line, message_id=_SAME_AS_DOCUMENT)
    index = (_index(day, name) for name in names)
    transaction.append_history(msgspec.msgpack.encode(line), settings.history_days + 1, index)


def patient_name_in_history(name: str) -> str:
    """The name by which erasure finds a patient's lines. It cannot be typed, so `trace` finds none by patient."""
    return f"\0{name}"


def log_event(event: str, line: HistoryEntry | None) -> None:
    """Log a line that has been stored. Its entry is the correlation id, by which `trace` finds the rest."""
    if line:
        write = log.warning if line.outcome == "failed" else log.info
        write(event, correlation_id=line.entry, outcome=line.outcome, reason=line.reason)


def trace(redis: Redis, settings: Settings, name: str) -> list[TimedEntry]:
    """The history of the entries that an entry id, message id or document id leads to, oldest first."""
    found = lines_named(redis, settings, name.strip())
    for entry in {line.entry for line in found.values()}:
        found |= lines_named(redis, settings, entry)
    return [TimedEntry(moment_of(line_id), found[line_id]) for line_id in sorted(found, key=arrival_of)]


@redis_errors()
def lines_named(redis: Redis, settings: Settings, name: str) -> dict[str, HistoryEntry]:
    last = today(redis)
    days = [_index(day, name[:_LONGEST_ID]) for day in range(last - settings.history_days, last + 2)]
    records = b"".join(filter(None, redis.mget([key for key, _ in days]))).decode()
    pipeline = redis.pipeline(transaction=False)
    for line_id in re.findall(rf"\n{re.escape(days[0][1])}(\S+)", records):
        pipeline.xrange(keys.HISTORY, line_id, line_id)
    rows = [row for found in pipeline.execute() for row in found]
    return {line_id.decode(): _unpacked(fields[b"line"]) for line_id, fields in rows}


def _unpacked(packed: bytes) -> HistoryEntry:
    line = msgspec.msgpack.decode(packed, type=HistoryEntry)
    return replace(line, message_id=line.document) if line.message_id == _SAME_AS_DOCUMENT else line


def moment_of(entry_name: str) -> datetime:
    return datetime.fromtimestamp(arrival_of(entry_name)[0] / 1000, UTC)


def _index(day: int, name: str) -> tuple[str, str]:
    # A key for each name would cost more than the line itself, so names share 64 keys a day.
    short = digest(name, size=9)
    return f"{keys.HISTORY_INDEX}{day}:{short[0]}", short[1:]


@redis_errors()
def trim_history(redis: Redis, settings: Settings, now: float) -> None:
    """Drop the entries, shadow results and source times that are older than `history_days`."""
    cutoff = int(now) - settings.history_days * DAY
    redis.xtrim(keys.HISTORY, minid=cutoff * 1000, limit=_TRIMMED_AT_ONCE)
    redis.zremrangebyscore(keys.SHADOW, "-inf", cutoff)
    redis.zremrangebyscore(keys.SOURCES, "-inf", cutoff * 1000)
