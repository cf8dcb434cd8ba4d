"""Tells how a note's term relates to its concept's name, for the sentence that explains it to the patient.

The vocabulary files a term under the concept whose page serves it, which is often not a synonym. So a relation is
claimed only for a term of `data/glossary.txt`, an abbreviation of one, or a medicine's brand.
"""

from functools import cache, lru_cache
from pathlib import Path

from afternote.language.tokens import Tokenizer
from afternote.language.words import INSIDE, key
from afternote.library import vocabulary
from afternote.linking import rules
from afternote.links import Relation, SemanticType

CACHED_TERMS = 20_000
_tokenizer = Tokenizer()
_COMBINATIONS, _NOT_BRANDS = (rules.names(rules.read("brands")[name]) for name in ("combinations", "others"))


@lru_cache(CACHED_TERMS)
def relation_of(name: str, kind: SemanticType, keys: tuple[str, ...]) -> Relation | None:
    """For a term with these word keys. None if it has all the words of the concept's name."""
    if _words(name) <= set(keys):
        return None
    if len(keys) == 1 and keys[0] in _initials(name):
        return Relation.SYNONYM
    return _relations(name, kind).get(frozenset(keys) - INSIDE, Relation.NONE)


@cache
def _words(term: str) -> frozenset[str]:
    return frozenset(_tokenizer.phrase(term)) - INSIDE


@cache
def _relations(name: str, kind: SemanticType) -> dict[frozenset[str], Relation]:
    brands = _brands(name) if kind is SemanticType.MEDICINE else []
    listed = (
        (Relation.BRAND, [term for term in brands if term not in _COMBINATIONS]),
        (Relation.COMBINATION, [term for term in brands if term in _COMBINATIONS]),
        (Relation.KIND, _terms(name, 1)),
        (Relation.SYNONYM, _terms(name, 0)),  # last, so that it wins: "influenza A" has the words of "influenza"
    )
    return {_words(term): relation for relation, terms in listed for term in terms}


@cache
def _initials(name: str) -> set[str]:
    spelled_out = (term.split() for term in (name, *_terms(name, 0)))
    return {key("".join(word[0] for word in words if word not in INSIDE)) for words in spelled_out}


def _terms(name: str, column: int) -> list[str]:
    cells = _rows(rules.DATA / "glossary.txt").get(name, "").split("|")[column : column + 1]
    return [term for cell in cells for pattern in rules.names(cell) for term in vocabulary.expand(pattern)]


def _brands(name: str) -> list[str]:
    """The vocabulary writes a brand, and no other term, with one capital."""
    cells = _medicines().get(name, "").split("|")
    if len(cells) < 3 or "druginfo/" not in cells[2]:
        return []
    terms = (term for pattern in rules.names(cells[1]) for term in vocabulary.expand(pattern.partition("[")[0]))
    capitalised = (term for term in terms if term.split()[0].istitle() and term[:2].replace("-", "").isalpha())
    return [term for term in capitalised if term not in _NOT_BRANDS and term not in name]


@cache
def _medicines() -> dict[str, str]:
    return {name: row for file in vocabulary.FOLDER.glob("medicines-*.txt") for name, row in _rows(file).items()}


@cache
def _rows(file: Path) -> dict[str, str]:
    lines = file.read_text(encoding="utf-8").splitlines()
    return {name: rest for name, _, rest in (line.partition(" |") for line in lines if not line.startswith("#"))}
