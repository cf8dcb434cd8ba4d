"""Judges how firmly a note gives a diagnosis: whether a clinician asserts it, and whether the patient has long known.

`policy.context` and the linker call it. Both answers err towards a hold.
"""

import tomllib
from functools import cache
from importlib.resources import files

from afternote.language.codes import CODED
from afternote.language.findings import OPEN_QUESTION, Finding, ParsedNote
from afternote.language.lexicon import Concept
from afternote.language.lines import LineKind
from afternote.language.words import NEWS

NEARBY = 15  # tokens around a diagnosis, for words of news
JUST_FOUND_REACH = 30  # tokens after it, for "this was found during this admission"
_UNSETTLED = OPEN_QUESTION | {"probable", "new"}
_ASSERTING = frozenset(("history", "presenting", "treated", "cause", "course", "degree", "new", "probable", "region"))
_HAVING = frozenset(("with", "has", "had", "have", "her", "his", "for", "show", "showed", "confirmed", "is", "was"))
_CONCLUDING = frozenset(("assessment", "diagnosis", "course", "plan", "indication", "provisional", "complaint"))


def confirming_codes(concept: Concept) -> tuple[str, ...] | None:
    """The first characters of the ICD-10 codes for a serious disease, or None for any other concept."""
    serious = _serious()
    return next((serious[name] for name in (concept.name, *concept.broader) if name in serious), None)


@cache
def _serious() -> dict[str, tuple[str, ...]]:
    listed = tomllib.loads(files(__package__).joinpath("data", "serious.toml").read_text(encoding="utf-8"))
    return {name: tuple(codes.replace(".", "").split()) for name, codes in listed.items()}


def is_asserted(live: list[Finding], note: ParsedNote) -> bool:
    """Whether the clinician says that the patient has it, in words of their own and without doubt."""
    sure = [finding for finding in live if OPEN_QUESTION.isdisjoint(finding.modifiers)]
    if any(is_concluded(finding) or CODED in finding.modifiers for finding in sure):
        return True
    if any(map(is_concluded, live)):
        return False  # the assessment doubts it
    if not any(map(is_concluded, note.findings)):
        return bool(sure)
    return any(finding.line_kind is LineKind.NARRATIVE and _is_claimed(finding, note.keys) for finding in sure)


def is_concluded(finding: Finding) -> bool:
    """Whether it stands in the clinician's assessment, diagnoses or plan."""
    if finding.template or finding.sentence.heading.endswith("problem list"):
        return False
    kind, sentence = finding.line_kind, finding.sentence
    if kind is LineKind.ASSESSMENT or sentence.heading == "clinical impression":
        return True
    return kind in (LineKind.NARRATIVE, LineKind.HISTORY) and sentence.section.name in _CONCLUDING


def _is_claimed(finding: Finding, keys: list[str]) -> bool:
    before = keys[max(finding.sentence.start, finding.start - 8) : finding.start]
    return not _ASSERTING.isdisjoint(finding.modifiers) or not _HAVING.isdisjoint(before)


def long_known(live: list[Finding], note: ParsedNote) -> bool:
    """Whether the note shows the diagnosis as old, and nowhere as recent. Otherwise a grave one is held."""
    if not any(_is_old(finding, note) for finding in live) or note.states("not_told"):
        return False
    found = [statement.start for statement in note.statements if statement.name == "just_found"]
    if any(-NEARBY <= start - finding.end <= JUST_FOUND_REACH for start in found for finding in live):
        return False
    return not any(_is_news(finding, note.keys) for finding in live)


def _is_news(finding: Finding, keys: list[str]) -> bool:
    sentence = finding.sentence
    around = keys[max(sentence.start, finding.start - NEARBY) : min(sentence.end, finding.end + NEARBY)]
    dated = any("/" in key and key[0].isdigit() and key.count("/") == 1 for key in around)
    return dated or not _UNSETTLED.isdisjoint(finding.modifiers) or not NEWS.isdisjoint(around)


def _is_old(finding: Finding, note: ParsedNote) -> bool:
    """Years of symptoms do not show that their cause is known, so a duration counts only after the diagnosis."""
    duration = finding.modifiers.get("duration")
    if duration is not None:
        return note.keys[duration.start] == "year" and duration.start >= finding.end
    history = finding.modifiers.get("history")
    if history is None or history.value == "recent":
        return False
    between = note.keys[history.end : finding.start] if 0 < history.end <= finding.start else []
    return "is" not in between and "year" not in note.keys[max(history.start - 1, 0) : history.start]
