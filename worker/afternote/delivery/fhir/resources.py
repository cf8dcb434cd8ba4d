"""Builds the FHIR resources that a plan calls for, as plain JSON, for the server's writers and the outbox.

The same plan and settings give the same resource, so equal digests mean that there is nothing to write.
"""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from afternote.delivery.fhir.marks import attachment_hash, identifiers, links_key, mark
from afternote.delivery.handout.model import Handout, handout_of
from afternote.delivery.handout.render import render
from afternote.delivery.journal import ResourceRecord, digest, page_marks
from afternote.fhir.client import Resource
from afternote.links import Page
from afternote.notes import HANDOUT_HEADING, OUTPUT_TAG, Coding, DocumentId, Identity
from afternote.policy.holds import RESTRICTED
from afternote.policy.plan import DeliveryPlan
from afternote.settings import Settings
from afternote.settings.delivery import EDUCATION_NOTE, LOINC, DeliverySettings

VERSION_SYSTEM = "urn:afternote:version"
SOURCE_SYSTEM = "urn:afternote:source"  # a note on this server, as Type/id

_TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
_INSTRUCTION = {"coding": [{"system": f"{_TERMINOLOGY}/communication-category", "code": "instruction"}]}
_CLINICAL_NOTE = {
    "coding": [
        {"system": "http://hl7.org/fhir/us/core/CodeSystem/us-core-documentreference-category", "code": "clinical-note"}
    ]
}
_ASSEMBLER = {"coding": [{"system": f"{_TERMINOLOGY}/provenance-participant-type", "code": "assembler"}]}


class PlannedResource(Struct, frozen=True):
    """A resource that the chart should hold."""

    resource: Resource
    record: ResourceRecord  # what the ledger keeps of it, once written


def planned(plan: DeliveryPlan, settings: Settings) -> list[PlannedResource]:
    both = ((False, plan.active), (True, plan.held))
    return [resource_for(plan, pages, held, settings) for held, pages in both if pages]


def state_digest(plan: DeliveryPlan, resources: list[PlannedResource], settings: Settings) -> str:
    """Equal for two deliveries that would leave the same links in the chart."""
    links = [one.record.digest for one in resources] or plan.named
    return digest(settings.fhir_url, plan.retraction, links, plan.called_for)


def resource_for(plan: DeliveryPlan, pages: Sequence[Page], held: bool, settings: Settings) -> PlannedResource:
    """A CommunicationRequest may hold some of the plan's pages. A handout always has them all."""
    assert plan.subject
    kind, patient = settings.fhir_resource, plan.subject.patient
    key = links_key(plan.document, patient, kind, held)
    added = [label for label in plan.held_labels if held and label not in plan.note_labels]
    labels = _codings([*plan.note_labels, *added])
    resource = skeleton(kind, key, plan.document, patient, settings)
    if labels:
        resource["meta"]["security"] = labels
    handout = handout_of(plan, settings, held=held)
    if kind == "CommunicationRequest":
        resource |= _request(plan, pages, held)
    else:
        resource |= _document(plan, handout, held, settings)
        if labels:
            resource["securityLabel"] = [{"coding": [label]} for label in labels]
    # A draft looks the same once its note is restricted, but a release of it made before then no longer stands.
    meaning, reasons = digest(resource, plan.confidential), _reasons(handout, pages)
    record = replace(
        ResourceRecord(key, kind, held, patient, digest(plan.named), meaning, (mark(resource),)),
        labels=tuple(label.code for label in added),
        pages=page_marks(page.url for page in pages),
        confidential=plan.confidential,
        wording=digest(reasons, size=2),
    )
    # Dates come after the digest, as a new date alone is no reason to write again.
    if kind == "DocumentReference":
        resource["context"]["period"] = {"end": _instant(plan.written or datetime.now(UTC))}
    elif reasons:
        resource["reasonCode"] = reasons
    if plan.written:
        resource["authoredOn" if kind == "CommunicationRequest" else "date"] = _instant(plan.written)
    return PlannedResource(resource, record)


