"""The outbox: a stream of transaction Bundles for a site's own consumer to apply.

Delivery adds to it, and the schedule trims only what every consumer group has acknowledged.
"""

from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.queues.claims import arrival_of
from afternote.store.transaction import Transaction, write


def add_bundle(transaction: Transaction, bundle: bytes) -> None:
    transaction.run("XADD", keys.OUTBOX, "*", "body", bundle)


@redis_errors()
def read_bundles(redis: Redis) -> list[bytes]:
    return [fields[b"body"] for _, fields in redis.xrange(keys.OUTBOX)]


def empty_outbox(redis: Redis) -> None:
    write(redis, "XTRIM", keys.OUTBOX, "MAXLEN", 0)


@redis_errors()
def trim_outbox(redis: Redis) -> None:
    """Drop the Bundles that every consumer group has acknowledged. With no group, none goes."""
    if not redis.exists(keys.OUTBOX):
        return
    needed = []
    for group in redis.xinfo_groups(keys.OUTBOX):
        if group["entries-read"] is None:  # it has read nothing, and may have been made at `$` by mistake
            return
        # Read after the group's position, so that an entry handed out in between is seen as pending.
        pending = redis.xpending(keys.OUTBOX, group["name"])["min"]
        milliseconds, sequence = arrival_of(group["last-delivered-id"].decode())
        needed.append((milliseconds, sequence + 1))
        if pending:
            needed.append(arrival_of(pending.decode()))
    if needed:
        redis.xtrim(keys.OUTBOX, minid="{}-{}".format(*min(needed)), approximate=False)
