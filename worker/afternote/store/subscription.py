"""The Subscription poller's place: each search's cursor, and how many notifications were received and followed up."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.transaction import writing


class PollState(Struct, frozen=True):
    received: int
    followed: int
    cursors: dict[str, datetime]  # by search


@redis_errors()
def read_poll_state(redis: Redis) -> PollState:
    fields = {name.decode(): value.decode() for name, value in redis.hgetall(keys.HOOK_POLL).items()}
    received, followed = int(fields.pop("received", 0)), int(fields.pop("followed", 0))
    return PollState(received, followed, {search: datetime.fromisoformat(at) for search, at in fields.items()})


def record_notification(redis: Redis, searches: Iterable[str], start: datetime) -> None:
    """A search that has no cursor yet begins at `start`."""
    with writing(redis) as transaction:
        for search in searches:
            transaction.run("HSETNX", keys.HOOK_POLL, search, start.isoformat())
        transaction.run("HINCRBY", keys.HOOK_POLL, "received", 1)


@redis_errors()
def record_followed(redis: Redis, notifications: int) -> None:
    redis.hset(keys.HOOK_POLL, "followed", notifications)


@redis_errors()
def move_cursor(redis: Redis, search: str, cursor: datetime) -> None:
    redis.hset(keys.HOOK_POLL, search, cursor.isoformat())
