"""Decides what a note plainly says of a concept at this visit: started, diagnosed, done and so on.

The link builder, the page finder and the discharge set call it. In any doubt the answer is `Status.UNSTATED`.
"""

import re
from itertools import takewhile

from afternote.language.findings import LISTED, OPEN_QUESTION, Finding, Modifier, ParsedNote
from afternote.linking import rules
from afternote.linking.candidates import Candidate
from afternote.links import SemanticType, Status
from afternote.policy.evidence import is_concluded

UNSURE = OPEN_QUESTION | {"probable"}
_WORDS = {name: rules.word_keys(words) for name, words in rules.read("status").items()}
_ORDERS = frozenset(("assessment", "plan", "prescriptions", "instructions", "diagnosis"))
_CONCLUSIONS = frozenset(("assessment", "diagnosis"))
_PAST = frozenset(("history", "resolved"))
_DOUBT_REACH = 4  # tokens
_DATE = re.compile(r"(19|20)\d\d$|\d\d?/\d\d?/\d+")


def status_of(candidate: Candidate, note: ParsedNote) -> Status:
    match candidate.concept.type:
        case SemanticType.MEDICINE:
            return _of_medicine(candidate.live, note.keys)
        case SemanticType.CONDITION:
            return _of_condition(candidate.live, note.keys)
        case SemanticType.PROCEDURE:
            return _of_action(candidate.live, note.keys, Status.PLANNED)
        case SemanticType.TEST:
            return _of_action(candidate.live, note.keys, Status.ORDERED)
        case SemanticType.SELF_CARE if any(_is_advised(finding) for finding in candidate.live):
            return Status.ADVISED
    return Status.UNSTATED


def is_of_this_stay(candidate: Candidate, note: ParsedNote) -> bool:
    """Whether a discharge summary shows a condition as what the stay was for, and not one that the patient also has."""
    for finding in candidate.live:
        course = finding.modifiers.get("course")
        sentence = finding.sentence
        if sentence.section.name not in ("diagnosis", "assessment", "course") or "history" in finding.modifiers:
            continue
        principal = sentence.position == 0 and _is_a_conclusion(finding) and finding.start - sentence.start <= 4
        if principal or "new" in finding.modifiers or "presenting" in finding.modifiers:
            return True
        if (course and course.value == "active") or not _WORDS["acute"].isdisjoint(
            note.keys[sentence.start : finding.end]
        ):
            return True
    return False


def _of_medicine(live: list[Finding], keys: list[str]) -> Status:
    said: set[Status] = set()
    # What the hospital course starts is the patient's only if they go home on it.
    goes_home = any(finding.sentence.section.name in ("prescriptions", "medicines") for finding in live[1:])
    sections = _ORDERS | {"course"} if goes_home else _ORDERS
    for finding in live:
        for status in (Status.STARTED, Status.CHANGED, Status.CONTINUED):
            modifier = finding.modifiers.get(status)
            if modifier and modifier.value == LISTED:
                return status
            if modifier and finding.sentence.section.name in sections and _is_order(finding, status, keys):
                said.add(status)
    if said == {Status.CHANGED, Status.CONTINUED}:
        return Status.CHANGED
    return said.pop() if len(said) == 1 else Status.UNSTATED


def _is_order(finding: Finding, status: Status, keys: list[str]) -> bool:
    """Whether the cue for `status` is this visit's order for this very medicine."""
    cue, sentence = finding.modifiers[status], finding.sentence
    if "history" in finding.modifiers or "conditional" in finding.modifiers:
        return False
    if status is Status.CONTINUED:
        return keys[cue.start] not in ("resume", "resumed")
    words = keys[sentence.start : finding.end + 4][: sentence.end - sentence.start]
    if not _WORDS["other_time"].isdisjoint(words) or any(map(_DATE.match, words)):
        return False
    if _WORDS["starts" if status is Status.STARTED else "changes"].isdisjoint(keys[cue.start : cue.end]):
        return False
    between = keys[cue.end : finding.start] if cue.start < finding.start else keys[finding.end : cue.start]
    listed = status is Status.STARTED and between[-1:] == ["and"] and "to" not in between
    return listed or _WORDS["between"].issuperset(between)


