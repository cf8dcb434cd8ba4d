"""Asks the FHIR server for a patient's other identifiers and references, for erasure and the review page."""

from afternote.delivery.fhir.subjects import bearing, may_be_record_number
from afternote.fhir.client import FhirClient, Resource, id_in
from afternote.fhir.errors import Refused
from afternote.fhir.patient import linked_patients
from afternote.notes import Identity


def other_names(server: FhirClient, name: str, system: str) -> set[tuple[str, str]]:
    """Pairs of value and system; a reference has an empty system. Empty if `name` fits several unmerged patients."""
    number = Identity(value=name, system=system or None)
    found = _read(server, name) if name.startswith("Patient/") else bearing(server, "Patient", number)
    records = {each["id"]: each for each in found if "id" in each}
    merged = {
        id_in(link.reference, "Patient")
        for record in records.values()
        for kind in ("replaces", "replaced-by")
        for link in linked_patients(record, kind)
        if link.reference and server.is_own(link.reference)
    }
    if len(records) > 1 and len(records.keys() - merged) > 1:
        return set()
    numbers = (one for record in records.values() for one in record.get("identifier", ()) if may_be_record_number(one))
    names = {(one["value"], one["system"]) for one in numbers if one.get("value") and one.get("system")}
    return names | {(f"Patient/{each}", "") for each in (*records, *merged) if each}


def _read(server: FhirClient, reference: str) -> list[Resource]:
    try:
        return [server.read(reference)] if id_in(reference, "Patient") else []
    except Refused as error:
        if error.status in (404, 410):
            return []
        raise
