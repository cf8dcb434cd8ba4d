"""Tells whether a site's page fits the patient of a note, and how well. `site_pages` calls it.

A page that says whom or when it is for fits only if the note shows as much. The note is searched only on demand.
"""

import re
from functools import cache
from itertools import groupby

from afternote.language.catalogue.marks import FORMS, KINDS, USUAL, facet_of, in_notes, stem
from afternote.language.findings import PROBLEMS, ParsedNote
from afternote.language.lexicon import Use
from afternote.library.records import SITE
from afternote.linking.candidates import Candidate
from afternote.linking.routes import route_in_title, route_of
from afternote.links import Link, SemanticType, Status

# Of the pages that fit, the one with the lowest cost is sent.
SHOWN, ASSUMED, ASIDE = -2.0, 0.5, 3.0
NEARBY = 20  # tokens beside a mention, in which the words that narrow it are looked for
YOUNGEST_FOR_TABLETS = 10
ADULT = 30  # the age of a patient whose age is unknown
CHILDBEARING = (10, 56)
TIMES = {Status.DONE: "time:after", Status.PLANNED: "time:before", Status.ORDERED: "time:before"}

_DENIALS = frozenset(("no", "not", "without", "deny", "negative", "avoid", "if", "non"))
_YEAR = re.compile(r"(19\d|20[01])\d$")
_GESTATIONS = frozenset(f"{weeks}w{days}d" for weeks in range(4, 43) for days in range(7))
# A facet's cost when the note shows its value, where that is not SHOWN. Pregnancy thus outweighs age and sex.
_LEAST = {"state": 3 * SHOWN, "aspect": ASIDE, "form": 0.0, "route": -ASSUMED / 2}
# One concept holds CPAP and BiPAP. Of their pages, that which calls it what the note does is the better.
_SAME_NAME = -0.2
# These marks fit when the note leaves the time open, and best at the time beside them.
_WEAK_TIMES = {"time:home": "time:after", "time:ahead": "time:before"}


class Situation:
    """What one note shows of its patient."""

    def __init__(self, note: ParsedNote, upheld: list[Candidate]) -> None:
        self.note, self.upheld = note, upheld
        self._marks: dict[str, list[str]] = {}

    def has(self, name: str) -> bool:
        return bool([one for one in self.upheld if name == one.concept.name or name in one.concept.broader])

    def marks(self, facet: str) -> list[str]:
        """The facet's marks that the note shows, once for each occurrence."""
        if facet not in self._marks:
            self._marks[facet] = self._state() if facet == "state" else marks_in(self.note.keys, facet)
        return self._marks[facet]

    def _state(self) -> list[str]:
        patient, keys = self.note.patient, self.note.keys
        if patient.sex == "male" or (patient.age is not None and not CHILDBEARING[0] <= patient.age < CHILDBEARING[1]):
            return []
        signs = _signs_of_pregnancy().intersection(keys)
        found = marks_in(keys, "state") if signs else []
        if "state:postpartum" in found:
            return ["state:postpartum"]
        return ["state:pregnant"] if found or self.has("pregnancy") or not _GESTATIONS.isdisjoint(signs) else []


def marks_in(keys: list[str], facet: str) -> list[str]:
    phrases, found = in_notes(facet), []
    for word in phrases.keys() & keys:
        at = -1
        for _ in range(keys.count(word)):
            at = keys.index(word, at + 1)
            for place, phrase, mark in phrases[word]:
                start = at - place
                if keys[start : start + len(phrase)] == phrase and _DENIALS.isdisjoint(keys[max(start - 2, 0) : start]):
                    found.append(mark)
    return found


