"""What workers say about themselves: a heartbeat each, and why a stage's notes are waiting. `status` reads both."""

import time
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from afternote.links import Versions
from afternote.store import keys
from afternote.store.connection import FORMAT_VERSION, Redis, redis_errors
from afternote.store.transaction import write, writing

Stage = Literal["analysis", "delivery", "schedule"]
STAGES: tuple[Stage, ...] = ("analysis", "delivery", "schedule")

OBSTACLE_SECONDS = 30
_GONE_SECONDS = 20


class Heartbeat(Struct, frozen=True):
    name: str  # "host:pid"
    started: datetime
    seen: datetime
    analysis_processes: int
    silence: dict[Stage, float]  # seconds for which tasks have waited with no sign of work; about 0 when well
    restarts: int
    versions: Versions
    settings: dict[str, str] | None = None  # `settings_digests`; release 0.1.0 gave none


def record_heartbeat(redis: Redis, heartbeat: Heartbeat) -> None:
    """The first one on a new Redis also records the format of its data, and when the site started."""
    with writing(redis) as transaction:
        transaction.run("HSET", keys.WORKERS, heartbeat.name, msgspec.msgpack.encode(heartbeat))
        transaction.run("SET", keys.FORMAT, FORMAT_VERSION, "NX")
        transaction.run("SET", keys.FIRST_START, int(time.time()), "NX")


def remove_worker(redis: Redis, name: str) -> None:
    write(redis, "HDEL", keys.WORKERS, name)


@redis_errors()
def live_workers(redis: Redis) -> tuple[Heartbeat, ...]:
    beats = [msgspec.msgpack.decode(packed, type=Heartbeat) for packed in redis.hvals(keys.WORKERS)]
    gone = [beat.name for beat in beats if time.time() - beat.seen.timestamp() > _GONE_SECONDS]
    if gone:
        redis.hdel(keys.WORKERS, *gone)
    return tuple(sorted((beat for beat in beats if beat.name not in gone), key=lambda beat: beat.name))


def record_obstacle(redis: Redis, stage: Stage, cause: str) -> None:
    write(redis, "SET", keys.OBSTACLE + stage, cause, "EX", OBSTACLE_SECONDS)


@redis_errors()
def first_start(redis: Redis) -> float | None:
    seconds = redis.get(keys.FIRST_START)
    return float(seconds) if seconds else None
