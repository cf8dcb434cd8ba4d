"""Tells whether a site's page fits the patient of a note, and how well. `site_pages` calls it.

A page that says whom or when it is for fits only if the note shows as much. The note is searched only on demand.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby

from afternote.language import titles
from afternote.language.catalogue.marks import FORMS, KINDS, USUAL, facet_of, in_notes, stem
from afternote.language.findings import PROBLEMS, ParsedNote
from afternote.language.lexicon import Use
from afternote.language.trie import longest
from afternote.linking.candidates import Candidate
from afternote.linking.routes import route_of
from afternote.links import Link, Status

# Of the pages that fit, the one with the lowest cost is sent.
SHOWN, ASSUMED, ASIDE = -2.0, 0.5, 3.0
NEARBY = 20  # tokens on each side of a mention, in which the words that narrow it are looked for
YOUNGEST_FOR_TABLETS = 10

_DENIALS = frozenset(("no", "not", "without", "deny", "negative", "avoid", "if", "non"))
_YEAR = re.compile(r"(19\d|20[01])\d$")
_GESTATION = re.compile(r"[1-4]?\dw\dd?$")
TIMES = {Status.DONE: "time:after", Status.PLANNED: "time:before", Status.ORDERED: "time:before"}
# A mark that fits unless the note shows the time beside it.
_WEAK_TIMES = {"time:home": ("time:after", "time:before"), "time:ahead": ("time:before", "time:after")}


class Situation:
    """What one note shows of its patient."""

    def __init__(self, note: ParsedNote, candidates: list[Candidate]) -> None:
        self.note = note
        self.upheld = candidates  # those that the note does not rule out

    @cached_property
    def concepts(self) -> set[str]:
        return {name for one in self.upheld for name in (one.concept.name, *one.concept.broader)}

    @cached_property
    def marks(self) -> Counter[str]:
        found = self.marks_in([range(len(self.note.keys))])
        if any(map(_GESTATION.match, self.note.keys)) or "pregnancy" in self.concepts:
            found["state:pregnant"] += 1
        if found["state:postpartum"] or self.note.patient.sex == "male" or (self.note.patient.age or 20) < 10:
            del found["state:pregnant"]
        return found

    def marks_in(self, spans: Iterable[range]) -> Counter[str]:
        keys, phrases = self.note.keys, in_notes()
        found: Counter[str] = Counter()
        for start in {start for span in spans for start in span if keys[start] in phrases}:
            marks = longest(phrases, keys, start)[1]
            if marks and _DENIALS.isdisjoint(keys[max(start - 2, 0) : start]):
                found.update(marks)
        return found


class Need:
    """One link of a note, for which a page is sought."""

    def __init__(self, candidate: Candidate, link: Link, situation: Situation) -> None:
        self.candidate, self.link, self._situation, self._note = candidate, link, situation, situation.note

    def cost(self, use: Use) -> float | None:
        """None if the page does not fit."""
        cost, age = use.cost + ASIDE * bool(use.others), self._note.patient.age
        if use.ages:
            low, high = use.ages
            if not (low <= age < high if age is not None else low <= 30 < high):
                return None
            cost += SHOWN - 1 / (1 + high - low)
        if use.others and not self._situation.concepts.issuperset(use.others):
            return None
        if use.words and not self._near_stems.issuperset(use.words):
            return None
        for facet, marks in groupby(sorted(use.marks), facet_of):
            more = self._facet_cost(facet, set(marks))
            if more is None:
                return None
            cost += more
        return cost

    def is_over(self, *, is_first: bool) -> bool:
        """Whether the note tells of it only as past. A handout gives orders, which are then out of date."""
        keys = self._note.keys
        return not is_first and all(
            "resolved" in keys[one.end : min(one.end + 4, one.sentence.end)]
            or any(map(_YEAR.match, keys[one.end : one.end + 2]))
            for one in self.candidate.live
        )

    def is_reason_for(self, operation: "Need") -> bool:
        """Whether this is what an operation has just dealt with, so that a page on living with it no longer fits."""
        sentences = {one.sentence.start for one in operation.candidate.live}
        return self.link.semantic_type in PROBLEMS and any(
            one.sentence.start in sentences for one in self.candidate.live
        )

    def _facet_cost(self, facet: str, marks: set[str]) -> float | None:
        if facet == "sex":
            return SHOWN if f"sex:{self._note.patient.sex}" in marks else None
        if facet == "time":
            [mark, *_] = marks
            if mark in _WEAK_TIMES:
                return {_WEAK_TIMES[mark][0]: SHOWN / 2, "": ASSUMED}.get(self.time)
            return SHOWN if self.time == mark else None
        if facet == "reader" and (self._note.patient.age or 18) < 18:
            return None
        if facet == "route":
            return SHOWN if f"route:{self.route}" in marks else None
        if facet == "aspect":
            return ASIDE if all(mark == "aspect:again" or self._situation.marks[mark] for mark in marks) else None
        found = self._beside if facet in KINDS or facet in FORMS else self._situation.marks
        shown = {mark for mark in found if facet_of(mark) == facet}
        if facet == "form":
            # The form only chooses between pages: one on the tablet still tells of the medicine.
            is_young = (self._note.patient.age or YOUNGEST_FOR_TABLETS) < YOUNGEST_FOR_TABLETS
            return ASSUMED * marks.isdisjoint(shown or {"form:liquid" if is_young else "form:solid"})
        if shown & marks:
            return SHOWN - (facet == "state")
        return ASSUMED if not shown and marks & USUAL else None

    @cached_property
    def time(self) -> str:
        """`time:before` or `time:after`, or nothing if the note leaves it open."""
        if self.link.status in TIMES:
            return TIMES[self.link.status]
        for found in (self._beside, self._situation.marks):
            if lead := found["time:after"] - found["time:before"]:
                return "time:after" if lead > 0 else "time:before"
        return ""

    @cached_property
    def route(self) -> str:
        """The note's, or else the medicine's usual one, which is that of its MedlinePlus page."""
        tags = [choice.tag for choice in self.candidate.concept.pages if choice.url == self.link.page.url]
        usual = titles.split_route(self.link.page.title)[1] or "".join(tags[:1]) or "oral"
        given = route_of(self.candidate, self._note)
        # "Gel" and "apply" are also said of what goes in the eye or the vagina.
        return usual if not given or (given == "topical" and usual not in ("oral", "injection")) else given

    @cached_property
    def _beside(self) -> Counter[str]:
        """The marks in the sentences that mention the concept."""
        return self._situation.marks_in(
            range(max(one.sentence.start, one.start - NEARBY), min(one.sentence.end, one.end + NEARBY))
            for one in self.candidate.live
        )

    @cached_property
    def _near_stems(self) -> set[str]:
        keys = self._note.keys
        return {
            stem(key) for one in self.candidate.live for key in keys[max(one.start - 2 * NEARBY, 0) : one.end + NEARBY]
        }
