"""The destination when there is no server: each change to a note becomes a transaction Bundle for others to apply.

We cannot see what a clinician has done since, so a Bundle only ever withdraws a resource or creates one that is absent.
It is safe to apply as it is, and twice. A page is sent again only if its resource says something that no longer holds.
"""

import msgspec
from msgspec.structs import replace

from afternote.delivery.fhir import entries, resources
from afternote.delivery.fhir.marks import with_key
from afternote.delivery.fhir.resources import PlannedResource
from afternote.delivery.fhir.revisions import ending, withdrawn
from afternote.delivery.journal import DeliveryResult, DeliveryState, ResourceRecord, Save, digest, page_marks
from afternote.fhir.client import Resource
from afternote.notes import Identity, NoteEvent
from afternote.policy.plan import DeliveryPlan, Subject
from afternote.settings import Settings

_REVOKED = ""  # as a record's digest: withdrawn, but a cancellation would still change its status
_MOST_REVOKED = 4

# Each patient has a Bundle, so that a fault in the new chart leaves no links in the old, and either can be erased.
_Entries = dict[Identity, list[Resource]]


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
            provenances = entries.provenance_entries(plan, one, entry["fullUrl"], self._settings)
            sent.setdefault(one.record.patient, []).extend((entry, *provenances))
            kept.append(one.record)
        reached = resources.state_digest(plan, planned, self._settings)
        after = DeliveryState(reached, (*revoked[-_MOST_REVOKED:], *kept), created, drafted=bool(plan.held))
        drafts = int(after.drafted and not state.drafted)
        return DeliveryResult(after, drafts=drafts, changed=bool(sent), bundles=tuple(map(_bundle, sent.values())))

    def check(self) -> str:
        return "Bundles go to the stream afternote:outbox, which something must read"

    def _still_stands(self, record: ResourceRecord, planned: list[PlannedResource], plan: DeliveryPlan) -> bool:
        """Whether all that the resource says is still in the plan."""
        if any(record.says(one.record) for one in planned):
            return True
        pages = plan.held if record.held else plan.active
        by_mark = dict(zip(page_marks(page.url for page in pages), pages, strict=True))
        is_divisible = self._settings.fhir_resource == "CommunicationRequest"  # a handout is one sheet
        if not (is_divisible and record.pages and all(mark in by_mark for mark in record.pages)):
            return False
        plan = replace(plan, held_labels=tuple(label for label in plan.held_labels if label.code in record.labels))
        now = resources.resource_for(plan, [by_mark[mark] for mark in record.pages], record.held, self._settings).record
        return record.says(now)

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

    def _withdrawals(self, plan: DeliveryPlan, stale: list[ResourceRecord]) -> tuple[_Entries, list[ResourceRecord]]:
        sent: _Entries = {}
        revoked = []
        for record in stale:
            why = ending(plan, record.kind, record.key, record)
            if why == "cancelled" or record.digest != _REVOKED:
                resource = resources.skeleton(record.kind, record.key, plan.document, record.patient, self._settings)
                entry = entries.put_by_identifier(withdrawn(resource, why, self._settings))
                sent.setdefault(record.patient, []).append(entry)
            if why != "cancelled":
                revoked.append(replace(record, digest=_REVOKED, marks=(), labels=(), pages=(), wording=""))
        return sent, revoked


def _bundle(entry: list[Resource]) -> bytes:
    return msgspec.json.encode({"resourceType": "Bundle", "type": "transaction", "entry": entry})
