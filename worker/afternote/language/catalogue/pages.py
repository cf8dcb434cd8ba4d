"""Reads all of a site's pages together, and gives each its `Use`s: what it is about, and for whom.

`with_site` calls it. Synonyms, codes and summaries add to the title. An age or time that a title omits is inferred from
how the other titles are worded.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from afternote.language import titles
from afternote.language.builder import LexiconBuilder
from afternote.language.catalogue import marks
from afternote.language.catalogue.ages import Ages, split_ages
from afternote.language.catalogue.house_style import mark_house_style
from afternote.language.catalogue.marks import facet_of
from afternote.language.catalogue.reader import TitleReader
from afternote.language.catalogue.shelves import without_shelves
from afternote.language.catalogue.wording import Word, cleaned, parts_of, words_of
from afternote.language.lexicon import Concept, Use
from afternote.language.tokens import Tokenizer
from afternote.library.records import PageRecord
from afternote.library.summaries import first_sentence
from afternote.library.vocabulary import Choice
from afternote.links import SemanticType

# If titles say "child" this many times as often as "adult", an unmarked one is for adults. Likewise for times.
LOPSIDED, FEWEST_MARKED = 3, 5
PAST_CHILDHOOD: Ages = (13, 200)
SECOND_HAND = 1.5  # the cost of a subject that comes from a synonym, a code or a summary
SERVED = 4.0  # the cost of a page on a concept that is much like the patient's
PREFERRED = -100.0

_BY_AGE = (SemanticType.CONDITION, SemanticType.SYMPTOM, SemanticType.PROCEDURE)


class Catalogue:
    def __init__(self, builder: LexiconBuilder, pages: Sequence[PageRecord]) -> None:
        self._builder, self._reader, self._tokenizer = builder, TitleReader(builder), Tokenizer()
        self._numbers = {concept.name: number for number, concept in reversed(list(enumerate(builder.concepts)))}
        self._pages, self._first_own = pages, len(builder.concepts)
        self._ages: dict[str, Ages | None] = {}
        worded = {}
        for page in pages:
            rest, self._ages[page.url] = split_ages(cleaned(page.title))
            worded[page.url] = self._words(rest)
        self._titles = without_shelves(worded, self._reader.names)
        mark_house_style(list(self._titles.values()), self._reader.names)
        self.uses = {page.url: self._reader.read(self._titles[page.url]) for page in pages}
        for page in pages:
            self._add_other_evidence(page)
        self._share_drug_codes()
        for page in pages:
            self._add_new_names(page)
        self._apply_conventions()
        self._add_served_concepts()

    def preferred(self, concept: int, title: str, order: int) -> Use:
        """The use of a preferred page. The site's row sets its subject; its title still says for whom and when."""
        rest, ages = split_ages(cleaned(title))
        use = self._reader.marks_for(concept, self._words(rest))
        found = tuple(mark for mark in use.marks if facet_of(mark) not in ("purpose", "reader"))
        return replace(use, marks=found, ages=ages or use.ages, cost=PREFERRED + order / 1000, source="preferred")

    def _words(self, text: str) -> list[Word]:
        return words_of(parts_of(text), self._tokenizer.__getitem__)

    def _add_other_evidence(self, page: PageRecord) -> None:
        uses, title = self.uses[page.url], self._titles[page.url]
        is_understood = any(not use.words and not use.others and use.cost < 1 for use in uses)
        if not is_understood and (page.coded_names or self._builder.names_of(page.synonyms)):
            uses[:] = [use for use in uses if use.words or use.others]  # those say more than a half-read title
        evidence = [("synonym", name) for name in page.synonyms]
        if not is_understood:
            evidence += [("code", name) for name in page.coded_names]
            evidence += [("summary", first_sentence(page.summary).partition(" is ")[0])] * (not uses)
        for source, text in evidence:
            exact = self._builder.find(text, short=True) if text else None
            is_known = exact is not None and self._builder.concepts[exact].type is not SemanticType.OTHER
            read = (
                [Use(self._builder.concepts[exact].name)]
                if exact is not None and is_known
                else self._reader.read(self._words(cleaned(text)))
            )
            for use in read:
                if not any(known.concept == use.concept and not known.words and not known.others for known in uses):
                    told = self._reader.marks_for(self._numbers[use.concept], title)
                    cost = use.cost + SECOND_HAND
                    uses.append(
                        replace(
                            use, marks=(*told.marks, *use.marks), ages=told.ages or use.ages, cost=cost, source=source
                        )
                    )

    def _share_drug_codes(self) -> None:
        """A page whose title names no known medicine takes that of another page with the same RxNorm code."""
        known = {
            code: use.concept
            for page in self._pages
            for use in self.uses[page.url]
            for code in page.rxnorm
            if not use.others and len(page.rxnorm) == 1
        }
        for page in self._pages:
            if not self.uses[page.url]:
                for name in dict.fromkeys(known[code] for code in page.rxnorm if code in known):
                    use = self._reader.marks_for(self._numbers[name], self._titles[page.url])
                    self.uses[page.url].append(replace(use, cost=SECOND_HAND, source="code"))

    def _add_new_names(self, page: PageRecord) -> None:
        """Unknown synonyms become terms. So does an unknown subject, as a concept of the site's own."""
        builder, uses, title = self._builder, self.uses[page.url], self._titles[page.url]
        new = [name for name in page.synonyms if builder.is_free(name)]
        plain = [use for use in uses if not use.words and not use.others and use.source == "title"]
        plain = plain or [use for use in uses if not use.words and not use.others and not use.cost % SECOND_HAND]
        if plain:
            concept = self._numbers[plain[0].concept]
        else:
            subject = _subject(title)
            kind = titles.type_of_page("", subject)
            if any(facet_of(mark) == "form" or mark == "route:injection" for word in title for mark in word.marks):
                kind = SemanticType.MEDICINE
            # Notes use numbers, and single everyday words, for other things.
            is_name = (" " in subject or kind is not SemanticType.OTHER) and not re.search(r"(^| )\d", subject)
            is_term = not uses and is_name and builder.is_free(subject)
            if is_term or new:
                name = titles.plain_name(subject if is_term else new[0])
                concept = self._numbers[name] = builder.new(Concept(name, kind, (Choice(page.url),)))
                new += [subject] * is_term
            elif not uses and (same := builder.find(subject)) is not None and same >= self._first_own:
                concept = same
            else:
                return
            source = "synonym" if page.synonyms else "own title"
            uses.append(replace(self._reader.marks_for(concept, title), source=source))
        for name in new:
            builder.define(name, concept)

    def _pair(self, pair: str) -> tuple[str, str]:
        """The names of the two concepts in `a > b` or `a = b`. A name is empty if a site's term hides it."""
        first, second = ("".join(self._builder.names_of([term.strip()])) for term in re.split("[>=]", pair))
        return first, second

    def _add_served_concepts(self) -> None:
        served: defaultdict[str, list[str]] = defaultdict(list)
        for pair in marks.listed("serving"):
            first, second = self._pair(pair)
            served[first].append(second)
            served[second] += [first] * ("=" in pair)
        at_risk = dict(map(self._pair, marks.listed("at_risk")))
        for uses in self.uses.values():
            uses += [
                replace(use, concept=at_risk[use.concept], marks=(), cost=use.cost + SERVED, source="at risk")
                for use in uses
                if use.marks == ("purpose:prevention",) and use.concept in at_risk
            ]
            own = {use.concept for use in uses}
            uses += [
                replace(use, concept=name, cost=use.cost + SERVED, source="alike")
                for use in uses
                for name in served[use.concept]
                if name not in own
            ]

    def _apply_conventions(self) -> None:
        for url, uses in self.uses.items():
            uses[:] = [replace(use, ages=self._ages[url] or use.ages) for use in uses]
        concepts, every = self._builder.concepts, [use for uses in self.uses.values() for use in uses[:1]]
        times = Counter(mark for use in every for mark in use.marks)
        unmarked_is_adult = _is_unmarked_adult(every)
        unmarked_is_before = times["time:after"] + times["time:home"] >= max(
            FEWEST_MARKED, LOPSIDED * times["time:before"]
        )
        childhood = self._builder.names_of(marks.listed("childhood"))
        for url, uses in self.uses.items():
            for index, use in enumerate(uses):
                concept = concepts[self._numbers[use.concept]]
                is_young = use.concept in childhood or titles.patient_of(use.concept) in ("infant", "child")
                if unmarked_is_adult and not use.ages and concept.type in _BY_AGE and not is_young:
                    use = replace(use, ages=PAST_CHILDHOOD, cost=use.cost + 1)
                is_operation = concept.type is SemanticType.PROCEDURE and "time" not in map(facet_of, use.marks)
                if unmarked_is_before and is_operation and not any(word.key == "care" for word in self._titles[url]):
                    use = replace(use, marks=(*use.marks, "time:ahead"))
                uses[index] = use


def _is_unmarked_adult(uses: list[Use]) -> bool:
    """Whether a title with no age means adults, judged by how the catalogue marks its other titles."""
    young = [use.concept for use in uses if use.ages and use.ages[0] < 18]
    adult = [use.concept for use in uses if use.ages and use.ages[0] >= 18]
    with_unmarked_page = {use.concept for use in uses if not use.ages}.intersection(young).difference(adult)
    is_seldom_marked = len(young) >= max(FEWEST_MARKED, LOPSIDED * len(adult))
    return is_seldom_marked or len(with_unmarked_page) >= max(FEWEST_MARKED, len(set(young).intersection(adult)))


def _subject(title: list[Word]) -> str:
    """The words from the first to the last that no mark explains, in the first part that has any."""
    plain = [place for place, word in enumerate(title) if word.stem and not word.marks]
    plain = [place for place in plain if title[place].part == title[plain[0]].part]
    end = plain[-1] + 1 if plain else 0
    if plain and end < len(title) and title[end].key in ("disease", "syndrome", "disorder", "care", "test"):
        end += title[end].part == title[plain[0]].part
    return " ".join(word.text for word in title[plain[0] : end]) if plain else ""
