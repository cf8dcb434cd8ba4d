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
_WHOLE_NOTE = "Note/"


class Removal(Struct, frozen=True):
    resource: str
    source: str
    document: str
    since: datetime
    namespace: str | None = None  # the document's; earlier releases kept none

    def is_of(self, document: DocumentId) -> bool:
        has_its_id = (self.source, self.document) == (document.source, document.value)
        return has_its_id and self.namespace in (None, document.namespace)


def ask_removal(transaction: Transaction, resource: str, document: DocumentId) -> None:
    removal = Removal(resource, document.source, document.value, datetime.now(UTC), document.namespace)
    transaction.run("HSETNX", keys.BY_HAND, resource, msgspec.msgpack.encode(removal))


def ask_check_of_note(transaction: Transaction, document: DocumentId, why: str) -> None:
    """For links whose resources are not known, so that a person has only the note's id by which to find them."""
    ask_removal(transaction, f"{_WHOLE_NOTE}{keys.document_key(document)} ({why})", document)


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
    """The resource must still be removed, so its line stays. It loses the note's id, unless it has no other."""
    for each in list_removals(transaction.redis):
        if each.is_of(document) and not each.resource.startswith(_WHOLE_NOTE):
            transaction.run("HSET", keys.BY_HAND, each.resource, msgspec.msgpack.encode(replace(each, document=ERASED)))
