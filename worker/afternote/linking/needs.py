"""Names the need that a concept's page serves, by `data/needs.toml`, so that ranking chooses one page a need."""

from functools import cache

from afternote.language.lexicon import Concept
from afternote.linking import rules

_NEEDS = {name: need for need, listed in rules.read("needs").items() for name in (need, *rules.names(listed))}


def need_of(concept: Concept) -> str:
    return _need(concept.name, concept.broader)


@cache
def _need(name: str, broader: tuple[str, ...]) -> str:
    return next((_NEEDS[one] for one in (name, *broader) if one in _NEEDS), name)
