"""The ledger: each document's record and events, and the index of each patient's documents.

Every read and write of a document goes through `Ledger`, within a transaction, which fails if what it read has changed.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeVar

from msgspec.structs import replace

from afternote.digests import CACHED_KEYS, digest
from afternote.lifecycle import Document, Event, PublishLevel, Record
from afternote.notes import Identity
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.frequencies.counters import bucket_of
from afternote.store.ledger import archive
from afternote.store.ledger.packing import pack, pack_record, unpack, unpack_record
from afternote.store.tally import Tally
from afternote.store.transaction import DAY, Transaction, transact

T = TypeVar("T")
Name = tuple[str, str]  # what an operator may call a patient, and who issued it

NO_DOCUMENT = "-"  # in a patient's index, where only a discharge, death or merge is known
_NO_RECORD = Record()


class Ledger:
    def __init__(self, transaction: Transaction, settings: Settings) -> None:
        self.transaction = transaction
        self.settings = settings
        self.tally = Tally()
        self._archived: dict[str, archive.Archived | None] = {}
        self._counted: dict[str, bytes] = {}
        self._events: dict[bytes, tuple[Event, ...]] = {}

    def fetch(self, documents: Iterable[str]) -> None:
        documents = list(documents)
        self.transaction.fetch([prefix + key for key in documents for prefix in (keys.RECORD, keys.CONTENTS)])
        peek = self.transaction.peek
        if unsought := [key for key in documents if key not in self._archived and not peek(keys.RECORD + key)]:
            self._archived |= dict.fromkeys(unsought) | archive.look_up(self.transaction, unsought)

    def record(self, key: str) -> Record:
        record = self.transaction.read_as(keys.RECORD + key, unpack_record)
        if record != _NO_RECORD:
            return record
        self.fetch([key])
        return archived.record if (archived := self._archived[key]) else record

    def stored_record(self, key: str) -> dict[str, bytes]:
        """The record as Redis has it, for a later transaction to start from."""
        return {keys.RECORD + key: self.transaction.peek(keys.RECORD + key)}

    def document(self, key: str) -> Document:
        # The record's revision changes with the events, so guarding it guards both.
        self.transaction.fetch([keys.RECORD + key, keys.CONTENTS + key])
        record, packed = self.record(key), self.transaction.peek(keys.CONTENTS + key)
        if packed not in self._events:
            self._events[packed] = unpack(self.transaction.redis, packed)
        return Document(record, self._events[packed] or ((record.caveat,) if record.caveat else ()))

    def text(self, key: str) -> Event | None:
        """The signed text in force, if the note stands and its links have not expired."""
        text = self.document(key).desired_state
        return text if isinstance(text, Event) else None

    def document_to_change(self, key: str) -> Document:
        """The document with its text's attributes, which are stored only where the counters have them."""
        document = self.document(key)
        if not document.text:
            return document
        if key not in self._counted:
            with redis_errors():
                self._counted[key] = self.transaction.redis.hget(f"{keys.COUNTED}{bucket_of(key)}", key) or b""
        return Document(document.record, _with_counted(document, self._counted[key]))

    def store(self, key: str, document: Document) -> None:
        """Store a changed document, and make the counters follow it."""
        record, text = document.record, document.text
        for event in document.events:
            record = self.index(key, record, event.note.patient)
        self.store_record(key, replace(record, revision=record.revision + 1))
        events = _with_counted(document, b"")
        self._events[packed := pack(self.transaction, events)] = events
        self.transaction.write(keys.CONTENTS + key, packed, self._contents_days(record))
        if text or not record.summary:
            self._counted[key] = text.counted if text and not record.folded else b""
            self.transaction.set_counted(bucket_of(key), key, self._counted[key])

    def store_record(self, key: str, record: Record) -> None:
        self._leave_archive(key, record)
        days = self.settings.ledger_days if record.is_lasting else self._contents_days(record)
        if days and record.caveat:
            days = max(days, self.settings.failure_days + 1)  # so long may its text wait to be replayed
        self.transaction.write_as(keys.RECORD + key, record, pack_record, days)

    def settle(self, key: str, record: Record) -> None:
        """Store a record that delivery has finished with, and start its events' retention."""
        self.store_record(key, record)
        if days := self._contents_days(record):
            self.transaction.run("EXPIRE", keys.CONTENTS + key, days * DAY)

    def index(self, key: str, record: Record, patient: Identity | None) -> Record:
        """The record, now findable by the patient's identifier and id."""
        for name, issuer in identifiers(patient):
            if (index := patient_key(name)) not in record.patients:
                self.add_to_index((name, issuer), key)
                record = replace(record, patients=(*record.patients, index))
        return record

    def add_to_index(self, name: Name, key: str = NO_DOCUMENT, days: int = 0) -> None:
        self._add_member(patient_key(name[0]), f"{key} {name[1]}", days)

    def indexed(self, name: str) -> list[tuple[str, str]]:
        """The keys of the unarchived documents of patients so called, each with who issued the name."""
        return self.under(patient_key(name))

    def under(self, index: str) -> list[tuple[str, str]]:
        """The same, by the name's `patient_key`."""
        with redis_errors():
            members = self.transaction.redis.smembers(keys.PATIENT + index)
        return [(key, issuer) for key, _, issuer in (member.decode().partition(" ") for member in members)]

    def requeue(self, key: str) -> None:
        """Have delivery plan a note again, because something else has changed."""
        if (record := self.record(key)).document and record.reach:
            self.transaction.schedule_delivery(key)

    def enqueue(self, key: str, record: Record, retry_in: float = 0) -> None:
        slow = record.reach is PublishLevel.DRAFTS and record.undelivered.startswith(keys.BACKFILL_ENTRY)
        if retry_in and not slow:
            self.transaction.schedule_retry(key, retry_in)
        else:
            self.transaction.schedule_delivery(key, retry_in, backfill=slow)

    def _leave_archive(self, key: str, record: Record) -> None:
        if archived := self._archived.get(key):
            archive.remove(self.transaction, key)
            for index, issuers in zip(archived.record.patients, archived.issuers, strict=True):
                for issuer in issuers if index in record.patients else ():
                    self._add_member(index, f"{key} {issuer}", 0)
        self._archived[key] = None

    def _add_member(self, index: str, member: str, days: int) -> None:
        seconds = (days or self.settings.ledger_days) * DAY
        self.transaction.run("SADD", keys.PATIENT + index, member)
        self.transaction.run("EXPIRE", keys.PATIENT + index, seconds, *(("NX",) if days else ()))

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


def identifiers(patient: Identity | None) -> list[Name]:
    if patient is None:
        return []
    reference = f"Patient/{patient.server_id}" if patient.server_id else patient.reference
    names = [(patient.value, patient.system or patient.authority or ""), (reference, "")]
    return [(name, issuer) for name, issuer in names if name]


@lru_cache(CACHED_KEYS)
def patient_key(name: str) -> str:
    return digest(name, size=9)


def patient_keys(patient: Identity | None) -> list[str]:
    return [patient_key(name) for name, _ in identifiers(patient)]


def _with_counted(document: Document, counted: bytes) -> tuple[Event, ...]:
    text = document.text
    return tuple(replace(event, counted=counted) if event is text else event for event in document.events)
