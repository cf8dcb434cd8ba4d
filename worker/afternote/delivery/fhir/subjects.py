"""Finds a note's patient and visit on the FHIR server, for both remote destinations.

It gives exactly one patient, confirmed by all that the note says of them, or raises. A name can only refuse a match.
"""

import json
from collections.abc import Iterable
from itertools import islice
from typing import Literal

from afternote.errors import PermanentError
from afternote.fhir.client import FhirClient, Resource, id_in, token
from afternote.fhir.errors import PatientNotFound, Refused
from afternote.fhir.patient import demographics_of, family_names, linked_patients, name_of
from afternote.intake.fhir.context import visit_of
from afternote.intake.hl7.patient import NOT_THE_PATIENTS
from afternote.names import name_keys, names_differ
from afternote.notes import Demographics, Identity, NoteEvent
from afternote.policy.plan import Subject, by_identifier

MAX_MATCHES = 20
MAX_MERGES = 10
MAX_VISITS = 2000
_UNTRUSTED = (
    "the note has no patient identifier, and its reference counts only from the FHIR server: "
    "if it is from there, set is_fhir_server or base_urls, and send it again"
)
_SOMEONE_ELSE = (
    "the Patient that the note refers to has another identifier, birth date or sex than the note gives: "
    "if the note is from another server, send it again under a source's name"
)
_ANOTHER_PERSON = (
    "the Patient who has the note's identifier has another birth date, and another sex or family name: "
    "check the number, and the source's identifier_systems"
)


def find_subject(server: FhirClient, note: NoteEvent, encounters: bool | Literal["required"]) -> Subject:
    matched = _matching_patients(server, note)
    patient = _the_one(_survivor(server, patient) for patient in matched)
    ids = {patient["id"], *(match["id"] for match in matched)}
    about = note.about
    encounter = _encounter(server, note.encounter, ids) if note.encounter and encounters else None
    if encounters == "required" and not encounter:
        encounter = _required_encounter(server, note.encounter, patient["id"])
    replaced = (id_in(link.reference, "Patient") for link in linked_patients(patient, "replaces"))
    return Subject(
        patient=Identity(reference=f"Patient/{patient['id']}"),
        encounter=Identity(reference=f"Encounter/{encounter['id']}") if encounter else None,
        demographics=demographics_of(patient, estimate_birth=True),
        about=Identity(reference=about.reference) if about and about.server_id else by_identifier(about),
        name=name_of(patient),
        visit=visit_of(encounter, None) if encounter else None,
        priors=tuple(
            Identity(reference=f"Patient/{each}") for each in {*ids, *replaced} if each and each != patient["id"]
        ),
    )


def _matching_patients(server: FhirClient, note: NoteEvent) -> list[Resource]:
    named = note.patient or Identity()
    if named.server_id:
        patient = _read_patient(server, f"Patient/{named.server_id}")
        if _is_someone_else(named, note.demographics, patient):
            raise PermanentError(_SOMEONE_ELSE)
        return [patient]
    if not named.value:
        raise PermanentError(_UNTRUSTED)
    matches = bearing(server, "Patient", named)
    if not matches:
        advice = ": if the server has it under another system, see identifier_systems" if named.system else ""
        raise PatientNotFound(f"no patient on the FHIR server has the note's identifier{advice}")
    if not named.system:
        _confirm(named, note, matches)
    elif all(_is_plainly_another(note, patient) for patient in matches):
        raise PermanentError(_ANOTHER_PERSON)
    return matches


def bearing(server: FhirClient, kind: str, named: Identity) -> list[Resource]:
    """The resources with exactly this identifier. Matches are checked, as a server may ignore case or the filter."""
    wanted = token(named.system or "", named.value or "").removeprefix("|")
    found = list(islice(server.search(kind, {"identifier": wanted}), MAX_MATCHES + 1))
    if len(found) > MAX_MATCHES:
        raise Refused(f"the FHIR server finds too many matches for one {kind} identifier")
    return [resource for resource in found if _matching_identifiers(named, resource)]


def _matching_identifiers(named: Identity, resource: Resource) -> list[Resource]:
    """With no system, an insurance or account number does not count: twins share those, and a birth date."""
    same = [one for one in resource.get("identifier", ()) if one.get("value") == named.value]
    if named.system:
        return [one for one in same if one.get("system") == named.system]
    return same if resource["resourceType"] != "Patient" else list(filter(may_be_record_number, same))


def may_be_record_number(identifier: Resource) -> bool:
    return NOT_THE_PATIENTS.isdisjoint(coding.get("code") for coding in identifier.get("type", {}).get("coding", ()))


