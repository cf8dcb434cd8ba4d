"""Judges what a title holds besides a concept and its marks: other concepts, and words that are not understood.

The title reader calls it. A word that may narrow the subject must then be found in the note; the others only add cost.
"""

import re
from collections.abc import Sequence

from afternote.language.catalogue.names import BODY, Match, Names
from afternote.language.catalogue.wording import Word
from afternote.language.lexicon import Concept
from afternote.links import SemanticType

JOINS = frozenset(("and", "or", ",", "/"))

_MEDICAL = re.compile(r"(itis|osis|emia|ectomy|otomy|ostomy|plasty|scopy|pathy|oma|algia|plasia)$")
_NUMBERED = frozenset(("type", "stage", "grade"))


def is_clinical(word: Word, names: Names) -> bool:
    return word.stem in BODY or word.stem in names.telling or bool(_MEDICAL.search(word.key))


def stands_alone(match: Match, other: Match, title: list[Word], concepts: Sequence[Concept]) -> bool:
    """Whether the page serves a patient who has the concept of `match`, and not that of `other`."""
    one, two = concepts[match.name.concept], concepts[other.name.concept]
    first, second = sorted((match, other), key=lambda each: each.places)
    last, following = title[first.places[-1]], title[second.places[0]]
    between = {word.key for word in title[first.places[-1] + 1 : second.places[0]]}
    is_gloss = following.bracketed and following.part == last.part + 1
    if two.name in one.broader:
        return True
    if one.name in two.broader:
        return (is_gloss and one.pages[:1] == two.pages[:1]) or not between.isdisjoint(("and", "or"))
    if is_gloss:
        return one.type is two.type or match is second
    is_related = not _family(one).isdisjoint(_family(two))
    if one.type is SemanticType.CONDITION and two.type is SemanticType.SYMPTOM:
        # "Itchy Skin: Eczema" describes eczema, but "Diabetes and Itching" is on one aspect of diabetes.
        return is_related or last.part != following.part or between.isdisjoint(("and", "with", "in", "from", "during"))
    if between.isdisjoint(JOINS) or one.type is SemanticType.MEDICINE or not between.isdisjoint(("with", "for")):
        return False
    return "or" in between or is_related or one.type is two.type is SemanticType.SYMPTOM


def unknown_words(match: Match, covered: set[str], title: list[Word], names: Names) -> tuple[list[str], int]:
    """The stems that the note must have, and how many other words are not understood."""
    required, unknown = [], 0
    glossed = title[match.places[0]].part - 1 if all(title[place].bracketed for place in match.places) else None
    for place, word in enumerate(title):
        is_number = word.key[:1].isdigit() and title[place - 1].key not in _NUMBERED
        if word.stem and not (word.marks or word.stem in covered or is_number or word.part == glossed):
            if _narrows(place, match, title, names):
                required.append(word.stem)
            else:
                unknown += 1
    return required, unknown


def _narrows(place: int, match: Match, title: list[Word], names: Names) -> bool:
    word = title[place]
    own = [at for at in match.places if title[at].part == word.part]
    if _MEDICAL.search(word.key):
        return True
    if not own:  # "Arthritis: Thumb", but not "Stronger Bones: Osteoporosis"
        return all(is_clinical(one, names) for one in title if one.part == word.part and one.stem and not one.marks)
    if place > own[0]:  # "Cellulitis of the Eyelid", but not "Stomach Bug Survival Guide"
        return is_clinical(word, names) or word.key[:1].isdigit()
    if any(one.key == "for" for one in title[place : own[0]]):  # "Sound Waves for Kidney Stones"
        return not word.key.endswith("ing")
    # "Quorvane Fever", but not "Taming Migraine" or "The Road Back From Pneumonia"
    is_attached = all(
        one.stem and (not one.marks or one.marks[0].startswith(("course", "cause"))) for one in title[place : own[0]]
    )
    return is_attached and (not word.key.endswith("ing") or word.stem in names.telling)


def _family(concept: Concept) -> set[str]:
    return {*concept.broader[:1], *(choice.url for choice in concept.pages)}