class PageNeed:
    """One link of a note, for which a page is sought."""

    def __init__(self, candidate: Candidate, link: Link, situation: Situation) -> None:
        self.candidate, self.link, self._situation, self._note = candidate, link, situation, situation.note
        self._costs: dict[tuple[str, frozenset[str]], float | None] = {}
        self._age = ADULT if self._note.patient.age is None else self._note.patient.age
        # A page that names no route is about the usual form, and not the eye drops, say.
        pages = candidate.concept.pages
        self._is_other_form = (
            link.semantic_type is SemanticType.MEDICINE
            and bool(pages)
            and pages[0].url != link.page.url
            and link.page.url.startswith(SITE)
        )
        self._time: str | None = None
        self._near: set[str] | None = None

    def cost(self, use: Use) -> float | None:
        """None if the page does not fit."""
        if use.ages and not use.ages[0] <= self._age < use.ages[1]:
            return None
        if use.others and not all(map(self._situation.has, use.others)):
            return None
        if self._is_other_form and use.source != "preferred" and "route" not in map(facet_of, use.marks):
            return None
        cost = _fixed_cost(use)
        for group in _by_facet(use.marks):
            if group not in self._costs:
                self._costs[group] = self._facet_cost(*group)
            if (more := self._costs[group]) is None:
                return None
            cost += more
        if use.words and not self._says(use.words):
            return None
        return cost + _SAME_NAME * bool(use.name and self._says(use.name))

    def is_over(self) -> bool:
        """Whether the note mentions it only as past, so that a handout's instructions would be out of date."""
        keys = self._note.keys
        for one in self.candidate.live:
            after = keys[one.end : min(one.end + 4, one.sentence.end)]
            if "resolved" not in after and not any(map(_YEAR.match, after[:2])):
                return False
        return True

    def is_reason_for(self, operation: "PageNeed") -> bool:
        """Whether this is what an operation has just dealt with, so that a page on living with it no longer fits."""
        sentences = {one.sentence.start for one in operation.candidate.live}
        is_beside = any(one.sentence.start in sentences for one in self.candidate.live)
        return is_beside and self.link.semantic_type in PROBLEMS

    def _facet_cost(self, facet: str, marks: frozenset[str]) -> float | None:
        match facet:
            case "sex":
                return SHOWN if f"sex:{self._note.patient.sex}" in marks else None
            case "time" if (mark := min(marks)) in _WEAK_TIMES:
                return {_WEAK_TIMES[mark]: SHOWN / 2, "": ASSUMED}.get(self._when())
            case "time":
                return SHOWN if self._when() in marks else None
            case "route":
                return _LEAST[facet] if f"route:{self._route()}" in marks else None
            case "reader" if self._age < 18:
                return None
            case "aspect":
                return ASIDE if marks <= {"aspect:again", *self._situation.marks(facet)} else None
            case "form":  # it only chooses between pages: one on the tablet still tells of the medicine
                is_young = self._age < YOUNGEST_FOR_TABLETS
                return ASSUMED * marks.isdisjoint(self._beside(facet) or ["form:liquid" if is_young else "form:solid"])
        shown = self._beside(facet) if facet in KINDS or facet in FORMS else self._situation.marks(facet)
        if not marks.isdisjoint(shown):
            return _LEAST.get(facet, SHOWN)
        return ASSUMED if not shown and marks & USUAL else None

    def _when(self) -> str:
        """`time:before` or `time:after`, or nothing if the note leaves it open."""
        if self._time is None:
            self._time = (
                TIMES.get(self.link.status) or _leading(self._beside("time")) or _leading(self._situation.marks("time"))
            )
        return self._time

    def _route(self) -> str:
        """The note's, or else the medicine's usual one, which is that of its MedlinePlus page."""
        given, page = route_of(self.candidate, self._note), self.link.page
        if given and given != "topical":
            return given
        tags = (choice.tag for choice in self.candidate.concept.pages if choice.url == page.url)
        usual = route_in_title(page.title) or next(tags, "") or "oral"
        # "Gel" and "apply" are also said of what goes in the eye or the vagina.
        return given if given and usual in ("oral", "injection") else usual

    def _beside(self, facet: str) -> list[str]:
        """The marks in the sentences that mention the concept."""
        keys: list[str] = []
        for one in self.candidate.live:
            start, end = max(one.sentence.start, one.start - NEARBY), min(one.sentence.end, one.end + NEARBY)
            keys += self._note.keys[start:end]
            keys.append(".")
        return marks_in(keys, facet)

    def _says(self, stems: tuple[str, ...]) -> bool:
        """Whether the stems are near a mention and not denied, or are initials in it, as "open angle" is in POAG."""
        keys, live = self._note.keys, self.candidate.live
        if self._near is None:
            spans = (range(max(one.start - 2 * NEARBY, 0), min(one.end + NEARBY, len(keys))) for one in live)
            self._near = {stem(keys[at]) for span in spans for at in span if keys[at - 1] not in _DENIALS}
        initials = "".join([word[0] for word in stems])
        is_spelt = len(stems) > 1 and any(one.abbreviated and initials in keys[one.start] for one in live)
        return is_spelt or self._near.issuperset(stems)


def least_cost(use: Use) -> float:
    """A lower bound on the cost for any patient, by which most pages are skipped without searching the note."""
    shown = sum([_LEAST.get(facet, SHOWN) for facet, _ in _by_facet(use.marks)])
    return _fixed_cost(use) + shown + _SAME_NAME * bool(use.name)


def _fixed_cost(use: Use) -> float:
    """Of two pages for the patient's age, that with the narrower range is the better."""
    by_age = SHOWN - 1 / (1 + use.ages[1] - use.ages[0]) if use.ages else 0
    return use.cost + by_age + ASIDE * bool(use.others)


@cache
def _by_facet(marks: tuple[str, ...]) -> tuple[tuple[str, frozenset[str]], ...]:
    return tuple((facet, frozenset(some)) for facet, some in groupby(sorted(marks), facet_of))


@cache
def _signs_of_pregnancy() -> frozenset[str]:
    return _GESTATIONS.union(in_notes("state"))


def _leading(times: list[str]) -> str:
    lead = 2 * times.count("time:after") - len(times)
    return "time:after" if lead > 0 else "time:before" if lead else ""
