"""With no FHIR server, each change to a note becomes one transaction Bundle for someone else to apply."""

import msgspec
from msgspec.structs import replace

from afternote.delivery.fhir import entries, resources
from afternote.delivery.fhir.revisions import ending, withdrawn
from afternote.delivery.journal import DeliveryResult, DeliveryState, ResourceRecord, Save
from afternote.notes import NoteEvent
from afternote.policy.plan import DeliveryPlan, Subject
from afternote.settings import Settings

_REVOKED = ""  # as a copy's digest: withdrawn, but a cancellation would still change its status


class Outbox:
    looks_up_patients = False

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def find_subject(self, note: NoteEvent) -> Subject | None:
        return Subject.as_sent(note)

    def write(self, plan: DeliveryPlan, state: DeliveryState, save: Save) -> DeliveryResult:
        planned = resources.planned(plan, self._settings)
        reached = resources.state_digest(plan, planned, self._settings)
        if reached == state.digest or not (planned or state.copies):
            return DeliveryResult(state)

        before = {copy.key: copy for copy in state.copies}
        stale = [copy for copy in state.copies if all(copy.key != one.copy.key for one in planned)]
        sent, revoked = _withdrawals(plan, stale)
        changed = bool(sent)
        for one in planned:
            old = before.get(one.copy.key)
            same = old is not None and old.digest == one.copy.digest
            # A conditional create leaves alone whatever a clinician has since done to the resource.
            entry = (entries.create_if_absent if same or not state.digest else entries.put_by_identifier)(one.resource)
            sent += (
                [entry] if same else [entry, *entries.provenance_entries(plan, one, entry["fullUrl"], self._settings)]
            )
            changed |= not same
        after = DeliveryState(reached, (*(one.copy for one in planned), *revoked), drafted=bool(plan.held))
        bundle = msgspec.json.encode(entries.transaction(sent)) if changed else b""
        return DeliveryResult(after, drafts=int(after.drafted and not state.drafted), changed=changed, bundle=bundle)

    def check(self) -> str:
        return "Bundles go to the stream afternote:outbox, which something must read"


def _withdrawals(
    plan: DeliveryPlan, stale: list[ResourceRecord]
) -> tuple[list[resources.Resource], list[ResourceRecord]]:
    sent, revoked = [], []
    for copy in stale:
        why = ending(plan, copy.kind, copy.key, copy)
        if why == "cancelled" or copy.digest != _REVOKED:
            resource = resources.skeleton(copy.kind, copy.key, plan.document, copy.patient)
            sent.append(entries.put_by_identifier(withdrawn(resource, why)))
        if why != "cancelled":
            revoked.append(replace(copy, digest=_REVOKED, marks=(), labels=(), pages=()))
    return sent, revoked
