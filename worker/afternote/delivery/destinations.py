"""Opens the destination that the settings name, and writes a plan to it for `runtime.delivery`."""

from msgspec.structs import replace

from afternote.delivery.destination import Destination
from afternote.delivery.fhir.outbox import Outbox
from afternote.delivery.fhir.server import FhirServer
from afternote.delivery.handout.images import read_logo
from afternote.delivery.hl7.receiver import Hl7Receiver
from afternote.delivery.journal import DeliveryResult, DeliveryState, Save
from afternote.policy.plan import DeliveryPlan
from afternote.settings import Settings


def open_destination(settings: Settings) -> Destination:
    """It connects to nothing yet, but raises if a key, certificate or logo file is bad."""
    read_logo(settings.hospital_logo_file)
    if settings.destination == "hl7":
        return Hl7Receiver(settings)
    return FhirServer(settings) if settings.destination == "fhir" else Outbox(settings)


def write_to(destination: Destination, plan: DeliveryPlan, state: DeliveryState, save: Save) -> DeliveryResult:
    """If a site has switched between FHIR and HL7, what the other destination wrote is listed for removal by hand."""
    foreign = tuple(record for record in state.records if bool(record.hl7) != isinstance(destination, Hl7Receiver))
    if not foreign:
        return destination.write(plan, state, save)
    own = replace(state, digest="", records=tuple(record for record in state.records if record not in foreign))
    result = destination.write(plan, own, lambda saved: save(replace(saved, records=saved.records + foreign)))
    return replace(result, by_hand=(*result.by_hand, *(record.reference for record in foreign if record.pages)))
