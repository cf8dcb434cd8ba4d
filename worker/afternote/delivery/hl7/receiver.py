"""The `Destination` that `hl7_destination` names. It keeps no state about notes, and threads share it."""

from afternote.delivery.hl7 import messages
from afternote.delivery.hl7.connection import MllpClient
from afternote.delivery.hl7.filing import Filing
from afternote.delivery.hl7.subjects import find_subject
from afternote.delivery.journal import DeliveryResult, DeliveryState, Save
from afternote.fhir.client import FhirClient
from afternote.notes import NoteEvent
from afternote.policy.plan import DeliveryPlan, Subject
from afternote.settings import Settings


class Hl7Receiver:
    looks_up_patients = True

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client = MllpClient(settings)
        self._server = FhirClient(settings) if settings.fhir_url else None
        messages.prepare()

    def find_subject(self, note: NoteEvent) -> Subject:
        return find_subject(note, self._server, self._settings)

    def write(self, plan: DeliveryPlan, state: DeliveryState, save: Save) -> DeliveryResult:
        if not (plan.active or state.records):
            return DeliveryResult(state)
        return Filing(self._client, self._settings, plan, state, save).run()

    def check(self) -> str:
        """MLLP has no message that changes nothing, so this only connects."""
        settings = self._settings
        self._client.connect().close()
        connection, form = "a TLS connection" if settings.hl7_uses_tls else "a connection", settings.hl7_handout_type
        return f"{settings.hl7_destination} takes {connection}; handouts go to it as MDM, in {form}"
