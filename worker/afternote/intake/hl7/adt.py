"""What an HL7 message says has happened to a patient: an admission, a discharge, a death or a merge."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.hl7.er7 import Segment
from afternote.intake.hl7.events import Hl7Message
from afternote.intake.hl7.patient import encounter_of, has_died, patient_of, prior_patient_of, visit_of
from afternote.notes import PatientEvent, Registration

# Those that retire a patient's number. The other events with an MRG move an account or a visit.
_MERGES = {"A18", "A30", "A34", "A36", "A39", "A40", "A47"}


def patient_events(message: Hl7Message) -> Iterator[PatientEvent]:
    trigger = message.trigger if message.segments[0].code(9) == "ADT" else ""
    for group in _patients(message.segments):
        with suppress(PermanentError):  # with no usable number, the patient has no notes here either
            yield from _events(group, trigger, message)


def _patients(segments: list[Segment]) -> list[dict[str, Segment]]:
    """Each PID, with the PV1 and MRG that follow it."""
    groups: list[dict[str, Segment]] = []
    for segment in segments:
        if segment.name == "PID":
            groups.append({"PID": segment})
        elif segment.name in ("PV1", "MRG") and groups:
            groups[-1].setdefault(segment.name, segment)
    return groups


def _events(group: dict[str, Segment], trigger: str, message: Hl7Message) -> Iterator[PatientEvent]:
    pid, pv1, source = group["PID"], group.get("PV1"), message.source
    # An A13 may still carry the disposition of the discharge that it cancels.
    died = has_died(pid, None if trigger == "A13" else pv1)
    if not died and not trigger:
        return
    event = PatientEvent(
        kind="death",
        source=message.source_name,
        patient=patient_of(pid, source),
        time=message.version,
        encounter=encounter_of(pv1, source),
        visit=visit_of(pv1, source),
    )
    registered = Registration(message.sender.lower(), event.time) if trigger and event.time else None
    if died:
        time = message.time((pid, 29), (pv1, 45)) or event.time
        yield replace(event, time=time, registered=registered if has_died(pid, None) else None)
    elif registered and pid.code(30) in ("N", "NO"):
        yield replace(event, kind="alive", registered=registered)
    if trigger in ("A01", "A06"):
        yield replace(event, kind="admission")
    elif trigger in ("A07", "A11"):
        yield replace(event, kind="admission_cancelled")
    elif trigger == "A03":
        yield replace(
            event, kind="discharge", time=message.time((pv1, 45), (message.first.get("EVN"), 6)) or event.time
        )
    elif trigger == "A13":
        yield replace(event, kind="discharge_cancelled")
    elif trigger in _MERGES and "MRG" in group:
        prior = prior_patient_of(group["MRG"], source)
        if prior.authority == "" and prior.system is None:  # MRG-1 is often the bare number
            prior = replace(event.patient, value=prior.value)
        if prior != event.patient:
            yield replace(event, kind="merge", prior=prior)
