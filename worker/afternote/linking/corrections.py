"""Lets a note's last word overrule what came before it: an addendum, a reply, an overread or the final diagnosis.

The linker calls it. It only drops candidates, each with its reason.
"""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from afternote.language.findings import OPEN_QUESTION, PROBLEMS, Finding, ParsedNote, Statement
from afternote.language.lexicon import Concept
from afternote.language.lines import KINDS, LineKind
from afternote.linking.candidates import CORRECTED, Candidate
from afternote.linking.status import UNSURE
from afternote.links import SemanticType
from afternote.policy.evidence import confirming_codes, is_concluded

MACHINE_LINES = 3  # above an overread, that hold the reading which it corrects
SURELY_A_REPORT = 0.9
_REPORT = KINDS.index(LineKind.REPORT)
_RULING_OUT = frozenset(("ruled", "excluded", "error", "misdiagnosis", "wrong", "incorrect", "disproven", "retracted"))
_OWN_IMPRESSIONS = ("clinical", "final", "diagnostic", "overall")
_LAST_WORDS = ("clinical", "final", "discharge", "assessment", "diagnosis", "primary")
_OWNED = frozenset(("history", "treated", "presenting", "probable", "new", "course", "cause"))
_HAVING = frozenset(("with", "has", "developed", "suffered"))
_REASONING = ("mdm", "medical decision making")
_BEFOREHAND = frozenset(("provisional", "indication", "story", "complaint"))
_START = attrgetter("start")
_FINAL = frozenset(("diagnosis", "assessment"))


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
        for name in (concept.name, *concept.broader):
            later = withdrawals.get(name)
            if later is None or later.start < last.start or "family" in later.modifiers:
                continue
            in_addendum = any(last.start < start < later.start for start in addenda)
            outright = _is_ruled_out(later, note.keys) if name == concept.name else _stops_class(last, later)
            if outright or (in_addendum and not _is_qualified(later, note.keys)):
                yield candidate


def _is_qualified(denial: Finding, keys: list[str]) -> bool:
    """A denial of more, or of another, leaves the first one standing."""
    return keys[denial.start - 1] in ("further", "new", "other", "additional", "recurrent", "more", "worsening")


def _is_ruled_out(denial: Finding, keys: list[str]) -> bool:
    cue = denial.modifiers.get("denied")
    return (
        cue is not None and not _RULING_OUT.isdisjoint(keys[cue.start : cue.end]) and "region" not in denial.modifiers
    )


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
    concluded = [pair for pair in before if pair[0].sentence.section.name in _FINAL] or before
    conditions = [pair for pair in concluded if pair[1].concept.type is SemanticType.CONDITION]
    # Symptoms alone are no new diagnosis, unless the old one is withdrawn in so many words.
    is_outright = not _FINAL.isdisjoint(note.keys[turn.start : turn.end])
    if not conditions or not any(is_outright or concept.type is not SemanticType.SYMPTOM for concept in after):
        return
    first, main = min(conditions, key=lambda pair: pair[0].start)
    if any(_is_akin(main.concept, concept) for concept in after):
        return
    yield main
    later_problems = (one.start for one, _ in conditions if one.sentence.start > first.start and one.sentence.item)
    end = min(later_problems, default=start)
    for candidate in standing:
        last = candidate.live[-1]
        is_treatment = candidate.concept.type in (SemanticType.MEDICINE, SemanticType.PROCEDURE)
        if is_treatment and first.start < last.start < end and "continued" not in last.modifiers:
            yield candidate


def _is_akin(one: Concept, other: Concept) -> bool:
    return one is other or one.name in other.broader or other.name in one.broader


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


