"""What the two ways of writing to a FHIR server share. `FhirServer.write` makes a writer for each attempt."""

from abc import ABC, abstractmethod

from afternote.delivery.fhir import marks, revisions
from afternote.delivery.fhir.resources import PlannedResource
from afternote.delivery.journal import Journal, ResourceRecord
from afternote.fhir.client import FhirClient, Resource, id_in
from afternote.fhir.errors import Refused
from afternote.policy.plan import DeliveryPlan
from afternote.settings import Settings


class Writer(ABC):
    """One try at bringing one note's resources into line with its plan."""

    def __init__(self, client: FhirClient, settings: Settings, plan: DeliveryPlan, journal: Journal) -> None:
        self._client = client
        self._settings = settings
        self._plan = plan
        self._journal = journal
        self.by_hand: list[str] = []
        self.changed = False
        self.left = False  # a clinician's version stands where ours would

    @abstractmethod
    def write(self, planned: list[PlannedResource]) -> None:
        """Safe to call again after a `Conflict`."""

    def _leave(self, resource: Resource, record: ResourceRecord | None) -> None:
        """A clinician's change is never overwritten, so a person is told if it keeps up a link that should go."""
        self.left |= not self._plan.retraction and not revisions.untouched(resource, record)
        if revisions.outdated(resource, record, self._plan):
            reference = f"{resource['resourceType']}/{resource['id']}"
            self.by_hand.append(f"{reference} (changed by a clinician, and its note has changed since)")

    def _read(self, record: ResourceRecord) -> Resource | None:
        """The resource under the id that we were given, unless it is gone or the id now means something else."""
        try:
            resource = self._client.read(record.reference)
        except Refused as error:
            if error.status in (404, 410):
                return None
            raise
        if key := marks.key_of(resource):
            return resource if key == record.key else None
        # Some record systems drop identifiers, on filing or when a clinician edits.
        patient_id = id_in(resource.get("subject", {}).get("reference", ""), "Patient")
        return resource if record.patient.reference == f"Patient/{patient_id}" else None

    def _has_provenance(self, record: ResourceRecord) -> bool:
        return any(map(marks.is_tagged, self._client.search("Provenance", {"target": record.reference})))
