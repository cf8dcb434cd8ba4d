"""Reads the built-in vocabulary, for `Library`. README.md in this folder gives the format of its files."""

import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct

from afternote.library.overlay import Rule
from afternote.library.records import SITE, PageRecord
from afternote.links import SemanticType

FOLDER = Path(__file__).parent
TITLES = FOLDER / "titles.tsv"
NO_CONCEPT = "-"


class Term(Struct, frozen=True):
    text: str
    route: str = ""


class Choice(Struct, frozen=True, array_like=True):
    """A page for a concept, and the patient or route that it is limited to."""

    url: str
    tag: str = ""


class Definition(Struct, frozen=True):
    name: str
    type: SemanticType
    terms: tuple[Term, ...]
    pages: tuple[Choice, ...]
    broader: str


class Sense(Struct, frozen=True):
    abbreviation: str
    concept: str
    context: tuple[str, ...]
    default: bool


class Vocabulary(Struct, frozen=True):
    """All that says which terms there are and where they lead, apart from the pages' own names."""

    definitions: list[Definition]
    senses: list[Sense]
    overlay: tuple[Rule, ...] = ()  # the site's changes, which win


def expand(pattern: str) -> list[str]:
    """Every phrase that `a {b,c,} d` stands for."""
    parts = [part.split(",") if index % 2 else [part] for index, part in enumerate(re.split(r"\{(.*?)\}", pattern))]
    phrases = (" ".join("".join(choice).split()) for choice in itertools.product(*parts))
    return [phrase for phrase in phrases if phrase]


def definitions() -> list[Definition]:
    return [_definition(*row) for file in sorted(FOLDER.glob("*.txt")) for row in _rows(file, "|")]


def senses() -> list[Sense]:
    found = []
    for abbreviation, concept, *rest in _rows(FOLDER / "abbreviations.tsv", "\t"):
        words = _items(",".join(rest), ",")
        found.append(Sense(abbreviation, concept, tuple(word for word in words if word != "*"), "*" in words))
    return found


def builtin_records() -> list[PageRecord]:
    """The pages that the vocabulary names, each under the names of the concepts that it serves first."""
    names = defaultdict(list)
    for definition in definitions():
        if definition.pages:
            names[definition.pages[0].url].append(definition.name)
    return [PageRecord(SITE + path, title, synonyms=tuple(names[SITE + path])) for path, title in _rows(TITLES, "\t")]


@cache
def digest() -> str:
    files = sorted([*FOLDER.glob("*.txt"), *FOLDER.glob("*.tsv")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _definition(name: str, semantic_type: str, terms: str, pages: str, broader: str = "") -> Definition:
    tagged_terms = (_untag(term) for term in _items(terms, ";"))
    return Definition(
        name,
        SemanticType(semantic_type),
        (Term(name), *(Term(text, route) for pattern, route in tagged_terms for text in expand(pattern))),
        tuple(Choice(SITE + path, tag) for path, tag in map(_untag, _items(pages, ";"))),
        broader,
    )


def _untag(item: str) -> tuple[str, str]:
    tag = re.search(r"\[(\w+)\]", item)
    return (item.replace(tag[0], "").strip(), tag[1]) if tag else (item, "")


def _items(cell: str, separator: str) -> list[str]:
    return [item.strip() for item in cell.split(separator) if item.strip()]


def _rows(file: Path, separator: str) -> Iterator[list[str]]:
    for line in file.read_text(encoding="utf-8").splitlines():
        if line.strip() and not line.startswith("#"):
            yield [cell.strip() for cell in line.split(separator)]
