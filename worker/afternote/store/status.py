"""How the system is doing, for `status`, the console, metrics and health checks. It holds no patient data."""

import time
from collections import Counter
from datetime import UTC, datetime
from itertools import accumulate

from msgspec import Struct

from afternote.notes import Outcome
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.frequencies.counters import documents_counted
from afternote.store.frequencies.refresh import Refresh, last_refresh
from afternote.store.queues.claims import arrival_of
from afternote.store.queues.inbox import Lane
from afternote.store.results import Results, latest_results
from afternote.store.scripts import run_script
from afternote.store.tally import LATENCY_BOUNDS
from afternote.store.transaction import DAY, write
from afternote.store.workers import STAGES, Heartbeat, Stage, live_workers


class LaneStatus(Struct, frozen=True):
    waiting: int
    in_progress: int
    oldest_seconds: float


class Activity(Struct, frozen=True):
    """What was done, in one minute or since the start."""

    messages: int
    outcomes: dict[str, int]  # documents, by intake's `Outcome`
    delivered: int
    withdrawn: int
    skipped: int  # at delivery: no links, a barred note, or every page a repeat
    failed: int
    drafts: int
    latency_counts: tuple[int, ...]  # live notes, inbox to chart, up to each of LATENCY_BOUNDS; not cumulative
    latency_seconds: float  # their sum

    def latency(self, quantile: float) -> float | None:
        """The bound that this share of live notes came within."""
        total = sum(self.latency_counts)
        running = zip(LATENCY_BOUNDS, accumulate(self.latency_counts), strict=True)
        return next((bound for bound, count in running if total and count >= quantile * total), None)


class Pause(Struct, frozen=True):
    since: datetime
    who: str


class SystemStatus(Struct, frozen=True, kw_only=True):
    at: datetime
    waiting: int
    in_progress: int
    failed: int
    documents_counted: int
    paused: bool
    pause: Pause | None = None
    lanes: dict[str, LaneStatus]  # live, backfill and delivery, whose age leaves out backfilled notes
    obstacles: dict[Stage, str]  # why notes have had to wait in the last half minute
    retry_after_seconds: float = 0  # for which the server has asked every worker to wait
    patient_matches: dict[str, Results] = {}  # each source's latest look-ups, in shadow too
    results: dict[str, dict[str, Results]] = {}  # of the other steps, by step and source
    outbox: int
    remove_by_hand: int
    review_waiting: int = 0  # held links
    review_oldest_seconds: float = 0
    totals: Activity
    recent: Activity  # the last five minutes
    rate: float  # messages a second, over the last minute or two
    sources: dict[str, datetime]  # each one's latest live message
    workers: tuple[Heartbeat, ...]
    first_start: datetime | None
    restored: datetime | None = None  # when Redis was found to have been restored from a backup, if lately
    last_refresh: Refresh | None
    redis_bytes: int
    redis_limit_bytes: int  # 0 is none


