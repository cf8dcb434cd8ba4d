"""The latest actions of operators, for the console."""

from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.transaction import writing

_KEPT = 50


class Action(Struct, frozen=True):
    at: datetime
    who: str
    what: str


def record_action(redis: Redis, who: str, what: str) -> None:
    with writing(redis) as transaction:
        transaction.run("LPUSH", keys.ACTIONS, msgspec.msgpack.encode(Action(datetime.now(UTC), who, what)))
        transaction.run("LTRIM", keys.ACTIONS, 0, _KEPT - 1)


@redis_errors()
def latest_actions(redis: Redis, most: int) -> list[Action]:
    return [msgspec.msgpack.decode(packed, type=Action) for packed in redis.lrange(keys.ACTIONS, 0, most - 1)]
