"""Gives each word the one key under which it is matched, and loads the word lists of `data/words.txt`.

The tokenizer and every table of phrases use it, so a plural or a British spelling matches everywhere.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path

DATA = Path(__file__).parent / "data"

_BRITISH = re.compile(r"(?<=[a-z]{2})our(?=s?$)|(?<=[a-z]{3})is(?=ation|ed$|ers?$)|ae(?=[a-z]{2})|oe(?=[a-z]{2}|a$)")
_AMERICAN = {"our": "or", "is": "iz", "ae": "e", "oe": "e"}


def _read_lists() -> dict[str, list[list[str]]]:
    lists: dict[str, list[list[str]]] = {}
    for line in (DATA / "words.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            current = lists[line.strip("[]")] = []
        elif line and not line.startswith("#"):
            current.append(line.split())
    return lists


_LISTS = _read_lists()


def _listed(name: str) -> frozenset[str]:
    return frozenset(word for line in _LISTS[name] for word in line)


_INVARIANT = _listed("invariant")


def _singular(word: str) -> str:
    if len(word) < 4 or word[-1] != "s" or word in _INVARIANT or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "shes", "tches", "uses")) and not word.endswith(("auses", "buses", "fuses")):
        return word[:-2] if len(word) > 4 else word[:-1]
    return word[:-1]


def _plain(word: str) -> str:
    if not word.isascii() and word.replace("'", "").isalpha():
        word = "".join(letter for letter in unicodedata.normalize("NFKD", word) if not unicodedata.combining(letter))
    if len(word) > 2 and word[-1] == "s" and word[:-1].isupper():
        word = word[:-1]
    word = _singular(word.lower().removesuffix("'s"))
    british = len(word) > 5 and ("ae" in word or "oe" in word or "our" in word or "ise" in word or "isa" in word)
    return _BRITISH.sub(lambda match: _AMERICAN[match[0]], word) if british else word


_SAME = {_plain(word): _plain(line[0]) for line in _LISTS["same"] for word in line}


@lru_cache(maxsize=50_000)
def key(word: str) -> str:
    plain = _plain(word)
    return _SAME.get(plain, plain)


def without_repeats(shape: Iterable[str]) -> str:
    """Each run of one character as that character, for the features of a word's shape."""
    return "".join([character for character, _ in groupby(shape)])


INSIDE = frozenset(map(key, _listed("inside")))
BODY = frozenset(map(key, _listed("body")))
RELATIVES = _listed("relatives")
PEOPLE = _listed("people")
SPECIMENS = _listed("specimens")
VACCINE_NAMES = frozenset(map(key, _listed("vaccines")))
NUMBERS: dict[str, int] = dict(zip(chain(*_LISTS["numbers"]), (*range(1, 20), *range(20, 100, 10)), strict=True))
NEWS = frozenset(map(key, _listed("news")))
OPEN = _listed("open")
SHORTENED = _listed("shortened")
ORDINARY = _listed("ordinary")