@redis_errors()
def read_status(redis: Redis) -> SystemStatus:
    now = time.time()
    lanes = _lanes(redis, now)
    pipeline = redis.pipeline(transaction=False)
    pipeline.hlen(keys.FAILURES).get(keys.PAUSED).xlen(keys.OUTBOX).hlen(keys.BY_HAND).hgetall(keys.TOTALS)
    pipeline.zrange(keys.SOURCES, 0, -1, withscores=True).get(keys.FIRST_START).info("memory")
    pipeline.mget([keys.OBSTACLE + stage for stage in STAGES]).get(keys.RESTORED)
    failed, paused, outbox, by_hand, totals, sources, first_start, memory, obstacles, restored = pipeline.execute()
    minutes, results = _minutes(redis, int(now) // 60, 5), latest_results(redis)
    held, oldest = pipeline.zcard(keys.REVIEW_WAITING).zrange(keys.REVIEW_WAITING, 0, 0, withscores=True).execute()
    return SystemStatus(
        at=_moment(now),
        waiting=sum(lane.waiting for lane in lanes.values()),
        in_progress=sum(lane.in_progress for lane in lanes.values()),
        failed=failed,
        documents_counted=documents_counted(redis),
        paused=bool(paused),
        pause=_pause(paused.decode()) if paused else None,
        lanes=lanes,
        obstacles={stage: cause.decode() for stage, cause in zip(STAGES, obstacles, strict=True) if cause},
        retry_after_seconds=max(redis.pttl(keys.FHIR_HOLD_OFF), 0) / 1000,
        patient_matches=results.pop("patient", {}),
        results=results,
        outbox=outbox,
        remove_by_hand=by_hand,
        review_waiting=held,
        review_oldest_seconds=max(0, now - oldest[0][1]) if oldest else 0,
        totals=_activity(totals),
        recent=_activity(*minutes),
        rate=_activity(*minutes[-2:]).messages / (60 + now % 60),
        sources={name.decode(): _moment(milliseconds / 1000) for name, milliseconds in sources},
        workers=live_workers(redis),
        first_start=_moment(float(first_start)) if first_start else None,
        restored=_moment(int(restored) / 1000) if restored else None,
        last_refresh=last_refresh(redis),
        redis_bytes=memory["used_memory"],
        redis_limit_bytes=memory.get("maxmemory", 0),
    )


@redis_errors()
def by_minute(redis: Redis, minutes: int = 60) -> list[tuple[datetime, Activity]]:
    """Up to a day, oldest first, ending with the minute in progress."""
    last = int(time.time()) // 60
    rows = enumerate(_minutes(redis, last, minutes), last - minutes + 1)
    return [(_moment(minute * 60), _activity(amounts)) for minute, amounts in rows]


def pause(redis: Redis, who: str = "") -> None:
    """Stop analysis and delivery on every worker, once the notes in hand are done. The inbox still fills."""
    write(redis, "SET", keys.PAUSED, f"{int(time.time())} {who}", "NX")


def resume(redis: Redis) -> None:
    write(redis, "DEL", keys.PAUSED)


@redis_errors()
def is_paused(redis: Redis) -> bool:
    return bool(redis.exists(keys.PAUSED))


def record_depth(redis: Redis, minute: int, waiting: int) -> None:
    write(redis, "SET", f"{keys.DEPTH}{minute}", waiting, "EX", DAY + 3600)


@redis_errors()
def depths(redis: Redis, minutes: range) -> list[int | None]:
    """The most live notes that waited in each minute. None for a minute in which no server looked."""
    return [None if depth is None else int(depth) for depth in redis.mget([f"{keys.DEPTH}{at}" for at in minutes])]


def _pause(stored: str) -> Pause:
    seconds, _, who = stored.partition(" ")
    return Pause(_moment(int(seconds)), who)


def _lanes(redis: Redis, now: float) -> dict[str, LaneStatus]:
    rows = run_script(redis, "read_lanes", [lane.value for lane in Lane])
    return {
        name: LaneStatus(waiting, in_progress, max(0, now - arrival_of(oldest.decode())[0] / 1000) if oldest else 0)
        for name, (waiting, in_progress, oldest) in zip(("live", "backfill", "delivery"), rows, strict=True)
    }


def _minutes(redis: Redis, last: int, count: int) -> list[dict[bytes, bytes]]:
    pipeline = redis.pipeline(transaction=False)
    for minute in range(last - count + 1, last + 1):
        pipeline.hgetall(f"{keys.MINUTE}{minute}")
    return list(pipeline.execute())


def _activity(*hashes: dict[bytes, bytes]) -> Activity:
    amounts = Counter[str]()
    for each in hashes:
        amounts.update({name.decode(): int(amount) for name, amount in each.items()})
    return Activity(
        messages=amounts["messages"],
        outcomes={outcome.value: amounts[f"outcome:{outcome}"] for outcome in Outcome},
        delivered=amounts["delivered"],
        withdrawn=amounts["withdrawn"],
        skipped=amounts["skipped"],
        failed=amounts["failed"],
        drafts=amounts["drafts"],
        latency_counts=tuple(amounts[f"latency:{bound}"] for bound in LATENCY_BOUNDS),
        latency_seconds=amounts["latency_ms"] / 1000,
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
