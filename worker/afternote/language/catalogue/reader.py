"""Reads one title: the concepts that the page is about, and what must be true of a patient for it to fit.

No word is ignored unless it is known to be filler. One that may narrow the subject must be found in the note.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec.structs import replace

from afternote.language import words
from afternote.language.builder import LexiconBuilder
from afternote.language.catalogue import marks
from afternote.language.catalogue.marks import AGES, FILLER, FORMS, KINDS, facet_of
from afternote.language.catalogue.names import BODY, Match, Names, stems_of
from afternote.language.catalogue.rest import JOINS, stands_alone, unknown_words
from afternote.language.catalogue.wording import Word
from afternote.language.lexicon import Concept, Use
from afternote.links import SemanticType

# Words with these marks are left out of the first search for names, so that "asthma in children" is asthma.
_ASIDES = frozenset(("filler", "age", "sex", "time", "state", "reader"))
_AUDIENCES = {"state:pregnant": ("pregnancy",), "state:postpartum": ("postpartum",)}
_IMPLIED_ROUTES = {"form:solid": "route:oral", "device:inhaler": "route:inhaled", "device:nebulizer": "route:inhaled"}
_NEVER_IMPLIED = ("age", "closure", "degree")
_TIMED = (SemanticType.PROCEDURE, SemanticType.TEST)
_BOTH_TIMES = {"time:before", "time:after"}
MOST_UNKNOWN = 4  # words


class TitleReader:
    def __init__(self, builder: LexiconBuilder) -> None:
        self.names, self._concepts = Names(builder), builder.concepts
        self._recurring = {builder.find(term) for term in marks.listed("recurring")}

    def read(self, title: list[Word]) -> list[Use]:
        """The uses of a page with this title. "Finger or Thumb Dislocation" is read once for each site."""
        for at in range(1, len(title) - 1):
            if title[at].key in ("or", "/") and title[at - 1].stem in BODY and title[at + 1].stem in BODY:
                either = (title[:at] + title[at + 2 :], title[: at - 1] + title[at + 1 :])
                return list(dict.fromkeys(use for one in either for use in self._read(one)))
        return self._read(title)

    def _read(self, title: list[Word]) -> list[Use]:
        stems = {place: word.stem for place, word in enumerate(title) if word.stem}
        found = [match for match in self.names.matches(stems) if self._is_whole(match, title)]
        if len(set(stems.values())) < len(stems):  # a repeated word is found only where it first stands
            pieces = accumulate(word.key in JOINS for word in title)
            numbered = [(word.part, piece) for word, piece in zip(title, pieces, strict=True)]
            for piece in dict.fromkeys(numbered):
                found += self.names.matches({at: stem for at, stem in stems.items() if numbered[at] == piece})
        found += self._abbreviations(title)
        # "Shot" is a route in "Insulin Shots", but in "Flu Shot" it is what makes the subject a medicine.
        medicines = (match for match in found if self._concept(match).type is SemanticType.MEDICINE)
        if any(FORMS.isdisjoint(facet_of(mark) for at in one.places for mark in title[at].marks) for one in medicines):
            asides = _ASIDES | FORMS
        else:
            title, asides = [_without(word, FORMS) for word in title], _ASIDES
        plain = {place for place in stems if asides.isdisjoint(map(facet_of, title[place].marks))}
        covers = [
            self._cover([match for match in found if plain.issuperset(match.places)], title, plain),
            self._cover([match for match in found if match.name.is_vocabulary], title, plain),
            self._cover(found, title, plain),
        ]
        covers.append(self._wider_cover(covers[0], found, title, plain))
        uses: dict[str, Use] = {}
        for cover in dict.fromkeys(covers):
            for use in self._uses(cover, found, title):
                known = uses.get(use.concept)
                if known is None or len(use.words) + len(use.others) < len(known.words) + len(known.others):
                    uses[use.concept] = use
        for use in list(uses.values()):
            if narrower := self._for_audience(use):
                uses.setdefault(narrower.concept, narrower)
        return list(uses.values())

    def _for_audience(self, use: Use) -> Use | None:
        """The vocabulary has concepts such as "high blood pressure in pregnancy", which a note may name outright."""
        said = [word for mark in use.marks for word in _AUDIENCES.get(mark, ())]
        said += ["newborn", "infant"] * (use.ages is not None and use.ages[1] <= 2)
        own = _stems_in(use.concept)
        for word in said:
            concept = self.names.concept_of({*filter(None, own), marks.stem(word)})
            if concept is not None and self._concepts[concept].name != use.concept:
                rest = tuple(mark for mark in use.marks if mark not in _AUDIENCES)
                return replace(use, concept=self._concepts[concept].name, marks=rest, ages=None, cost=use.cost + 1)
        return None

    def marks_for(self, concept: int, title: list[Word]) -> Use:
        """The use of a page whose subject is known from elsewhere, so that its title tells only whom it is for."""
        own = set(self._name_stems(concept))
        found = {mark for word in title if word.stem not in own for mark in word.marks}
        return self._use(concept, {mark for mark in found if facet_of(mark) not in (*KINDS, "aspect")})

    def _concept(self, match: Match) -> Concept:
        return self._concepts[match.name.concept]

    def _name_stems(self, concept: int) -> list[str]:
        return _stems_in(self._concepts[concept].name)

    def _is_whole(self, match: Match, title: list[Word]) -> bool:
        """A name may borrow filler only from its own part: "Diabetes: Patient Education" is not diabetes education."""
        parts = {title[place].part for place in match.places}
        asides = [title[place] for place in match.places if _ASIDES.intersection(map(facet_of, title[place].marks))]
        return len(parts) == 1 or all(facet_of(word.marks[-1]) in ("state", "age") for word in asides)

    def _abbreviations(self, title: list[Word]) -> Iterator[Match]:
        in_capitals = all(word.text.isupper() for word in title if word.text.isalpha())
        for place, word in enumerate(title):
            is_word = word.marks or (in_capitals and word.key in words.ORDINARY)
            if sum(map(str.isupper, word.text)) > 1 and not is_word and (name := self.names.abbreviated(word.key)):
                yield Match(name, (place,))

    def _cover(self, found: list[Match], title: list[Word], plain: set[int]) -> tuple[Match, ...]:
        """The longest names that share no word. One made only of marks, such as "exercise", counts only if alone."""

        def rank(match: Match) -> tuple[int, ...]:
            span = title[match.places[0] : match.places[-1] + 1]
            gaps = sum(bool(word.stem) for word in span) - len(match.places)
            marked = sum(bool(title[place].marks) for place in match.places)
            return -len(plain.intersection(match.places)), gaps, marked - len(match.places), -marked, *match.places

        solid = [match for match in found if any(not title[place].marks for place in match.places)]
        if not solid and all(word.marks or not word.stem for word in title):
            solid = [match for match in found if any(title[place].marks != (FILLER,) for place in match.places)]
        cover: list[Match] = []
        for match in sorted(solid, key=rank):
            if all(set(match.places).isdisjoint(other.places) for other in cover):
                cover.append(match)
        return tuple(sorted(cover, key=lambda match: match.places))

    def _wider_cover(
        self, cover: Sequence[Match], found: list[Match], title: list[Word], plain: set[int]
    ) -> tuple[Match, ...]:
        """Reads "Ankle Sprain" as a sprain too, since a note may name the site or kind apart from the term."""
        if len(cover) != 1:
            return ()
        narrowing = {
            at
            for at in cover[0].places
            if title[at].stem in BODY or not KINDS.isdisjoint(map(facet_of, title[at].marks))
        }
        rest, narrow = set(cover[0].places) - narrowing, self._concept(cover[0])
        broader = {
            *narrow.broader,
            *(self._concept(one).name for one in found if self._concept(one).pages[:1] == narrow.pages[:1]),
        } - {narrow.name}
        return self._cover(
            [one for one in found if set(one.places) == rest and self._concept(one).name in broader], title, plain
        )

    def _uses(self, cover: Sequence[Match], found: list[Match], title: list[Word]) -> Iterator[Use]:
        covered = {title[place].stem for match in cover for place in match.places}
        # A title may name its subject twice: "Bowel Blockage (Intestinal Obstruction)".
        for match in found:
            part = title[match.places[-1]].part
            is_apart = any(
                one.name.concept == match.name.concept
                and not set(one.places) < set(match.places)
                and (title[one.places[-1]].part != part or any(word.key in JOINS for word in title))
                for one in cover
            )
            covered.update(title[place].stem for place in match.places if is_apart)
        outside = {mark for word in title if word.stem and word.stem not in covered for mark in word.marks}
        for match in cover:
            others = [other for other in cover if other.name.concept != match.name.concept]
            needed = [other for other in others if not stands_alone(match, other, title, self._concepts)]
            required, unknown = unknown_words(match, covered, title, self.names)
            if unknown <= MOST_UNKNOWN:
                alike = [one for one in cover if one.name.concept == match.name.concept]
                said = outside | self._marks_inside(match, title)
                if "route" not in map(facet_of, said):  # a brand may be of one form only
                    said |= {f"route:{one.name.route}" for one in alike if one.name.route}
                use = self._use(match.name.concept, said)
                yield replace(
                    use,
                    words=(*required, *self._narrowing_words(match, title)),
                    name=max((self._other_name(one, title) for one in alike), key=len),
                    others=tuple(dict.fromkeys(self._concept(other).name for other in needed)),
                    cost=unknown + (len(others) - len(needed)) / 4,
                )

    def _use(self, concept: int, found: set[str]) -> Use:
        kind = self._concepts[concept].type
        idle = {"filler"} if kind is SemanticType.MEDICINE else {"filler", *FORMS}
        if kind not in _TIMED and "aspect:surgery" not in found:
            idle |= {"time", "approach"}
        found = {mark for mark in found if facet_of(mark) not in idle}
        if kind in _TIMED:
            found -= {"aspect:surgery", "aspect:tests", "purpose:screening"}
        if kind is SemanticType.MEDICINE:
            found -= {"aspect:medicine", "purpose:prevention"}
            routes = {mark for mark in found if facet_of(mark) == "route"}
            # "Rectal Cream" is rectal, and "Tablets" are oral unless the title says otherwise.
            found -= {"route:topical"} if len(routes) > 1 else set()
            found |= set() if routes else {_IMPLIED_ROUTES[mark] for mark in found & _IMPLIED_ROUTES.keys()}
        if kind is SemanticType.SELF_CARE:
            found -= {"aspect:diet", "aspect:exercise", "aspect:tests", "purpose:prevention"}
        if "purpose:prevention" in found and (concept in self._recurring or "aspect:again" in found):
            found = found - {"purpose:prevention"} | {"aspect:again"}
        if found & _BOTH_TIMES:
            found -= {"time:home", "time:ahead"} | (_BOTH_TIMES if found >= _BOTH_TIMES else set())
        bands = [AGES[mark] for mark in found if mark in AGES]
        # "Your Baby: A Guide for Parents" is for a baby, but "Teens and Adults" is for both.
        wider = {AGES["age:child"], AGES["age:adult"]}
        if len(bands) > 1 and all(low < 18 and high <= 20 for low, high in bands):
            bands = [band for band in bands if band not in wider]
        if any(high <= 20 for _, high in bands):
            found.discard("reader:carer")
        ages = (min(low for low, _ in bands), max(high for _, high in bands)) if bands else None
        return Use(self._concepts[concept].name, tuple(sorted(found - AGES.keys())), ages)

    def _marks_inside(self, match: Match, title: list[Word]) -> set[str]:
        """The marks on a name's own words that the concept does not imply: "childhood asthma" is just asthma."""
        bag, own = {title[place].stem for place in match.places}, self._name_stems(match.name.concept)
        found = set()
        for word in (title[place] for place in match.places if title[place].stem not in own):
            for mark in word.marks:
                if facet_of(mark) in KINDS:
                    rivals = marks.title_words(facet_of(mark)) - marks.title_words(mark)
                    is_said = bool(self.names.siblings(bag, word.stem, rivals))
                else:
                    rest = bag - {one.stem for one in title if mark in one.marks}
                    is_said = self.names.concept_of(rest) == match.name.concept or facet_of(mark) in _NEVER_IMPLIED
                if is_said:
                    found.add(mark)
        return found

    def _narrowing_words(self, match: Match, title: list[Word]) -> list[str]:
        """The words that make a name just one of the kinds or sites that its concept holds, in the title's order."""
        said, own = [title[place] for place in match.places], self._name_stems(match.name.concept)
        bag = {word.stem for word in said}
        sites = (bag & BODY).difference(own, marks.title_words("level")) if len(bag) > 1 else set()
        found = {site for site in sites if self.names.siblings(bag, site, BODY) > 3}
        if self._concept(match).type in (SemanticType.CONDITION, SemanticType.PROCEDURE):
            added = self.names.added_words(bag, own) - marks.IDLE
            if any(word.stem in added and not word.marks for word in said):
                found |= added - marks.title_words(FILLER)
        return [word.stem for word in said if word.stem in found]

    def _other_name(self, match: Match, title: list[Word]) -> tuple[str, ...]:
        said = {title[place].stem for place in match.places}
        return tuple(sorted(said.difference(self._name_stems(match.name.concept))))


def _stems_in(name: str) -> list[str]:
    return stems_of([words.key(word) for word in re.findall(r"\w+", name)])


def _without(word: Word, facets: frozenset[str]) -> Word:
    return replace(word, marks=tuple(mark for mark in word.marks if facet_of(mark) not in facets))
