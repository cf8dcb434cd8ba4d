"""The ledger: each document's state, read and changed within a transaction."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from afternote.digests import digest
from afternote.lifecycle import Document, Event, PublishLevel, Record
from afternote.notes import Identity
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.frequencies.counters import bucket_of
from afternote.store.ledger.packing import pack, pack_record, unpack, unpack_record
from afternote.store.tally import Tally
from afternote.store.transaction import DAY, Transaction, transact

T = TypeVar("T")


class Ledger:
    def __init__(self, transaction: Transaction, settings: Settings) -> None:
        self.transaction = transaction
        self.settings = settings
        self.tally = Tally()

    def fetch(self, documents: Iterable[str]) -> None:
        self.transaction.fetch([prefix + key for key in documents for prefix in (keys.RECORD, keys.CONTENTS)])

    def record(self, key: str) -> Record:
        return unpack_record(self.transaction.read(keys.RECORD + key))

    def document(self, key: str) -> Document:
        # The record's revision changes with the steps, so guarding it guards both.
        self.fetch([key])
        record, steps = self.record(key), unpack(self.transaction.redis, self.transaction.peek(keys.CONTENTS + key))
        return Document(record, steps or ((record.caveat,) if record.caveat else ()))

    def document_to_change(self, key: str) -> Document:
        """The document with its text's attributes, which are stored only where the counters have them."""
        document = self.document(key)
        if not document.text:
            return document
        with redis_errors():
            counted = self.transaction.redis.hget(f"{keys.COUNTED}{bucket_of(key)}", key) or b""
        return Document(document.record, _with_counted(document, counted))

    def store(self, key: str, document: Document) -> None:
        """Store a changed document, and make the counters follow it."""
        record, text = document.record, document.text
        for step in document.steps:
            record = self.index(key, record, step.note.patient)
        self.store_record(key, replace(record, revision=record.revision + 1))
        packed = pack(self.transaction, _with_counted(document, b""))
        self.transaction.write(keys.CONTENTS + key, packed, self._contents_days(record))
        if text or not record.summary:
            self.transaction.set_counted(bucket_of(key), key, text.counted if text else b"")

    def store_record(self, key: str, record: Record) -> None:
        withdrawn = record.cancelled or record.replaced
        lasting = record.summary or withdrawn or record.written.copies or record.undelivered or record.alias_of
        days = self.settings.ledger_days if lasting else self._contents_days(record)
        if days and record.caveat:
            days = max(days, self.settings.failure_days + 1)  # so long may its text wait to be replayed
        self.transaction.write(keys.RECORD + key, pack_record(record), days)

    def settle(self, key: str, record: Record) -> None:
        """Store a record that delivery has finished with, and start its steps' retention."""
        self.store_record(key, record)
        if days := self._contents_days(record):
            self.transaction.run("EXPIRE", keys.CONTENTS + key, days * DAY)

    def index(self, key: str, record: Record, patient: Identity | None) -> Record:
        """The record, now findable by the patient's identifier and id."""
        for name, issuer in identifiers(patient):
            if (index := patient_key(name)) not in record.patients:
                self.transaction.run("SADD", keys.PATIENT + index, f"{key} {issuer}")
                self.transaction.run("EXPIRE", keys.PATIENT + index, self.settings.ledger_days * DAY)
                record = replace(record, patients=(*record.patients, index))
        return record

    def enqueue(self, key: str, record: Record, delay: float = 0) -> None:
        slow = record.reach is PublishLevel.DRAFTS and record.undelivered.startswith(keys.BACKFILL_ENTRY)
        self.transaction.schedule_delivery(key, delay, backfill=slow)

    def _contents_days(self, record: Record) -> int | None:
        if record.failed:
            return self.settings.failure_days + 1
        return None if record.undelivered else max(self.settings.history_days, self.settings.repeat_days)


def change_ledger(
    redis: Redis, settings: Settings, change: Callable[[Ledger], T], known: dict[str, bytes] | None = None
) -> T:
    """Run `change` as `transact` does, and store what it adds to the ledger's tally along with it."""

    def run(transaction: Transaction) -> T:
        ledger = Ledger(transaction, settings)
        result = change(ledger)
        ledger.tally.store(transaction)
        return result

    return transact(redis, run, known)


def identifiers(patient: Identity | None) -> list[tuple[str, str]]:
    """What an operator may call the patient, each with who issued it."""
    if patient is None:
        return []
    reference = f"Patient/{patient.server_id}" if patient.server_id else patient.reference
    names = [(patient.value, patient.system or patient.authority or ""), (reference, "")]
    return [(name, issuer) for name, issuer in names if name]


def patient_key(name: str) -> str:
    return digest(name, size=9)


def _with_counted(document: Document, counted: bytes) -> tuple[Event, ...]:
    text = document.text
    return tuple(replace(step, counted=counted) if step is text else step for step in document.steps)
