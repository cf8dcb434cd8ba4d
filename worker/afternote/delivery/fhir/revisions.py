"""How a resource that is already in the chart changes, and when it must be left alone.

These are pure functions, which both writers and the outbox call. A clinician's change outlives every edit of the note.
"""

from typing import Literal

from afternote.delivery.fhir import marks
from afternote.delivery.fhir.marks import links_key, mark
from afternote.delivery.fhir.resources import PlannedResource, attachment, document_type
from afternote.delivery.journal import ResourceRecord, digest, page_marks
from afternote.fhir.client import Resource
from afternote.notes import CONFIDENTIALITY
from afternote.policy.plan import DeliveryPlan
from afternote.settings.delivery import DeliverySettings

WITHDRAWN = "Withdrawn by Afternote, because the note was changed or withdrawn."

# `replaced` and `cancelled` overrule a clinician; `unneeded` does not.
Ending = Literal["unneeded", "replaced", "cancelled"]

_ENDED = ("revoked", "superseded", "entered-in-error")
_DISCLOSING = ("payload", "reasonCode", "text")
_NOTICE_PAGE = f"<!DOCTYPE html><html><head><title>Withdrawn</title></head><body><p>{WITHDRAWN}</p></body></html>"
_OUR_FIELDS = ("status", "statusReason", "docStatus", "payload", "content", "encounter", "authoredOn", "date")


def ending(plan: DeliveryPlan, kind: str, key: str, record: ResourceRecord | None) -> Ending:
    """Why a resource that the plan lacks is withdrawn. One in another patient's chart counts as cancelled."""
    if plan.retraction:
        return plan.retraction
    if not plan.subject:
        moved = record is not None and record.named != digest(plan.named)
    elif record:
        moved = _patient_keys(plan, kind) != _patient_keys(plan, kind, record)
    else:
        moved = key not in _patient_keys(plan, kind)
    return "cancelled" if moved else "unneeded"


def _patient_keys(plan: DeliveryPlan, kind: str, record: ResourceRecord | None = None) -> list[str]:
    assert plan.subject
    patient = record.patient if record else plan.subject.patient
    return [links_key(plan.document, patient, kind, held) for held in (False, True)]


def has_ended(resource: Resource) -> bool:
    return resource.get("status") in _ENDED


def untouched(resource: Resource, record: ResourceRecord | None) -> bool:
    """Whether it is as we left it, by the ledger or by the mark that it bears. If not, it is a clinician's."""
    if withdrawn_by_us(resource):
        return True
    if record and marks.hides_content(resource):  # only its statuses can tell
        allowed = ("preliminary",) if record.held else ("preliminary", "final", None)
        return resource.get("status") == "current" and resource.get("docStatus") in allowed
    return mark(resource) in (marks.identifier_of(resource, marks.MARK_SYSTEM), *(record.marks if record else ()))


def pages_shown(resource: Resource) -> tuple[int, ...]:
    """A handout's text is not searched, so it counts as one page that no note calls for."""
    parts = resource.get("payload") or resource.get("content", ())
    return page_marks(part.get("contentAttachment", {}).get("url", "") for part in parts)


def must_withdraw(resource: Resource, record: ResourceRecord | None, why: Ending) -> bool:
    if resource.get("status") == "entered-in-error":
        return False
    if why == "cancelled":
        return True
    return resource.get("status") not in ("revoked", "superseded") and (
        why == "replaced" or untouched(resource, record)
    )


def outdated(resource: Resource, record: ResourceRecord | None, plan: DeliveryPlan) -> bool:
    """Whether a clinician's version, which we leave alone, has a link of ours that the note no longer allows."""
    if has_ended(resource) or untouched(resource, record):
        return False
    shown = set(pages_shown(resource))
    if record:  # a handout is taken to have all that we wrote
        shown = set(record.pages) if "content" in resource else shown.intersection(record.pages)
    if record and plan.confidential and not record.confidential:
        return bool(shown)
    return not shown.issubset(page_marks(plan.unheld if record and not record.held else plan.called_for))


