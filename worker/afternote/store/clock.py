"""The time by Redis's clock, which the store uses for expiry and due times, since a worker's may be wrong."""

import time
from functools import partial
from weakref import WeakKeyDictionary

import msgspec

from afternote.logs import log
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.transaction import DAY, Transaction, transact

_TRUSTED_SECONDS = 2
_STORED_EVERY_SECONDS = 60
_JUMP_SECONDS = 2 * DAY

_readings: WeakKeyDictionary[Redis, tuple[float, float]] = WeakKeyDictionary()


def redis_now(redis: Redis) -> float:
    """Seconds since 1970. Redis is asked at most once in two seconds."""
    asked, answer = _readings.get(redis, (float("-inf"), 0))
    if not 0 <= (elapsed := time.monotonic() - asked) < _TRUSTED_SECONDS:
        with redis_errors():
            seconds, microseconds = redis.time()
        answer, elapsed = seconds + microseconds / 1e6, 0
        _readings[redis] = time.monotonic(), answer
    return float(answer + elapsed)


def today(redis: Redis) -> int:
    return int(redis_now(redis)) // DAY


def expiry_now(redis: Redis) -> float:
    """The time from which a pass that deletes old data counts back.

    It does not follow a jump of Redis's own clock, but catches up at twice the speed, so no pass deletes everything.
    """
    return transact(redis, partial(_expiry_now, redis_now(redis)))


def _expiry_now(now: float, transaction: Transaction) -> float:
    packed = transaction.read(keys.EXPIRY_CLOCK)
    seen, behind = msgspec.msgpack.decode(packed, type=tuple[float, float]) if packed else (now, 0.0)
    elapsed = now - seen
    if elapsed > _JUMP_SECONDS:
        log.warning("Redis's clock has jumped, or no worker ran, so old data expires slowly", days=int(elapsed / DAY))
    behind = behind + elapsed if elapsed > _JUMP_SECONDS else max(0, behind - abs(elapsed))
    if not packed or abs(elapsed) > _STORED_EVERY_SECONDS:
        transaction.write(keys.EXPIRY_CLOCK, msgspec.msgpack.encode((now, behind)), None)
    return now - behind
