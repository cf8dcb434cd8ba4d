"""An MDM message (T01 to T11) to the event of its one document."""

import re

from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.hl7.er7 import Segment
from afternote.intake.hl7.coded import CODED_SEGMENTS, coded_facts
from afternote.intake.hl7.events import (
    DocumentSegments,
    Hl7Message,
    cancelled,
    completed,
    entity_id,
    is_withdrawn,
    note_type_of,
    signer_of,
)
from afternote.intake.hl7.text import carries_content, with_comments
from afternote.intake.screening import OWN_OUTPUT, ignored, unknown_status
from afternote.notes import OWN_DOCUMENT_PREFIX, DocumentId, NoteEvent, Outcome

_EVENTS = {f"T{number:02}" for number in range(1, 12)}
_OWN_DOCUMENT = re.compile(OWN_DOCUMENT_PREFIX + "[A-Z2-7]{14}")

_REPEATED = "an MDM message has more than one PID or TXA segment"
_TEXT_UNCHANGED = {"T01", "T02", "T03", "T04", "T05", "T06"}
_COMPLETION = frozenset({"AU", "DI", "DO", "IN", "IP", "LA", "PA"})  # HL7 table 0271


def read_mdm(message: Hl7Message) -> NoteEvent:
    trigger, names = message.trigger, [segment.name for segment in message.segments]
    if trigger not in _EVENTS:
        message = replace(message, fault="the MDM event in MSH-9 is not one of T01 to T11")
    if "TXA" not in names:
        raise PermanentError(message.fault or "no TXA segment")
    if names.count("TXA") > 1:
        raise PermanentError(_REPEATED)
    if names.count("PID") > 1:  # the document is known, but its patient is not
        message = replace(message, fault=_REPEATED, first={k: v for k, v in message.first.items() if k != "PID"})
    txa = message.first["TXA"]
    document, about = entity_id(txa, 12, message.source_name)
    if not document:
        raise PermanentError("no document id in TXA-12")
    if _OWN_DOCUMENT.fullmatch(document.value):
        return ignored(OWN_OUTPUT, message.id)
    signed = txa.code(17) in message.source.signed_statuses
    event = NoteEvent(
        outcome=Outcome.PROCESSED if signed else Outcome.UNSIGNED,
        reason="" if signed else "TXA-17 is not in signed_statuses",
        unknown_status="" if signed else unknown_status("TXA-17", txa.code(17), _COMPLETION, "signed_statuses"),
        message_id=message.id,
        document=document,
        version=message.version,
        written=message.time((txa, 4), (txa, 6), (txa, 7), (message.segments[0], 7)),
        about=about,
        signed=signed,
        unavailable=txa.code(19) == "UN",
        signer=signer_of(txa, (22, 10, 9, 5)),
        appends=_appended_to(txa, document) if trigger in ("T05", "T06") else None,
        change="status" if trigger in ("T03", "T04") else "edit" if trigger in ("T07", "T08") else None,
    )
    if trigger in ("T09", "T10"):
        event = _replacing_parent(event, txa, document)
    observations = [segment for segment in message.segments if segment.name == "OBX"]
    if trigger == "T11" or txa.code(19) == "CA":
        event = cancelled(event, "the document was cancelled")
    elif txa.code(19) == "OB":
        event = replace(cancelled(event, "the document is obsolete"), retraction="replaced")
    elif is_withdrawn(observations):
        event = cancelled(event, "OBX-11 marks the text wrong or deleted")
    elif trigger in _TEXT_UNCHANGED and not any(map(carries_content, observations)):
        event = replace(event, status_only=True)
    coded = coded_facts([segment for segment in message.segments if segment.name in CODED_SEGMENTS])
    parts = DocumentSegments(
        message.first.get("PID"),
        message.first.get("PV1"),
        with_comments(message.segments) if "NTE" in message.first else observations,
        coded,
    )
    return completed(event, parts, note_type_of(txa, 2, txa.get(25)), message)


def _parent(txa: Segment, document: DocumentId) -> DocumentId | None:
    """TXA-13, which is in the document's namespace unless it names its own."""
    parent, _ = entity_id(txa, 13, document.source)
    return parent and replace(parent, namespace=parent.namespace or document.namespace)


def _appended_to(txa: Segment, document: DocumentId) -> DocumentId | None:
    parent = _parent(txa, document)
    return None if parent == document else parent


def _replacing_parent(event: NoteEvent, txa: Segment, document: DocumentId) -> NoteEvent:
    """Even while unsigned: T09 and T10 make the parent obsolete, and the later T03 or T04 does not name it."""
    parent = _parent(txa, document)
    if not parent:
        return replace(event, reason=event.reason or "TXA-13 names no parent, so no other note is withdrawn")
    parents = [parent]
    if parent.namespace and not document.namespace:  # the parent's own TXA-12 may have been as bare as this one
        parents.append(replace(parent, namespace=""))
    return event if document in parents else replace(event, retracts=tuple(parents), retraction="replaced")
