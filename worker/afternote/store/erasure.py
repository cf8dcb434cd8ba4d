"""Erasing all that Redis holds about one patient. What was written to the record system is not touched."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from afternote.delivery.fhir.resources import Resource, key_of
from afternote.delivery.fhir.revisions import withdrawn_by_us
from afternote.errors import PermanentError
from afternote.intake.reader import read_message
from afternote.lifecycle import Event, Record
from afternote.notes import DocumentId, Identity
from afternote.settings import Settings
from afternote.store import failures, keys
from afternote.store.connection import Redis, compact_disk, redis_errors
from afternote.store.frequencies.counters import bucket_of
from afternote.store.history import lines_named
from afternote.store.ledger.documents import Ledger, identifiers, patient_key
from afternote.store.queues.claims import InboxEntry
from afternote.store.queues.inbox import Lane, Message
from afternote.store.removals import ask_removal
from afternote.store.reviews.erasing import erase_reviews
from afternote.store.reviews.evidence import drop_evidence
from afternote.store.reviews.following import NoteReviews
from afternote.store.transaction import Transaction, transact, writing

_TELLING_LENGTH = 6
_ERASED = "(erased)"


class Erased(Struct, frozen=True):
    documents: int
    messages: int  # waiting or failed
    bundles: int  # in the outbox
    shared_messages: tuple[str, ...]  # entries that were left, because they may carry another patient's note


@redis_errors()
def erase(redis: Redis, settings: Settings, patient: str, issuer: str | None = None) -> Erased:
    """`patient` is an identifier's value as messages give it, or `Patient/id`. `issuer` is its system or authority."""
    erased = _Erasure(redis, settings, patient.strip(), issuer).run()
    compact_disk(redis)
    return erased


