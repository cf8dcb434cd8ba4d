"""With no FHIR server, each change to a note becomes one transaction Bundle for someone else to apply."""

import msgspec
from msgspec.structs import replace

from afternote.delivery.fhir import entries, resources
from afternote.delivery.fhir.revisions import ending, withdrawn
from afternote.delivery.journal import DeliveryResult, DeliveryState, ResourceRecord
from afternote.policy.plan import DeliveryPlan
from afternote.settings.delivery import DeliverySettings

_REVOKED = ""  # as a copy's digest: withdrawn, but a cancellation would still change its status


def change(
    wanted: DeliveryPlan, written: DeliveryState, settings: DeliverySettings
) -> tuple[bytes | None, DeliveryResult]:
    desired = resources.desired(wanted, settings)
    state = resources.state(wanted, desired, settings)
    if state == written.digest or not (desired or written.copies):
        return None, DeliveryResult(written)

    before = {copy.key: copy for copy in written.copies}
    stale = [copy for copy in written.copies if all(copy.key != one.copy.key for one in desired)]
    sent, revoked = _withdrawals(wanted, stale)
    changed = bool(sent)
    for one in desired:
        old = before.get(one.copy.key)
        same = old is not None and old.digest == one.copy.digest
        # A conditional create leaves alone whatever a clinician has since done to the resource.
        entry = (entries.create_if_absent if same or not written.digest else entries.put_by_identifier)(one.resource)
        sent += [entry] if same else [entry, *entries.provenance_entries(wanted, one, entry["fullUrl"], settings)]
        changed |= not same
    after = DeliveryState(state, (*(one.copy for one in desired), *revoked), drafted=bool(wanted.held))
    result = DeliveryResult(after, drafts=int(after.drafted and not written.drafted), changed=changed)
    return msgspec.json.encode(entries.transaction(sent)) if changed else None, result


def _withdrawals(
    wanted: DeliveryPlan, stale: list[ResourceRecord]
) -> tuple[list[resources.Resource], list[ResourceRecord]]:
    sent, revoked = [], []
    for copy in stale:
        why = ending(wanted, copy.kind, copy.key, copy)
        if why == "cancelled" or copy.digest != _REVOKED:
            resource = resources.skeleton(copy.kind, copy.key, wanted.document, copy.patient)
            sent.append(entries.put_by_identifier(withdrawn(resource, why)))
        if why != "cancelled":
            revoked.append(replace(copy, digest=_REVOKED, marks=(), labels=(), pages=()))
    return sent, revoked
