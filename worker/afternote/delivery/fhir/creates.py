"""Reconciling with a server that has no transactions or conditional writes, where the ledger is the only guard."""

from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from afternote.delivery.fhir import revisions
from afternote.delivery.fhir.lookups import has_provenance, read_copy
from afternote.delivery.fhir.resources import LINKS_SYSTEM, PlannedResource, identifiers, key_of, provenance
from afternote.delivery.fhir.writer import Writer
from afternote.delivery.journal import TURNED_AWAY, ResourceRecord, digest
from afternote.fhir.client import id_in, token
from afternote.fhir.errors import Forbidden, Refused

MAX_SEARCHED = 2000  # a server that ignores `identifier` gives the patient's every document


class Creates(Writer):
    """Changed links are a new resource, and the old one is withdrawn."""

    def reach(self, planned: list[PlannedResource]) -> None:
        for copy in [copy for copy in self._journal.copies.values() if copy.sent and not copy.id]:
            self._settle(copy)
        copies = list(self._journal.copies.values())
        stale = [copy for copy in copies if all(copy.digest != one.copy.digest for one in planned)]
        theirs = [copy for copy in stale if not self._withdraw(copy)]
        for one in planned:
            made = next((copy for copy in copies if copy.digest == one.copy.digest), None)
            if not made and all(copy.held != one.copy.held for copy in theirs):
                self._add_provenance(one, self._create(one))
            elif made and made.sent:
                self._add_provenance(one, made, look_first=True)
        # Only now, so that an attempt that is cut short lists them again.
        for copy in stale:
            if copy not in theirs:
                self._journal.copies.pop(copy.key, None)

    def _settle(self, copy: ResourceRecord) -> None:
        """Learn whether a create that was not answered took effect, before it is sent again or given up."""
        patient = id_in(copy.patient.reference or "", "Patient")
        query = {"patient": patient, "identifier": token(LINKS_SYSTEM, copy.key)}
        try:
            results = islice(self._server.search(copy.kind, query), MAX_SEARCHED)
            found = next((one for one in results if key_of(one) == copy.key), None)
        except (Refused, Forbidden):
            self._prove_login(copy)
            if copy.sent != TURNED_AWAY:
                self.by_hand.append(f"{copy.reference} (not confirmed: check that it was filed)")
                self._journal.record([copy])
                return
            found = None
        if found:
            self._journal.record([replace(copy, id=found["id"])], sent=copy.sent)
        else:
            self._journal.forget_unseen(copy)

    def _withdraw(self, copy: ResourceRecord) -> bool:
        """False if it stays, because a clinician has made it their own."""
        if self._settings.fhir_writes == "create-and-update" and copy.id:
            why = revisions.ending(self._plan, copy.kind, copy.key, copy)
            try:
                resource = read_copy(self._server, copy)
                if resource and why == "unneeded" and not revisions.untouched(resource, copy):
                    self._leave(resource, copy)
                    return False
                if resource and revisions.must_withdraw(resource, copy, why):
                    # With its digest gone it stays withdrawn, should the note change back before we hear the answer.
                    self._journal.record([replace(copy, digest="")])
                    self._journal.save()
                    self._server.update(revisions.withdrawn(resource, why))
                    self.changed = True
                return True
            except (Refused, Forbidden):
                self._prove_login(copy)
        self.by_hand.append(copy.reference)
        return True

    def _create(self, one: PlannedResource) -> ResourceRecord:
        # A key is never used twice, or the search for an unanswered create could find an older resource.
        key = digest(one.copy.key, self._journal.created, size=16)
        self._journal.created += 1
        copy = replace(one.copy, key=key)
        with self._journal.writing([copy]):
            made = self._server.create(one.resource | {"identifier": identifiers(key, self._plan.document)})
        self.changed = True
        copy = replace(copy, id=made)
        self._journal.record([copy], sent=TURNED_AWAY if made else 0)  # only its Provenance is still in doubt
        self._journal.save()
        return copy

    def _add_provenance(self, one: PlannedResource, copy: ResourceRecord, look_first: bool = False) -> None:
        try:
            needed = self._settings.fhir_provenance != "none" and copy.id
            if needed and not (look_first and has_provenance(self._server, copy.reference)):
                self._server.create(provenance(self._plan, one, copy.reference))
        except (Refused, Forbidden):  # most such servers take none, and the links are in the chart
            self._prove_login(copy)
        self._journal.record([copy])

    def _prove_login(self, copy: ResourceRecord) -> None:
        """Raise if it is our login that is refused, and not one action."""
        with suppress(Refused):
            self._server.read(copy.patient.reference or "metadata")
