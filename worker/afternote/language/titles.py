"""Reads a semantic type, patient group, time or route from a page's title, and a type from MeSH tree numbers.

The lexicon's builder and the linker call it. The rules are in `data/titles.toml`.
"""

import re
import tomllib
from collections.abc import Sequence
from functools import cache

from afternote.language.words import DATA
from afternote.links import SemanticType

_RULES = tomllib.loads((DATA / "titles.toml").read_text(encoding="utf-8"))


def _first_match(table: str, text: str) -> tuple[str, int]:
    for name, pattern in _RULES[table].items():
        if match := re.search(pattern, text, re.IGNORECASE):
            return name, match.start()
    return "", len(text)


def type_of_page(url: str, title: str) -> SemanticType:
    return SemanticType(_first_match("type", f"{url} {title}")[0] or "other")


def type_of_trees(trees: Sequence[str]) -> SemanticType:
    names = (name for prefix, name in _RULES["mesh"].items() if any(tree.startswith(prefix) for tree in trees))
    return SemanticType(next(names, "other"))


def patient_of(title: str) -> str:
    return _first_match("patient", title)[0]


@cache
def time_of(title: str) -> str:
    """Whether a page is for "before" or "after" a stay or procedure. Empty if it is for any time."""
    return _first_match("time", title)[0]


def split_route(title: str) -> tuple[str, str]:
    """A medicine's name and route, from "Ciprofloxacin Otic"."""
    route, start = _first_match("route", title)
    return title[:start], route


def plain_name(title: str) -> str:
    return " ".join(word.lower() if word.istitle() and len(word) > 1 else word for word in title.split())
