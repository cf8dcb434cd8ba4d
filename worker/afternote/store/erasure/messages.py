"""Erasing a patient's waiting and failed messages, and their Bundles in the outbox.

`erase` calls this. An entry that may also carry another patient's note is left, and reported.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from afternote.delivery.fhir.marks import key_of
from afternote.delivery.fhir.revisions import withdrawn_by_us
from afternote.fhir.client import Resource
from afternote.intake.reader import read_message
from afternote.notes import DocumentId, Identity, NoteEvent
from afternote.settings import Settings
from afternote.store import failures, keys
from afternote.store.connection import Redis, scan_stream
from afternote.store.erasure.patient import ErasedPatient
from afternote.store.history import lines_named
from afternote.store.queues.claims import InboxEntry
from afternote.store.queues.inbox import Lane, Message
from afternote.store.removals import ERASED, ask_removal
from afternote.store.transaction import writing

_SHORTEST_SAFE_MATCH = 6


def erase_messages(redis: Redis, settings: Settings, them: ErasedPatient) -> int:
    erased, mention = 0, _mention(them)
    for lane in Lane:
        for entry_id, fields in scan_stream(redis, lane.value):
            entry = InboxEntry.parse(lane, entry_id, 0, fields)
            if _is_theirs_alone(settings, them, mention, entry.name, entry.message):
                with writing(redis) as removal:
                    removal.run("XACK", lane.value, keys.GROUP, entry_id)
                    removal.run("XDEL", lane.value, entry_id)
                erased += 1
    for failure, message in failures.kept_messages(redis, failures.list_failures(redis)):
        readable = failure.cause != failures.CRASHES  # one that crashes its reader must not be read here
        if _is_theirs_alone(settings, them, mention, failure.entry, message, readable=readable):
            with writing(redis) as removal:
                failures.forget(removal, failure.id)
                for line_id in lines_named(redis, settings, failure.entry):
                    removal.run("XDEL", keys.HISTORY, line_id)
            erased += 1
    return erased


def erase_bundles(redis: Redis, them: ErasedPatient) -> int:
    erased = 0
    for entry_id, fields in scan_stream(redis, keys.OUTBOX):
        resources = [
            entry["resource"] for entry in msgspec.json.decode(fields[b"body"])["entry"] if "resource" in entry
        ]
        theirs = [them.is_called(_identity(each["subject"])) for each in resources if "subject" in each]
        if theirs and all(theirs):
            _erase_bundle(redis, entry_id, resources)
            erased += 1
        elif any(theirs):
            them.shared.append(f"outbox:{entry_id.decode()}")
    return erased


def _mention(them: ErasedPatient) -> re.Pattern[bytes]:
    """Any of the patient's names as a word, however HL7, JSON or a character set writes its characters."""
    words = ("".join(map(_spellings, name.removeprefix("Patient/"))) for name, _ in them.names)
    return re.compile(rf"(?<![A-Za-z0-9.-])(?:{'|'.join(words)})(?![A-Za-z0-9.-])".encode())


def _spellings(character: str) -> str:
    code, encodings = ord(character), {character.encode(), character.encode("windows-1252", "replace")} - {b"?"}
    plain = ("".join(rf"\x{byte:02x}" for byte in each) for each in encodings or {b"?"})
    # One HL7 escape may hold several characters, as in \X3132\.
    hexadecimal = (rf"(?:\\X)?(?i:{each.hex()})\\?" for each in encodings)
    named = () if character.isalnum() else (r"[^\w\s][FSTRE][^\w\s]", rf"\\{re.escape(character)}")
    escaped = rf"\\u(?i:{code:04x})"
    return f"(?:{'|'.join((*plain, *hexadecimal, *named, escaped))})"


def _is_theirs_alone(
    settings: Settings,
    them: ErasedPatient,
    mention: re.Pattern[bytes],
    entry: str,
    message: Message,
    *,
    readable: bool = True,
) -> bool:
    found = mention.search(message.body)
    if not found:
        return False
    events = read_message(message.body, settings, source=message.source, allow_test=True) if readable else []
    theirs = [any(map(them.is_called, names)) for event in events for names in _patients(event)]
    # Where no patient can be read, the identifier's presence is all to go by, and a short one may be chance.
    alone = all(theirs) if theirs else len(found[0]) >= _SHORTEST_SAFE_MATCH
    if not alone and (any(theirs) or not theirs):
        them.shared.append(entry)
    return alone


def _patients(event: NoteEvent) -> Iterator[tuple[Identity | None, ...]]:
    """Each patient's identities. The two of a merge are one patient's."""
    if patient := event.patient or event.ignored_patient:
        yield (patient,)
    yield from ((each.patient, each.prior) for each in event.patient_events)


def _erase_bundle(redis: Redis, entry_id: bytes, resources: list[Resource]) -> None:
    """The outbox's consumer may not have seen it, so a withdrawal in it goes on the remove-by-hand list."""
    with writing(redis) as transaction:
        for resource in filter(withdrawn_by_us, resources):
            name = f"{resource['resourceType']}?identifier={key_of(resource)}"
            ask_removal(transaction, name, DocumentId("outbox", ERASED))
        transaction.run("XDEL", keys.OUTBOX, entry_id)


def _identity(subject: dict[str, Any]) -> Identity:
    identifier = subject.get("identifier", {})
    return Identity(
        reference=subject.get("reference"),
        value=identifier.get("value"),
        system=identifier.get("system"),
        authority=identifier.get("assigner", {}).get("display"),
    )
