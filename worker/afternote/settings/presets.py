"""What each record system needs, as defaults for other settings. docs/output.md gives the reason for each."""

from typing import Literal

Ehr = Literal["epic", "oracle", "hapi", "medplum"]

_HANDOUT = {"fhir_resource": "DocumentReference", "fhir_provenance": "none"}

PRESETS: dict[str, dict[str, object]] = {
    "epic": _HANDOUT
    | {
        "fhir_writes": "create-only",
        "fhir_handout_type": "text/plain",
        "fhir_names_charset": False,
        "fhir_document_type": "11506-3",  # Progress note: Epic takes only its own note types
        "fhir_document_status": "preliminary",  # `final` would file it as signed
        "fhir_encounters": "required",
        "fhir_resend_unanswered": False,
    },
    "oracle": _HANDOUT
    | {
        "fhir_writes": "create-and-update",
        "fhir_handout_type": "application/pdf",
        "fhir_document_status": "final",
        "fhir_replaced_status": "entered-in-error",
    },
    "hapi": {"fhir_batch_size": 20},
    "medplum": {"fhir_provenance": "post"},  # only a super admin may choose a resource's id
}
