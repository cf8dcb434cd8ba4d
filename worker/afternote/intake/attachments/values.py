"""What the readers of attachments take and give, and the limits that they share."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from afternote.errors import PermanentError
from afternote.notes import CodedFacts, Coding, Demographics
from afternote.settings.intake import IntakeSettings

TOO_LONG = "the text is longer than max_text_characters"
TOO_LARGE = "an attachment is larger than max_message_bytes"


class NoText(PermanentError):
    """A sound message whose document has no text to read, such as a scan."""


class Content(Struct, frozen=True):
    data: bytes
    media_type: str  # as declared, perhaps with a charset
    default_codec: str | None = None


class Text(Struct, frozen=True):
    """A document's words, and what else it says of itself."""

    words: str
    unread: str = ""  # why a part of it, such as a scanned page, gave no words
    labels: tuple[Coding, ...] = ()
    coded: CodedFacts | None = None
    demographics: Demographics | None = None
    discharge_summary: bool = False


def joined(each_part: Iterable[Text], settings: IntakeSettings) -> Text:
    """The parts of one note as one text. No more are read once it is too long."""
    parts, room = [], settings.max_text_characters
    for part in each_part:
        parts.append(part)
        if (room := room - len(part.words)) < 0:
            raise PermanentError(TOO_LONG)
    if len(parts) == 1:
        return parts[0]
    coded = [part.coded for part in parts if part.coded]
    return Text(
        words="\n".join(part.words for part in parts if part.words),
        unread=next((part.unread for part in parts if part.unread), ""),
        labels=tuple(label for part in parts for label in part.labels),
        coded=merged_facts(coded) if coded else None,
        demographics=next((part.demographics for part in parts if part.demographics), None),
        discharge_summary=any(part.discharge_summary for part in parts),
    )


def merged_facts(parts: Sequence[CodedFacts]) -> CodedFacts:
    return CodedFacts(
        tuple(diagnosis for part in parts for diagnosis in part.diagnoses),
        tuple(allergen for part in parts for allergen in part.allergens),
    )
