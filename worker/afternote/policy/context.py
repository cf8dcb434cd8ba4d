"""Decides what the rest of a note means for a link: a hold, an exemption from one, or that it must not be sent.

The linker calls it, because the ledger keeps no text to decide from later. The rules are in `data/context.toml`.
"""

from collections.abc import Collection, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, Protocol

from afternote.language.findings import OPEN_QUESTION, PROBLEMS, Finding, ParsedNote
from afternote.language.lexicon import Concept, Origin
from afternote.language.lines import LineKind
from afternote.links import Hold, Page, SemanticType
from afternote.policy.evidence import confirming_codes, is_asserted, long_known
from afternote.policy.indications import reasons_for
from afternote.policy.topics import CACHED_NAMES, Matcher, NameIndex, Topic, read_data, topics

MAY_BE_WRONG = Hold("it may be wrong: a serious disease that no clinician asserts in the note")
_TREATMENTS = (SemanticType.MEDICINE, SemanticType.PROCEDURE, SemanticType.TEST)
_OWN_WORDS = (LineKind.ASSESSMENT, LineKind.NARRATIVE)
_PAST = frozenset(("history", "resolved"))


class NoteConcept(Protocol):
    """A concept of a note, with those of its findings that are the patient's own."""

    concept: Concept
    live: list[Finding]


class _Situation:
    def __init__(self, table: dict[str, Any], scope: str) -> None:
        self.statements = frozenset(table.get("statements", ()))
        self.subjects = Matcher(table.get("subjects", {}))
        self.scope = Matcher(table[scope]) if scope in table else None
        self.topic = topics(()).named(table["topic"]) if "topic" in table else None
        self.reason: str = table.get("reason", "")

    def covers(self, concept: Concept, title: str) -> bool:
        return self.scope is None or self.scope.matches((*_names(concept), title), concept.trees)


class _Rules:
    def __init__(self) -> None:
        data = read_data("context")
        self.neutral = Matcher(data["neutral"])
        self.situations = [
            *(_Situation(table, "belongs") for table in data["together"]),
            *(_Situation(table, "unsuitable") for table in data["never"]),
        ]
        self.subjects = NameIndex(one.subjects for one in self.situations)
        self.everyday = [(Matcher(table["medicines"]), Matcher(table["reasons"])) for table in data["everyday"]]


_rules = cache(_Rules)


def is_withheld(note: ParsedNote) -> bool:
    return note.states("not_told", "not_for_release")


