"""Gives `Hl7Receiver` the PID and PV1 for an MDM message: the note's own, or ones built for a FHIR note.

A FHIR id is never put in PID-3, where a receiver would take it for someone's record number.
"""

from msgspec.structs import replace

from afternote.delivery.fhir.subjects import find_subject as find_on_server
from afternote.delivery.hl7.messages import segments_for
from afternote.errors import PermanentError
from afternote.fhir.client import FhirClient, Resource
from afternote.fhir.elements import Identified, lenient
from afternote.fhir.patient import demographics_of, name_of
from afternote.intake.fhir.references import best_identifier
from afternote.intake.hl7.patient import NOT_THE_PATIENTS
from afternote.notes import Identity, NoteEvent
from afternote.policy.holds import source_of
from afternote.policy.plan import Subject, by_identifier
from afternote.settings import Settings
from afternote.settings.intake import Source

_NO_NUMBER = (
    "the note has no patient identifier to put in PID-3: send one with it, or set fhir_url so that it is looked up"
)


def find_subject(note: NoteEvent, server: FhirClient | None, settings: Settings) -> Subject:
    source = source_of(note, settings)
    subject = Subject(by_identifier(note.patient) or Identity(), by_identifier(note.encounter), sender=note.sender)
    known = note.demographics
    if server and note.patient and note.patient.server_id:
        found = find_on_server(server, note, settings.fhir_encounters)
        patient = server.read(found.patient.reference or "")
        visit = _number_of(server.read(found.encounter.reference or ""), Source()) if found.encounter else None
        subject = replace(found, patient=_number_of(patient, source), encounter=visit)
        note, known = replace(note, patient_name=name_of(patient)), demographics_of(patient)
    if not subject.patient.value:
        raise PermanentError(_NO_NUMBER)
    if note.segments and note.segments.pv1:
        return replace(subject, segments=note.segments)
    visit = subject.encounter and _with_authority(subject.encounter, source.visit_systems)
    built = segments_for(note, _with_authority(subject.patient, source.identifier_systems), visit, known)
    return replace(subject, segments=replace(built, pid=note.segments.pid) if note.segments else built)


def _number_of(resource: Resource, source: Source) -> Identity:
    identifiers = lenient(resource, Identified).identifier
    if resource["resourceType"] == "Patient":
        identifiers = tuple(one for one in identifiers if NOT_THE_PATIENTS.isdisjoint(c.code for c in one.type.coding))
    best = best_identifier(identifiers, source)
    if not best.value and resource["resourceType"] == "Patient":
        raise PermanentError("the Patient on the FHIR server has no identifier for PID-3: see identifier_systems")
    return Identity(value=best.value or None, system=best.system or None)


def _with_authority(identity: Identity, systems: dict[str, str]) -> Identity:
    """With the local name that the source's settings give its system."""
    names = (name for name, system in systems.items() if system == identity.system)
    return replace(identity, authority=identity.authority or next(names, None))