class _Erasure:
    def __init__(self, redis: Redis, settings: Settings, patient: str, issuer: str | None) -> None:
        if not patient:
            raise PermanentError("name the patient by an identifier's value, or as Patient/id")
        self._redis, self._settings = redis, settings
        self._patient, self._issuer = patient, issuer
        self._names: set[tuple[str, str | None]] = {(patient, issuer)}
        self._shared: list[str] = []
        self._reviews: set[str] = set()

    def run(self) -> Erased:
        self._refuse_if_ambiguous()
        # Messages first, so that none becomes a document behind our back; and again, for names learnt since.
        messages = self._erase_messages()
        documents, done = 0, set[tuple[str, str | None]]()
        while fresh := self._names - done:
            done |= fresh
            for name, issuer in fresh:
                for key, given_by in self._indexed(name):
                    if issuer in (None, given_by):
                        documents += transact(self._redis, partial(self._erase_document, key, name, given_by))
        messages += self._erase_messages() if len(self._names) > 1 else 0
        erase_reviews(self._redis, self._settings, self._is_them, self._reviews)
        return Erased(documents, messages, self._erase_bundles(), tuple(dict.fromkeys(self._shared)))

    def _refuse_if_ambiguous(self) -> None:
        issuers = {issuer for _, issuer in self._indexed(self._patient)}
        if self._issuer is None and len(issuers) > 1:
            choices = ", ".join(sorted(map(repr, issuers)))
            raise PermanentError(f"several systems issue that identifier, so say which is meant: {choices}")
        if self._issuer is None and issuers:
            self._names = {(self._patient, issuers.pop())}

    def _indexed(self, name: str) -> list[tuple[str, str]]:
        members = (member.decode().partition(" ") for member in self._redis.smembers(keys.PATIENT + patient_key(name)))
        return [(key, issuer) for key, _, issuer in members]

    def _erase_document(self, key: str, name: str, issuer: str, transaction: Transaction) -> bool:
        ledger = Ledger(transaction, self._settings)
        document = ledger.document(key)
        record = document.record
        transaction.run("SREM", keys.PATIENT + patient_key(name), f"{key} {issuer}")
        if patient_key(name) not in record.patients:
            return False
        if isinstance(text := document.desired_state, Event) and not record.moved:
            for patient in (text.note.patient, *(copy.patient for copy in record.written.copies)):
                self._names.update(identifiers(patient))
        elif record.undelivered and record.document:
            # A withdrawal that is still on its way cannot be made once the record has gone.
            for copy in record.written.copies:
                ask_removal(transaction, copy.reference, DocumentId(record.document.source, _ERASED))
        self._erase_history(transaction, record)
        for index in record.patients:
            for member in self._redis.sscan_iter(keys.PATIENT + index, f"{key} *", 1000):
                transaction.run("SREM", keys.PATIENT + index, member)
        # What is left names nobody, and keeps a late copy of a withdrawn note from bringing it back.
        if record.cancelled or record.replaced:
            ledger.store_record(key, Record(cancelled=record.cancelled, replaced=record.replaced))
        else:
            transaction.run("DEL", keys.RECORD + key)
        transaction.run("DEL", keys.CONTENTS + key, keys.ACTIVE_PAGES + record.pages)
        drop_evidence(transaction, key)
        self._erase_review(ledger, key, record)
        transaction.set_counted(bucket_of(key), key, b"")
        for queue in (keys.DELIVERY, keys.DELIVERY_BACKFILL, keys.SHADOW):
            transaction.run("ZREM", queue, key)
        transaction.unlock_document(key)
        failures.forget(transaction, key)
        return True

    def _erase_review(self, ledger: Ledger, key: str, record: Record) -> None:
        if record.moved:  # the reviews that it still points to are another patient's
            NoteReviews(ledger, key, record.reviews, record.written).leave(mistaken=True)
        else:
            self._reviews.add(record.reviews)

    def _erase_history(self, transaction: Transaction, record: Record) -> None:
        if document := record.document:
            for line_id, line in lines_named(self._redis, self._settings, document.value).items():
                if line.source == document.source:
                    transaction.run("XDEL", keys.HISTORY, line_id)

    def _erase_messages(self) -> int:
        erased = 0
        for lane in Lane:
            for entry_id, fields in self._scan(lane.value):
                entry = InboxEntry.parse(lane, entry_id, 0, fields)
                if self._is_theirs_alone(entry.name, entry.message):
                    with writing(self._redis) as removal:
                        removal.run("XACK", lane.value, keys.GROUP, entry_id)
                        removal.run("XDEL", lane.value, entry_id)
                    erased += 1
        for failure in failures.list_failures(self._redis):
            message = failures.kept_message(self._redis, failure)
            # A message that crashes its reader must not be read here.
            if message and self._is_theirs_alone(failure.entry, message, readable=failure.cause != failures.CRASHES):
                transaction = Transaction(self._redis)
                failures.forget(transaction, failure.id)
                for line_id in lines_named(self._redis, self._settings, failure.entry):
                    transaction.run("XDEL", keys.HISTORY, line_id)
                transaction.commit()
                erased += 1
        return erased

    def _is_theirs_alone(self, entry: str, message: Message, *, readable: bool = True) -> bool:
        words = b"|".join(re.escape(name.rpartition("/")[2].encode()) for name, _ in self._names)
        found = re.search(rb"(?<![A-Za-z0-9.-])(?:" + words + rb")(?![A-Za-z0-9.-])", message.body)
        if not found:
            return False
        events = read_message(message.body, self._settings, source=message.source, allow_test=True) if readable else []
        theirs = [self._is_them(event.patient) for event in events if event.patient]
        # Where no patient can be read, the identifier's presence is all to go by, and a short one may be chance.
        alone = all(theirs) if theirs else len(found[0]) >= _TELLING_LENGTH
        if not alone and (any(theirs) or not theirs):
            self._shared.append(entry)
        return alone

    def _is_them(self, patient: Identity) -> bool:
        return any(
            (name, issuer) in self._names or (name, None) in self._names for name, issuer in identifiers(patient)
        )

    def _erase_bundles(self) -> int:
        erased = 0
        for entry_id, fields in self._scan(keys.OUTBOX):
            resources = [entry["resource"] for entry in msgspec.json.decode(fields[b"body"])["entry"]]
            theirs = [self._is_them(_identity(each["subject"])) for each in resources if "subject" in each]
            if theirs and all(theirs):
                self._erase_bundle(entry_id, resources)
                erased += 1
            elif any(theirs):
                self._shared.append(f"outbox:{entry_id.decode()}")
        return erased

    def _erase_bundle(self, entry_id: bytes, resources: list[Resource]) -> None:
        """Its consumer may not have seen it, so a withdrawal in it is left to a person."""
        transaction = Transaction(self._redis)
        for resource in filter(withdrawn_by_us, resources):
            name = f"{resource['resourceType']}?identifier={key_of(resource)}"
            ask_removal(transaction, name, DocumentId("outbox", _ERASED))
        transaction.run("XDEL", keys.OUTBOX, entry_id)
        transaction.commit()

    def _scan(self, stream: str) -> Iterator[tuple[bytes, dict[bytes, bytes]]]:
        start = b"-"
        while rows := self._redis.xrange(stream, start, "+", 200):
            yield from rows
            start = b"(" + rows[-1][0]


def _identity(subject: dict[str, Any]) -> Identity:
    identifier = subject.get("identifier", {})
    return Identity(
        reference=subject.get("reference"),
        value=identifier.get("value"),
        system=identifier.get("system"),
        authority=identifier.get("assigner", {}).get("display"),
    )
