"""Reads ICD-10 codes, in a note's text or a message's coded diagnoses.

`Parser` calls it so that "Colon cancer (Z12.11)" is a screening and "Heart failure I50.9" a coded diagnosis.
"""

import re
import tomllib

from afternote.language.findings import PROBLEMS, Finding, Modifier
from afternote.language.words import DATA

CODED = "coded"  # the modifier of a condition with a code for the disease itself
_MEANINGS = {
    prefix.replace(".", "").lower(): modifier
    for modifier, prefixes in tomllib.loads((DATA / "codes.toml").read_text(encoding="utf-8")).items()
    for prefix in prefixes.split()
}
# With no point, only brackets tell a code from "B12" or "T12".
_IN_TEXT = re.compile(r"[.)\]](?<=[A-Z]\d[\dA].)(?:\d|(?<!\.))")
_CATEGORY = re.compile(r"[a-tv-z]\d[\da](?:\.\w{1,4})?")


def meaning_of(code: str) -> str:
    """The modifier that an ICD-10 code gives its condition."""
    plain = code.replace(".", "").lower()
    return _MEANINGS.get(plain[:4]) or _MEANINGS.get(plain[:3]) or CODED


def mark_codes(text: str, keys: list[str], findings: list[Finding]) -> None:
    if not _IN_TEXT.search(text):
        return
    for finding in findings:
        if (
            finding.concept.type in PROBLEMS
            and not finding.template
            and (place := _code_near(finding, keys)) is not None
        ):
            meaning = meaning_of(keys[place])
            finding.modifiers.setdefault(meaning, Modifier(place, place + 1))


def _code_near(finding: Finding, keys: list[str]) -> int | None:
    """The code that opens its sentence, or else the first after it."""
    sentence = finding.sentence
    for place in (sentence.start, *range(finding.end, min(sentence.end, finding.end + 10))):
        if ("." in keys[place] or keys[place - 1] in ("(", "[")) and _CATEGORY.fullmatch(keys[place]):
            return place
    return None
