"""The queue of documents that are due for delivery. A claimed document is locked until its attempt unlocks it."""

from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.lease import Lease
from afternote.store.scripts import run_script
from afternote.store.transaction import writing


def claim_documents(redis: Redis, lease: Lease, most: int, most_slow: int, *, sweep: bool) -> list[str]:
    """Lock due documents. Retries and a backfill's come last, and only fill the batch up to `most_slow`.

    A sweep frees dead workers' locks, and returns all that the lease holds.
    """
    arguments = (lease.name, most, most_slow, lease.milliseconds // 2, "sweep" if sweep else "")
    return list(dict.fromkeys(key.decode() for key in run_script(redis, "claim_documents", arguments)))


@redis_errors()
def wait_for_documents(redis: Redis, seconds: float) -> None:
    """Return as soon as a document has been queued since the last claim."""
    redis.xread({keys.DELIVERY_SIGNAL: 0}, block=int(seconds * 1000))


def hold_off(redis: Redis, seconds: float) -> None:
    with writing(redis) as transaction:
        transaction.hold_off(seconds)


@redis_errors()
def is_held_off(redis: Redis) -> bool:
    return bool(redis.exists(keys.FHIR_HOLD_OFF))