def _only_a_machines(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """It is only in a machine's reading, and the clinician goes on to name another problem."""
    readings = {note.lines.line_of(one.start) for one in note.statements if one.name == "machine_read"}
    if not readings:
        return
    titles = [line for line in readings if not note.lines.texts[line].partition(":")[2].strip()]
    below = {line + step for line in titles for step in range(1, MACHINE_LINES)}
    problems = [one for one in standing if one.concept.type in PROBLEMS]
    machines = [
        one
        for one in problems
        if all(found.line in readings or (found.line in below and not is_concluded(found)) for found in one.live)
    ]
    final = [one.concept for one in problems if one not in machines and one.live[-1].line > max(readings)]
    yield from (one for one in machines if final and not any(_is_akin(one.concept, other) for other in final))


def _superseded(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """A serious disease that was the diagnosis before an operation or a stay, when the one after it is another."""
    provisional = [one for one in standing if one.live[0].sentence.section.name == "provisional"]
    if not provisional:
        return
    final = [one for one in note.findings if one.sentence.section.name == "diagnosis" and not one.excluded]
    named = [one.concept for one in final if one.concept.type is SemanticType.CONDITION]
    if not named or any("same" in note.keys[one.sentence.start : one.sentence.end] for one in final):
        return
    for candidate in provisional:
        is_doubted = not UNSURE.isdisjoint(candidate.live[0].modifiers)
        is_left = all(one.sentence.section.name in _BEFOREHAND for one in candidate.live)
        is_alarming = is_doubted or "cancer" in candidate.concept.broader or confirming_codes(candidate.concept)
        is_main = candidate.live[0].sentence.first and candidate is provisional[0]
        if is_left and is_alarming and is_main and not any(_is_akin(candidate.concept, other) for other in named):
            yield candidate


def _is_the_reading(finding: Finding, turn: Statement, keys: list[str]) -> bool:
    """As in "the computer's call of atrial fibrillation is wrong"."""
    return (
        finding.sentence is turn.sentence
        and finding.start - turn.end <= 4
        and "," not in keys[turn.end : finding.start]
    )


def _only_the_patients_idea(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """A disease or medicine that the patient's message names, and the reply does not take up."""
    message, reply = _first(note, "patient_message"), _first(note, "reply")
    if message is None or reply is None or not any(one.live[-1].start > reply.start for one in standing):
        return
    end = reply.start if reply.start > message.start else len(note.keys)
    # A banner's "Patient:" and a signature's "Provider" have a whole note between them, with its own sections.
    if any(message.start < one.start < end and one.section.name in _FINAL | {"plan", "exam"} for one in note.sentences):
        return
    for candidate in standing:
        if all(message.start < one.start < end for one in candidate.live) and _is_an_idea(candidate, note.keys):
            yield candidate


def _is_an_idea(candidate: Candidate, keys: list[str]) -> bool:
    """What the patient calls "my asthma" is a fact that the reply may take for granted."""
    owned = any("my" in keys[max(one.start - 2, 0) : one.start] for one in candidate.live)
    return candidate.concept.type is not SemanticType.SYMPTOM and not owned


def _incidental(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """A condition that is only in an imported report, when the clinician's own diagnoses leave it out."""
    problems = [one for one in standing if one.concept.type in PROBLEMS]
    firsts = (one.live[0] for one in problems)
    if not any(one.line_kind is LineKind.REPORT or one.sentence.heading.endswith("impression") for one in firsts):
        return
    last = max((finding for one in problems for finding in one.live if _is_final(finding)), key=_START, default=None)
    if last is None:
        return
    reported = [one for one in problems if all(_is_reported(finding, last, note) for finding in one.live)]
    final = [one.concept for one in problems if reported and one not in reported and any(map(is_concluded, one.live))]
    yield from (one for one in reported if not any(_is_akin(one.concept, other) for other in final))


def _is_reported(finding: Finding, last: Finding, note: ParsedNote) -> bool:
    """An impression is a report's if a heading of the clinician's own gives the diagnosis after it."""
    heading, later = finding.sentence.heading, last.sentence.heading
    if heading.endswith("impression") and heading.split()[0] not in _OWN_IMPRESSIONS:
        is_overruled = finding.start < last.start and heading != later and later.startswith(_LAST_WORDS)
        return is_overruled or finding.sentence.section.name == "results"
    return finding.line_kind is LineKind.REPORT and note.lines.probabilities[finding.line, _REPORT] > SURELY_A_REPORT


def _outranked(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """A serious disease, or one that is being weighed, named only on the way to a final diagnosis that omits it."""
    final = [one for one in note.findings if one.sentence.first and _opens_last_word(one)]
    if not final:
        return
    last = final[-1]
    named = [one.concept for one in standing if one.live[-1].start >= last.sentence.start]
    for candidate in standing:
        is_weighed = candidate.live[0].sentence.heading in _REASONING
        if candidate.concept.type is SemanticType.CONDITION and (is_weighed or confirming_codes(candidate.concept)):
            in_passing = all(_is_in_passing(one, last, note.keys) for one in candidate.live)
            if in_passing and not any(_is_akin(candidate.concept, other) for other in named):
                yield candidate


def _opens_last_word(finding: Finding) -> bool:
    is_problem = finding.concept.type in PROBLEMS and not finding.excluded
    return is_problem and finding.sentence.heading.endswith(("impression", "diagnosis")) and _is_final(finding)


def _is_in_passing(finding: Finding, last: Finding, keys: list[str]) -> bool:
    sentence = finding.sentence
    if finding.start > last.start or finding.line_kind is LineKind.HISTORY or not _OWNED.isdisjoint(finding.modifiers):
        return False
    is_reasoning = sentence.heading in _REASONING or not is_concluded(finding)
    return is_reasoning and _HAVING.isdisjoint(keys[sentence.start : finding.start])


def _is_final(finding: Finding) -> bool:
    return (
        is_concluded(finding)
        and finding.sentence.section.name in _FINAL
        and OPEN_QUESTION.isdisjoint(finding.modifiers)
    )


def _refused(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """As in "Recommended a statin. She declined", the last treatment that was offered."""
    refusals = [one.sentence.start for one in note.statements if one.name == "refusal"]
    for candidate in standing if refusals else ():
        last = candidate.live[-1]
        if candidate.concept.type not in PROBLEMS and any(0 < start - last.sentence.end <= 2 for start in refusals):
            offers = (
                one for one in note.findings if one.sentence is last.sentence and one.concept.type not in PROBLEMS
            )
            if max(offers, key=_START) is last and "continued" not in last.modifiers:
                yield candidate


def _overdosed(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    poisons = {one.concept.name.removesuffix(" overdose") for one in standing if "overdose" in one.concept.broader}
    return (one for one in standing if poisons and one.concept.name in poisons)


_RULES = (
    (_withdrawn_later, CORRECTED),
    (_revised, CORRECTED),
    (_misread, CORRECTED),
    (_only_a_machines, "only a machine's reading names it"),
    (_superseded, "the final diagnosis leaves it out"),
    (_only_the_patients_idea, "only the patient's message names it"),
    (_incidental, "it is only in a report, and not among the diagnoses"),
    (_outranked, "the final diagnosis leaves it out"),
    (_refused, "it was turned down"),
    (_overdosed, "the patient took too much of it"),
)
