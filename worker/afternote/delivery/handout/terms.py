"""Turns a note's term into the subject of a sentence that explains it. The handout's model calls it."""

import re

from afternote.links import Relation

_LONGEST_TERM = 60
_LONGEST_ABBREVIATION = 6
# "Abrasions" and "UTIs", but not "stenosis", "AS" or "caries".
_PLURAL = re.compile(r"(?<=[A-Za-z][^siu])(?<!ie)(?<!herpe)(?<!diabete)s$")


def subject(term: str, concept: str, relation: Relation) -> str:
    """The term, capitalised and usually singular. Empty if it needs no explaining."""
    if not relation or not term or len(term) > _LONGEST_TERM or term.casefold() == concept.casefold():
        return ""
    is_brand = relation in (Relation.BRAND, Relation.COMBINATION)
    if term.isupper() and (is_brand or len(term) > _LONGEST_ABBREVIATION):
        term = term.capitalize()
    if not is_brand and not _PLURAL.search(concept):
        term = _PLURAL.sub("", term)
    return term[0].upper() + term[1:] if term.split()[0].islower() else term
