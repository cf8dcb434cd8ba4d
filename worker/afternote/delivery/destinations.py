"""Chooses the destination that the settings name."""

from afternote.delivery.destination import Destination
from afternote.delivery.fhir.outbox import Outbox
from afternote.delivery.fhir.server import FhirServer
from afternote.settings import Settings


def open_destination(settings: Settings) -> Destination:
    """It connects to nothing yet, but raises if a key or certificate file is bad."""
    return FhirServer(settings) if settings.fhir_url else Outbox(settings)