def withdrawn(resource: Resource, why: Ending, settings: DeliverySettings) -> Resource:
    """Without its pages or its topics' labels, which would go on disclosing a diagnosis, perhaps in the wrong chart."""
    kept = marks.without_mark({name: value for name, value in resource.items() if name not in _DISCLOSING})
    kept = _labelled(kept, [label for label in _labels(resource) if label.get("system") == CONFIDENTIALITY])
    # One that a clinician had ended is not marked as withdrawn by us, or a later edit of the note would restore it.
    is_ours = not has_ended(resource) or withdrawn_by_us(resource)
    if resource["resourceType"] == "CommunicationRequest":
        status = "entered-in-error" if why == "cancelled" else "revoked"
        return kept | {"status": status} | ({"statusReason": {"text": WITHDRAWN}} if is_ours else {})
    if settings.fhir_handout_type == "text/plain":
        notice = attachment(WITHDRAWN.encode(), "text/plain", settings)
    else:  # a server that needs a richer handout may refuse plain text here too
        notice = attachment(_NOTICE_PAGE.encode(), "text/html", settings)
    # Oracle Health gives a type back with its local code added, and refuses an update that has both.
    ours = [
        each for each in kept.get("type", {}).get("coding", ()) if each.get("code") == document_type(settings)["code"]
    ]
    kept |= {"type": {"coding": ours}} if ours else {}
    status = "entered-in-error" if why == "cancelled" else settings.quirks.replaced_status
    return kept | {"status": status, "content": [{"attachment": notice | ({"title": WITHDRAWN} if is_ours else {})}]}


def revised(resource: Resource, record: ResourceRecord | None, one: PlannedResource) -> Resource | None:
    """The resource brought up to date with all that others added kept, or None if it is to stay as it is."""
    if not untouched(resource, record):
        return None
    ours = _labels(one.resource)
    dropped = {*(record.labels if record else ()), *(label["code"] for label in ours)}
    labels = ours + [label for label in _labels(resource) if label.get("code") not in dropped]
    reasons = one.resource.get("reasonCode", []) + [each for each in resource.get("reasonCode", ()) if "coding" in each]
    shown = marks.identifier_of(resource, marks.MARK_SYSTEM) if marks.hides_content(resource) else mark(resource)
    # What release 0.1.0 wrote has no reasons, and is not written again only to gain them.
    same_reasons = resource.get("reasonCode", reasons) == reasons
    if shown == mark(one.resource) and same_reasons and _codes(labels) == _codes(_labels(resource)):
        return None
    merged = {name: value for name, value in resource.items() if name not in (*_OUR_FIELDS, "reasonCode", "text")}
    merged |= {"reasonCode": reasons} if reasons else {}
    merged |= {name: one.resource[name] for name in _OUR_FIELDS if name in one.resource}
    if "context" in one.resource:
        others = {
            name: value for name, value in resource.get("context", {}).items() if name not in one.resource["context"]
        }
        others.pop("encounter", None)
        merged["context"] = one.resource["context"] | others
    return _labelled(merged, labels)


def withdrawn_by_us(resource: Resource) -> bool:
    if not has_ended(resource) or "payload" in resource:
        return False
    titles = [each.get("title") for each in marks.attachments_of(resource)]
    return WITHDRAWN in (resource.get("statusReason", {}).get("text"), *titles)


def _labels(resource: Resource) -> list[Resource]:
    labels = list(resource.get("meta", {}).get("security", ()))
    for concept in resource.get("securityLabel", ()):
        labels += [label for label in concept.get("coding", ()) if label.get("code") not in _codes(labels)]
    return labels


def _codes(labels: list[Resource]) -> set[str | None]:
    return {label.get("code") for label in labels}


def _labelled(resource: Resource, labels: list[Resource]) -> Resource:
    result = {name: value for name, value in resource.items() if name != "securityLabel"}
    result["meta"] = {name: value for name, value in resource.get("meta", {}).items() if name != "security"}
    if labels:
        result["meta"]["security"] = labels
        if resource["resourceType"] == "DocumentReference":
            result["securityLabel"] = [{"coding": [label]} for label in labels]
    return result
