"""Finds the two statements that exclude a note: that the patient has died, or that it is a psychotherapy note.

`Parser` calls it. The wordings are in `data/exclusions.toml`.
"""

import re
import tomllib

from afternote.language.sections import Sentence
from afternote.language.tokens import LINE, Token
from afternote.language.words import DATA, RELATIVES

OPENING = 150  # tokens
LONGEST = 120  # tokens of a sentence that are read for a death

_RULES = tomllib.loads((DATA / "exclusions.toml").read_text(encoding="utf-8"))
_DEATH_WORDS, _UNREAL = (frozenset(_RULES["death"][name].split()) for name in ("words", "unreal"))
_DEATH = re.compile(
    re.sub(r"\{(died|patient)\}", lambda name: _RULES["death"][name[1]], "|".join(_RULES["death"]["patterns"]))
)
_PSYCHOTHERAPY = re.compile("|".join(_RULES["psychotherapy"]["patterns"]))
_PRESENT = frozenset(("bedside", "present", "notified", "informed", "aware"))


def is_psychotherapy(tokens: list[Token], keys: list[str]) -> bool:
    opening = keys[:OPENING]
    if "psychotherapy" not in opening and "process" not in opening:
        return False
    return bool(_PSYCHOTHERAPY.search(f"{LINE} {_words(tokens[:OPENING])} "))


def has_died(tokens: list[Token], keys: list[str], sentences: list[Sentence]) -> bool:
    if _DEATH_WORDS.isdisjoint(keys):
        return False
    for number, sentence in enumerate(sentences):
        if sentence.section.name in ("family", "social") or _DEATH_WORDS.isdisjoint(
            keys[sentence.start : sentence.end]
        ):
            continue
        text = _words(tokens[max(sentence.start, sentence.end - LONGEST) : sentence.end])
        match = _DEATH.search(text) or (sentence.first and _DEATH.search(text := f"{sentence.heading} : {text}"))
        if match and _is_the_patients(match, keys[sentences[max(number - 2, 0)].start : sentence.start]):
            return True
    return False


def _is_the_patients(match: re.Match[str], earlier: list[str]) -> bool:
    lead_up = [word.removesuffix("'s") for word in match.string[: match.end()].split()]
    named = re.search(r"\b(?:patient|pt|mr|mrs|ms)\b(?!'s)", match[0])
    if not _UNREAL.isdisjoint(lead_up):
        return False
    if named:
        return RELATIVES.isdisjoint(match[0].split()) or not _PRESENT.isdisjoint(lead_up)
    nearby = (*earlier, *lead_up, *match.string[match.end() :].split()[:4])
    return RELATIVES.isdisjoint(nearby) or not _PRESENT.isdisjoint(nearby)


def _words(tokens: list[Token]) -> str:
    """As written, since a key drops the 's that tells "patient's dog died" from "patient died"."""
    return " ".join([LINE if token.key == LINE else token.text.lower() for token in tokens])
