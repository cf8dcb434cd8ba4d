"""FHIR R4 profiles of what Afternote writes, as differentials."""

from typing import Any

from afternote.delivery.fhir.resources import VERSION_SYSTEM
from afternote.linking.ranking import MOST_LINKS

Element = tuple[str, int, str, str]  # path, least, most, meaning

_SHARED: list[Element] = [
    ("meta", 1, "1", "Tagged as Afternote's"),
    ("meta.tag", 1, "*", "urn:afternote:tag|patient-education, by which an echo is ignored"),
    ("meta.security", 0, "*", "The note's labels, and on what is held, R"),
]
_LINKS: list[Element] = [
    *_SHARED,
    ("identifier", 2, "*", "Under urn:afternote: links is this resource, note its note, mark what we wrote"),
    ("identifier.system", 1, "1", "Which of them"),
    ("identifier.value", 1, "1", "A digest"),
]
_PROFILES: dict[str, tuple[str, str, list[Element]]] = {
    "CommunicationRequest": (
        "Links",
        "The education pages chosen for one note.",
        [
            *_LINKS,
            ("status", 1, "1", "active, draft (held), revoked or entered-in-error"),
            ("category", 1, "*", "instruction"),
            ("subject", 1, "1", "The patient"),
            ("about", 0, "1", "The note"),
            ("encounter", 0, "1", "The note's visit, where it is known"),
            ("payload", 0, str(MOST_LINKS), "An attachment a page, best first, and none once withdrawn"),
            ("reasonCode", 0, "*", "For each page, as text, why the patient has it"),
            ("recipient", 1, "1", "The patient"),
        ],
    ),
    "DocumentReference": (
        "Handout",
        "The education pages chosen for one note, as a handout.",
        [
            *_LINKS,
            ("status", 1, "1", "current, superseded or entered-in-error"),
            ("docStatus", 0, "1", "preliminary for a draft, and otherwise as fhir_document_status says"),
            ("type", 1, "1", "LOINC 34895-3, Education note, unless fhir_document_type is set"),
            ("category", 1, "*", "clinical-note"),
            ("subject", 1, "1", "The patient"),
            ("content", 1, "1", "The handout, or a notice once it is withdrawn"),
            ("content.attachment.contentType", 1, "1", "Plain text or HTML in UTF-8, or PDF"),
            ("content.attachment.hash", 1, "1", "By which a clinician's edit is noticed"),
            ("context.related", 0, "1", "The note"),
        ],
    ),
    "Provenance": (
        "LinksProvenance",
        "The note and the versions that one resource of links came from.",
        [
            *_SHARED,
            ("target", 1, "1", "The active resource or the held one, never both"),
            ("agent", 1, "1", f"The software, with its version under {VERSION_SYSTEM}"),
            ("entity", 4, "4", "The note, then the versions of the model, the library and the frequencies"),
        ],
    ),
}


def profiles() -> list[dict[str, Any]]:
    return [
        {
            "resourceType": "StructureDefinition",
            "id": f"Afternote{name}",
            "url": f"urn:afternote:profile:{name}",
            "name": f"Afternote{name}",
            "status": "active",
            "description": description,
            "fhirVersion": "4.0.1",
            "kind": "resource",
            "abstract": False,
            "type": kind,
            "baseDefinition": f"http://hl7.org/fhir/StructureDefinition/{kind}",
            "derivation": "constraint",
            "differential": {"element": [{"id": kind, "path": kind}, *(_element(kind, *one) for one in elements)]},
        }
        for kind, (name, description, elements) in _PROFILES.items()
    ]


def _element(kind: str, path: str, least: int, most: str, meaning: str) -> dict[str, Any]:
    return {"id": f"{kind}.{path}", "path": f"{kind}.{path}", "short": meaning, "min": least, "max": most}
