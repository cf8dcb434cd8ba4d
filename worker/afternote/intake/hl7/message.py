"""One HL7 v2 message to note events."""

from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.hl7 import er7
from afternote.hl7.er7 import Segment
from afternote.intake.hl7.adt import patient_events
from afternote.intake.hl7.events import Hl7Message
from afternote.intake.hl7.mdm import read_mdm
from afternote.intake.hl7.oru import read_oru
from afternote.intake.labels import hl7_labels
from afternote.intake.screening import ignored, rejected
from afternote.notes import NoteEvent
from afternote.settings.intake import IntakeSettings

_NOTE_KINDS = ("MDM", "ORU")
_NOT_A_NOTE = "not an MDM or ORU message"


def sender_of(header: Segment) -> str:
    names = (header.get(position) or header.components(position, 2)[1] for position in (3, 4))
    return "|".join(names)


def read_hl7(body: bytes, settings: IntakeSettings, given_source: str | None, allow_test: bool) -> list[NoteEvent]:
    header = er7.read_header(body)
    sender = sender_of(header)
    name = settings.source_name(given_source, sender)
    source = settings.source(name)
    kind = header.code(9)
    if not kind:
        return [rejected("no message type in MSH-9", header.get(10))]
    try:
        if header.code(11) not in ("P", "") and not (allow_test or source.allow_test_messages):
            raise PermanentError("MSH-11 marks a test message; set allow_test_messages to take it")
        segments = er7.read_segments(body, header, er7.codec_of(header, source.character_set))
        first = {each.name: each for each in reversed(segments)}
        labels = tuple(dict.fromkeys(hl7_labels(segments)))
    except PermanentError as error:
        return [rejected(str(error), header.get(10)) if kind in _NOTE_KINDS else ignored(_NOT_A_NOTE, header.get(10))]
    message = Hl7Message(segments, first, sender, name, source, settings, labels)
    events = _note_events(kind, message)
    if happened := tuple(patient_events(message)):
        events[0] = replace(events[0], patient_events=happened)
    return events


def _note_events(kind: str, message: Hl7Message) -> list[NoteEvent]:
    if kind not in _NOTE_KINDS:
        return [ignored(_NOT_A_NOTE, message.id)]
    try:
        if "DSC" in message.first and message.first["DSC"].raw(1):
            raise PermanentError("the message is a fragment (DSC); send it whole")
        return [read_mdm(message)] if kind == "MDM" else read_oru(message)
    except PermanentError as error:
        return [rejected(str(error), message.id)]
