"""Gathers a note's findings by concept, for the linker and the trainer.

A concept that is only denied, stopped, feared, someone else's or in template text is marked so that it is never linked.
"""

from msgspec import Struct

from afternote.language.findings import EXCLUDING, OPEN_QUESTION, PROBLEMS, Finding, ParsedNote
from afternote.language.lexicon import Concept
from afternote.links import SemanticType
from afternote.salience.attributes import is_clinical

REASONS = {
    "allergy": "the patient must not take it",
    "stopped": "it was stopped",
    "family": "it is someone else's",
    "denied": "it is denied",
    "hypothetical": "it is only a risk or a warning",
    "screened": "it is only screened for or prevented",
    "inactive": "it is listed as over, or as not done",
}
CORRECTED = "a later part of the note corrects it"
_EXCLUDED_LATER = "it was considered, then ruled out"
_WITHDRAWING = frozenset((REASONS["allergy"], REASONS["stopped"], REASONS["denied"], _EXCLUDED_LATER, CORRECTED))
_TAKEN = frozenset(("started", "continued", "changed"))


class Candidate(Struct, gc=False, eq=False):
    """One concept of a note on its way to a link. Each step of linking fills in its own part."""

    concept: Concept
    findings: list[Finding]
    live: list[Finding]  # those that are the patient's own, not denied, and not in template text
    dropped: str = ""  # why it is not linked
    url: str = ""
    match: str = ""  # how its page was found: "listed", "searched", "broader" or "site"
    query: str = ""
    crf: float = 0.0
    tf_idf: float = 0.0
    relevance: float = 0.0  # the probability that its page serves a need
    central: float = 0.0  # that the need is a central one
    risk: float = 0.0  # that it would mislead
    score: float = 0.0  # orders the links, from 0 to 1


def gather(note: ParsedNote) -> list[Candidate]:
    by_name: dict[str, Candidate] = {}
    for finding in note.findings:
        candidate = by_name.get(finding.concept.name)
        if candidate is None:
            if not is_clinical(finding):
                continue
            candidate = by_name[finding.concept.name] = Candidate(finding.concept, [], [])
        candidate.findings.append(finding)
        if not finding.template and EXCLUDING.isdisjoint(finding.modifiers):
            candidate.live.append(finding)
    for candidate in by_name.values():
        if len(candidate.live) < len(candidate.findings):
            candidate.dropped = _why_dropped(candidate)
    return list(by_name.values())


def ruled_out(candidates: list[Candidate]) -> tuple[str, ...]:
    """The concepts that were dropped as denied, stopped, corrected or an allergy."""
    return tuple([candidate.concept.name for candidate in candidates if candidate.dropped in _WITHDRAWING])


def why_excluded(finding: Finding) -> str:
    """Why this one mention is not the patient's own, or nothing if it is."""
    reason = next((reason for name, reason in REASONS.items() if name in finding.modifiers), "")
    if reason == REASONS["allergy"] and finding.concept.type in PROBLEMS:
        return REASONS["denied"] if "denied" in finding.modifiers else "it is named as a reaction, in an allergy entry"
    return reason


def _is_a_caution(finding: Finding) -> bool:
    """As in "do not take it if you are pregnant"."""
    condition = finding.modifiers.get("conditional")
    return (
        condition is not None and finding.modifiers["allergy"].end == finding.start and condition.start == finding.end
    )


def _why_dropped(candidate: Candidate) -> str:
    if not candidate.live:
        excluded = [finding for finding in candidate.findings if finding.excluded]
        return why_excluded(excluded[-1]) if excluded else "it is only in template text"
    if all(not OPEN_QUESTION.isdisjoint(finding.modifiers) for finding in candidate.live):
        denials = (finding for finding in candidate.findings if "denied" in finding.modifiers)
        if any(denial.start > candidate.live[0].start for denial in denials):
            return _EXCLUDED_LATER
    if candidate.concept.type is SemanticType.MEDICINE:
        for finding in reversed(candidate.findings):
            if "allergy" in finding.modifiers and "denied" not in finding.modifiers and not _is_a_caution(finding):
                return REASONS["allergy"]
            if "stopped" in finding.modifiers and "conditional" not in finding.modifiers:
                return REASONS["stopped"]
            taken = not _TAKEN.isdisjoint(finding.modifiers) or finding.sentence.section.name == "prescriptions"
            if taken and not finding.template:
                break
    return ""
