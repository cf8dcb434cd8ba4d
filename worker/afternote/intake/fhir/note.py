"""A DocumentReference or DiagnosticReport to a note event. Called by `message`.

A resource with a fault gives no text, but still cancels, moves or restricts its note.
"""

from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.fhir.elements import Identifier, Json, Meta, Note, Reference, lenient, typed
from afternote.fhir.patient import demographics_of, name_of
from afternote.intake.fhir.adt import patient_in
from afternote.intake.fhir.context import coded_facts, signer_of, visit_of
from afternote.intake.fhir.references import ReferenceScope, Target, identity_of, search_of, target_of
from afternote.intake.fhir.text import text_of_note
from afternote.intake.labels import fhir_labels, labelled
from afternote.intake.screening import OWN_OUTPUT, NoteType, ignored, reason_to_ignore, with_text
from afternote.notes import OUTPUT_TAG, DocumentId, Identity, NoteEvent, Outcome
from afternote.settings.intake import IntakeSettings, Source
from afternote.times import fhir_time

MAX_ALIASES = 8
NOTE_TYPES = ("DocumentReference", "DiagnosticReport")
_EDITED = {"amended", "corrected", "appended"}
_SIGNED = {"final", *_EDITED}
_UNSIGNED = {"preliminary", "partial", "registered", "modified", "unknown"}
_RETRACTIONS: dict[str, Literal["replaced", "cancelled"]] = {
    "entered-in-error": "cancelled",
    "cancelled": "cancelled",
    "superseded": "replaced",
    "deprecated": "replaced",
}


def read_note(resource: Json, scope: ReferenceScope, bundle_meta: Meta, settings: IntakeSettings) -> NoteEvent:
    try:
        note, fault = typed(resource, Note), scope.fault
    except PermanentError as error:
        note, fault = lenient(resource, Note), str(error)
        if resource.get("id") and not note.id:
            raise
    if _is_own_output(note):
        return ignored(OWN_OUTPUT, note.id)
    note_type = _note_type(note)
    event = _related(_status(note, note_type, scope), note, scope)
    event = labelled(event, fhir_labels(note, bundle_meta))
    if fault and event.outcome is not Outcome.RETRACTED:
        event = replace(event, outcome=Outcome.REJECTED, reason=fault)
    if reason := reason_to_ignore(scope.source, note_type):
        event = replace(event, of_ignored_type=bool(note_type.key))
        if event.outcome not in (Outcome.REJECTED, Outcome.RETRACTED):
            return replace(event, outcome=Outcome.IGNORED, reason=reason, ignored_patient=patient_in(resource, scope))
    try:
        event = _with_patient(event, note, scope)
    except PermanentError as error:
        stands = event.outcome is not Outcome.PROCESSED
        return event if stands else replace(event, outcome=Outcome.REJECTED, reason=str(error))
    event = _with_visit(event, resource, note, scope)
    if event.outcome is not Outcome.PROCESSED:  # a FHIR signature brings the whole resource, so no draft is kept
        return event
    return with_text(event, lambda: text_of_note(note, scope, settings), settings)


def document_at(target: Target, scope: ReferenceScope) -> DocumentId:
    """Another server's DocumentReference/1 must never stand for ours."""
    base = scope.foreign_base(target)
    return DocumentId(scope.source_name, target.id, f"{base}/{target.type}" if base else target.type)


def document_bearing(identifier: Identifier, scope: ReferenceScope) -> DocumentId:
    return DocumentId(scope.source_name, identifier.value, identifier.system)


def _is_own_output(note: Note) -> bool:
    tagged = any((tag.system, tag.code) == (OUTPUT_TAG.system, OUTPUT_TAG.code) for tag in note.meta.tag)
    return tagged or any(each.system.startswith("urn:afternote") for each in (note.master_identifier, *note.identifier))


def _status(note: Note, note_type: NoteType, scope: ReferenceScope) -> NoteEvent:
    document, about = _identify(note, scope)
    zone = scope.source.time_zone
    written = fhir_time(note.date or note.indexed or note.issued or note.effective_date_time, zone)
    outcome, reason, signed = _outcome(note, scope.source)
    event = NoteEvent(
        outcome=outcome,
        reason=reason,
        message_id=note.id,
        document=document,
        version=fhir_time(note.meta.last_updated, zone) or written,
        written=written,
        about=about,
        signed=signed,
        report=note.is_report,
        note_type=note_type.key,
        psychotherapy=note_type.is_psychotherapy(scope.source),
        discharge_summary=note_type.is_discharge_summary,
        change="edit" if (note.doc_status or note.status) in _EDITED else None,
    )
    if outcome is Outcome.RETRACTED:
        kind = _RETRACTIONS.get(note.doc_status) or _RETRACTIONS[note.status]
        return replace(event, retracts=(document,), retraction=kind)
    return event


