"""The latest actions of operators, for the console."""

from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.notes import DocumentId
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.removals import ERASED, Removal
from afternote.store.transaction import Transaction, writing

_KEPT = 50


class Action(Struct, frozen=True):
    at: datetime
    who: str
    what: str
    cleared: Removal | None = None  # what was taken off the remove-by-hand list, so that it can be put back


def record_action(redis: Redis, who: str, what: str, cleared: Removal | None = None) -> None:
    with writing(redis) as transaction:
        transaction.run("LPUSH", keys.ACTIONS, msgspec.msgpack.encode(Action(datetime.now(UTC), who, what, cleared)))
        transaction.run("LTRIM", keys.ACTIONS, 0, _KEPT - 1)


@redis_errors()
def latest_actions(redis: Redis, most: int = _KEPT) -> list[Action]:
    return [msgspec.msgpack.decode(packed, type=Action) for packed in redis.lrange(keys.ACTIONS, 0, most - 1)]


@redis_errors()
def erase_from_actions(transaction: Transaction, document: DocumentId) -> None:
    for packed in transaction.redis.lrange(keys.ACTIONS, 0, -1):
        action = msgspec.msgpack.decode(packed, type=Action)
        if action.cleared and action.cleared.is_of(document):
            erased = replace(action, cleared=replace(action.cleared, document=ERASED))
            transaction.run("LINSERT", keys.ACTIONS, "BEFORE", packed, msgspec.msgpack.encode(erased))
            transaction.run("LREM", keys.ACTIONS, 1, packed)
