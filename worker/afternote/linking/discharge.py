"""Chooses the set of links for a discharge summary, for `Linker`.

A set has the main diagnosis and procedure, every new or changed medicine, and then the other diagnoses that still
matter. It has at most ten links and one page a need, and its medicines stand in order of risk.
"""

from collections.abc import Sequence
from operator import attrgetter

from afternote.language.findings import LISTED, OPEN_QUESTION, PROBLEMS, Finding, ParsedNote
from afternote.language.lines import LineKind
from afternote.linking import rules
from afternote.linking.candidates import Candidate
from afternote.linking.ranking import MOST_RISK, choose, rival_of
from afternote.linking.status import status_of
from afternote.links import SemanticType, Status

MOST_LINKS = 10
LEAST_RELEVANCE = 0.4  # of a listed diagnosis, or of a listed medicine that may or may not be new
LIKELY, SURE = 0.6, 0.9  # the relevance of a medicine that is on no list, in a note without and with one
_HIGH_RISK = {name: rank for rank, name in enumerate(rules.names(rules.read("discharge")["high_risk"]))}
_BEFORE_THE_STAY = frozenset(("story", "history", "complaint"))
_AT_ADMISSION = frozenset(("home", "admission", "prior"))
LEAVING_REACH = 25  # tokens before a sentence, in which the patient leaves
_LEAVING, _SCHEDULED = (rules.word_keys(rules.read("discharge")[name]) for name in ("leaving", "scheduled"))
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
    listed = [one for one in ranked if _is_listed_diagnosis(one) and not _is_resolved(one, note)]
    resolved = [one for one in problems if _is_resolved(one, note)]
    diagnoses = [one for one in dict.fromkeys((*problems, *listed)) if one not in resolved]
    rest = [one for one in best if one not in resolved or one is problems[0]]
    for candidate in resolved:
        candidate.dropped = "it has resolved"
    for candidate in medicines:
        candidate.dropped = "it is not a new or changed medicine to take at home"
    risky = [one for one in unsure if _risk_rank(one) < len(_HIGH_RISK)]
    chosen: list[Candidate] = []
    for candidate in dict.fromkeys(
        (*diagnoses[:1], *procedures[:1], *new, *diagnoses[:3], *risky, *diagnoses, *unsure, *rest)
    ):
        if rival := rival_of(candidate, chosen):
            candidate.dropped = f"the link for {rival.concept.name} serves the same need"
        elif len(chosen) == MOST_LINKS:
            candidate.dropped = "ten others matter more"
        else:
            candidate.dropped = ""
            chosen.append(candidate)
    return _in_order(chosen, diagnoses[:1], new)


def _in_order(chosen: list[Candidate], main: list[Candidate], new: list[Candidate]) -> list[Candidate]:
    """The main diagnosis, then by score. The new medicines are reordered among themselves by risk."""
    ordered = sorted(chosen, key=lambda one: (one not in main, -one.score))
    scores, by_risk = sorted(map(_SCORE, chosen), reverse=True), iter(one for one in new if one in chosen)
    ordered = [next(by_risk) if one in new else one for one in ordered]
    for candidate, score in zip(ordered, scores, strict=True):
        candidate.score = score
    return ordered


def _is_listed_diagnosis(candidate: Candidate) -> bool:
    if candidate.concept.type is not SemanticType.CONDITION:
        return False
    listed = (one for one in candidate.live if one.sentence.section.name == "diagnosis")
    sure = any(OPEN_QUESTION.isdisjoint(one.modifiers) for one in listed)
    return sure and candidate.relevance > LEAST_RELEVANCE and candidate.risk <= MOST_RISK[-1]


def _is_resolved(candidate: Candidate, note: ParsedNote) -> bool:
    """In "Septic shock due to pneumonia, resolved", it is the diagnosis that heads the line that has resolved."""
    return any(
        "resolved" in one.modifiers
        or (one.start == one.sentence.start and note.keys[one.sentence.end - 2 : one.sentence.end] == [",", "resolved"])
        for one in candidate.live
    )


def _is_main_procedure(candidate: Candidate, best: list[Candidate], note: ParsedNote) -> bool:
    if candidate.concept.type is not SemanticType.PROCEDURE:
        return False
    return candidate in best or (candidate.relevance > LEAST_RELEVANCE and status_of(candidate, note) is Status.DONE)


