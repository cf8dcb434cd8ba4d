"""Celery's queues, one for each stage, and whether a stage has work to be woken for.

The supervisor reads these, and `runtime.broker` pushes tasks.
"""

from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.transaction import write
from afternote.store.workers import STAGES, Stage


def queue_of(stage: Stage) -> str:
    return keys.CELERY + stage


def push_task(redis: Redis, queue: str, message: str) -> None:
    """It works on a full Redis, which only a task can drain."""
    write(redis, "LPUSH", queue, message)


@redis_errors()
def pending_work(redis: Redis) -> tuple[dict[Stage, bool], dict[Stage, int]]:
    """Which stages have work (empty while paused), and how many tasks wait in each one's Celery queue."""
    pipeline = redis.pipeline(transaction=False)
    pipeline.exists(keys.PAUSED).xlen(keys.INBOX).xlen(keys.BACKFILL)
    pipeline.exists(*keys.DELIVERY_QUEUES, keys.DELIVERING).xlen(keys.DELIVERY_SIGNAL)
    for stage in STAGES:
        pipeline.llen(queue_of(stage))
    paused, live, backfill, deliveries, signalled, *queued = pipeline.execute()
    # Delivery is woken along with analysis, so that it is ready when the first result comes.
    has_work: dict[Stage, bool] = {
        "analysis": bool(live or backfill),
        "delivery": bool(live or deliveries or signalled),
    }
    return {} if paused else has_work, dict(zip(STAGES, queued, strict=True))


@redis_errors()
def wait_for_work(redis: Redis, seconds: float) -> None:
    """Return as soon as an inbox has an entry, or a document is queued for delivery."""
    redis.xread(dict.fromkeys((keys.INBOX, keys.BACKFILL, keys.DELIVERY_SIGNAL), 0), count=1, block=int(seconds * 1000))
