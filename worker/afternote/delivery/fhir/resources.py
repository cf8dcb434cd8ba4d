"""The FHIR resources that we write, as plain JSON."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import sha1
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from afternote.delivery.handout.model import handout_of
from afternote.delivery.handout.render import render
from afternote.delivery.journal import ResourceRecord, digest, page_marks
from afternote.links import Page
from afternote.notes import HANDOUT_HEADING, OUTPUT_TAG, Coding, DocumentId, Identity
from afternote.policy.holds import RESTRICTED
from afternote.policy.plan import DeliveryPlan
from afternote.settings import Settings
from afternote.settings.delivery import Kind

Resource = dict[str, Any]

LINKS_SYSTEM = "urn:afternote:links"  # one resource: document, patient, and active or held
NOTE_SYSTEM = "urn:afternote:note"  # all the resources of one document, in whichever chart
VERSION_SYSTEM = "urn:afternote:version"
WITHDRAWN = "Withdrawn by Afternote, because the note was changed or withdrawn."

_TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
_INSTRUCTION = {"coding": [{"system": f"{_TERMINOLOGY}/communication-category", "code": "instruction"}]}
_EDUCATION_NOTE = {"coding": [{"system": "http://loinc.org", "code": "34895-3", "display": "Education note"}]}
_CLINICAL_NOTE = {
    "coding": [
        {"system": "http://hl7.org/fhir/us/core/CodeSystem/us-core-documentreference-category", "code": "clinical-note"}
    ]
}
_ASSEMBLER = {"coding": [{"system": f"{_TERMINOLOGY}/provenance-participant-type", "code": "assembler"}]}


class PlannedResource(Struct, frozen=True):
    """A resource that the chart should hold."""

    resource: Resource
    copy: ResourceRecord  # the record of it, once written


def note_key(document: DocumentId) -> str:
    return digest(document.source, document.namespace, document.value, size=16)


def links_key(document: DocumentId, patient: Identity, kind: str, held: bool) -> str:
    return digest(note_key(document), patient.reference or (patient.system, patient.value), kind, held, size=16)


def key_of(resource: Resource) -> str:
    return next(
        (one.get("value", "") for one in resource.get("identifier", ()) if one.get("system") == LINKS_SYSTEM), ""
    )


def planned(plan: DeliveryPlan, settings: Settings) -> list[PlannedResource]:
    both = ((False, plan.active), (True, plan.held))
    return [_planned(plan, pages, held, settings) for held, pages in both if pages]


def state_digest(plan: DeliveryPlan, resources: list[PlannedResource], settings: Settings) -> str:
    """Equal for two deliveries that would leave the chart the same."""
    links = [one.copy.digest for one in resources] or plan.named
    return digest(settings.fhir_url, plan.retraction, links, plan.called_for)


def _planned(plan: DeliveryPlan, pages: tuple[Page, ...], held: bool, settings: Settings) -> PlannedResource:
    assert plan.subject
    kind, patient = settings.fhir_resource, plan.subject.patient
    key = links_key(plan.document, patient, kind, held)
    added = [label for label in plan.held_labels if held and label not in plan.note_labels]
    labels = _codings([*plan.note_labels, *added])
    resource = skeleton(kind, key, plan.document, patient)
    if labels:
        resource["meta"]["security"] = labels
    if kind == "CommunicationRequest":
        resource |= _request(plan, pages, held)
    else:
        resource |= _document(plan, held, settings)
        if labels:
            resource["securityLabel"] = [{"coding": [label]} for label in labels]
    codes = tuple(label.code for label in added)
    # A draft looks the same once its note is restricted, but a release of it made before then no longer stands.
    meaning = digest(resource, plan.confidential)
    copy = ResourceRecord(key, kind, held, patient, digest(plan.named), meaning, (mark(resource),), labels=codes)
    copy = replace(copy, pages=page_marks(page.url for page in pages), confidential=plan.confidential)
    if plan.written:  # after the digest, as a new date alone is no reason to write again
        resource["authoredOn" if kind == "CommunicationRequest" else "date"] = _instant(plan.written)
    return PlannedResource(resource, copy)


def skeleton(kind: Kind, key: str, document: DocumentId, patient: Identity) -> Resource:
    resource = {
        "resourceType": kind,
        "meta": {"tag": _codings([OUTPUT_TAG])},
        "identifier": identifiers(key, document),
        "subject": reference(patient),
    }
    if kind == "CommunicationRequest":
        return resource | {"category": [_INSTRUCTION], "recipient": [reference(patient)]}
    return resource | {"type": _EDUCATION_NOTE, "category": [_CLINICAL_NOTE], "description": HANDOUT_HEADING}


def identifiers(key: str, document: DocumentId) -> list[Resource]:
    return [{"system": LINKS_SYSTEM, "value": key}, {"system": NOTE_SYSTEM, "value": note_key(document)}]


def _request(plan: DeliveryPlan, pages: tuple[Page, ...], held: bool) -> Resource:
    attachments = [{"contentType": "text/html", "language": p.language, "url": p.url, "title": p.title} for p in pages]
    fields = {
        "status": "draft" if held else "active",
        "about": [_about(plan)],
        "payload": [{"contentAttachment": attachment} for attachment in attachments],
    }
    if plan.subject and plan.subject.encounter:
        return fields | {"encounter": reference(plan.subject.encounter)}
    return fields


def _document(plan: DeliveryPlan, held: bool, settings: Settings) -> Resource:
    handout = handout_of(plan, settings, held=held)
    language, text = handout.language, render(handout, settings.fhir_handout_type).decode()
    context = {"related": [_about(plan)]}
    if plan.subject and plan.subject.encounter:
        context["encounter"] = [reference(plan.subject.encounter)]
    return {
        "status": "current",
        # Some record systems file a `final` document as a signed note, so it is used only to tell released from held.
        "docStatus": "final" if settings.writes_drafts and not held else "preliminary",
        "content": [{"attachment": attachment(text, settings.fhir_handout_type) | {"language": language}}],
        "context": context,
    }


def attachment(text: str, content_type: str = "text/plain") -> Resource:
    data = text.encode()
    return {"contentType": f"{content_type}; charset=utf-8", "data": b64encode(data).decode(), "hash": _hash(data)}


def provenance(plan: DeliveryPlan, one: PlannedResource, target: str) -> Resource:
    """Each resource has its own, and none names a topic, so that no Provenance tells what is held."""
    assert plan.versions
    versions = plan.versions
    used = {"model": versions.model, "library": versions.library, "frequencies": versions.frequencies}
    labels = _codings([RESTRICTED] if one.copy.held else plan.note_labels)
    return {
        "resourceType": "Provenance",
        "meta": {"tag": _codings([OUTPUT_TAG])} | ({"security": labels} if labels else {}),
        "target": [{"reference": target}],
        "recorded": _instant(datetime.now(UTC)),
        "agent": [{"type": _ASSEMBLER, "who": _version("software", versions.software)}],
        "entity": [
            {"role": "source", "what": _about(plan)},
            *({"role": "source", "what": _version(name, version)} for name, version in used.items()),
        ],
    }


def mark(resource: Resource) -> str:
    """A digest of the parts that we update, blind to the ways in which servers tidy a resource."""
    parts = resource.get("payload") or resource.get("content") or ()
    visits = resource.get("context", {}).get("encounter") or [resource.get("encounter", {})]
    visit_ids = [visit.get("reference", "").partition("/_history")[0].rpartition("/")[2] for visit in visits]
    return digest(resource.get("status"), resource.get("docStatus"), [_part(part) for part in parts], visit_ids, size=4)


def _part(part: Resource) -> object:
    if "attachment" not in part:
        page = part.get("contentAttachment")
        return (page.get("url"), page.get("title")) if page else part
    text = part["attachment"]
    try:
        return _hash(b64decode(text["data"])) if "data" in text else text.get("hash")  # its data may be in a Binary
    except ValueError:
        return text


def reference(identity: Identity) -> Resource:
    if identity.reference:
        return {"reference": identity.reference}
    if identity.system:
        return {"identifier": {"system": identity.system, "value": identity.value}}
    assigner = {"assigner": {"display": identity.authority}} if identity.authority else {}
    return {"identifier": {"value": identity.value, **assigner}}


def _about(plan: DeliveryPlan) -> Resource:
    document = plan.document
    known = plan.subject and plan.subject.about
    return reference(known or Identity(value=document.value, authority=document.namespace or document.source))


def _version(name: str, version: str) -> Resource:
    identifier = {"system": VERSION_SYSTEM, "value": f"{name}/{version}"}
    return {"identifier": identifier, "display": f"Afternote {name} {version}".strip()}


def _codings(labels: Iterable[Coding]) -> list[Resource]:
    """Labels as FHIR allows them, so that a sender's slip does not get the whole resource refused."""
    return [
        ({"system": label.system} if re.fullmatch(r"\S+", label.system) else {}) | {"code": code}
        for label in dict.fromkeys(labels)
        if (code := " ".join(label.code.split()))
    ]


def _hash(data: bytes) -> str:
    return b64encode(sha1(data, usedforsecurity=False).digest()).decode()


def _instant(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds")