def skeleton(kind: str, key: str, document: DocumentId, patient: Identity, settings: Settings) -> Resource:
    resource = {
        "resourceType": kind,
        "meta": {"tag": _codings([OUTPUT_TAG])},
        "identifier": identifiers(key, document),
        "subject": _reference(patient),
    }
    author = settings.fhir_author and {"reference": settings.fhir_author}
    if kind == "CommunicationRequest":
        resource |= {"category": [_INSTRUCTION], "recipient": [_reference(patient)]}
        return resource | {"requester": author} if author else resource
    resource |= {"type": {"coding": [document_type(settings)]}, "category": [_CLINICAL_NOTE]}
    return resource | {"description": HANDOUT_HEADING} | ({"author": [author]} if author else {})


def document_type(settings: DeliverySettings) -> Resource:
    system, _, code = settings.fhir_document_type.rpartition("|")
    coding = {"system": system or LOINC, "code": code}
    return coding | {"display": "Education note"} if coding == {"system": LOINC, "code": EDUCATION_NOTE} else coding


def attachment(data: bytes, content_type: str, settings: DeliverySettings) -> Resource:
    has_charset = settings.quirks.takes_charset and content_type.startswith("text/")
    media_type = f"{content_type};charset=utf-8" if has_charset else content_type
    return {"contentType": media_type, "data": b64encode(data).decode(), "hash": attachment_hash(data)}


def provenance(plan: DeliveryPlan, one: PlannedResource, target: str) -> Resource:
    """Each resource has its own. None names a topic, since it outlives a withdrawal, perhaps in the wrong chart."""
    assert plan.versions
    versions = plan.versions
    used = {"model": versions.model, "library": versions.library, "frequencies": versions.frequencies}
    labels = _codings([RESTRICTED] if one.record.held or plan.confidential else plan.note_labels)
    return {
        "resourceType": "Provenance",
        "meta": {"tag": _codings([OUTPUT_TAG])} | ({"security": labels} if labels else {}),
        "target": [{"reference": target}],
        "recorded": _instant(datetime.now(UTC)),
        "agent": [{"type": _ASSEMBLER, "who": _version("software", versions.software)}],
        "entity": [
            {"role": "source", "what": _source(plan)},
            *({"role": "source", "what": _version(name, version)} for name, version in used.items()),
        ],
    }


def _request(plan: DeliveryPlan, pages: Sequence[Page], held: bool) -> Resource:
    attachments = [{"contentType": "text/html", "language": p.language, "url": p.url, "title": p.title} for p in pages]
    fields = {
        "status": "draft" if held else "active",
        "about": [_reference(_note(plan))],
        "payload": [{"contentAttachment": attachment} for attachment in attachments],
    }
    if plan.subject and plan.subject.encounter:
        return fields | {"encounter": _reference(plan.subject.encounter)}
    return fields


def _reasons(handout: Handout, pages: Sequence[Page]) -> list[Resource]:
    """The handout's sentence for each page, in the order of the payload."""
    items = {item.url: item for group in handout.groups for item in group.items}
    return [{"text": f"{item.title}: {item.reason}"} for page in pages if (item := items.get(page.url))]


def _document(plan: DeliveryPlan, handout: Handout, held: bool, settings: Settings) -> Resource:
    content = attachment(render(handout, settings.fhir_handout_type), settings.fhir_handout_type, settings)
    context = {"related": [_source(plan)]}
    if plan.subject and plan.subject.encounter:
        context["encounter"] = [_reference(plan.subject.encounter)]
    # Some record systems file a `final` document as a signed note, so unasked it only tells released from held.
    released = settings.fhir_document_status or ("final" if settings.writes_drafts else "preliminary")
    return {
        "status": "current",
        "docStatus": "preliminary" if held else released,
        "content": [{"attachment": content | {"language": handout.language}}],
        "context": context,
    }


def _reference(identity: Identity) -> Resource:
    if identity.reference:
        return {"reference": identity.reference}
    if identity.system:
        return {"identifier": {"system": identity.system, "value": identity.value}}
    assigner = {"assigner": {"display": identity.authority}} if identity.authority else {}
    return {"identifier": {"value": identity.value, **assigner}}


def _note(plan: DeliveryPlan) -> Identity:
    document = plan.document
    known = plan.subject and plan.subject.about
    return known or Identity(value=document.value, authority=document.namespace or document.source)


def _source(plan: DeliveryPlan) -> Resource:
    """The note, for an element that servers index: a literal reference there would stop them from deleting it."""
    note = _note(plan)
    return _reference(Identity(value=note.reference, system=SOURCE_SYSTEM) if note.reference else note)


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


def _instant(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds")
