"""A bounded sample of the site's recent notes as line digests. Analysis adds to it, and the refresh counts it.

A document has one of 16,384 slots (lua/commit.lua), which the latest note to fall there takes. The digests' key is
made at random, and kept in the same hash so that the two are backed up and restored together.
"""

import secrets
from collections.abc import Iterable, Iterator
from hashlib import blake2b

import msgspec
from msgspec import Struct

from afternote.notes import NoteEvent
from afternote.salience.lines import FrequentLines, LineDigests, frequent_lines
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.transaction import Transaction, chunks, write

_KEY = "key"
_CHUNK = 500  # slots a command


class _Sampled(Struct, frozen=True, array_like=True):
    document: str  # by which lua/commit.lua knows whose the slot is
    day: int
    patient: bytes
    digests: bytes


_decode = msgspec.msgpack.Decoder(_Sampled).decode


class LineSample:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._digests: LineDigests | None = None

    def add(self, transaction: Transaction, day: int, notes: Iterable[NoteEvent]) -> None:
        for note in notes:
            if note.document and note.patient:
                digests = self._digests or self._fetch_key()
                transaction.require_field(keys.LINES, _KEY, digests.key)
                document = keys.document_key(note.document)
                patient = blake2b(note.patient.as_sent.encode(errors="replace"), digest_size=6, key=digests.key)
                sampled = _Sampled(document, day, patient.digest(), digests.of(note.text))
                transaction.sample_lines(document, msgspec.msgpack.encode(sampled))

    def forget(self) -> None:
        """After a refused transaction, since Redis may have been restored to a time with another key."""
        self._digests = None

    @redis_errors()
    def _fetch_key(self) -> LineDigests:
        write(self._redis, "HSETNX", keys.LINES, _KEY, secrets.token_bytes(32))
        self._digests = LineDigests(self._redis.hget(keys.LINES, _KEY) or b"")
        return self._digests


def count_lines(redis: Redis, cutoff: int) -> FrequentLines | None:
    """The frequent lines of the sample, if it has enough patients. Notes from before the day `cutoff` are deleted."""
    key = redis.hget(keys.LINES, _KEY)
    return frequent_lines(_unexpired(redis, cutoff), key) if key else None


def _unexpired(redis: Redis, cutoff: int) -> Iterator[tuple[bytes, bytes]]:
    expired = []
    for slot, packed in redis.hscan_iter(keys.LINES, count=_CHUNK):
        if slot.decode() != _KEY:
            if (note := _decode(packed)).day < cutoff:
                expired.append(slot)
            else:
                yield note.patient, note.digests
    for chunk in chunks(expired, _CHUNK):
        write(redis, "HDEL", keys.LINES, *chunk)
