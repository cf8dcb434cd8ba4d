"""The destination when there is no server: each change to a note becomes one transaction Bundle for others to apply.

We cannot see what a clinician has done since, so a Bundle only ever withdraws a resource or creates one that is absent.
It is safe to apply as it is, and twice. An edit that only adds pages does not send the others again.
"""

import msgspec
from msgspec.structs import replace

from afternote.delivery.fhir import entries, resources
from afternote.delivery.fhir.marks import with_key
from afternote.delivery.fhir.resources import PlannedResource
from afternote.delivery.fhir.revisions import ending, withdrawn
from afternote.delivery.journal import DeliveryResult, DeliveryState, ResourceRecord, Save, digest, page_marks
from afternote.fhir.client import Resource
from afternote.notes import NoteEvent
from afternote.policy.plan import DeliveryPlan, Subject
from afternote.settings import Settings

_REVOKED = ""  # as a record's digest: withdrawn, but a cancellation would still change its status
_MOST_REVOKED = 4


class Outbox:
    looks_up_patients = False

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def find_subject(self, note: NoteEvent) -> Subject | None:
        return Subject.as_sent(note)

    def write(self, plan: DeliveryPlan, state: DeliveryState, save: Save) -> DeliveryResult:
        planned = resources.planned(plan, self._settings)
        if not (planned or state.records):
            return DeliveryResult(state)
        kept = [record for record in state.records if self._still_stands(record, planned, plan)]
        sent, revoked = self._withdrawals(plan, [record for record in state.records if record not in kept])
        created = state.created
        for one in self._missing(planned, kept, plan):
            if state.digest:  # the first key may be taken, even by a resource that we no longer have on record
                created += 1
                key = digest(one.record.key, created, one.record.digest, size=16)
                one = PlannedResource(with_key(one.resource, key, plan.document), replace(one.record, key=key))
            entry = entries.create_if_absent(one.resource)
            sent += [entry, *entries.provenance_entries(plan, one, entry["fullUrl"], self._settings)]
            kept.append(one.record)
        reached = resources.state_digest(plan, planned, self._settings)
        after = DeliveryState(reached, (*revoked[-_MOST_REVOKED:], *kept), created, drafted=bool(plan.held))
        bundle = msgspec.json.encode({"resourceType": "Bundle", "type": "transaction", "entry": sent}) if sent else b""
        return DeliveryResult(after, drafts=int(after.drafted and not state.drafted), changed=bool(sent), bundle=bundle)

    def check(self) -> str:
        return "Bundles go to the stream afternote:outbox, which something must read"

    def _still_stands(self, record: ResourceRecord, planned: list[PlannedResource], plan: DeliveryPlan) -> bool:
        """Whether all that the resource says is still in the plan."""
        if any(record.says(one.record) for one in planned):
            return True
        pages = plan.held if record.held else plan.active
        by_mark = dict(zip(page_marks(page.url for page in pages), pages, strict=True))
        if not (self._adds_pages(plan) and record.pages and all(mark in by_mark for mark in record.pages)):
            return False
        its_pages = [by_mark[mark] for mark in record.pages]
        if any(each.released and each.page in its_pages for each in plan.links):
            return False  # links that are released one by one end as one resource
        plan = replace(plan, held_labels=tuple(label for label in plan.held_labels if label.code in record.labels))
        return record.says(resources.resource_for(plan, its_pages, record.held, self._settings).record)

    def _missing(
        self, planned: list[PlannedResource], kept: list[ResourceRecord], plan: DeliveryPlan
    ) -> list[PlannedResource]:
        missing = []
        for one in planned:
            held = one.record.held
            out = {mark for record in kept if record.held == held for mark in record.pages}
            pages = zip(plan.held if held else plan.active, one.record.pages, strict=True)
            if not out:
                missing.append(one)
            elif rest := [page for page, mark in pages if mark not in out]:
                missing.append(resources.resource_for(plan, rest, held, self._settings))
        return missing

    def _adds_pages(self, plan: DeliveryPlan) -> bool:
        """A handout is one sheet, and a visit's notes make one set, so these are replaced whole."""
        return self._settings.fhir_resource == "CommunicationRequest" and not plan.for_visit

    def _withdrawals(
        self, plan: DeliveryPlan, stale: list[ResourceRecord]
    ) -> tuple[list[Resource], list[ResourceRecord]]:
        sent, revoked = [], []
        for record in stale:
            why = ending(plan, record.kind, record.key, record)
            if why == "cancelled" or record.digest != _REVOKED:
                resource = resources.skeleton(record.kind, record.key, plan.document, record.patient, self._settings)
                sent.append(entries.put_by_identifier(withdrawn(resource, why, self._settings)))
            if why != "cancelled":
                revoked.append(replace(record, digest=_REVOKED, marks=(), labels=(), pages=(), wording=""))
        return sent, revoked