class NoteContext:
    """`coded` are the names, and `codes` the ICD-10 codes with no point, of the diagnoses that the message codes."""

    def __init__(
        self,
        note: ParsedNote,
        subjects: Sequence[NoteConcept],
        site_terms: tuple[str, ...] = (),
        coded: Collection[str] = (),
        codes: Collection[str] = (),
    ) -> None:
        self._note, self._site_terms, self._coded, self._codes = note, site_terms, coded, codes
        self._problems = {one.concept.name: one for one in subjects if one.concept.type in PROBLEMS}
        stated = {statement.name for statement in note.statements}
        found = {one for problem in self._problems.values() for one in self._situations_of(problem)}
        self._situations = [one for one in _rules().situations if one in found or not stated.isdisjoint(one.statements)]

    def unsuitable(self, concept: Concept, title: str) -> str:
        """Why a page must not be sent to this patient, or nothing."""
        return next((one.reason for one in self._situations if one.reason and one.covers(concept, title)), "")

    @property
    def rules_out_pages(self) -> bool:
        return any(one.reason for one in self._situations)

    def holds(self, subject: NoteConcept, page: Page) -> tuple[Hold, ...]:
        concept = subject.concept
        found = self._belongs_to(concept, page.title)
        if concept.type in _TREATMENTS and self._held and not _rules().neutral.matches(_names(concept)):
            found += self._of_reasons(subject)
        holds = tuple(dict.fromkeys(topic.hold for topic in found))
        return (*holds, MAY_BE_WRONG) if self._may_be_wrong(subject) else holds

    def has_everyday_use(self, subject: NoteConcept) -> bool:
        """Whether the note gives an everyday reason for a medicine, and has no subject of the medicine's held topic."""
        concept = subject.concept
        if concept.type is not SemanticType.MEDICINE:
            return False
        allowed = [reasons for medicines, reasons in _rules().everyday if medicines.matches(_names(concept))]
        if not allowed:
            return False
        usual = _topics_of(concept, ())
        if any(topic in usual for problem in self._problems.values() for topic in _topics_of(problem.concept, ())):
            return False
        given = reasons_for(subject.live, self._note) or [one for one in self._note.findings if not one.excluded]
        return any(reasons.matches(_names(finding.concept)) for reasons in allowed for finding in given)

    def _belongs_to(self, concept: Concept, title: str) -> list[Topic]:
        return [one.topic for one in self._situations if one.topic and one.covers(concept, title)]

    def _situations_of(self, problem: NoteConcept) -> Sequence[_Situation]:
        situations = _situations_for(problem.concept.name, problem.concept.broader)
        if not situations:
            return situations
        sure = [one for one in problem.live if OPEN_QUESTION.isdisjoint(one.modifiers) and one.line_kind in _OWN_WORDS]
        is_current = any(_PAST.isdisjoint(one.modifiers) for one in sure)
        known = long_known(problem.live, self._note)
        return [one for one in situations if (not known if one.topic and one.topic.grave else is_current)]

    @cached_property
    def _held(self) -> dict[str, list[Topic]]:
        """The topics for which each of the note's problems would be held."""
        held = {}
        for name, problem in self._problems.items():
            first = problem.live[0]
            term = " ".join(self._note.keys[first.start : first.end])
            if found := _topics_of(problem.concept, self._site_terms, term):
                known = long_known(problem.live, self._note)
                held[name] = [topic for topic in found if not (topic.grave and known)]
            if self._situations:
                held[name] = held.get(name) or self._belongs_to(problem.concept, name)
        return {name: found for name, found in held.items() if found}

    def _of_reasons(self, subject: NoteConcept) -> list[Topic]:
        """The held topics of a treatment's reasons. All must be held, or any one if it is outside the vocabulary."""
        reasons = [self._held.get(one.concept.name, []) for one in reasons_for(subject.live, self._note)]
        is_rare = subject.live[0].origin != Origin.VOCABULARY
        return [topic for found in reasons for topic in found] if is_rare or all(reasons) else []

    def _may_be_wrong(self, subject: NoteConcept) -> bool:
        concept = subject.concept
        if concept.type is not SemanticType.CONDITION or concept.name in self._coded:
            return False
        codes = confirming_codes(concept)
        if codes is None and not any(topic.grave for topic in _topics_of(concept, ())):
            return False
        if codes and any(code.startswith(codes) for code in self._codes):
            return False
        kinds = (one for one in self._problems.values() if one is subject or concept.name in one.concept.broader)
        wider = (self._problems[name] for name in concept.broader[:1] if name in self._problems)
        return not any(is_asserted(one.live, self._note) for one in (*kinds, *wider))


def _names(concept: Concept) -> tuple[str, ...]:
    return (concept.name, *concept.broader)


@lru_cache(CACHED_NAMES)
def _situations_for(name: str, broader: tuple[str, ...]) -> tuple[_Situation, ...]:
    names = (name, *broader)
    if not any(map(_rules().subjects.matchers, names)):
        return ()
    return tuple(one for one in _rules().situations if one.subjects.matches(names))


@lru_cache(CACHED_NAMES)
def _topics_of(concept: Concept, site_terms: tuple[str, ...], term: str = "") -> tuple[Topic, ...]:
    page = Page(concept.pages[0].url if concept.pages else "", concept.name)
    return topics(site_terms).matching(page, (term, *concept.broader), concept.trees)
