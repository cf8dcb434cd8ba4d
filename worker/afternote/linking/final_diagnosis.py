"""Finds the conditions that the final diagnosis overrules: those of a machine's reading, a report or a differential.

`corrections` calls each rule with the candidates that are not yet dropped, and drops what it yields.
"""

from collections.abc import Iterator
from operator import attrgetter

from afternote.language.findings import OPEN_QUESTION, PROBLEMS, Finding, ParsedNote
from afternote.language.lines import KINDS, LineKind
from afternote.linking.candidates import Candidate
from afternote.linking.rules import is_akin
from afternote.linking.status import UNSURE
from afternote.links import SemanticType
from afternote.policy.evidence import confirming_codes, is_concluded

MACHINE_LINES = 3  # that a machine's reading may take up
VERDICT_WORDS = 4  # that open an impression
SURELY_A_REPORT = 0.9
_REPORT = KINDS.index(LineKind.REPORT)
_OWN_IMPRESSIONS = ("clinical", "final", "diagnostic", "overall")
_FINAL_HEADINGS = ("clinical", "final", "discharge", "assessment", "diagnosis", "primary")
_OWNED = frozenset(("history", "treated", "presenting", "probable", "new", "course", "cause"))
_HAVING = frozenset(("with", "has", "developed", "suffered"))
_REASONING = ("mdm", "medical decision making")
_BEFOREHAND = frozenset(("provisional", "indication", "story", "complaint"))
_NORMAL = frozenset(("normal", "negative", "unremarkable", "no"))
_START = attrgetter("start")
FINAL = frozenset(("diagnosis", "assessment"))


def machine_read_only(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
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
    yield from (one for one in machines if final and not any(is_akin(one.concept, other) for other in final))


def superseded(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """A serious disease that was the diagnosis before an operation or a stay, when the one after it is another."""
    provisional = [one for one in standing if one.live[0].sentence.section.name == "provisional"]
    if not provisional:
        return
    final = [one for one in note.findings if _is_diagnosis(one) and not one.excluded]
    named = [one.concept for one in final if one.concept.type is SemanticType.CONDITION]
    if not named or any("same" in note.keys[one.sentence.start : one.sentence.end] for one in final):
        return
    for candidate in provisional:
        first = candidate.live[0]
        is_doubted = not UNSURE.isdisjoint(first.modifiers) or first.sentence.heading.endswith("impression")
        is_left = all(one.sentence.section.name in _BEFOREHAND for one in candidate.live)
        is_alarming = is_doubted or "cancer" in candidate.concept.broader or confirming_codes(candidate.concept)
        is_main = first.sentence.first and candidate is provisional[0]
        if is_left and is_alarming and is_main and not any(is_akin(candidate.concept, other) for other in named):
            yield candidate


def not_found(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """A serious or suspected disease that is only the reason for a study, which turns out normal."""
    asked = [one for one in standing if all(found.sentence.section.name == "indication" for found in one.live)]
    impressions = [one.start for one in note.sentences if one.section.name in FINAL] if asked else []
    if not impressions or any(_NORMAL.isdisjoint(note.keys[start : start + VERDICT_WORDS]) for start in impressions):
        return
    if any(one.concept.type is SemanticType.CONDITION and one.live[-1].start >= impressions[0] for one in standing):
        return
    for candidate in asked:
        modifiers = candidate.live[0].modifiers
        is_alarming = not UNSURE.isdisjoint(modifiers) or confirming_codes(candidate.concept)
        if candidate.concept.type is SemanticType.CONDITION and is_alarming and "history" not in modifiers:
            yield candidate


def _is_diagnosis(finding: Finding) -> bool:
    return finding.sentence.section.name == "diagnosis" or finding.sentence.heading.startswith("final")


def incidental(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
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
    yield from (one for one in reported if not any(is_akin(one.concept, other) for other in final))


def _is_reported(finding: Finding, last: Finding, note: ParsedNote) -> bool:
    """An impression is a report's if a heading of the clinician's own gives the diagnosis after it."""
    heading, later = finding.sentence.heading, last.sentence.heading
    if heading.endswith("impression") and heading.split()[0] not in _OWN_IMPRESSIONS:
        is_overruled = finding.start < last.start and heading != later and later.startswith(_FINAL_HEADINGS)
        return is_overruled or finding.sentence.section.name == "results"
    return finding.line_kind is LineKind.REPORT and note.lines.probabilities[finding.line, _REPORT] > SURELY_A_REPORT


def outranked(standing: list[Candidate], note: ParsedNote) -> Iterator[Candidate]:
    """A serious disease, or one in a differential, that is named only before a final diagnosis that omits it."""
    final = [one for one in note.findings if one.sentence.first and _is_under_final_heading(one)]
    if not final:
        return
    last = final[-1]
    named = [one.concept for one in standing if one.live[-1].start >= last.sentence.start]
    for candidate in standing:
        in_reasoning = candidate.live[0].sentence.heading in _REASONING
        if candidate.concept.type is SemanticType.CONDITION and (in_reasoning or confirming_codes(candidate.concept)):
            in_passing = all(_is_in_passing(one, last, note.keys) for one in candidate.live)
            if in_passing and not any(is_akin(candidate.concept, other) for other in named):
                yield candidate


def _is_under_final_heading(finding: Finding) -> bool:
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
        is_concluded(finding) and finding.sentence.section.name in FINAL and OPEN_QUESTION.isdisjoint(finding.modifiers)
    )