def _of_condition(live: list[Finding], keys: list[str]) -> Status:
    concluded = [one for one in live if _is_a_conclusion(one)]
    if all(not UNSURE.isdisjoint(one.modifiers) for one in concluded or live):
        is_known = any("history" in one.modifiers and UNSURE.isdisjoint(one.modifiers) for one in live)
        cues = ((one.modifiers[name], one) for one in concluded or live for name in UNSURE & one.modifiers.keys())
        is_doubted = any(_doubts_it(cue, one, keys) for cue, one in cues)
        return Status.POSSIBLE if is_doubted and not is_known else Status.UNCLEAR
    if any("resolved" in one.modifiers for one in live):
        return Status.UNSTATED
    if not any("new" in one.modifiers for one in live) and any(_is_ongoing(one, keys) for one in concluded):
        return Status.ONGOING
    asserted = (one for one in concluded if UNSURE.isdisjoint(one.modifiers) and _PAST.isdisjoint(one.modifiers))
    return Status.DIAGNOSED if any(map(_is_stated_alone, asserted)) else Status.UNSTATED


def _doubts_it(cue: Modifier, finding: Finding, keys: list[str]) -> bool:
    """Whether a word of doubt is plainly about this condition, and not about a neighbour or about what it causes."""
    if cue.start >= finding.end:
        return keys[finding.end] in _WORDS["doubt_after"] or cue.end >= finding.sentence.end
    is_near = cue.start < cue.end and finding.start - cue.end <= _DOUBT_REACH
    return is_near and _WORDS["other_doubt"].isdisjoint(keys[cue.start : finding.start])


def _is_a_conclusion(finding: Finding) -> bool:
    section = finding.sentence.section.name
    heads_course = section == "course" and finding.sentence.item and finding.sentence.opens_line
    return (section in _CONCLUSIONS or heads_course) and is_concluded(finding)


def _is_ongoing(finding: Finding, keys: list[str]) -> bool:
    sentence = finding.sentence
    around = keys[max(sentence.start, finding.start - 2) : min(sentence.end, finding.end + 4)]
    is_new = "pain" in around or not _WORDS["acute"].isdisjoint(around) or "newly" in around
    return not is_new and not _WORDS["chronic"].isdisjoint(set(around) - set(keys[finding.start : finding.end]))


def _is_stated_alone(finding: Finding) -> bool:
    """A diagnosis heads its sentence. Further in, it may be a reason, a worry or an aside."""
    return finding.start - finding.sentence.start <= 4 or "new" in finding.modifiers


def _of_action(live: list[Finding], keys: list[str], ahead: Status) -> Status:
    said = {_action_status(finding, keys, ahead) for finding in live}
    if ahead is Status.PLANNED and Status.DONE in said:
        return Status.DONE  # an operative note also tells how the operation came to be planned
    said.discard(Status.UNSTATED)
    return said.pop() if len(said) == 1 else Status.UNSTATED


def _action_status(finding: Finding, keys: list[str], ahead: Status) -> Status:
    sentence, modifiers = finding.sentence, finding.modifiers
    if "conditional" in modifiers or sentence.section.implies:
        return Status.UNSTATED
    before, words = keys[sentence.start : finding.start], keys[sentence.start : sentence.end]
    if sentence.section.name == "procedure":
        return (
            ahead
            if sentence.heading.startswith(("planned", "proposed")) and "performed" not in sentence.heading
            else Status.DONE
        )
    if not _WORDS["other_time"].isdisjoint(before) or "ago" in words or not _WORDS["open"].isdisjoint(words):
        return Status.UNSTATED
    if "ordered" in modifiers or not _WORDS["ahead"].isdisjoint(before):
        is_current = sentence.section.name in _ORDERS or "preop" in before or "pre" in before
        since_order = takewhile(lambda word: word not in _WORDS["ahead"], reversed(before))
        is_aside = "history" in modifiers or not _WORDS["purpose"].isdisjoint(since_order)
        return ahead if is_current and not is_aside else Status.UNSTATED
    in_stay = sentence.section.name == "course" and not _WORDS["just_done"].isdisjoint(words)
    return Status.DONE if in_stay else Status.UNSTATED


def _is_advised(finding: Finding) -> bool:
    acted = "ordered" in finding.modifiers or "started" in finding.modifiers
    return acted and finding.sentence.section.name in _ORDERS
