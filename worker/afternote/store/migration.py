"""Bringing data that an earlier release stored up to the current format. A worker calls this as it starts.

Format 2 reads every key of format 1 as it is, and adds the archive, into which old records move night by night.

Records are stored by position, so a new field goes last and has a default. Any other change needs a new format number,
a step here, and a new dump beside those of the earlier formats in tests/runtime/stored/.
"""

from afternote.store import keys
from afternote.store.connection import FORMAT_VERSION, Redis, redis_errors
from afternote.store.ledger.renames import remember_sources
from afternote.store.transaction import writing


@redis_errors()
def migrate(redis: Redis) -> bool:
    """Say whether there was anything to do. The earlier release will not start afterwards."""
    if int(redis.get(keys.FORMAT) or FORMAT_VERSION) == FORMAT_VERSION:
        return False
    with writing(redis) as transaction:
        remember_sources(transaction, {name.decode() for name in redis.zrange(keys.SOURCES, 0, -1)})
        transaction.run("SET", keys.FORMAT, FORMAT_VERSION)
    return True
