"""What a Patient or Encounter says has happened to a patient: an admission, a discharge, a death or a merge."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.fhir.elements import CodeableConcept, Element, Json, Meta, Reference, lenient
from afternote.fhir.patient import demographics_of, linked_patients
from afternote.intake.codes import DIED
from afternote.intake.fhir.context import visit_of
from afternote.intake.fhir.references import ReferenceScope, identity_of
from afternote.notes import Identity, PatientEvent, Registration
from afternote.times import fhir_time

_ENDED = ("finished", "discharged", "completed")  # R4's word, and R5's two


class _Stay(Element, frozen=True):
    discharge_disposition: CodeableConcept = CodeableConcept()


class _Resource(Element, frozen=True):
    id: str = ""
    meta: Meta = Meta()
    deceased_date_time: str = ""
    status: str = ""
    subject: Reference = Reference()
    hospitalization: _Stay | None = None
    admission: _Stay = _Stay()  # R5


def patient_events(resource: Json, scope: ReferenceScope) -> Iterator[PatientEvent]:
    with suppress(PermanentError):  # with no usable identifier, the patient has no notes here either
        if resource.get("resourceType") == "Patient":
            yield from _of_patient(resource, scope)
        elif resource.get("resourceType") == "Encounter":
            yield from _of_encounter(resource, scope)


def patient_in(resource: Json, scope: ReferenceScope) -> Identity | None:
    """The patient that a resource is, or that is its subject."""
    with suppress(PermanentError):
        read = lenient(resource, _Resource)
        if resource.get("resourceType") == "Patient":
            return identity_of(Reference(f"Patient/{read.id}"), "Patient", scope, resource)
        return _patient(read.subject, scope)
    return None


def _of_patient(resource: Json, scope: ReferenceScope) -> Iterator[PatientEvent]:
    read, zone = lenient(resource, _Resource), scope.source.time_zone
    patient = patient_in(resource, scope)
    if not patient:
        return
    updated = fhir_time(read.meta.last_updated, zone)
    event = PatientEvent(kind="merge", source=scope.source_name, patient=patient, time=updated)
    registered = Registration(scope.source_name, updated) if updated else None
    if demographics_of(resource).deceased:
        died = fhir_time(read.deceased_date_time, zone) or updated
        yield replace(event, kind="death", time=died, registered=registered)
    elif registered and resource.get("deceasedBoolean") is False and not scope.bundled:  # not a note's copy
        yield replace(event, kind="alive", registered=registered)
    for link in linked_patients(resource, "replaced-by"):
        if survivor := _patient(link, scope):
            yield replace(event, patient=survivor, prior=patient)
    for link in linked_patients(resource, "replaces"):
        if prior := _patient(link, scope):
            yield replace(event, prior=prior)


def _of_encounter(resource: Json, scope: ReferenceScope) -> Iterator[PatientEvent]:
    read = lenient(resource, _Resource)
    patient = _patient(read.subject, scope)
    if not patient or read.status not in (*_ENDED, "in-progress"):
        return
    visit = visit_of(resource, scope.source.time_zone)
    event = PatientEvent(
        kind="discharge",
        source=scope.source_name,
        patient=patient,
        time=visit.discharged or fhir_time(read.meta.last_updated, scope.source.time_zone),
        encounter=identity_of(Reference(f"Encounter/{read.id}"), "Encounter", scope),
        visit=visit,
    )
    if read.status not in _ENDED:
        if visit.patient_class in ("inpatient", "observation"):
            yield replace(event, kind="admission", time=fhir_time(read.meta.last_updated, scope.source.time_zone))
        return
    if any(
        coding.code.upper() in DIED for coding in (read.hospitalization or read.admission).discharge_disposition.coding
    ):
        yield replace(event, kind="death")
    yield event


def _patient(reference: Reference, scope: ReferenceScope) -> Identity | None:
    return identity_of(reference, "Patient", scope, scope.resolve(reference.reference))
