"""Chooses the set of links for a discharge summary, for `Linker`.

A set has the main diagnosis and procedure, every new or changed medicine, and then the other diagnoses that still
matter. It has at most ten links and one page a need, and its medicines stand in order of risk.
"""

from collections.abc import Sequence
from operator import attrgetter

from afternote.language.findings import LISTED, OPEN_QUESTION, PROBLEMS, Finding, ParsedNote
from afternote.linking import rules
from afternote.linking.candidates import Candidate
from afternote.linking.ranking import MOST_RISK, choose, rival_of
from afternote.linking.status import status_of
from afternote.links import SemanticType, Status

MOST_LINKS = 10
LEAST_RELEVANCE = 0.4  # of a listed diagnosis, or of a listed medicine that may or may not be new
_HIGH_RISK = {name: rank for rank, name in enumerate(rules.names(rules.read("discharge")["high_risk"]))}
_BEFORE_THE_STAY = frozenset(("story", "history", "complaint"))
_AT_ADMISSION = frozenset(("home", "admission", "prior"))
_SCORE = attrgetter("score")


def is_discharge_summary(note: ParsedNote) -> bool:
    """Whether the text shows itself as one, by its title or its headings."""
    return note.states("discharge_summary") or (note.states("discharge_diagnosis") and note.states("hospital_stay"))


def choose_set(candidates: Sequence[Candidate], note: ParsedNote) -> list[Candidate]:
    """The candidates to link, best first. The others are marked with the reason."""
    ranked = sorted(candidates, key=_SCORE, reverse=True)
    medicines = [one for one in ranked if one.concept.type is SemanticType.MEDICINE]
    best = choose([one for one in ranked if one.concept.type is not SemanticType.MEDICINE])
    new, unsure = _new_medicines(medicines, note)
    problems = [one for one in best if one.concept.type in PROBLEMS]
    procedures = [one for one in ranked if _is_main_procedure(one, best, note)]
    listed = [one for one in ranked if _is_listed_diagnosis(one)]
    diagnoses = sorted(dict.fromkeys((*problems, *listed)), key=_is_resolved)
    for candidate in medicines:
        candidate.dropped = "it is not a new or changed medicine to take at home"
    chosen: list[Candidate] = []
    for candidate in dict.fromkeys((*diagnoses[:1], *procedures[:1], *new, *diagnoses, *unsure, *best)):
        if rival := rival_of(candidate, chosen):
            candidate.dropped = f"the link for {rival.concept.name} serves the same need"
        elif len(chosen) == MOST_LINKS:
            candidate.dropped = "ten others matter more"
        else:
            candidate.dropped = ""
            chosen.append(candidate)
    return _in_order(chosen, diagnoses[:1], new)


def _in_order(chosen: list[Candidate], main: list[Candidate], new: list[Candidate]) -> list[Candidate]:
    """The main diagnosis, then by score, except that the new medicines share out their places by risk."""
    ordered = sorted(chosen, key=lambda one: (one not in main, -one.score))
    scores, by_risk = sorted(map(_SCORE, chosen), reverse=True), iter(one for one in new if one in chosen)
    ordered = [next(by_risk) if one in new else one for one in ordered]
    for candidate, score in zip(ordered, scores, strict=True):
        candidate.score = score
    return ordered


def _is_listed_diagnosis(candidate: Candidate) -> bool:
    if candidate.concept.type is not SemanticType.CONDITION or _is_resolved(candidate):
        return False
    listed = (one for one in candidate.live if one.sentence.section.name == "diagnosis")
    sure = any(OPEN_QUESTION.isdisjoint(one.modifiers) for one in listed)
    return sure and candidate.relevance > LEAST_RELEVANCE and candidate.risk <= MOST_RISK[-1]


def _is_resolved(candidate: Candidate) -> bool:
    return any("resolved" in finding.modifiers for finding in candidate.live)


def _is_main_procedure(candidate: Candidate, best: list[Candidate], note: ParsedNote) -> bool:
    if candidate.concept.type is not SemanticType.PROCEDURE:
        return False
    return candidate in best or (candidate.relevance > LEAST_RELEVANCE and status_of(candidate, note) is Status.DONE)


def _new_medicines(medicines: list[Candidate], note: ParsedNote) -> tuple[list[Candidate], list[Candidate]]:
    """Those that the note shows to be new or changed, and those to take at home of which it does not tell."""
    home = {one for one in medicines if any(map(_is_from_before, one.findings))}
    has_home_list = any(finding.sentence.section.name == "medicines" for one in home for finding in one.findings)
    to_take = {one for one in medicines if any(map(_is_on_discharge_list, one.live))}
    marked = any(_is_marked(finding) for one in medicines for finding in one.live)
    classes = {name for one in medicines for name in one.concept.broader if "/druginfo/" in one.url}
    new, unsure = [], []
    for one in medicines:
        status = status_of(one, note)
        if one.concept.name in classes and "/druginfo/" not in one.url:
            continue
        if status in (Status.STARTED, Status.CHANGED) and (one in to_take or not to_take or _is_for_home(one)):
            new.append(one)
        elif (status is Status.CONTINUED and marked) or one.risk > MOST_RISK[0]:
            continue
        elif one in to_take:
            if any(map(_is_begun, one.live)) or (has_home_list and one not in home and not marked):
                new.append(one)
            elif one not in home and one.relevance > LEAST_RELEVANCE:
                unsure.append(one)
        elif not to_take and one.relevance > LEAST_RELEVANCE and _is_for_home(one):
            if any(map(_is_begun, one.live)):
                new.append(one)
            elif one not in home:
                unsure.append(one)
    return sorted(new, key=_risk_rank), sorted(unsure, key=_risk_rank)


def _is_from_before(finding: Finding) -> bool:
    section = finding.sentence.section.name
    if section == "medicines":
        return not _AT_ADMISSION.isdisjoint(finding.sentence.heading.split())
    return section in _BEFORE_THE_STAY and not _is_begun(finding) and "done" not in finding.modifiers


def _is_on_discharge_list(finding: Finding) -> bool:
    section = finding.sentence.section.name
    if section == "medicines":
        return not _is_from_before(finding) and "inpatient" not in finding.sentence.heading
    return section == "prescriptions" or _is_marked(finding)


def _is_marked(finding: Finding) -> bool:
    return any(modifier.value == LISTED for modifier in finding.modifiers.values())


def _is_begun(finding: Finding) -> bool:
    return ("started" in finding.modifiers or "changed" in finding.modifiers) and "history" not in finding.modifiers


def _is_for_home(candidate: Candidate) -> bool:
    """An infusion, or a dose that was given, ends with the stay unless a list says otherwise."""
    last = candidate.live[-1]
    route = last.modifiers.get("route")
    return (
        not (route and route.value == "injection" and last.sentence.section.name == "course")
        and "done" not in last.modifiers
    )


def _risk_rank(candidate: Candidate) -> int:
    return min(_HIGH_RISK.get(name, len(_HIGH_RISK)) for name in rules.lineage(candidate.concept))
