"""How a resource that is already in the chart changes, and when it must be left alone."""

from typing import Literal

from afternote.delivery.fhir.resources import WITHDRAWN, PlannedResource, Resource, attachment, links_key, mark
from afternote.delivery.journal import ResourceRecord, digest, page_marks
from afternote.notes import CONFIDENTIALITY
from afternote.policy.plan import DeliveryPlan

# `replaced` and `cancelled` overrule a clinician; `unneeded` does not.
Ending = Literal["unneeded", "replaced", "cancelled"]

_ENDED = ("revoked", "superseded", "entered-in-error")
_OUR_FIELDS = ("status", "statusReason", "docStatus", "payload", "content", "encounter", "authoredOn", "date")


def ending(plan: DeliveryPlan, kind: str, key: str, copy: ResourceRecord | None) -> Ending:
    """Why a resource that is no longer wanted goes. One in another patient's chart was never right."""
    if plan.retraction:
        return plan.retraction
    if not plan.subject:
        moved = copy is not None and copy.named != digest(plan.named)
    elif copy:
        moved = _chart(plan, kind) != _chart(plan, kind, copy)
    else:
        moved = key not in _chart(plan, kind)
    return "cancelled" if moved else "unneeded"


def _chart(plan: DeliveryPlan, kind: str, copy: ResourceRecord | None = None) -> list[str]:
    assert plan.subject
    patient = copy.patient if copy else plan.subject.patient
    return [links_key(plan.document, patient, kind, held) for held in (False, True)]


def untouched(resource: Resource, copy: ResourceRecord | None) -> bool:
    """Whether it is as we left it. With no record to say so, it counts as a clinician's."""
    return withdrawn_by_us(resource) or (copy is not None and mark(resource) in copy.marks)


def must_withdraw(resource: Resource, copy: ResourceRecord | None, why: Ending) -> bool:
    if resource.get("status") == "entered-in-error":
        return False
    if why == "cancelled":
        return True
    return resource.get("status") not in ("revoked", "superseded") and (why == "replaced" or untouched(resource, copy))


def outdated(resource: Resource, copy: ResourceRecord | None, plan: DeliveryPlan) -> bool:
    """Whether a clinician's version, which we leave alone, has a link of ours that the note no longer allows."""
    if resource.get("status") in _ENDED or untouched(resource, copy):
        return False
    shown = set(page_marks(part.get("contentAttachment", {}).get("url", "") for part in resource.get("payload", ())))
    if copy:  # a handout's text is not searched, so it is taken to have all that we wrote
        shown = set(copy.pages) if "content" in resource else shown.intersection(copy.pages)
    if copy and plan.confidential and not copy.confidential:
        return bool(shown)
    return not shown.issubset(page_marks(plan.unheld if copy and not copy.held else plan.called_for))


def withdrawn(resource: Resource, why: Ending) -> Resource:
    """Without its pages or its topics' labels, which would go on disclosing a diagnosis, perhaps in the wrong chart."""
    kept = {name: value for name, value in resource.items() if name not in ("payload", "text")}
    kept = _labelled(kept, [label for label in _labels(resource) if label.get("system") == CONFIDENTIALITY])
    if resource["resourceType"] == "CommunicationRequest":
        status = "entered-in-error" if why == "cancelled" else "revoked"
        return kept | {"status": status, "statusReason": {"text": WITHDRAWN}}
    status = "entered-in-error" if why == "cancelled" else "superseded"
    return kept | {"status": status, "content": [{"attachment": attachment(WITHDRAWN) | {"title": WITHDRAWN}}]}


def revised(resource: Resource, copy: ResourceRecord | None, one: PlannedResource) -> Resource | None:
    """The resource brought up to date with all that others added kept, or None if it is to stay as it is."""
    if not untouched(resource, copy):
        return None
    ours = _labels(one.resource)
    dropped = {*(copy.labels if copy else ()), *(label["code"] for label in ours)}
    labels = ours + [label for label in _labels(resource) if label.get("code") not in dropped]
    if mark(resource) == mark(one.resource) and _codes(labels) == _codes(_labels(resource)):
        return None
    merged = {name: value for name, value in resource.items() if name not in (*_OUR_FIELDS, "text")}
    merged |= {name: one.resource[name] for name in _OUR_FIELDS if name in one.resource}
    if "context" in one.resource:
        others = {name: value for name, value in resource.get("context", {}).items() if name != "encounter"}
        merged["context"] = one.resource["context"] | others
    return _labelled(merged, labels)


def withdrawn_by_us(resource: Resource) -> bool:
    if resource.get("status") not in _ENDED or "payload" in resource:
        return False
    titles = [content.get("attachment", {}).get("title") for content in resource.get("content", ())]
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
