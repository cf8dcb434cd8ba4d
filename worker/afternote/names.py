"""Short phonetic keys of a family name, by which delivery refuses a patient who is plainly someone else.

The ledger stores these and never the name. Thousands of names share each key, so one can refuse a match, never make it.
"""

import re
import unicodedata

_PARTICLE = re.compile("al|bin|d[aeiu]|del|della|der|dos|el|ii+|jr|l[ae]|l[ao]s|s[rt]|v[ao]n|y")
_MOST_PARTS = 4
_KEY_LENGTH = 3


def name_keys(family: str) -> tuple[str, ...]:
    """One for the whole name and one for each part of a double name. Empty if it has no Latin letters."""
    import jellyfish

    plain = unicodedata.normalize("NFKD", family[:200]).encode("ascii", "ignore").decode().lower().replace("'", "")
    words = re.findall("[a-z]+", plain)
    parts = ["".join(words), *(word for word in words[:_MOST_PARTS] if not _PARTICLE.fullmatch(word))]
    return tuple(dict.fromkeys(key for part in parts if (key := jellyfish.metaphone(part)[:_KEY_LENGTH])))
