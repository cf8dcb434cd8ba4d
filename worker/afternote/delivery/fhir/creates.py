"""The writer for a server with no transactions or conditional writes, such as Epic or Oracle Health.

Changed links are a new resource, and the old one is withdrawn, or listed for a person to remove. Such a server files a
repeated create twice, so one that got no answer is sent again only once the chart shows that it never arrived.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from afternote.delivery.fhir import marks, revisions
from afternote.delivery.fhir.resources import PlannedResource, document_type, provenance
from afternote.delivery.fhir.writer import Writer
from afternote.delivery.journal import TURNED_AWAY, ResourceRecord, digest, page_marks
from afternote.errors import Unanswered
from afternote.fhir.client import Resource, id_in, token
from afternote.fhir.errors import Forbidden, Refused
from afternote.notes import Identity
from afternote.times import fhir_time

MAX_SEARCHED = 5000
_MOST_FORGOTTEN = 32  # creates that a ledger restored from a backup may not know of
_CLOCK_SLACK_SECONDS = 3600


class CreateWriter(Writer):
    def write(self, planned: list[PlannedResource]) -> None:
        records = self._journal.records
        for record in [record for record in records.values() if record.sent and not record.id]:
            self._resolve_unanswered(record)
        if self._settings.quirks.search_finds_ours:
            self._recover(planned)
        made = [next((record for record in records.values() if record.says(one.record)), None) for one in planned]
        stale = [record for record in records.values() if record not in made and not self._may_stay(record, planned)]
        theirs = [record for record in stale if not self._withdraw(record)]
        for one, existing in zip(planned, made, strict=True):
            if not existing and all(other.held != one.record.held for other in theirs):
                self._add_provenance(one, self._create(one))
            elif existing and existing.sent:
                self._add_provenance(one, existing, look_first=True)
        # Dropped last, so that an attempt that is cut short lists them again.
        for record in stale:
            if record not in theirs:
                records.pop(record.key, None)

    def _may_stay(self, record: ResourceRecord, planned: list[PlannedResource]) -> bool:
        """A handout that only lacks what a clinician has since released is still true, so nobody need remove it."""
        released = set(page_marks(each.page.url for each in self._plan.links if each.released))
        return self._settings.fhir_writes == "create-only" and any(
            (new.patient, new.held, new.confidential) == (record.patient, record.held, record.confidential)
            and set() < set(record.pages) < set(new.pages) <= {*record.pages, *released}
            for new in (one.record for one in planned)
        )

    def _resolve_unanswered(self, record: ResourceRecord) -> None:
        """Learn whether a create that was not answered took effect, before it is sent again or given up."""
        known = {other.id for other in self._journal.records.values()}
        searched, possible = True, []
        try:
            for resource in self._chart(record.patient, record.kind, every_type=True):
                short_key = marks.short_key_of(resource)
                unnamed = not short_key and resource["id"] not in known
                if short_key == record.key[: marks.SHORT_KEY] or (unnamed and marks.mark(resource) in record.marks):
                    self._journal.record([replace(record, id=resource["id"])], sent=record.sent)
                    return
                if unnamed and self._may_be(resource, record):
                    possible.append(resource)
        except (Refused, Forbidden):
            self._check_login(record)
            searched = False
        if searched:
            self._journal.wait_out(record)
        if record.sent == TURNED_AWAY or (searched and not possible and self._settings.quirks.search_finds_ours):
            del self._journal.records[record.key]
        else:
            self.by_hand.append(f"{record.reference} (not confirmed: check that it was filed)")
            self._journal.record([record])

    def _may_be(self, resource: Resource, record: ResourceRecord) -> bool:
        """Whether a document that has no key of ours could be this handout, as the server filed it."""
        codes = {coding.get("code") for coding in resource.get("type", {}).get("coding", ())}
        filed = fhir_time(resource.get("meta", {}).get("lastUpdated", ""), None)
        recent = not filed or filed.timestamp() > record.sent - _CLOCK_SLACK_SECONDS
        return recent and not revisions.has_ended(resource) and document_type(self._settings)["code"] in codes

    def _recover(self, planned: list[PlannedResource]) -> None:
        """Record the resources that we created after the backup from which this ledger may have been restored."""
        charts = {(record.patient, record.kind): record.named for record in self._journal.records.values()}
        if self._plan.subject:
            charts[self._plan.subject.patient, self._settings.fhir_resource] = digest(self._plan.named)
        first, recovered = self._journal.created, []
        for (patient, kind), named in charts.items():
            keys = {
                (key := self._key(patient, kind, held, number))[: marks.SHORT_KEY]: (key, held, number)
                for number in range(first, first + _MOST_FORGOTTEN)
                for held in (False, True)
            }
            with suppress(Refused, Forbidden, Unanswered):  # a server need not offer this search
                for resource in self._chart(patient, kind):
                    if found := keys.get(marks.short_key_of(resource)):
                        key, held, number = found
                        self._journal.created = max(self._journal.created, number + 1)
                        record = ResourceRecord(key, kind, held, patient, named, "", (), resource["id"])
                        recovered.append((record, resource))
        # The older resources that they replaced were already withdrawn, or listed for removal.
        replaced = {record.held for record, _ in recovered}
        self._journal.record(
            [replace(old, digest="") for old in self._journal.records.values() if old.held in replaced]
        )
        self._journal.record(
            _as_found(record, resource, planned)
            for record, resource in recovered
            if not revisions.withdrawn_by_us(resource)
        )

    def _chart(self, patient: Identity, kind: str, every_type: bool = False) -> Iterator[Resource]:
        """The patient's resources. They are not searched by identifier, as the server may not have kept it."""
        query = {"patient": id_in(patient.reference or "", "Patient"), "_count": "100"}
        if kind == "DocumentReference":
            if every_type:
                with suppress(Refused):  # some want a type or a category
                    yield from islice(self._client.search(kind, query, long=True), MAX_SEARCHED)
                    return
            coding = document_type(self._settings)
            query["type"] = token(coding["system"], coding["code"])
        yield from islice(self._client.search(kind, query, long=True), MAX_SEARCHED)

    def _withdraw(self, record: ResourceRecord) -> bool:
        """False if it stays, because a clinician has made it their own."""
        if self._settings.fhir_writes == "create-and-update" and record.id:
            why = revisions.ending(self._plan, record.kind, record.key, record)
            try:
                resource = self._read(record)
                if resource and why == "unneeded" and not revisions.untouched(resource, record):
                    self._leave(resource, record)
                    return False
                if resource and revisions.must_withdraw(resource, record, why):
                    # With its digest gone it stays withdrawn, should the note change back before we hear the answer.
                    self._journal.record([replace(record, digest="")])
                    self._journal.save()
                    self._client.update(revisions.withdrawn(resource, why, self._settings))
                    self.changed = True
                return True
            except (Refused, Forbidden):
                self._check_login(record)
        self.by_hand.append(record.reference)
        return True

    def _key(self, patient: Identity, kind: str, held: bool, number: int) -> str:
        """A key is never used twice, or the search for an unanswered create could find an older resource."""
        return digest(marks.links_key(self._plan.document, patient, kind, held), number, size=16)

    def _create(self, one: PlannedResource) -> ResourceRecord:
        key = self._key(one.record.patient, one.record.kind, one.record.held, self._journal.created)
        self._journal.created += 1
        record = replace(one.record, key=key)
        with self._journal.writing([record]):
            made = self._client.create(marks.with_mark(marks.with_key(one.resource, key, self._plan.document)))
        self.changed = True
        record = replace(record, id=made)
        self._journal.record([record], sent=TURNED_AWAY if made else 0)  # only its Provenance is still in doubt
        self._journal.save()
        return record

    def _add_provenance(self, one: PlannedResource, record: ResourceRecord, look_first: bool = False) -> None:
        try:
            needed = self._settings.fhir_provenance != "none" and record.id
            if needed and not (look_first and self._has_provenance(record)):
                self._client.create(provenance(self._plan, one, record.reference))
        except (Refused, Forbidden):  # most such servers take none, and the links are in the chart
            self._check_login(record)
        self._journal.record([record])

    def _check_login(self, record: ResourceRecord) -> None:
        """Raise if the server refuses our login as a whole, and not only one action."""
        with suppress(Refused):
            self._client.read(record.patient.reference or "metadata")


def _as_found(record: ResourceRecord, resource: Resource, planned: list[PlannedResource]) -> ResourceRecord:
    """The record of a recovered resource, which stands for a planned one if it shows the same."""
    for one in planned:
        if one.record.patient == record.patient and marks.mark(resource) in one.record.marks:
            return replace(one.record, key=record.key, id=record.id)
    return replace(record, pages=revisions.pages_shown(resource))
