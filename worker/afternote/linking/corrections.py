"""Lets a later part of a note overrule an earlier one: an addendum, a reply, an overread or the final diagnosis.

The linker calls it. It only drops candidates, each with its reason.
"""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from afternote.language.findings import PROBLEMS, Finding, ParsedNote, Statement
from afternote.linking import final_diagnosis, rules
from afternote.linking.candidates import CORRECTED, Candidate
from afternote.linking.final_diagnosis import FINAL, MACHINE_LINES
from afternote.links import SemanticType
from afternote.policy.evidence import is_concluded

_RULING_OUT = frozenset(("ruled", "excluded", "error", "misdiagnosis", "wrong", "incorrect", "disproven", "retracted"))
_START = attrgetter("start")


def overrule(candidates: Sequence[Candidate], note: ParsedNote) -> None:
    standing = [candidate for candidate in candidates if not candidate.dropped]
    for find, reason in _RULES:
        for candidate in find(standing, note):
            candidate.dropped = candidate.dropped or reason


def _first(note: ParsedNote, *names: str) -> Statement | None:
    return next((statement for statement in note.statements if statement.name in names), None)


def _withdrawn_later(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """An addendum denies it or its class, or the assessment says outright that it was ruled out."""
    addenda = [statement.start for statement in note.statements if statement.name in ("addendum", "disagreement")]
    doubted = (one for one in note.findings if "denied" in one.modifiers or "stopped" in one.modifiers)
    withdrawals = {one.concept.name: one for one in doubted if "conditional" not in one.modifiers and not one.template}
    for candidate in standing if withdrawals else ():
        last, concept = candidate.live[-1], candidate.concept
        for name in rules.lineage(concept):
            later = withdrawals.get(name)
            if later is None or later.start < last.start or "family" in later.modifiers:
                continue
            in_addendum = any(last.start < start < later.start for start in addenda)
            outright = _is_ruled_out(later, note.keys) if name == concept.name else _stops_class(last, later)
            if outright or (in_addendum and not _is_qualified(later, note.keys)):
                yield candidate


def _is_qualified(denial: Finding, keys: list[str]) -> bool:
    """Whether it is a denial such as "no further seizures", which does not withdraw the earlier mention."""
    return keys[denial.start - 1] in ("further", "new", "other", "additional", "recurrent", "more", "worsening")


def _is_ruled_out(denial: Finding, keys: list[str]) -> bool:
    cue = denial.modifiers.get("denied")
    if cue is None or "region" in denial.modifiers:
        return False
    is_flat = keys[cue.start : denial.start] in (["not"], ["not", "a"], ["not", "an"]) and is_concluded(denial)
    is_condition = denial.concept.type is SemanticType.CONDITION
    return (is_flat and is_condition) or not _RULING_OUT.isdisjoint(keys[cue.start : cue.end])


def _stops_class(member: Finding, stop: Finding) -> bool:
    """A stop of a class beside a new member means the others, so the two must be in different parts of the note."""
    apart = "started" not in member.modifiers and member.sentence.heading != stop.sentence.heading
    return apart and "stopped" in stop.modifiers and is_concluded(stop) and not is_concluded(member)


def _revised(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """After "I disagree" comes another diagnosis, so the first one goes, with its treatments."""
    turn = _first(note, "disagreement")
    if turn is None and (addendum := _first(note, "addendum")):
        thoughts = (one for one in note.statements if one.name == "second_thought" and one.start > addendum.start)
        turn = addendum if any(thoughts) else None
    if turn is None:
        return
    problems = [one for one in standing if one.concept.type in PROBLEMS]
    start = max(
        (one.start for one in note.statements if one.name == "addendum" and one.start <= turn.start), default=turn.start
    )
    after = [one.concept for one in problems if one.live[-1].start > start]
    before = [(finding, one) for one in problems for finding in one.live if finding.start < start]
    concluded = [pair for pair in before if pair[0].sentence.section.name in FINAL] or before
    conditions = [pair for pair in concluded if pair[1].concept.type is SemanticType.CONDITION]
    # Symptoms alone are no new diagnosis, unless the old one is withdrawn in so many words.
    is_outright = not FINAL.isdisjoint(note.keys[turn.start : turn.end])
    if not conditions or not any(is_outright or concept.type is not SemanticType.SYMPTOM for concept in after):
        return
    first, main = min(conditions, key=lambda pair: pair[0].start)
    if any(rules.is_akin(main.concept, concept) for concept in after):
        return
    yield main
    later_problems = (one.start for one, _ in conditions if one.sentence.start > first.start and one.sentence.item)
    end = min(later_problems, default=start)
    for candidate in standing:
        last = candidate.live[-1]
        is_treatment = candidate.concept.type in (SemanticType.MEDICINE, SemanticType.PROCEDURE)
        if is_treatment and first.start < last.start < end and "continued" not in last.modifiers:
            yield candidate


def _misread(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """It is only in a machine's or a preliminary reading, which the clinician calls wrong."""
    turn = _first(note, "machine_wrong")
    if turn is None:
        return
    line = note.lines.line_of(turn.start)
    rest = turn.sentence.end
    verdict = max((one.start for one in note.statements if one.name == "machine_wrong" and one.start < rest), default=0)
    for candidate in standing:
        if candidate.concept.type is SemanticType.CONDITION and all(
            line - MACHINE_LINES <= one.line
            and (one.start < verdict or _is_the_reading(one, turn, note.keys))
            and "history" not in one.modifiers
            for one in candidate.live
        ):
            yield candidate


def _is_the_reading(finding: Finding, turn: Statement, keys: list[str]) -> bool:
    """As in "the computer's call of atrial fibrillation is wrong"."""
    return (
        finding.sentence is turn.sentence
        and finding.start - turn.end <= 4
        and "," not in keys[turn.end : finding.start]
    )


def _only_in_patient_message(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """A disease or medicine that the patient's message names, and the reply does not take up."""
    message, reply = _first(note, "patient_message"), _first(note, "reply")
    if message is None or reply is None or not any(one.live[-1].start > reply.start for one in standing):
        return
    end = reply.start if reply.start > message.start else len(note.keys)
    # A banner's "Patient:" and a signature's "Provider" have a whole note between them, with its own sections.
    if any(message.start < one.start < end and one.section.name in FINAL | {"plan", "exam"} for one in note.sentences):
        return
    for candidate in standing:
        if all(message.start < one.start < end for one in candidate.live) and _needs_confirming(candidate, note.keys):
            yield candidate


def _needs_confirming(candidate: Candidate, keys: list[str]) -> bool:
    """False for a symptom, and for "my asthma", which is a fact that the reply need not repeat."""
    owned = any("my" in keys[max(one.start - 2, 0) : one.start] for one in candidate.live)
    return candidate.concept.type is not SemanticType.SYMPTOM and not owned


def _refused(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """As in "Recommended a statin. She declined", the last treatment that was offered."""
    refusals = [one.start for one in note.statements if one.name == "refusal" and one.start == one.sentence.start]
    for candidate in standing if refusals else ():
        last = candidate.live[-1]
        if candidate.concept.type not in PROBLEMS and any(0 < start - last.sentence.end <= 2 for start in refusals):
            offers = (
                one for one in note.findings if one.sentence is last.sentence and one.concept.type not in PROBLEMS
            )
            if max(offers, key=_START) is last and "continued" not in last.modifiers:
                yield candidate


def _overdosed(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    overdosed = {one.concept.name.removesuffix(" overdose") for one in standing if "overdose" in one.concept.broader}
    return (one for one in standing if overdosed and one.concept.name in overdosed)


_RULES = (
    (_withdrawn_later, CORRECTED),
    (_revised, CORRECTED),
    (_misread, CORRECTED),
    (final_diagnosis.machine_read_only, "only a machine's reading names it"),
    (final_diagnosis.superseded, "the final diagnosis leaves it out"),
    (final_diagnosis.not_found, "the study for it was normal"),
    (_only_in_patient_message, "only the patient's message names it"),
    (final_diagnosis.incidental, "it is only in a report, and not among the diagnoses"),
    (final_diagnosis.outranked, "the final diagnosis leaves it out"),
    (_refused, "it was turned down"),
    (_overdosed, "the patient took too much of it"),
)
