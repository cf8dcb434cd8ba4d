"""Short phonetic keys of a family name, by which delivery refuses a patient who is plainly someone else.

The ledger stores these and never the name. Many names share each key, so one can refuse a match, never make it.
"""

import re
import unicodedata
from collections.abc import Collection

from afternote.digests import digest

_PARTICLE = re.compile("al|bin|d[aeiu]|del|della|der|dos|el|ii+|jr|l[ae]|l[ao]s|s[rt]|v[ao]n|y")
_MOST_PARTS = 4
_KEY_LENGTH = 5  # fewer letters would confuse Johnson with Jones, or Martin with Martinez


def name_keys(family: str) -> tuple[str, ...]:
    """One key for the whole name, and one for each part of a double name."""
    import jellyfish

    plain = unicodedata.normalize("NFKD", family[:200]).encode("ascii", "ignore").decode().lower().replace("'", "")
    words = re.findall("[a-z]+", plain)
    parts = ["".join(words), *(word for word in words[:_MOST_PARTS] if not _PARTICLE.fullmatch(word))]
    keys = [jellyfish.metaphone(part)[:_KEY_LENGTH] for part in parts]
    keys += map(_key_in_another_script, re.findall(r"[^\W\d_]+", family[:200])[:_MOST_PARTS])
    return tuple(dict.fromkeys(filter(None, keys)))


def names_differ(ones: Collection[str], others: Collection[str]) -> bool:
    """Whether two names' keys show different names. Names in different scripts cannot be compared."""
    return set(ones).isdisjoint(others) and not _scripts(ones).isdisjoint(_scripts(others))


def _key_in_another_script(word: str) -> str:
    """A key of the word's first letters, since its ending may change with the person's sex. Empty for Latin."""
    start = unicodedata.normalize("NFKC", word).casefold()[:3]
    script = unicodedata.name(start[0], "LATIN").split()[0]
    return "" if script == "LATIN" else f"{script}:{digest(start, size=1)}"


def _scripts(keys: Collection[str]) -> set[str]:
    return {key.rpartition(":")[0] for key in keys}
