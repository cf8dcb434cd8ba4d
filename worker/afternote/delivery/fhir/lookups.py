"""Finding what we wrote on the server."""

from afternote.delivery.fhir.resources import key_of
from afternote.delivery.journal import ResourceRecord
from afternote.fhir.client import FhirClient, Resource, id_in
from afternote.fhir.errors import Refused
from afternote.notes import OUTPUT_TAG


def is_tagged(resource: Resource) -> bool:
    tags = resource.get("meta", {}).get("tag", ())
    return any((tag.get("system"), tag.get("code")) == (OUTPUT_TAG.system, OUTPUT_TAG.code) for tag in tags)


def read_copy(server: FhirClient, copy: ResourceRecord) -> Resource | None:
    """The resource under the id that we were given, unless it is gone or the id now means something else."""
    try:
        resource = server.read(copy.reference)
    except Refused as error:
        if error.status in (404, 410):
            return None
        raise
    if key := key_of(resource):
        return resource if key == copy.key else None
    # Some record systems drop identifiers, on filing or when a clinician edits.
    patient_id = id_in(resource.get("subject", {}).get("reference", ""), "Patient")
    return resource if copy.patient.reference == f"Patient/{patient_id}" else None


def has_provenance(server: FhirClient, reference: str) -> bool:
    return any(map(is_tagged, server.search("Provenance", {"target": reference})))
