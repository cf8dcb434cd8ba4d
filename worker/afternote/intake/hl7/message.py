"""One HL7 v2 message to note events."""

from afternote.errors import PermanentError
from afternote.hl7 import er7
from afternote.hl7.er7 import Segment
from afternote.intake.hl7.events import Hl7Message
from afternote.intake.hl7.mdm import read_mdm
from afternote.intake.hl7.oru import read_oru
from afternote.intake.labels import hl7_labels
from afternote.intake.screening import ignored, rejected
from afternote.notes import NoteEvent
from afternote.settings.intake import IntakeSettings


def sender_of(header: Segment) -> str:
    names = (header.get(position) or header.components(position, 2)[1] for position in (3, 4))
    return "|".join(names)


def read_hl7(body: bytes, settings: IntakeSettings, given_source: str | None, allow_test: bool) -> list[NoteEvent]:
    header = er7.read_header(body)
    name = settings.source_name(given_source, sender_of(header))
    source = settings.source(name)
    kind = header.code(9)
    try:
        if not kind:
            raise PermanentError("no message type in MSH-9")
        if kind not in ("MDM", "ORU"):
            return [ignored("not an MDM or ORU message", header.get(10))]
        if header.code(11) not in ("P", "") and not (allow_test or source.allow_test_messages):
            raise PermanentError("MSH-11 marks a test message; set allow_test_messages to take it")
        segments = er7.read_segments(body, header, er7.codec_of(header, source.character_set))
        first = {each.name: each for each in reversed(segments)}
        message = Hl7Message(segments, first, name, source, settings, tuple(dict.fromkeys(hl7_labels(segments))))
        if "DSC" in message.first and message.first["DSC"].raw(1):
            raise PermanentError("the message is a fragment (DSC); send it whole")
        return [read_mdm(message)] if kind == "MDM" else read_oru(message)
    except PermanentError as error:
        return [rejected(str(error), header.get(10))]
