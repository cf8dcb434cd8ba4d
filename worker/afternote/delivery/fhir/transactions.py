"""The writer for a server that takes transactions: it reads what is there, then writes only the difference.

A create is conditional and an update names its version, so neither a repeat nor a race can double or overwrite one.
"""

from msgspec.structs import replace

from afternote.delivery.fhir import entries, revisions
from afternote.delivery.fhir.marks import NOTE_SYSTEM, identifier_of, key_of, mark, note_key, with_mark
from afternote.delivery.fhir.resources import PlannedResource
from afternote.delivery.fhir.writer import Writer
from afternote.delivery.journal import ResourceRecord
from afternote.fhir.client import Resource, entry_status, etag, id_in, token
from afternote.fhir.errors import Conflict, Forbidden, Refused


class TransactionWriter(Writer):
    def write(self, planned: list[PlannedResource]) -> None:
        found = self._find_existing()
        kept = {one.record.key: found[one.record.key].pop(0) for one in planned if one.record.key in found}
        # Withdrawals go first and apart, so that no fault in a new resource leaves links in the wrong chart.
        withdrawn = {key for key, some in found.items() for one in some if self._withdraw(key, one, key in kept)}
        self._send(planned, kept)
        for record in list(self._journal.records.values()):
            if all(record.key != one.record.key for one in planned):
                self._close(record, found.get(record.key, []), record.key in withdrawn)

    def _find_existing(self) -> dict[str, list[Resource]]:
        """Our resources for the document, by key. Where a race made two, the one that a clinician changed is first."""
        records = self._journal.records
        found: dict[str, list[Resource]] = {}
        note = note_key(self._plan.document)
        for kind in {self._settings.fhir_resource, *(record.kind for record in records.values())}:
            for resource in self._client.search(kind, {"identifier": token(NOTE_SYSTEM, note)}):
                if key_of(resource) and identifier_of(resource, NOTE_SYSTEM) == note:
                    found.setdefault(key_of(resource), []).append(resource)
        for record in records.values():  # a search index may lag, and a read does not
            if record.id and record.key not in found and (read := self._read(record)):
                found[record.key] = [read]
        for key, resources in found.items():
            resources.sort(key=lambda one: (one.get("status") == "entered-in-error", self._untouched(key, one)))
        return found

    def _untouched(self, key: str, resource: Resource) -> bool:
        return revisions.untouched(resource, self._journal.records.get(key))

    def _withdraw(self, key: str, resource: Resource, duplicate: bool) -> bool:
        record, kind = self._journal.records.get(key), resource["resourceType"]
        why = revisions.ending(self._plan, kind, key, record)
        if duplicate and self._untouched(key, resource):
            why = "cancelled"
        if not revisions.must_withdraw(resource, record, why):
            self._leave(resource, record)
            return False
        gone = revisions.withdrawn(resource, why, self._settings)
        doubtful = [replace(record, marks=(*record.marks[-2:], mark(gone)))] if record and not duplicate else []
        try:
            with self._journal.writing(doubtful):
                self._client.transact([self._put(gone)])
        except (Refused, Forbidden):
            self._find_existing()  # raises if it is our login that is refused
            self.by_hand.append(f"{kind}/{resource['id']}")
            return False
        self.changed = True
        return True

    def _send(self, planned: list[PlannedResource], kept: dict[str, Resource]) -> None:
        plans = [(one, *self._entries_for(one, kept.get(one.record.key))) for one in planned]
        self._journal.record(record for _, record, sent in plans if not sent)
        plans = [(one, record, sent) for one, record, sent in plans if sent]
        if not plans:
            return
        is_first = not (self._journal.records or kept)  # only a first attempt may be batched with other notes
        with self._journal.writing([record for _, record, _ in plans]):
            answers = self._client.transact([entry for _, _, sent in plans for entry in sent], is_first=is_first)
        self.changed = True
        for one, record, sent in plans:
            answer, answers = answers[0], answers[len(sent) :]
            if "ifNoneExist" in sent[0]["request"] and entry_status(answer) != 201:
                record = replace(record, id=_id_of(answer, record.kind))
                self._journal.record([record], sent=self._journal.records[record.key].sent)
                raise Conflict("another write for the note reached the FHIR server first", 1)
            ours = one.record if sent[0]["resource"]["resourceType"] == record.kind else record
            self._journal.record([replace(ours, id=record.id or _id_of(answer, record.kind))])

    def _entries_for(self, one: PlannedResource, resource: Resource | None) -> tuple[ResourceRecord, list[Resource]]:
        """The record to keep while the entries are in flight, and the entries."""
        old = self._journal.records.get(one.record.key)
        earlier = old.marks if old else ()
        if resource is None:
            if old and old.id and not old.sent:  # someone deleted it
                self.left = True
                return old, []
            entry = entries.create_if_absent(with_mark(one.resource))
            marks = earlier[-2:] + one.record.marks  # an earlier create may land before this one
            return replace(one.record, marks=marks), [entry, *self._provenance(one, entry["fullUrl"])]
        record = replace(one.record, id=resource["id"])
        if revised := revisions.revised(resource, old, one):
            labels = tuple(dict.fromkeys(record.labels + (old.labels if old else ())))
            pages = tuple(dict.fromkeys(record.pages + (old.pages if old else ())))
            record = replace(record, marks=(mark(resource), *record.marks), labels=labels, pages=pages)
            return record, [self._put(with_mark(revised)), *self._provenance(one, record.reference)]
        self._leave(resource, old)
        if old:
            self._wait_out_update(old, resource)
        # Not every server rolls a transaction back, so a write that was never confirmed may lack its Provenance.
        missing = self._provenance(one, record.reference) if old and old.sent else []
        if missing and self._has_provenance(record):
            missing = []
        if old and not revisions.untouched(resource, old):
            record = replace(record, marks=earlier, labels=old.labels, pages=old.pages, confidential=old.confidential)
        return record, missing

    def _wait_out_update(self, record: ResourceRecord, resource: Resource) -> None:
        """A resource that we leave as it is keeps its version, so an unanswered update could yet change it."""
        if mark(resource) not in record.marks[-1:] and revisions.untouched(resource, record):
            self._journal.wait_out(record)

    def _close(self, record: ResourceRecord, found: list[Resource], withdrawn: bool) -> None:
        """Keep the record of an unwanted resource only if a later withdrawal might need it."""
        if not found:
            self._journal.forget_unseen(record)
            return
        if not withdrawn:
            self._wait_out_update(record, found[0])
        if revisions.ending(self._plan, record.kind, record.key, record) == "cancelled":
            del self._journal.records[record.key]
        else:
            shown = () if withdrawn or revisions.withdrawn_by_us(found[0]) else record.pages
            self._journal.record([replace(record, id=found[0]["id"], pages=shown)])

    def _put(self, resource: Resource) -> Resource:
        return entries.put_by_id(resource, self._client.base, etag(resource))

    def _provenance(self, one: PlannedResource, target: str) -> list[Resource]:
        return entries.provenance_entries(self._plan, one, target, self._settings)


def _id_of(answer: Resource, kind: str) -> str:
    return id_in(answer["response"].get("location", ""), kind) or answer.get("resource", {}).get("id", "")