def _new_medicines(medicines: list[Candidate], note: ParsedNote) -> tuple[list[Candidate], list[Candidate]]:
    """Those that the note shows to be new or changed, and those to take at home of which it does not tell."""
    home = {one for one in medicines if any(map(_is_from_before, one.findings))}
    has_home_list = any(finding.sentence.section.name == "medicines" for one in home for finding in one.findings)
    to_take = {one for one in medicines if any(map(_is_on_discharge_list, one.live))}
    marked = any(_is_marked(finding) and _is_begun(finding) for one in medicines for finding in one.live)
    classes = {name for one in medicines for name in one.concept.broader if "/druginfo/" in one.url}
    has_list = bool(to_take) or any(_is_sent_home(one.live[-1], note.keys) for one in medicines)
    new, unsure = [], []
    for one in medicines:
        status, listed = status_of(one, note), one in to_take
        is_class = one.concept.name in classes and "/druginfo/" not in one.url
        if (
            is_class
            or not (listed or _is_for_home(one, note.keys))
            or (status is Status.CONTINUED and any(map(_is_marked, one.live)))
        ):
            continue
        begun = any(map(_is_begun, one.live))
        if listed:
            is_new = begun or (has_home_list and one not in home and not marked)
        else:
            is_new = begun and not to_take and one.relevance > LEAST_RELEVANCE and one.risk <= MOST_RISK[0]
        if is_new or status in (Status.STARTED, Status.CHANGED):
            new.append(one)
        elif one not in home and _may_be_new(one, listed=listed, marked=marked, has_list=has_list):
            unsure.append(one)
    return sorted(new, key=_risk_rank), sorted(unsure, key=_risk_rank)


def _may_be_new(candidate: Candidate, *, listed: bool, marked: bool, has_list: bool) -> bool:
    """A list that marks its new medicines is complete. On any other, a high-risk medicine counts as possibly new."""
    if listed:
        return candidate.relevance > LEAST_RELEVANCE or (not marked and _risk_rank(candidate) < len(_HIGH_RISK))
    return candidate.relevance > (SURE if has_list else LIKELY) and candidate.risk <= MOST_RISK[-1]


def _is_from_before(finding: Finding) -> bool:
    section = finding.sentence.section.name
    if section == "medicines":
        return not _AT_ADMISSION.isdisjoint(finding.sentence.heading.split())
    return section in _BEFORE_THE_STAY and not _is_begun(finding) and "done" not in finding.modifiers


def _is_on_discharge_list(finding: Finding) -> bool:
    section = finding.sentence.section.name
    if section == "medicines":
        return not _is_from_before(finding) and "inpatient" not in finding.sentence.heading
    is_row = finding.line_kind is LineKind.MEDICINES and section not in _BEFORE_THE_STAY
    return section == "prescriptions" or is_row or _is_marked(finding)


def _is_marked(finding: Finding) -> bool:
    return any(modifier.value == LISTED for modifier in finding.modifiers.values())


def _is_begun(finding: Finding) -> bool:
    return ("started" in finding.modifiers or "changed" in finding.modifiers) and "history" not in finding.modifiers


def _is_sent_home(finding: Finding, keys: list[str]) -> bool:
    """As in "goes home on cefdinir", and in "was given iron" once the story has reached the discharge."""
    sentence = finding.sentence
    if sentence.section.name not in ("course", "instructions", "plan") or _is_continued(finding):
        return False
    words = keys[sentence.start : sentence.end]
    if not _LEAVING.isdisjoint(keys[sentence.start : finding.start]) and _is_begun(finding):
        return True
    has_left = not _LEAVING.isdisjoint(keys[max(sentence.start - LEAVING_REACH, 0) : sentence.start])
    return has_left and "done" in finding.modifiers and not _SCHEDULED.isdisjoint(words)


def _is_continued(finding: Finding) -> bool:
    return "continued" in finding.modifiers or "history" in finding.modifiers


def _is_for_home(candidate: Candidate, keys: list[str]) -> bool:
    """An infusion, or a dose that was given, ends with the stay unless a list or the words before it say otherwise."""
    last = candidate.live[-1]
    if _is_sent_home(last, keys):
        return True
    route = last.modifiers.get("route")
    return (
        not (route and route.value == "injection" and last.sentence.section.name == "course")
        and "done" not in last.modifiers
    )


def _risk_rank(candidate: Candidate) -> int:
    return min(_HIGH_RISK.get(name, len(_HIGH_RISK)) for name in rules.lineage(candidate.concept))
