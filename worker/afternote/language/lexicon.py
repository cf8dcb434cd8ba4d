"""A library's concepts, terms and pages, in a form that is quick to load and to match.

`compiler` makes and stores it, and the parser and the linker read it.
"""

from enum import IntEnum

from msgspec import Struct

from afternote.language.trie import Trie
from afternote.library.vocabulary import Choice
from afternote.links import Page, SemanticType

ROUTES = ("", "oral", "injection", "topical", "patch", "eye", "ear", "nasal", "inhaled", "rectal", "vaginal")


class Origin(IntEnum):
    """Where a term comes from, most trusted first."""

    VOCABULARY = 0
    TITLE = 1
    SYNONYM = 2
    MESH = 3


def pack(concept: int, origin: Origin, route: str = "") -> int:
    """A term's meaning as one number, since a library has a hundred thousand of them."""
    return concept << 6 | origin << 4 | ROUTES.index(route)


def unpack(meaning: int) -> tuple[int, int, str]:
    return meaning >> 6, meaning >> 4 & 3, ROUTES[meaning & 15]


class Concept(Struct, frozen=True, array_like=True, gc=False):
    name: str
    type: SemanticType
    pages: tuple[Choice, ...] = ()
    broader: tuple[str, ...] = ()  # nearest first
    trees: tuple[str, ...] = ()
    fallback: tuple[Choice, ...] = ()  # the pages of MeSH's broader concept
    searched: bool = False  # no source gives it a page, so a query looks for one


class Reading(Struct, frozen=True, array_like=True, gc=False):
    """One sense of an abbreviation."""

    form: str
    meaning: int | None  # None for a sense that is no concept
    context: frozenset[str] = frozenset()
    default: bool = True


class Use(Struct, frozen=True, array_like=True, gc=False):
    """A concept that one of the site's pages serves, and what the note must show for the page to fit."""

    concept: str
    marks: tuple[str, ...] = ()  # as in `data/marks.toml`: "time:after"
    ages: tuple[float, float] | None = None  # in years, from the first and up to the second
    words: tuple[str, ...] = ()  # stems that narrow the concept
    others: tuple[str, ...] = ()  # concepts that the patient must have too
    cost: float = 0.0  # of the pages that fit, the one with the lowest is sent
    source: str = "title"
    name: tuple[str, ...] = ()  # the stems of the title's name for the concept that the concept's own name lacks


class Served(Struct, frozen=True, array_like=True, gc=False):
    """A concept that the site has pages for."""

    number: int  # its place in the lexicon
    kinds: frozenset[str]  # the concepts just below it, for which a page on it is no near miss
    lay_names: tuple[str, ...]


class Listing(Struct, frozen=True, array_like=True, gc=False):
    title: str
    spanish: Page | None = None
    summary: str = ""  # one sentence of NLM's
    spanish_summary: str = ""
    uses: tuple[Use, ...] = ()  # of a page that is the site's own, or that it prefers


class Lexicon(Struct, frozen=True):
    concepts: list[Concept]
    terms: Trie  # a term's value is its packed meaning, or None for an abbreviation
    abbreviations: dict[str, list[Reading]]
    pages: dict[str, Listing]  # those that may be sent
    words: frozenset[str]  # the long words of all terms
    spellings: dict[str, list[str]]  # those of the vocabulary, by their `spelling.ends`
    catalogue: dict[str, Served] = {}  # by concept
    blocked: dict[str, list[tuple[Page, str]]] = {}  # by concept: each page that it has lost, and the row that says so
    faults: list[str] = []  # the rows of the site's files that could not be applied
    warnings: list[str] = []  # the rows that have no effect
    blocks: frozenset[tuple[str, str]] = frozenset()  # a concept and a URL, either of which may be empty, for any
