"""The remove-by-hand list: resources in the chart that Afternote could not withdraw.

Delivery, expired failures and erasure add to it. An item stays until a person clears it.
"""

from collections.abc import Collection
from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.notes import DocumentId
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.transaction import Transaction, write

ERASED = "(erased)"  # in place of a note's id


class Removal(Struct, frozen=True):
    resource: str
    source: str
    document: str
    since: datetime

    def is_of(self, document: DocumentId) -> bool:
        return (self.source, self.document) == (document.source, document.value)


def ask_removal(transaction: Transaction, resource: str, document: DocumentId) -> None:
    removal = Removal(resource, document.source, document.value, datetime.now(UTC))
    transaction.run("HSETNX", keys.BY_HAND, resource, msgspec.msgpack.encode(removal))


@redis_errors()
def list_removals(redis: Redis) -> list[Removal]:
    found = dict(redis.hscan_iter(keys.BY_HAND, count=1000)).values()
    return sorted((msgspec.msgpack.decode(packed, type=Removal) for packed in found), key=lambda each: each.since)


@redis_errors()
def clear_removals(redis: Redis, resources: Collection[str]) -> list[Removal]:
    """Take resources off the list, and return those that were on it."""
    if not resources:
        return []
    found = redis.hmget(keys.BY_HAND, list(resources))
    redis.hdel(keys.BY_HAND, *resources)
    return [msgspec.msgpack.decode(packed, type=Removal) for packed in found if packed]


def restore_removal(redis: Redis, removal: Removal) -> None:
    write(redis, "HSETNX", keys.BY_HAND, removal.resource, msgspec.msgpack.encode(removal))


def erase_from_removals(transaction: Transaction, document: DocumentId) -> None:
    """The resource must still be removed, so its line stays and loses only the note's id."""
    for each in list_removals(transaction.redis):
        if each.is_of(document):
            transaction.run("HSET", keys.BY_HAND, each.resource, msgspec.msgpack.encode(replace(each, document=ERASED)))
