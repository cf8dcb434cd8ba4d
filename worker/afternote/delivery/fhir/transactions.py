"""Reconciling with a server that takes transactions: read what is there, then write only the difference."""

from msgspec.structs import replace

from afternote.delivery.fhir import entries, revisions
from afternote.delivery.fhir.lookups import has_provenance, read_copy
from afternote.delivery.fhir.resources import NOTE_SYSTEM, PlannedResource, key_of, mark, note_key
from afternote.delivery.fhir.writer import Writer
from afternote.delivery.journal import ResourceRecord
from afternote.fhir.client import Resource, entry_status, etag, id_in, token
from afternote.fhir.errors import Conflict, Forbidden, Refused


class Transactions(Writer):
    def reach(self, planned: list[PlannedResource]) -> None:
        found = self._observe()
        kept = {one.copy.key: found[one.copy.key].pop(0) for one in planned if one.copy.key in found}
        # Withdrawals go first and apart, so that no fault in a new resource leaves links in the wrong chart.
        for key, resources in found.items():
            for resource in resources:
                self._withdraw(key, resource, duplicate=key in kept)
        self._write(planned, kept)
        for copy in list(self._journal.copies.values()):
            if all(copy.key != one.copy.key for one in planned):
                self._close(copy, found.get(copy.key, []))

    def _observe(self) -> dict[str, list[Resource]]:
        """Our resources for the document, by key. Where a race made two, the one that a clinician changed is first."""
        copies = self._journal.copies
        found: dict[str, list[Resource]] = {}
        note = {"system": NOTE_SYSTEM, "value": note_key(self._plan.document)}
        for kind in {self._settings.fhir_resource, *(copy.kind for copy in copies.values())}:
            for resource in self._server.search(kind, {"identifier": token(**note)}):
                identifiers = resource.get("identifier", ())
                if key_of(resource) and any(note.items() <= identifier.items() for identifier in identifiers):
                    found.setdefault(key_of(resource), []).append(resource)
        for copy in copies.values():  # a search index may lag, and a read does not
            if copy.id and copy.key not in found and (read := read_copy(self._server, copy)):
                found[copy.key] = [read]
        for key, resources in found.items():
            resources.sort(key=lambda one: (one.get("status") == "entered-in-error", self._untouched(key, one)))
        return found

    def _untouched(self, key: str, resource: Resource) -> bool:
        return revisions.untouched(resource, self._journal.copies.get(key))

    def _withdraw(self, key: str, resource: Resource, duplicate: bool) -> None:
        copy, kind = self._journal.copies.get(key), resource["resourceType"]
        why = revisions.ending(self._plan, kind, key, copy)
        if duplicate and self._untouched(key, resource):
            why = "cancelled"
        if not revisions.must_withdraw(resource, copy, why):
            self._leave(resource, copy)
            return
        gone = revisions.withdrawn(resource, why)
        doubtful = [replace(copy, marks=(*copy.marks[-2:], mark(gone)))] if copy and not duplicate else []
        try:
            with self._journal.writing(doubtful):
                self._server.transact(entries.transaction([self._put(gone)]))
            self._withdrawn.add(key)
            self.changed = True
        except (Refused, Forbidden):
            self._observe()  # raises if it is our login that is refused
            self.by_hand.append(f"{kind}/{resource['id']}")

    def _write(self, planned: list[PlannedResource], kept: dict[str, Resource]) -> None:
        plans = [(one, *self._entries_for(one, kept.get(one.copy.key))) for one in planned]
        self._journal.record(copy for _, copy, sent in plans if not sent)
        plans = [(one, copy, sent) for one, copy, sent in plans if sent]
        if not plans:
            return
        with self._journal.writing([copy for _, copy, _ in plans]):
            answers = self._server.transact(entries.transaction([entry for _, _, sent in plans for entry in sent]))
        self.changed = True
        for one, copy, sent in plans:
            answer, answers = answers[0], answers[len(sent) :]
            if "ifNoneExist" in sent[0]["request"] and entry_status(answer) != 201:
                copy = replace(copy, id=_id_of(answer, copy.kind))
                self._journal.record([copy], sent=self._journal.copies[copy.key].sent)
                raise Conflict("another write for the note reached the FHIR server first", 1)
            ours = one.copy if sent[0]["resource"]["resourceType"] == copy.kind else copy
            self._journal.record([replace(ours, id=copy.id or _id_of(answer, copy.kind))])

    def _entries_for(self, one: PlannedResource, resource: Resource | None) -> tuple[ResourceRecord, list[Resource]]:
        """The record to keep while the entries are in flight, and the entries."""
        old = self._journal.copies.get(one.copy.key)
        earlier = old.marks if old else ()
        if resource is None:
            if old and old.id and not old.sent:  # someone deleted it
                return old, []
            entry = entries.create_if_absent(one.resource)
            marks = earlier[-2:] + one.copy.marks  # an earlier create may land before this one
            return replace(one.copy, marks=marks), [entry, *self._provenance(one, entry["fullUrl"])]
        copy = replace(one.copy, id=resource["id"])
        if revised := revisions.revised(resource, old, one):
            labels = tuple(dict.fromkeys(copy.labels + (old.labels if old else ())))
            pages = tuple(dict.fromkeys(copy.pages + (old.pages if old else ())))
            copy = replace(copy, marks=(mark(resource), *copy.marks), labels=labels, pages=pages)
            return copy, [self._put(revised), *self._provenance(one, copy.reference)]
        self._leave(resource, old)
        if old:
            self._wait_out_update(old, resource)
        # Not every server rolls a transaction back, so a write that was never confirmed may lack its Provenance.
        missing = self._provenance(one, copy.reference) if old and old.sent else []
        if missing and has_provenance(self._server, copy.reference):
            missing = []
        if old and not revisions.untouched(resource, old):
            copy = replace(copy, marks=earlier, labels=old.labels, pages=old.pages, confidential=old.confidential)
        return copy, missing

    def _wait_out_update(self, copy: ResourceRecord, resource: Resource) -> None:
        """A resource that we leave as it is keeps its version, so an unanswered update could yet change it."""
        if mark(resource) not in copy.marks[-1:] and revisions.untouched(resource, copy):
            self._journal.wait_out(copy)

    def _close(self, copy: ResourceRecord, found: list[Resource]) -> None:
        """Keep the record of an unwanted resource only if a later withdrawal might need it."""
        if not found:
            self._journal.forget_unseen(copy)
            return
        if copy.key not in self._withdrawn:
            self._wait_out_update(copy, found[0])
        if revisions.ending(self._plan, copy.kind, copy.key, copy) == "cancelled":
            del self._journal.copies[copy.key]
        else:
            self._journal.record([replace(copy, id=found[0]["id"])])

    def _put(self, resource: Resource) -> Resource:
        return entries.put_by_id(resource, self._server.base, etag(resource))

    def _provenance(self, one: PlannedResource, target: str) -> list[Resource]:
        return entries.provenance_entries(self._plan, one, target, self._settings)


def _id_of(answer: Resource, kind: str) -> str:
    return id_in(answer["response"].get("location", ""), kind) or answer.get("resource", {}).get("id", "")
