"""Where the audit record's packed entries are: recent ones in a stream, and old ones in compressed blocks.

`audit` reads and erases through this, and the nightly job calls `compress_audit`.
"""

import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.queues.claims import arrival_of
from afternote.store.transaction import Lost, writing

Row = tuple[str, bytes]  # an entry's id in the stream, which gives its time, and the entry

_BLOCK = 1000  # entries
_ERASURES = "erasures"


@redis_errors()
def delete(redis: Redis, is_chosen: Callable[[bytes], bool]) -> list[bytes]:
    """Delete the chosen entries, and return them."""
    deleted = [row for row in _recent(redis) if is_chosen(row[1])]
    with writing(redis) as transaction:
        transaction.run("HINCRBY", keys.REVIEW_AUDIT_BLOCKS, _ERASURES, 1)
        for entry_id, _ in deleted:
            transaction.run("XDEL", keys.REVIEW_AUDIT, entry_id)
    for name in _block_names(redis):
        rows = _unpacked(packed := redis.hget(keys.REVIEW_AUDIT_BLOCKS, name))
        if chosen := [row for row in rows if is_chosen(row[1])]:
            deleted += chosen
            with writing(redis) as transaction:
                transaction.require_field(keys.REVIEW_AUDIT_BLOCKS, name, packed)
                transaction.run("HSET", keys.REVIEW_AUDIT_BLOCKS, name, _packed([r for r in rows if r not in chosen]))
    return [entry for _, entry in deleted]


@redis_errors()
def compress_audit(redis: Redis, before: float, drop_before: float) -> None:
    """Move entries from before one time into blocks, and drop the blocks from before another."""
    with suppress(Lost):  # an erasure came in between, and the next night will do
        while True:
            erasures = redis.hget(keys.REVIEW_AUDIT_BLOCKS, _ERASURES) or b""
            if len(rows := _page(redis, (0, 0), int(before * 1000))) < _BLOCK:
                break
            with writing(redis) as transaction:
                transaction.require_field(keys.REVIEW_AUDIT_BLOCKS, _ERASURES, erasures)
                transaction.run("HSETNX", keys.REVIEW_AUDIT_BLOCKS, rows[-1][0], _packed(rows))
                transaction.run("XTRIM", keys.REVIEW_AUDIT, "MINID", "{}-{}".format(*_after(rows[-1][0])))
    for name in _block_names(redis):
        if arrival_of(name)[0] < drop_before * 1000:
            redis.hdel(keys.REVIEW_AUDIT_BLOCKS, name)


def scan(redis: Redis, since: float) -> Iterator[Row]:
    """Oldest first."""
    start = max(0, int(since * 1000)), 0
    while True:
        rows = _page(redis, start)
        # Looked for afterwards, since entries may have just moved into a block.
        if names := [name for name in _block_names(redis) if arrival_of(name) >= start]:
            for name in names:
                with redis_errors():
                    block = _unpacked(redis.hget(keys.REVIEW_AUDIT_BLOCKS, name))
                yield from (row for row in block if arrival_of(row[0]) >= start)
            start = _after(names[-1])
        elif rows:
            yield from rows
            start = _after(rows[-1][0])
        else:
            return


def _recent(redis: Redis) -> Iterator[Row]:
    start = 0, 0
    while rows := _page(redis, start):
        yield from rows
        start = _after(rows[-1][0])


@redis_errors()
def _page(redis: Redis, start: tuple[int, int], end: int | str = "+") -> list[Row]:
    rows = redis.xrange(keys.REVIEW_AUDIT, "{}-{}".format(*start), end, _BLOCK)
    return [(entry_id.decode(), fields[b"entry"]) for entry_id, fields in rows]


@redis_errors()
def _block_names(redis: Redis) -> list[str]:
    """A block is named after its last entry."""
    return sorted({name.decode() for name in redis.hkeys(keys.REVIEW_AUDIT_BLOCKS)} - {_ERASURES}, key=arrival_of)


def _after(entry_id: str) -> tuple[int, int]:
    milliseconds, sequence = arrival_of(entry_id)
    return milliseconds, sequence + 1


def _packed(rows: list[Row]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(rows))


def _unpacked(packed: bytes | None) -> list[Row]:
    return msgspec.msgpack.decode(zlib.decompress(packed), type=list[Row]) if packed else []
