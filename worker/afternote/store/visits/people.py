"""Patients who have died or were merged. No other patient has an entry.

Recording writes an entry under each of the patient's names, and delivery reads it when it plans a note.
"""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.digests import CACHED_KEYS, digest
from afternote.notes import Identity, Registration
from afternote.store import keys
from afternote.store.ledger.documents import Ledger, Name, identifiers
from afternote.store.ledger.repeats import pages_key


class Person(Struct, frozen=True, array_like=True, omit_defaults=True):
    names: tuple[Name, ...]  # the surviving one first
    died: bool = False
    page_lists: tuple[str, ...] = ()  # the lists of active pages that were kept apart until a merge
    registered: Registration | None = None  # the latest version of the patient's own record that told of the death

    @property
    def visits_key(self) -> str:
        return visits_key(self.names[0])

    def is_called(self, patient: Identity | None) -> bool:
        return not set(self.names).isdisjoint(identifiers(patient))


_decode = msgspec.msgpack.Decoder(Person).decode


@lru_cache(CACHED_KEYS)
def person_key(name: Name) -> str:
    return keys.PERSON + digest(*name, size=9)


@lru_cache(CACHED_KEYS)
def visits_key(name: Name) -> str:
    return keys.VISITS + digest(*name, size=9)


def person_of(ledger: Ledger, *patients: Identity | None) -> Person:
    """The one person whom these identities name. At least one must name somebody."""
    # A reference goes before a number, since only some FHIR notes bring both.
    return person_named(ledger, [name for patient in patients for name in reversed(identifiers(patient))])


def person_named(ledger: Ledger, names: list[Name]) -> Person:
    ledger.transaction.fetch(list(map(person_key, names)))
    known = [_decode(packed) for name in names if (packed := ledger.transaction.read(person_key(name)))]
    return _joined([*known, Person(tuple(dict.fromkeys(names)))]) if known else Person(tuple(names))


def record_death(ledger: Ledger, patient: Identity, registered: Registration | None) -> None:
    person = person_of(ledger, patient)
    latest = max(filter(None, (person.registered, registered)), key=attrgetter("time"), default=None)
    if (dead := replace(person, died=True, registered=latest)) != person:
        _store(ledger, dead)
    if not person.died:
        _withdraw_recent_links(ledger, person)


def record_alive(ledger: Ledger, patient: Identity, registered: Registration) -> None:
    """Many systems say "not dead" until they are told otherwise, so only the one that told of a death corrects it."""
    told = person_of(ledger, patient).registered
    if told and told.sender == registered.sender and told.time < registered.time:
        take_back_death(ledger, patient)


def take_back_death(ledger: Ledger, patient: Identity) -> None:
    """This affects only later notes, since the discharge may be entered again as it was."""
    if (person := person_of(ledger, patient)).died:
        _store(ledger, replace(person, died=False, registered=None))


def record_merge(ledger: Ledger, survivor: Identity, prior: Identity) -> Person:
    both = person_of(ledger, survivor), person_of(ledger, prior)
    person = _joined(both)
    notes = recent_notes(ledger, person)
    lists = (*person.page_lists, pages_key(survivor), pages_key(prior), *(ledger.record(key).pages for key in notes))
    person = replace(person, page_lists=tuple(filter(None, dict.fromkeys(lists))))
    _store(ledger, person)
    if both[0].died != both[1].died:
        _withdraw_recent_links(ledger, person)
    return person


def add_page_list(ledger: Ledger, person: Person, page_list: str) -> None:
    """The FHIR server may keep a merged patient's charts apart, so each that delivery finds is remembered."""
    if person.page_lists and page_list not in person.page_lists:
        _store(ledger, replace(person, page_lists=(*person.page_lists, page_list)))


def recent_notes(ledger: Ledger, person: Person) -> list[str]:
    """The keys of the notes whose links the ledger still has. The index also lists those that have moved away."""
    found = [key for name, issuer in person.names for key, its in ledger.indexed(name) if its == issuer]
    ledger.fetch(found)
    charts = {pages_key(Identity(reference=name)) for name, issuer in person.names if not issuer}
    documents = {key: ledger.document(key) for key in found}
    return [
        key
        for key, each in documents.items()
        if each.text and (person.is_called(each.text.note.patient) or each.record.pages in charts)
    ]


def _withdraw_recent_links(ledger: Ledger, person: Person) -> None:
    """The death is marked in each record, so that delivery needs no look-up, which the server may refuse."""
    for key in recent_notes(ledger, person):
        ledger.store_record(key, replace(ledger.record(key), died=True))
        ledger.requeue(key)


def _joined(people: Iterable[Person]) -> Person:
    people = list(people)
    return Person(
        tuple(dict.fromkeys(name for each in people for name in each.names)),
        any(each.died for each in people),
        tuple(dict.fromkeys(pages for each in people for pages in each.page_lists)),
        next((each.registered for each in people if each.registered), None),
    )


def _store(ledger: Ledger, person: Person) -> None:
    for name in person.names:
        ledger.transaction.write(person_key(name), msgspec.msgpack.encode(person), ledger.settings.ledger_days)
        ledger.add_to_index(name)
