"""One HL7 v2 message to note events. Called by `reader`.

A message with a fault gives no text, but still cancels, moves or restricts the documents that it can be seen to name.
"""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.hl7 import er7
from afternote.hl7.er7 import Segment
from afternote.intake.hl7.adt import patient_events
from afternote.intake.hl7.events import Hl7Message
from afternote.intake.hl7.mdm import read_mdm
from afternote.intake.hl7.oru import read_oru
from afternote.intake.hl7.patient import patient_if_any
from afternote.intake.labels import hl7_labels
from afternote.intake.screening import ignored, rejected, with_patient_events
from afternote.notes import NoteEvent
from afternote.settings.intake import IntakeSettings, Source

_NOTE_KINDS = ("MDM", "ORU")
_NOT_A_NOTE = "not an MDM or ORU message"


def sender_of(header: Segment) -> str:
    names = (header.get(position) or header.components(position, 2)[1] for position in (3, 4))
    return "|".join(names)


def read_hl7(
    body: bytes, settings: IntakeSettings, given_source: str | None, allow_test: bool, not_kept: str = ""
) -> Iterator[NoteEvent]:
    """`not_kept` says why `body` is only the start of its message, if it is."""
    header = er7.read_header(body)
    sender = sender_of(header)
    name = settings.source_name(given_source, sender)
    source = settings.source(name)
    kind, message_id = header.code(9), header.get(10)
    try:
        if not kind:
            raise PermanentError("no message type in MSH-9")
        if header.code(11) not in ("P", "") and not (allow_test or source.allow_test_messages):
            raise PermanentError("MSH-11 marks a test message; set allow_test_messages to take it")
        segments, fault, is_partial = _segments(body, header, source)
    except PermanentError as error:
        is_other = kind and kind not in _NOTE_KINDS and not not_kept
        return iter([ignored(_NOT_A_NOTE, message_id) if is_other else rejected(not_kept or str(error), message_id)])
    first = {each.name: each for each in reversed(segments)}
    if "DSC" in first and first["DSC"].raw(1):
        fault, is_partial = "the message is a fragment (DSC); send it whole", True
    labels = tuple(dict.fromkeys(hl7_labels(segments)))
    message = Hl7Message(segments, first, sender, name, source, settings, labels, not_kept or fault)
    message = replace(message, is_partial=True) if is_partial or not_kept else message
    return with_patient_events(_note_events(kind, message), tuple(patient_events(message)))


def _segments(body: bytes, header: Segment, source: Source) -> tuple[list[Segment], str, bool]:
    """The segments, any fault in them, and whether only those before the text could be read."""
    try:
        return er7.read_segments(body, header, er7.codec_of(header, source.character_set)), "", False
    except PermanentError as error:
        for part in (body, er7.before_text(body)):
            with suppress(PermanentError):
                return er7.read_segments(part, header, None), str(error), part is not body
        raise


def _note_events(kind: str, message: Hl7Message) -> Iterator[NoteEvent]:
    try:
        if kind == "MDM":
            yield read_mdm(message)
        elif kind == "ORU":
            yield from read_oru(message)
        else:
            patient = patient_if_any(message.first.get("PID"), message.source)
            yield replace(ignored(_NOT_A_NOTE, message.id), ignored_patient=patient)
    except PermanentError as error:
        yield rejected(message.fault or str(error), message.id)
