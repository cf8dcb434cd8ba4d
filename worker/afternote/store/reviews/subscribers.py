"""Who has asked on the review page for the daily email, and who has had today's."""

import msgspec
from msgspec import Struct

from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.transaction import DAY, write, writing


class Subscriber(Struct, frozen=True):
    email: str
    signer_ids: tuple[str, ...]


def subscribe(redis: Redis, user: str, subscriber: Subscriber | None) -> None:
    if subscriber:
        write(redis, "HSET", keys.REVIEW_SUBSCRIBERS, user, msgspec.msgpack.encode(subscriber))
    else:
        write(redis, "HDEL", keys.REVIEW_SUBSCRIBERS, user)


@redis_errors()
def is_subscribed(redis: Redis, user: str) -> bool:
    return bool(redis.hexists(keys.REVIEW_SUBSCRIBERS, user))


@redis_errors()
def subscribers(redis: Redis) -> list[Subscriber]:
    return [msgspec.msgpack.decode(packed, type=Subscriber) for packed in redis.hvals(keys.REVIEW_SUBSCRIBERS)]


@redis_errors()
def take_turn(redis: Redis, seconds: int) -> bool:
    """True for one worker in each period of that length."""
    return bool(redis.set(keys.REVIEW_EMAILING, 1, nx=True, ex=seconds))


@redis_errors()
def emailed(redis: Redis, day: str) -> set[str]:
    return {address.decode() for address in redis.smembers(keys.REVIEW_EMAILED + day)}


def mark_emailed(redis: Redis, day: str, address: str) -> None:
    with writing(redis) as transaction:
        transaction.run("SADD", keys.REVIEW_EMAILED + day, address)
        transaction.run("EXPIRE", keys.REVIEW_EMAILED + day, 2 * DAY)