def _outcome(note: Note, source: Source) -> tuple[Outcome, str, bool]:
    for name, status in (("docStatus", note.doc_status), ("status", note.status)):
        if status in _RETRACTIONS:
            return Outcome.RETRACTED, f"{name} is {status}", False
    if not note.is_report and note.status != "current":
        return Outcome.REJECTED, "status is not current, superseded or entered-in-error", False
    if not note.is_report and not note.doc_status:
        return Outcome.PROCESSED, "", source.trust_missing_doc_status
    name, status = ("status", note.status) if note.is_report else ("docStatus", note.doc_status)
    if status in _SIGNED:
        return Outcome.PROCESSED, "", True
    if status in _UNSIGNED:
        return Outcome.UNSIGNED, f"{name} is {status}", False
    # If it were skipped quietly, a misspelt retraction would be lost.
    return Outcome.REJECTED, f"{name} is not one of FHIR's codes", False


def _identify(note: Note, scope: ReferenceScope) -> tuple[DocumentId, Identity]:
    identifier = next((each for each in (note.master_identifier, *note.identifier) if each.value), Identifier())
    value, system = identifier.value or None, identifier.system or None
    if note.id:
        reference = f"{note.resource_type}/{note.id}"
        target = target_of(reference)
        if not target:
            raise PermanentError("id is not a valid FHIR id")
        server_id = note.id if scope.is_trusted(target) else None
        return document_at(target, scope), Identity(reference, server_id, value, system)
    if not note.master_identifier.value and not (value and system):
        raise PermanentError("the resource has no id, masterIdentifier or identifier with a system")
    return document_bearing(identifier, scope), Identity(value=value, system=system)


def _related(event: NoteEvent, note: Note, scope: ReferenceScope) -> NoteEvent:
    """Add the notes that this one replaces, and the identifiers by which it may be replaced in its turn."""
    targets = note.targets("replaces")
    found = [_parent(target, note, scope) for target in targets]
    identifiers = [note.master_identifier, *(each for each in note.identifier[:MAX_ALIASES] if each.system)]
    names = dict.fromkeys(document_bearing(each, scope) for each in identifiers if each.value)
    # An identifier that all versions share must not make a replacement withdraw itself.
    shared = {*found, *(document_bearing(target.identifier, scope) for target in targets), event.document}
    appended = (_parent(target, note, scope) for target in note.targets("appends"))
    event = replace(
        event,
        aliases=tuple(name for name in names if name not in shared),
        appends=next((parent for parent in appended if parent and parent != event.document), None),
    )
    if event.outcome is not Outcome.PROCESSED or not targets:
        return event
    parents = tuple(dict.fromkeys(parent for parent in found if parent and parent != event.document))
    reason = "" if all(found) else "relatesTo does not say which note is replaced, so none is withdrawn"
    if any(scope.foreign_base(target) for each in targets if (target := target_of(each.reference))):
        reason = "relatesTo names a note on another server; if that is ours, add it to base_urls"
    return replace(event, retracts=parents, retraction="replaced" if parents else None, reason=reason)


def _parent(reference: Reference, note: Note, scope: ReferenceScope) -> DocumentId | None:
    if target := target_of(reference.reference):
        return document_at(target, scope)
    identifier = reference.identifier
    if sent_along := scope.resolve(reference.reference, note.contained):
        is_contained = reference.reference.startswith("#")  # and so its id means nothing outside this note
        with suppress(PermanentError):  # a fault in the parent must not cost this note, or its cancellation
            return _identify(typed(sent_along | {"id": ""} if is_contained else sent_along, Note), scope)[0]
    if search := search_of(reference.reference):
        identifier = search.identifier
    return document_bearing(identifier, scope) if identifier.value else None


def _note_type(note: Note) -> NoteType:
    main = note.code if note.is_report else note.type
    concepts = (main, *note.categories)
    codings = [coding for concept in concepts for coding in concept.coding]
    names = [concept.text for concept in concepts] + [coding.display for coding in codings]
    return NoteType([coding.code.upper() for coding in codings], " ".join([*names, note.description]))


def _with_patient(event: NoteEvent, note: Note, scope: ReferenceScope) -> NoteEvent:
    sent_along = scope.resolve(note.subject.reference, note.contained)
    patient = identity_of(note.subject, "Patient", scope, sent_along)
    if not patient:
        raise PermanentError("subject does not name a Patient by reference or identifier")
    if not sent_along:
        return replace(event, patient=patient)
    return replace(event, patient=patient, demographics=demographics_of(sent_along), patient_name=name_of(sent_along))


def _with_visit(event: NoteEvent, resource: Json, note: Note, scope: ReferenceScope) -> NoteEvent:
    reference = note.visit
    sent_along = scope.resolve(reference.reference, note.contained)
    named = reference.reference or reference.identifier.value
    return replace(
        event,
        encounter=identity_of(reference, "Encounter", scope) if named else None,
        visit=visit_of(sent_along, scope.source.time_zone) if sent_along else None,
        signer=signer_of(resource, note, scope),
        coded=coded_facts(resource, note),
    )
