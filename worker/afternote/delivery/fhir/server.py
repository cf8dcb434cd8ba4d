"""The destination for a FHIR server: it finds the patient, and hands the plan to the writer that the server needs.

It keeps no state about notes, and threads share it.
"""

from msgspec.structs import replace

from afternote.delivery.fhir import resources
from afternote.delivery.fhir.creates import CreateWriter
from afternote.delivery.fhir.subjects import find_subject
from afternote.delivery.fhir.transactions import TransactionWriter
from afternote.delivery.journal import DeliveryResult, DeliveryState, Journal, Save
from afternote.errors import PermanentError
from afternote.fhir.batching import BatchingClient
from afternote.fhir.client import Resource, token
from afternote.fhir.errors import Conflict, Refused
from afternote.intake.hl7.patient import remapped
from afternote.notes import NoteEvent
from afternote.policy.holds import source_of
from afternote.policy.plan import DeliveryPlan, Subject
from afternote.settings import Settings

REREADS = 2


class FhirServer:
    looks_up_patients = True

    def __init__(self, settings: Settings) -> None:
        self.client = BatchingClient(settings)
        self._settings = settings

    def find_subject(self, note: NoteEvent) -> Subject:
        if note.patient:
            note = replace(note, patient=remapped(note.patient, source_of(note, self._settings)))
        return find_subject(self.client, note, self._settings.fhir_encounters)

    def write(self, plan: DeliveryPlan, state: DeliveryState, save: Save) -> DeliveryResult:
        settings = self._settings
        planned = resources.planned(plan, settings)
        reached = resources.state_digest(plan, planned, settings)
        # The writer looks even when the ledger shows nothing to do, since it may have been restored from a backup.
        journal = Journal(state, save, settings.fhir_settle_seconds)
        writer = (TransactionWriter if settings.fhir_writes == "transaction" else CreateWriter)(
            self.client, settings, plan, journal
        )
        for rereads_left in reversed(range(REREADS + 1)):
            try:
                writer.write(planned)
                break
            except Conflict:
                if not rereads_left:
                    raise
        after = journal.written(reached, drafted=bool(plan.held))
        if not (journal.records or journal.created or state.digest):  # a note with no links costs the ledger nothing
            after = DeliveryState()
        by_hand = tuple(dict.fromkeys(writer.by_hand))
        return DeliveryResult(
            after, by_hand, int(after.drafted and not state.drafted), writer.changed, left=writer.left
        )

    def check(self) -> str:
        """Try the login and each kind of request that delivery makes, writing nothing."""
        settings = self._settings
        kinds = ["Patient", *["Encounter"] * (settings.fhir_encounters is True)]
        for kind in [*kinds, *[settings.fhir_resource] * (settings.fhir_writes == "transaction")]:
            self.check_search(kind)
        self._check_capabilities()
        return f"{self.client.base} takes our login and searches; writing {settings.fhir_resource}"

    def check_search(self, kind: str) -> None:
        """By a system of the site's if it has named one, since some servers refuse a system that they do not know."""
        tables = (
            one.visit_systems if kind == "Encounter" else one.identifier_systems
            for one in self._settings.sources.values()
        )
        system = next((system for table in tables for system in table.values()), "urn:oid:2.999")
        try:
            found = next(self.client.search(kind, {"identifier": token(system, "afternote-check")}), None)
        except Refused as error:
            raise PermanentError(f"{error}: {_ADVICE.get(kind, _OTHER_MODE)}") from None
        if found:
            raise PermanentError(f"the FHIR server ignores `identifier` in a search for {kind}")

    def _check_capabilities(self) -> None:
        """Only what the server's statement rules out counts, as many statements are incomplete."""
        try:
            statement = self.client.read("metadata")
        except Refused:
            return
        if not str(statement.get("fhirVersion", "4")).startswith("4"):
            raise PermanentError("the server is not FHIR R4: check fhir_url")
        rest = (statement.get("rest") or [{}])[0]
        kind = self._settings.fhir_resource
        offered = {one.get("type"): _interactions(one) for one in rest.get("resource", ())}
        if offered and "create" not in offered.get(kind, ()):
            raise PermanentError(f"the FHIR server does not offer to create a {kind}: set ehr, or change fhir_resource")
        if offered and self._settings.fhir_writes == "transaction" and "transaction" not in _interactions(rest):
            raise PermanentError("the FHIR server does not offer transactions: set ehr, or change fhir_writes")


_ADVICE = {
    "Patient": "check fhir_url and identifier_systems",
    "Encounter": "set visit_systems, or fhir_encounters to false",
}
_OTHER_MODE = "set ehr, or change fhir_resource or fhir_writes"


def _interactions(part: Resource) -> list[str]:
    return [interaction.get("code") for interaction in part.get("interaction", ())]
