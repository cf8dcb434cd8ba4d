"""What the ways of writing to a server have in common."""

from abc import ABC, abstractmethod

from afternote.delivery.fhir.resources import PlannedResource, Resource
from afternote.delivery.fhir.revisions import outdated
from afternote.delivery.journal import Journal, ResourceRecord
from afternote.fhir.client import FhirClient
from afternote.policy.plan import DeliveryPlan
from afternote.settings import Settings


class Writer(ABC):
    """One try at bringing one note's resources to the wanted state."""

    def __init__(self, server: FhirClient, settings: Settings, plan: DeliveryPlan, journal: Journal) -> None:
        self._server = server
        self._settings = settings
        self._plan = plan
        self._journal = journal
        self._withdrawn: set[str] = set()  # keys
        self.by_hand: list[str] = []
        self.changed = False

    @abstractmethod
    def reach(self, planned: list[PlannedResource]) -> None:
        """Safe to call again after a `Conflict`."""

    def _leave(self, resource: Resource, copy: ResourceRecord | None) -> None:
        """A clinician's change is never overwritten, so a person is told if it keeps up a link that should go."""
        if outdated(resource, copy, self._plan):
            reference = f"{resource['resourceType']}/{resource['id']}"
            self.by_hand.append(f"{reference} (changed by a clinician, and its note has changed since)")
