"""The steps that `mdm` and `oru` share: a document's id, type and signer, and then its patient and text."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.hl7.er7 import Segment, codes
from afternote.intake.hl7.patient import (
    demographics_of,
    encounter_of,
    name_of,
    patient_if_any,
    patient_of,
    universal_system,
    visit_of,
)
from afternote.intake.hl7.text import text_of_observations
from afternote.intake.labels import labelled
from afternote.intake.screening import NoteType, reason_to_ignore, with_text
from afternote.notes import CodedFacts, Coding, DocumentId, Hl7Segments, Identity, NoteEvent, Outcome, Signer
from afternote.settings.intake import IntakeSettings, Source
from afternote.times import hl7_time

_DROPPED = {"D", "W", "X"}  # OBX-11: deleted, wrong, cannot be obtained
_UNIVERSAL_ID_TYPES = {"ISO", "URI", "UUID", "GUID", "DNS", "CLIA"}


class Hl7Message(Struct, frozen=True):
    segments: list[Segment]
    first: dict[str, Segment]
    sender: str
    source_name: str
    source: Source
    settings: IntakeSettings
    labels: tuple[Coding, ...]
    fault: str = ""  # why its text cannot be trusted to be right and whole
    is_partial: bool = False  # some of its segments could not be read

    @property
    def id(self) -> str:
        return self.segments[0].get(10)

    @property
    def trigger(self) -> str:
        evn = self.first.get("EVN")
        return self.segments[0].components(9, 2)[1].upper() or (evn.code(1) if evn else "")

    def time(self, *places: tuple[Segment | None, int]) -> datetime | None:
        """The first time that can be read among these fields."""
        for segment, position in places:
            if segment and (moment := hl7_time(segment.get(position), self.source.time_zone)):
                return moment
        return None

    @property
    def version(self) -> datetime | None:
        return self.time((self.first.get("EVN"), 2), (self.segments[0], 7))


class DocumentSegments(Struct, frozen=True):
    """The segments that give one document its patient and its text."""

    pid: Segment | None
    pv1: Segment | None
    observations: list[Segment]
    coded: CodedFacts = CodedFacts()


def entity_id(
    segment: Segment, position: int, source: str, kind: str = ""
) -> tuple[DocumentId | None, Identity | None]:
    """An EI. Its third component may be a hash of the content, or, where the first is empty, the id itself."""
    value, namespace, third, third_type = segment.components(position, 4)
    is_universal = third_type.upper() in _UNIVERSAL_ID_TYPES
    universal_id = third if is_universal else ""
    value = value or ("" if is_universal else third)
    namespace = namespace or universal_id
    if not value:
        return None, None
    about = Identity(value=value, system=universal_system(universal_id), authority=namespace or None)
    return DocumentId(source, value, kind + namespace), about


def cancelled(event: NoteEvent, reason: str) -> NoteEvent:
    assert event.document
    retracts = (event.document, *event.retracts)
    return replace(event, outcome=Outcome.RETRACTED, reason=reason, retracts=retracts, retraction="cancelled")


def is_withdrawn(observations: list[Segment]) -> bool:
    """W may mean the wrong patient, so it takes the whole report unless a correction comes with it."""
    statuses = codes(observations, 11)
    return statuses == {"D"} or ("W" in statuses and "C" not in statuses)


def note_type_of(segment: Segment, position: int, title: str = "") -> NoteType:
    code, name, _, other_code, other_name = segment.components(position, 5)
    return NoteType([each.upper() for each in (code, other_code) if each], f"{name} {other_name} {title}")


def signer_of(segment: Segment, positions: tuple[int, ...]) -> Signer | None:
    """From the first of these fields that names someone. OBR-32 has its parts one level down from an XCN's."""
    for position in positions:
        if segment.raw(position):
            number, family, given = segment.components(position, 3)
            syntax = segment.syntax
            if syntax.subcomponent in number:
                number, family, given = segment.split(number, syntax.subcomponent, 3)
            if number or family:
                return Signer(number, f"{given} {family.partition(syntax.subcomponent)[0]}".strip())
    return None


def completed(event: NoteEvent, parts: DocumentSegments, note_type: NoteType, message: Hl7Message) -> NoteEvent:
    """Add the patient and the text. A retraction stands without either."""
    source = message.source
    event = replace(
        event,
        note_type=note_type.key,
        psychotherapy=note_type.is_psychotherapy(source),
        discharge_summary=note_type.is_discharge_summary,
        sender=message.sender,
    )
    event = labelled(event, message.labels)
    retracted = event.outcome is Outcome.RETRACTED
    if reason := reason_to_ignore(source, note_type):
        event = replace(event, of_ignored_type=bool(note_type.key))
        if not retracted:
            patient = patient_if_any(parts.pid, source)
            return replace(event, outcome=Outcome.IGNORED, reason=reason, ignored_patient=patient)
    try:
        patient, encounter = patient_of(parts.pid, source), encounter_of(parts.pv1, source)
    except PermanentError as error:
        return event if retracted else replace(event, outcome=Outcome.REJECTED, reason=message.fault or str(error))
    assert parts.pid
    event = replace(
        event,
        patient=patient,
        encounter=encounter,
        demographics=demographics_of(parts.pid, parts.pv1),
        patient_name=name_of(parts.pid),
        visit=visit_of(parts.pv1, source),
        segments=Hl7Segments(
            parts.pid.in_standard_delimiters(), parts.pv1.in_standard_delimiters() if parts.pv1 else ""
        ),
        coded=parts.coded,
    )
    if message.fault and not retracted:
        return replace(event, outcome=Outcome.REJECTED, reason=message.fault, status_only=False)
    if retracted or (event.status_only and not event.signed):
        return event
    if event.status_only:
        return replace(event, outcome=Outcome.NO_TEXT, reason="signed, but sent without text")
    observations = parts.observations
    if not _DROPPED.isdisjoint(codes(observations, 11)):
        observations = [obx for obx in observations if obx.code(11) not in _DROPPED]
    return with_text(event, lambda: text_of_observations(observations, message.settings), message.settings)
