"""The first paper's ways to search the library with a whole note. `Linker` uses them if `strategy` names one."""

from collections.abc import Sequence

from afternote.language.findings import ParsedNote
from afternote.language.tokens import Token, render
from afternote.library.search import Query
from afternote.library.store import Library
from afternote.salience.attributes import is_clinical
from afternote.settings.linking import Strategy

FIRST_STAGE = 20


def queries_for(strategy: Strategy, note: ParsedNote, key_words: Sequence[Token]) -> list[str]:
    """The text of each query, in the order in which their results are joined."""
    if strategy == "whole-note":
        return [render(note.tokens)]
    concepts = " ".join(note.quote(finding) for finding in note.findings if is_clinical(finding))
    key_concepts = " ".join(token.text for token in key_words)
    return {"all-concepts": [concepts], "key-concepts": [key_concepts], "two-stage": [key_concepts, concepts]}[strategy]


def retrieve(library: Library, queries: Sequence[str], limit: int) -> list[str]:
    """URLs, best first: the top 20 of each earlier query, then the last one's, without duplicates."""
    *earlier, last = library.search([Query(text, limit) for text in queries])
    hits = [*(hit for found in earlier for hit in found[:FIRST_STAGE]), *last]
    return list(dict.fromkeys(hit.url for hit in hits))[:limit]
