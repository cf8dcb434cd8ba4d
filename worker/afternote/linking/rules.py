"""Reads the clinical rules of `linking/data/` for the modules of this package."""

import re
import tomllib
from pathlib import Path
from typing import Any

from afternote.language.lexicon import Concept
from afternote.language.words import key

DATA = Path(__file__).parent / "data"


def read(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / f"{name}.toml").read_text(encoding="utf-8"))


def word_keys(words: str) -> frozenset[str]:
    """Words between spaces, in the spelling under which a note's words are matched."""
    return frozenset(map(key, words.split()))


def names(listed: str) -> tuple[str, ...]:
    """Concepts' names between semicolons or line ends."""
    return tuple(name.strip() for name in re.split(r"[;\n]", listed) if name.strip())


def lineage(concept: Concept) -> tuple[str, ...]:
    """A concept's name, and then those of the concepts that it is a kind of."""
    return (concept.name, *concept.broader)


def is_akin(one: Concept, other: Concept) -> bool:
    """Whether they are the same, or one is a kind of the other."""
    return one is other or one.name in other.broader or other.name in one.broader
