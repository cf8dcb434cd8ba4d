"""The decisions that are the same for HL7 and FHIR: which notes are wanted, and what their text makes of them."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.intake.attachments.text import NoText, Text
from afternote.intake.labels import labelled
from afternote.notes import HANDOUT_HEADING, SPANISH_HANDOUT_HEADING, NoteEvent, Outcome
from afternote.settings.intake import IntakeSettings, Source

OWN_OUTPUT = "our own output, echoed back"
_ECHO_REACH = 400  # characters: room for a record system's banner, but not for a note that quotes a handout
# Without the Spanish heading's first word, whose accent an interface may garble.
_ECHO = re.compile(f"{HANDOUT_HEADING}|{SPANISH_HANDOUT_HEADING.partition(' ')[2]}".replace(" ", r"\s+"), re.I)
_LONGEST_TYPE = 40
# HL7 table 0270, and LOINC's discharge summaries: general, physician's, attending's, hospital and hospitalist's.
_DISCHARGE_CODES = frozenset({"DS", "18842-5", "11490-0", "28655-9", "34105-7", "34106-5"})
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
        return not _DISCHARGE_CODES.isdisjoint(self.codes) or bool(
            _DISCHARGE_TITLE.search(f"{self.names} {' '.join(self.codes)}")
        )


def unwanted(source: Source, note_type: NoteType) -> str:
    """Why the source's settings leave this note out, if they do."""
    if source.excluded:
        return "the source is excluded"
    if not source.ignored_note_types.isdisjoint(note_type.codes):
        return "the note type is in ignored_note_types"
    if source.note_types and source.note_types.isdisjoint(note_type.codes):
        return "the note type is not in note_types"
    return ""


def rejected(reason: str, message_id: str = "") -> NoteEvent:
    return NoteEvent(outcome=Outcome.REJECTED, reason=reason, message_id=message_id)


def ignored(reason: str, message_id: str = "") -> NoteEvent:
    return NoteEvent(outcome=Outcome.IGNORED, reason=reason, message_id=message_id)


def with_text(event: NoteEvent, read: Callable[[], Text], settings: IntakeSettings) -> NoteEvent:
    """Add the text to a processed or unsigned event. A draft stays a draft, whatever is wrong with its text."""
    try:
        found = read()
        event = labelled(event, found.labels)
        text = _checked(found.words, settings)
    except PermanentError as error:
        if event.outcome is Outcome.UNSIGNED:
            return event
        return replace(
            event, outcome=Outcome.NO_TEXT if isinstance(error, NoText) else Outcome.REJECTED, reason=str(error)
        )
    if _ECHO.search(text, 0, _ECHO_REACH):
        return replace(event, outcome=Outcome.IGNORED, reason=OWN_OUTPUT)
    titled = not event.discharge_summary and _DISCHARGE_HEADING.search(text, 0, _TITLE_REACH)
    return replace(event, text=text, discharge_summary=event.discharge_summary or bool(titled))


def _checked(text: str, settings: IntakeSettings) -> str:
    if len(text) > settings.max_text_characters:
        raise PermanentError("the text is longer than max_text_characters")
    text = text.strip()
    if not text:
        raise NoText("the note has no text")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
