"""Marks the findings that belong to another person when no cue in their own clause says so.

`Parser` calls it for two cases: a pronoun that cannot be the patient, and the recipient in an organ donor's note.
"""

from afternote.language.findings import Finding, Modifier, ParsedNote
from afternote.language.words import RELATIVES

LOOK_BACK = 30  # tokens, for the person whom a pronoun stands for
REACH = 8  # tokens from a pronoun to its finding
_OTHER = {"female": "he", "male": "she"}
_HAVING = frozenset(("has", "had", "is", "was", "take", "died", "need", "get", "got"))
_TELLING = frozenset(("concerned", "worried", "her", "him", "patient", "noticed", "noted", "that", "giving", "given"))


def mark_other_people(note: ParsedNote) -> None:
    pronoun = _OTHER.get(note.patient.sex or "")
    if pronoun and pronoun in note.keys:
        for finding in note.findings:
            if (place := _subject(finding, pronoun, note.keys)) is not None:
                finding.modifiers.setdefault("family", Modifier(place, place + 1))
    if note.states("donor"):
        recipients = {one.sentence.start: one for one in note.statements if one.name == "recipient"}
        for finding in note.findings:
            if (cue := recipients.get(finding.sentence.start)) and cue.end <= finding.start:
                finding.modifiers.setdefault("family", Modifier(cue.start, cue.end))


def _subject(finding: Finding, pronoun: str, keys: list[str]) -> int | None:
    """The index of the pronoun in "Her husband is ill. He has COVID", if the finding is that person's."""
    start = max(finding.sentence.start, finding.start - REACH)
    clause = keys[start : finding.start]
    if pronoun not in clause:
        return None
    place = start + clause.index(pronoun)
    between = keys[place + 1 : finding.start]
    if not between or between[0] not in _HAVING or not _TELLING.isdisjoint(between) or {"he", "she"} & set(between):
        return None
    return None if RELATIVES.isdisjoint(keys[max(place - LOOK_BACK, 0) : place]) else place
