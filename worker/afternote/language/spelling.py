"""Corrects a single typo in a long word of the vocabulary, for the tokenizer. A real word is left alone."""

from collections.abc import Collection

from rapidfuzz import process
from rapidfuzz.distance import OSA

from afternote.language.lexicon import Lexicon

SHORTEST = 8


def ends(word: str) -> str:
    """The letters that a typo is assumed not to change."""
    return word[:2] + word[-1]


def near_words(word: str, lexicon: Lexicon) -> list[str]:
    if len(word) < SHORTEST - 1 or word in lexicon.words or not word.isalpha():
        return []
    choices = lexicon.spellings.get(ends(word))
    if not choices:
        return []
    found = process.extract(word, choices, scorer=OSA.distance, score_cutoff=1, limit=2)
    return [near for near, _, _ in found if len(near) >= SHORTEST and _is_typo(word, near)]


def _is_typo(word: str, near: str) -> bool:
    """A changed consonant more often makes another word: rhinotomy and rhizotomy, colotomy and colostomy."""
    if word.endswith("otomy") != near.endswith("otomy"):
        return False
    changed = {letter for pair in zip(word, near, strict=False) if pair[0] != pair[1] for letter in pair}
    return len(word) != len(near) or sorted(word) == sorted(near) or changed <= set("aeiouy") or changed <= set("csz")


def respell(word: str, lexicon: Lexicon, real_words: Collection[str]) -> str:
    """The vocabulary's word that `word` misspells, or `word` itself if it is a real word or could be two."""
    near = [] if word in real_words else near_words(word, lexicon)
    return near[0] if len(near) == 1 else word
