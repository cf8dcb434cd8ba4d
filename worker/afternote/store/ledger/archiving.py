"""The nightly pass that moves records into the archive once their notes' links have expired.

Each record moves in one transaction with its lines in the patients' index and its counts, so it is safe to interrupt.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice

import msgspec
from msgspec.structs import replace

from afternote.delivery.journal import ResourceRecord
from afternote.lifecycle import Record
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.clock import expiry_now, redis_now
from afternote.store.connection import Redis, redis_errors
from afternote.store.frequencies.counters import Counted, bucket_of
from afternote.store.frequencies.folded import count_step, fold, merge_parts
from afternote.store.lease import Lease
from afternote.store.ledger import archive
from afternote.store.ledger.packing import DAMAGE, unpack_record
from afternote.store.ledger.renames import remember_namespaces, remember_sources
from afternote.store.transaction import DAY, Lost, Transaction, transact, writing

_AT_ONCE = 400
_PURGE_NIGHTS = 8  # in which each bucket is searched once for expired records
_ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
_FIELDS_FOR_A_T11 = {"PID": (0, 1, 3, 5, 7, 8, 18), "PV1": (0, 1, 2, 19)}

_counted = msgspec.msgpack.Decoder(Counted).decode


@redis_errors()
def archive_old_records(redis: Redis, settings: Settings) -> int:
    """Archive the records that are due, and return how many. None is moved while a refresh runs."""
    moved = 0
    with suppress(Lost), _counts_lock(redis, settings) as owner:
        for names in _scan(redis, keys.RECORD + "*"):
            if due := _due(redis, [name.removeprefix(keys.RECORD) for name in names]):
                moved += transact(redis, partial(_archive, due, owner))
        merge_parts(redis, owner)
    today = int(expiry_now(redis)) // DAY
    letters = _ALPHABET[today % _PURGE_NIGHTS :: _PURGE_NIGHTS].replace("-", r"\-")
    for buckets in _scan(redis, f"{keys.ARCHIVE}[{letters}]*"):
        transact(redis, partial(archive.drop_expired, buckets=buckets, today=today))
    return moved


@contextmanager
def _counts_lock(redis: Redis, settings: Settings) -> Iterator[str]:
    """Hold the refresh's lock, since a refresh would miss the counts that move meanwhile. Raises Lost if taken."""
    holder = redis.hget(keys.COUNTING, "owner") or b""
    if holder and redis.exists(keys.LEASE + holder.decode()):
        raise Lost
    with Lease(redis, settings.lease_seconds) as lease:
        with writing(redis) as transaction:
            transaction.require_field(keys.COUNTING, "owner", holder)
            transaction.run("HSET", keys.COUNTING, "owner", lease.name, "cursor", 0, "next_cutoff", 0, "step", 0)
        yield lease.name
        with writing(redis) as transaction:
            transaction.require_field(keys.COUNTING, "owner", lease.name)
            transaction.run("HDEL", keys.COUNTING, "owner")


def _scan(redis: Redis, pattern: str) -> Iterator[list[str]]:
    names = redis.scan_iter(pattern, 2000)
    while some := list(islice(names, _AT_ONCE)):
        yield list(dict.fromkeys(name.decode() for name in some))


def _due(redis: Redis, documents: list[str]) -> list[str]:
    pipeline = redis.pipeline(transaction=False)
    for key in documents:
        pipeline.exists(keys.CONTENTS + key)
    return [key for key, has_contents in zip(documents, pipeline.execute(), strict=True) if not has_contents]


def _archive(documents: Sequence[str], owner: str, transaction: Transaction) -> int:
    redis = transaction.redis
    count_step(transaction, owner)
    transaction.fetch([prefix + key for key in documents for prefix in (keys.RECORD, keys.CONTENTS)])
    records = {key: record for key in documents if (record := _archivable(transaction, key))}
    archive.fetch_buckets(transaction, list(records))
    pipeline = redis.pipeline(transaction=False).hget(keys.COUNTING, "cutoff")
    for key, record in records.items():
        pipeline.ttl(keys.RECORD + key).hget(f"{keys.COUNTED}{bucket_of(key)}", key)
        for index in record.patients:
            pipeline.smembers(keys.PATIENT + index)
    answers = iter(pipeline.execute())
    cutoff, now, counts = int(next(answers) or 0), int(redis_now(redis)), []
    for key, record in records.items():
        seconds, packed = next(answers), next(answers)
        issuers = tuple(_leave_index(transaction, key, index, next(answers)) for index in record.patients)
        if packed:
            transaction.run("HDEL", f"{keys.COUNTED}{bucket_of(key)}", key)
            counts += [note] if (note := _counted(packed)).day >= cutoff else []
        archived = archive.Archived(_lasting_part(record, counted=bool(packed)), issuers)
        archive.put(transaction, key, archived, (now + seconds) // DAY)
        transaction.write(keys.RECORD + key, b"", None)
    fold(transaction, counts)
    names = [record.document for record in records.values() if record.document]
    remember_sources(transaction, {name.source for name in names})
    remember_namespaces(transaction, names)
    return len(records)


def _archivable(transaction: Transaction, key: str) -> Record | None:
    """The record, if it is kept for years and no work on it is left."""
    try:
        record = unpack_record(transaction.peek(keys.RECORD + key))
    except DAMAGE:
        return None
    if not record.is_lasting or record.undelivered or record.failed or transaction.peek(keys.CONTENTS + key):
        return None
    transaction.read(keys.RECORD + key)
    return record


def _leave_index(transaction: Transaction, key: str, index: str, members: set[bytes]) -> tuple[str, ...]:
    start = f"{key} ".encode()
    own = sorted(member for member in members if member.startswith(start))
    if own:
        transaction.run("SREM", keys.PATIENT + index, *own)
    return tuple(member.removeprefix(start).decode() for member in own)


def _lasting_part(record: Record, *, counted: bool) -> Record:
    """The record without the fields that only unexpired links need. A later event brings the note's id again."""
    return replace(
        record,
        document=record.document if record.written.records or record.carrier else None,
        revision=0,
        written=replace(record.written, records=tuple(map(_lasting_resource, record.written.records))),
        pages="",
        visit="",
        related=(),
        addenda=(),
        stands_in=False,
        folded=record.folded or counted,
    )


def _lasting_resource(resource: ResourceRecord) -> ResourceRecord:
    """A late T11 names the patient and the visit. It need not repeat an address or a doctor."""
    if not resource.hl7:
        return resource
    return replace(
        resource, hl7=replace(resource.hl7, pid=_identifying(resource.hl7.pid), pv1=_identifying(resource.hl7.pv1))
    )


def _identifying(segment: str) -> str:
    kept = _FIELDS_FOR_A_T11.get(segment[:3], ())
    return "|".join(field if at in kept else "" for at, field in enumerate(segment.split("|"))).rstrip("|")