def _confirm(named: Identity, note: NoteEvent, matches: list[Resource]) -> None:
    """With no system, the same number may be another authority's, for someone else."""
    sent, systems = note.demographics, set[str | None]()
    if any(_differs(sent, patient) for patient in matches):
        fault = "the birth date or sex of the Patient who has that number differs"
    elif any(_has_another_name(note, patient) for patient in matches):
        fault = "the family name of the Patient who has that number differs"
    elif not sent.birth_date or any(patient.get("birthDate") != sent.birth_date.isoformat() for patient in matches):
        fault = "the note and the Patient do not both have a birth date to confirm it"
        systems = {one.get("system") for patient in matches for one in _matching_identifiers(named, patient)}
    else:
        return
    # A system is offered only where nothing speaks against it, as the wrong one would file every note wrongly.
    system = systems.pop() if len(systems) == 1 else "SYSTEM"
    setting = f"identifier_systems = {{ {json.dumps(named.authority or '')} = {json.dumps(system)} }}"
    advice = f"set {setting} for the source, once sure that this system holds the sender's numbers"
    raise PermanentError(f"the patient's identifier has no system, and {fault}" + (f": {advice}" if system else ""))


def _has_another_name(note: NoteEvent, patient: Resource) -> bool:
    known = {key for name in family_names(patient) for key in name_keys(name)}
    return names_differ(known, note.name_keys)


def _is_plainly_another(note: NoteEvent, patient: Resource) -> bool:
    """One difference may be a typing error or a marriage, but not two."""
    sent = note.demographics
    return _has_another_birth(sent, patient) and (_has_another_sex(sent, patient) or _has_another_name(note, patient))


def _is_someone_else(named: Identity, sent: Demographics, patient: Resource) -> bool:
    """Whether the rest of the note shows that its `Patient/123` is another server's."""
    identifiers = patient.get("identifier", ()) if named.system else ()
    values = {one.get("value") for one in identifiers if one.get("system") == named.system}
    return named.value not in values if values else _differs(sent, patient)


def _differs(sent: Demographics, patient: Resource) -> bool:
    return _has_another_birth(sent, patient) or _has_another_sex(sent, patient)


def _has_another_birth(sent: Demographics, patient: Resource) -> bool:
    return bool(sent.birth_date and not sent.birth_date.isoformat().startswith(patient.get("birthDate", "")[:10]))


def _has_another_sex(sent: Demographics, patient: Resource) -> bool:
    return {sent.sex, patient.get("gender")} == {"female", "male"}


def _the_one(patients: Iterable[Resource]) -> Resource:
    distinct = {patient["id"]: patient for patient in patients}
    if len(distinct) > 1:
        raise PermanentError("several patients on the FHIR server match the note")
    return distinct.popitem()[1]


def _survivor(server: FhirClient, patient: Resource) -> Resource:
    """The record that is left after any merges."""
    for _ in range(MAX_MERGES):
        links = [link for link in patient.get("link", ()) if link.get("type") == "replaced-by"]
        if not links:
            return patient
        references = [link.get("other", {}).get("reference", "") for link in links]
        if not all(server.is_own(reference) and id_in(reference, "Patient") for reference in references):
            raise PermanentError("the patient was merged into a record that is not on the FHIR server")
        patient = _the_one(_read_patient(server, reference) for reference in references)
    raise PermanentError("the patient's merged records lead round in a circle")


def _read_patient(server: FhirClient, reference: str) -> Resource:
    if not (patient_id := id_in(reference, "Patient")):
        raise PermanentError("the note's subject is not a patient")
    try:
        patient = server.read(f"Patient/{patient_id}")
    except Refused as error:
        if error.status == 404:
            raise PatientNotFound("the note's patient is not on the FHIR server") from None
        raise
    if patient["resourceType"] != "Patient" or "id" not in patient:
        raise PermanentError("the FHIR server gave something else for a Patient")
    return patient


def _encounter(server: FhirClient, named: Identity, patient_ids: set[str]) -> Resource | None:
    """The visit, if it is this patient's. Links are worth writing without one."""
    try:
        if named.server_id:
            found = [server.read(f"Encounter/{named.server_id}")]
        else:
            found = bearing(server, "Encounter", named) if named.value else []
    except Refused:
        return None
    theirs = [one for one in found if _patient_of(one) in patient_ids]
    return theirs[0] if len(theirs) == 1 else None


def _required_encounter(server: FhirClient, named: Identity | None, patient_id: str) -> Resource:
    """Among the patient's visits, since a search by a number with no system is not always offered."""
    if named is None:
        raise PermanentError("the record system needs a visit, and the note names none: have the sender fill PV1-19")
    visits = islice(server.search("Encounter", {"patient": patient_id}, long=True), MAX_VISITS) if named.value else ()
    found = [visit for visit in visits if _matching_identifiers(named, visit) and _patient_of(visit) == patient_id]
    if len(found) != 1:
        raise PatientNotFound("the record system needs a visit, and has no one such Encounter: see visit_systems")
    return found[0]


def _patient_of(encounter: Resource) -> str:
    return id_in(encounter.get("subject", {}).get("reference", ""), "Patient")
