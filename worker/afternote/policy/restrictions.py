"""How later messages about a note restrict its signed text. `lifecycle` calls this; it reads no clock or setting."""

from collections.abc import Sequence

from msgspec.structs import replace

from afternote.notes import NoteEvent, Outcome


def is_signature(note: NoteEvent) -> bool:
    """Whether the message signs the text that was sent before it."""
    return note.status_only and note.signed and note.outcome is Outcome.NO_TEXT


def amended(note: NoteEvent, later: Sequence[NoteEvent]) -> NoteEvent:
    """The note with what later messages say of it. Only a new signed text lifts a restriction."""
    if not later:
        return note
    notes = [note, *later]
    return replace(
        note,
        outcome=Outcome.PROCESSED,
        signed=note.signed or any(map(is_signature, later)),
        unavailable=_is_unavailable(note, later),
        signer=next((each.signer for each in notes if each.signed and each.signer), note.signer),
        restricted=any(each.restricted for each in notes),
        psychotherapy=any(each.psychotherapy for each in notes),
        security_labels=tuple(dict.fromkeys(label for each in notes for label in each.security_labels)),
        demographics=replace(note.demographics, deceased=any(each.demographics.deceased for each in notes)),
    )


def restrictions(note: NoteEvent) -> tuple[str, ...]:
    """The names of the flags and security labels that the message sets."""
    flags = {
        "restricted": note.restricted,
        "unavailable": note.unavailable and (note.status_only or note.signed),
        "psychotherapy": note.psychotherapy,
    }
    return (*(name for name, is_set in flags.items() if is_set), *(label.code for label in note.security_labels))


def restrictions_only(note: NoteEvent) -> NoteEvent:
    """A message that sets the same restrictions, and neither lifts one, signs nor names a patient."""
    return NoteEvent(
        outcome=Outcome.IGNORED,
        signed=note.signed,
        status_only=note.status_only,
        restricted=note.restricted,
        unavailable=note.unavailable,
        psychotherapy=note.psychotherapy,
        security_labels=note.security_labels,
    )


def _is_unavailable(note: NoteEvent, later: Sequence[NoteEvent]) -> bool:
    """An unsigned edit is often unavailable, which says nothing of the signed text. Only a status lifts it."""
    unavailable = note.unavailable
    for each in later:
        if each.status_only and each.outcome in (Outcome.NO_TEXT, Outcome.UNSIGNED):
            unavailable = each.unavailable
        elif each.status_only or each.signed:
            unavailable |= each.unavailable
    return unavailable
