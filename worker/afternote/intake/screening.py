"""Decisions that HL7 and FHIR share: which notes a source takes, and the outcome that a note's text gives it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.intake.attachments.cleaning import cleaned
from afternote.intake.attachments.values import TOO_LONG, NoText, Text, merged_facts
from afternote.intake.codes import DISCHARGE_SUMMARIES
from afternote.intake.labels import labelled
from afternote.notes import HANDOUT_HEADING, SPANISH_HANDOUT_HEADING, Demographics, NoteEvent, Outcome, PatientEvent
from afternote.settings.intake import IntakeSettings, Source

OWN_OUTPUT = "our own output, echoed back"
TOO_MANY = "the message has more documents than max_documents, so none was read or cancelled: send it in smaller pieces"
UNLISTED = "the sender is not one of the named sources: name it, or add a `[sources.default]` table"
_ECHO_REACH = 400  # characters: room for a record system's banner, but not for a note that quotes a handout
# Without the Spanish heading's first word, whose accent an interface may garble.
_ECHO = re.compile(f"{HANDOUT_HEADING}|{SPANISH_HANDOUT_HEADING.partition(' ')[2]}".replace(" ", r"\s+"), re.I)
_LONGEST_TYPE = 40
_DISCHARGE_TITLE = re.compile(r"(?<![a-z])(?:disch(?:arge)?|d/?c)[\W_]*summ?|\bdischarge note\b", re.IGNORECASE)
_DISCHARGE_HEADING = re.compile(
    r"^\W*(?:(?!(?:see|per|the|pending)\b)\w+ ){0,3}discharge summary[^\w\n]*$", re.I | re.M
)
_TITLE_REACH = 200  # characters


class NoteType(Struct, frozen=True):
    codes: Sequence[str]  # upper case, the main one first
    names: str

    @property
    def key(self) -> str:
        return next(filter(None, self.codes), "")[:_LONGEST_TYPE]

    def is_psychotherapy(self, source: Source) -> bool:
        words = f"{self.names} {' '.join(self.codes)}".lower()
        return "psychotherap" in words or not source.psychotherapy_note_types.isdisjoint(self.codes)

    @property
    def is_discharge_summary(self) -> bool:
        return not DISCHARGE_SUMMARIES.isdisjoint(self.codes) or bool(
            _DISCHARGE_TITLE.search(f"{self.names} {' '.join(self.codes)}")
        )


def reason_to_ignore(source: Source, note_type: NoteType) -> str:
    """Why the source's settings leave this note out, if they do."""
    if source.excluded:
        return "the source is excluded"
    if not source.ignored_note_types.isdisjoint(note_type.codes):
        return "the note type is in ignored_note_types"
    if source.note_types and source.note_types.isdisjoint(note_type.codes):
        return "the note type is not in note_types"
    return ""


def unknown_status(field: str, code: str, standard: frozenset[str], setting: str) -> str:
    """For an alert. It quotes only a short code, since a misplaced field may hold anything."""
    if code in standard:
        return ""
    found = f"is {code}" if re.fullmatch(r"[A-Z]{1,10}|\d{1,2}", code) else "is unknown" if code else "is empty"
    return f"{field} {found}: if that means signed, add it to {setting}"


def rejected(reason: str, message_id: str = "") -> NoteEvent:
    return NoteEvent(outcome=Outcome.REJECTED, reason=reason, message_id=message_id)


def ignored(reason: str, message_id: str = "") -> NoteEvent:
    return NoteEvent(outcome=Outcome.IGNORED, reason=reason, message_id=message_id)


def with_patient_events(events: Iterable[NoteEvent], happened: tuple[PatientEvent, ...]) -> Iterator[NoteEvent]:
    """A message's first event carries what the message says has happened to its patients."""
    for event in events:
        yield replace(event, patient_events=(*event.patient_events, *happened)) if happened else event
        happened = ()


def with_text(event: NoteEvent, read: Callable[[], Text], settings: IntakeSettings) -> NoteEvent:
    """Add the text to a processed or unsigned event. A draft stays a draft, whatever is wrong with its text."""
    try:
        found = read()
        event = labelled(event, found.labels)
        text = _checked(found, settings)
        if found.demographics:
            event = replace(event, demographics=_completed(event.demographics, found.demographics))
    except PermanentError as error:
        if event.outcome is Outcome.UNSIGNED:
            return event
        return replace(
            event, outcome=Outcome.NO_TEXT if isinstance(error, NoText) else Outcome.REJECTED, reason=str(error)
        )
    if _ECHO.search(text, 0, _ECHO_REACH):
        return replace(event, outcome=Outcome.IGNORED, reason=OWN_OUTPUT)
    titled = event.discharge_summary or found.discharge_summary or _DISCHARGE_HEADING.search(text, 0, _TITLE_REACH)
    return replace(
        event,
        text=text,
        reason=event.reason or (found.unread and f"a part was not read: {found.unread}"),
        partly_read=bool(found.unread),
        discharge_summary=bool(titled),
        coded=merged_facts([event.coded, found.coded]) if found.coded else event.coded,
    )


def _checked(found: Text, settings: IntakeSettings) -> str:
    if len(found.words) > settings.max_text_characters:
        raise PermanentError(TOO_LONG)
    text = cleaned(found.words)
    if not text:
        raise NoText(found.unread or "the note has no text")
    return text


def _completed(sent: Demographics, attached: Demographics) -> Demographics:
    """What the message says of the patient, and then what its attached document says."""
    if sent.birth_date and attached.birth_date and sent.birth_date != attached.birth_date:
        raise PermanentError("the attached C-CDA gives another birth date than the message, so it may be misfiled")
    return Demographics(
        sent.birth_date or attached.birth_date,
        sent.sex or attached.sex,
        sent.language or attached.language,
        sent.deceased or attached.deceased,
    )


def if_listed(event: NoteEvent, settings: IntakeSettings) -> NoteEvent:
    """An unlisted sender's message fails, to be replayed once it is listed. All that withdraws links still applies."""
    trusted = tuple(each for each in event.patient_events if each.kind == "death" or settings.is_listed(each.source))
    taken = event.outcome in (Outcome.PROCESSED, Outcome.UNSIGNED, Outcome.NO_TEXT)
    unlisted = taken and event.document and not settings.is_listed(event.document.source)
    if not unlisted and trusted == event.patient_events:
        return event
    is_routine = not unlisted and all(each in trusted or each.kind == "alive" for each in event.patient_events)
    if event.outcome is Outcome.RETRACTED or is_routine:
        return replace(event, patient_events=trusted)
    return replace(event, outcome=Outcome.REJECTED, reason=UNLISTED, patient_events=trusted)
