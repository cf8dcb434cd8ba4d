"""What each record system needs: defaults for other settings, and quirks that no setting changes."""

from typing import Literal, NamedTuple

Ehr = Literal["epic", "oracle", "hapi", "medplum"]

_HANDOUT = {"fhir_resource": "DocumentReference", "fhir_provenance": "none"}

PRESETS: dict[str, dict[str, object]] = {
    "epic": _HANDOUT
    | {
        "fhir_writes": "create-only",
        "fhir_handout_type": "text/plain",
        "fhir_document_type": "11506-3",  # Progress note: Epic takes only its own note types
        "fhir_document_status": "preliminary",  # `final` would file it as signed
        "fhir_encounters": "required",
    },
    "oracle": _HANDOUT
    | {
        "fhir_writes": "create-and-update",
        "fhir_handout_type": "application/pdf",
        "fhir_document_status": "final",
    },
    "hapi": {"fhir_batch_size": 20},
    "medplum": {"fhir_provenance": "post"},  # only a super admin may choose a resource's id
}


class Quirks(NamedTuple):
    takes_charset: bool = True  # in the content type of a text handout
    replaced_status: str = "superseded"  # of a DocumentReference that a newer one replaces
    search_finds_ours: bool = True  # if so, an unanswered create that a search does not find is safe to send again


QUIRKS: dict[Ehr | None, Quirks] = {
    "epic": Quirks(takes_charset=False, search_finds_ours=False),
    "oracle": Quirks(replaced_status="entered-in-error"),
}
