"""The decisions that are the same for HL7 and FHIR: which notes are wanted, and what their text makes of them."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.intake.attachments.text import NoText, Text
from afternote.intake.labels import labelled
from afternote.notes import HANDOUT_HEADING, NoteEvent, Outcome
from afternote.settings.intake import IntakeSettings, Source

OWN_OUTPUT = "our own output, echoed back"
_ECHO_REACH = 400  # characters: room for a record system's banner, but not for a note that quotes a handout
_LONGEST_TYPE = 40


class NoteType(Struct, frozen=True):
    codes: Sequence[str]  # upper case, the main one first
    names: str

    @property
    def key(self) -> str:
        return next(filter(None, self.codes), "")[:_LONGEST_TYPE]

    def is_psychotherapy(self, source: Source) -> bool:
        words = f"{self.names} {' '.join(self.codes)}".lower()
        return "psychotherap" in words or not source.psychotherapy_note_types.isdisjoint(self.codes)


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
    if HANDOUT_HEADING.lower() in " ".join(text[:_ECHO_REACH].lower().split()):
        return replace(event, outcome=Outcome.IGNORED, reason=OWN_OUTPUT)
    return replace(event, text=text)


def _checked(text: str, settings: IntakeSettings) -> str:
    if len(text) > settings.max_text_characters:
        raise PermanentError("the text is longer than max_text_characters")
    text = text.strip()
    if not text:
        raise NoText("the note has no text")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
