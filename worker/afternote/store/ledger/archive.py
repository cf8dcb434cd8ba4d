"""The archive: records of notes whose links have expired, packed many to a key.

A key of its own would cost Redis more than a record does. `Ledger` looks here for a record that has no key, and takes
it out again when it changes. `archiving` moves records in.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import Any

import msgspec
from msgspec import Struct

from afternote.digests import digest
from afternote.lifecycle import Record
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.ledger.shapes import Text, join, raw_digest, split
from afternote.store.scripts import run_script
from afternote.store.transaction import Transaction

_BUCKET_CHARACTERS = 3  # of a document's key: 262,144 buckets, of about 40 records for each ten million notes
_KEY_BYTES, _SHAPE_BYTES = 10, 6
_CACHED_SHAPES = 20_000


class Archived(Struct, frozen=True):
    record: Record
    issuers: tuple[tuple[str, ...], ...]  # of each of `record.patients`


class _Entry(Struct, frozen=True, array_like=True):
    packed: bytes  # the rest of the document's key, the shape's digest, and the record's own bytes
    last_day: int
    texts: list[Any]


_entries = msgspec.msgpack.Decoder(list[_Entry]).decode
_shapes: dict[bytes, Any] = {}


def look_up(transaction: Transaction, documents: Sequence[str]) -> dict[str, Archived]:
    """Call this after finding that the documents have no key, or one that is being archived could be missed."""
    named = [key for key in documents if len(key) == 16]
    if not named:
        return {}
    with redis_errors():
        buckets = transaction.redis.mget([_bucket_of(key) for key in named])
    hits = [key for key, bucket in zip(named, buckets, strict=True) if bucket and _rest_of(key) in bucket]
    entries = ((key, each) for key in hits for each in _read(transaction, _bucket_of(key)))
    return {key: _unpacked(transaction.redis, each) for key, each in entries if each.packed.startswith(_rest_of(key))}


def fetch_buckets(transaction: Transaction, documents: Sequence[str]) -> None:
    transaction.fetch(list(map(_bucket_of, documents)))


def put(transaction: Transaction, key: str, archived: Archived, last_day: int) -> None:
    own, texts = bytearray(), list[Text]()
    record = msgspec.to_builtins(archived.record, builtin_types=(bytes,))
    shape = msgspec.msgpack.encode((split(record, own, texts), split(archived.issuers, own, texts, shared=True)))
    name = urlsafe_b64decode(digest(shape, size=_SHAPE_BYTES))
    transaction.run_once("HSETNX", keys.SHAPES, name, shape)
    entry = _Entry(_rest_of(key) + name + own, last_day, texts)
    _write(transaction, _bucket_of(key), [*_without(transaction, key), entry])


def remove(transaction: Transaction, key: str) -> None:
    _write(transaction, _bucket_of(key), _without(transaction, key))


def drop_expired(transaction: Transaction, buckets: Sequence[str], today: int) -> None:
    transaction.fetch(buckets)
    for bucket in buckets:
        packed = transaction.peek(bucket)
        if packed and any(each.last_day < today for each in _entries(packed)):
            _write(transaction, bucket, [each for each in _read(transaction, bucket) if each.last_day >= today])


def of_patient(redis: Redis, index: str) -> Iterator[tuple[str, str]]:
    """The key and issuer of each document with `index` among its `patients`. It scans the whole archive."""
    cursor = b"0"
    while True:
        cursor, found = run_script(redis, "search_archive", (cursor, raw_digest(index)))
        for name, bucket in zip(found[::2], found[1::2], strict=True):
            start = urlsafe_b64decode(name[-_BUCKET_CHARACTERS:] + b"A")[:-1]
            for entry in (each for each in _entries(bucket) if raw_digest(index) in each.packed):
                archived, key = _unpacked(redis, entry), urlsafe_b64encode(start + entry.packed[:_KEY_BYTES]).decode()
                issuers = dict(zip(archived.record.patients, archived.issuers, strict=True))
                yield from ((key, issuer) for issuer in issuers.get(index, ()))
        if cursor == b"0":
            return


def _bucket_of(key: str) -> str:
    return keys.ARCHIVE + key[:_BUCKET_CHARACTERS]


def _rest_of(key: str) -> bytes:
    return urlsafe_b64decode(key)[-_KEY_BYTES:]


def _read(transaction: Transaction, bucket: str) -> list[_Entry]:
    packed = transaction.read(bucket)
    return _entries(packed) if packed else []


def _without(transaction: Transaction, key: str) -> list[_Entry]:
    rest = _rest_of(key)
    return [each for each in _read(transaction, _bucket_of(key)) if not each.packed.startswith(rest)]


def _write(transaction: Transaction, bucket: str, entries: list[_Entry]) -> None:
    transaction.write(bucket, msgspec.msgpack.encode(entries) if entries else b"", None)


def _unpacked(redis: Redis, entry: _Entry) -> Archived:
    own = BytesIO(entry.packed[_KEY_BYTES:])
    name = own.read(_SHAPE_BYTES)
    if (shape := _shapes.get(name)) is None:
        if len(_shapes) >= _CACHED_SHAPES:
            _shapes.clear()
        with redis_errors():
            shape = _shapes[name] = msgspec.msgpack.decode(redis.hget(keys.SHAPES, name) or b"")
    record, issuers = join(shape, own, iter(entry.texts))
    return Archived(msgspec.convert(record, Record, builtin_types=(bytes,)), tuple(map(tuple, issuers)))
