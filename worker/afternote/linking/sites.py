"""Tells when a note puts a term in another part of the body than the term's page is about.

The page finder calls it, so that adhesions of the foreskin do not get the page on adhesions of the bowel.
"""

from afternote.language.findings import Finding, ParsedNote
from afternote.language.words import INSIDE
from afternote.linking import rules
from afternote.linking.candidates import Candidate

BEFORE, AFTER = 2, 5  # tokens beside a term that may name its site

_RULES = rules.read("sites")
_REGIONS = {name: rules.word_keys(words) for name, words in _RULES["regions"].items()}
_ANY_REGION = frozenset[str]().union(*_REGIONS.values())
_BESIDE = {name: _REGIONS[region] for region, listed in _RULES["beside"].items() for name in rules.names(listed)}
_ANYWHERE = {
    name: (_REGIONS[rule["region"]], frozenset[str]().union(*(_REGIONS[other] for other in rule["others"].split())))
    for rule in _RULES["anywhere"]
    for name in rules.names(rule["concepts"])
}
_PLACING = frozenset(("of", "in", "on", "at", "between", "around", "involving"))


def is_elsewhere(candidate: Candidate, note: ParsedNote) -> bool:
    concept = candidate.concept
    name = concept.broader[0] if concept.searched and concept.broader else concept.name
    if name in _ANYWHERE:
        own, others = _ANYWHERE[name]
        if own.isdisjoint(note.keys) and not others.isdisjoint(note.keys):
            return True
    if name not in _BESIDE:
        return False
    named = _ANY_REGION.intersection(key for finding in candidate.live for key in _with_site(finding, note.keys))
    spelled_out = any(finding.abbreviated or finding.end - finding.start > 2 for finding in candidate.live)
    return bool(named) and named.isdisjoint(_BESIDE[name]) and not spelled_out


def _with_site(finding: Finding, keys: list[str]) -> list[str]:
    """The term, the words that lead into it, and a following "of the ..."."""
    start, end = finding.start, finding.end
    while start > max(finding.start - BEFORE, finding.sentence.start) and keys[start - 1].isalpha():
        if keys[start - 1] in INSIDE or keys[start - 1] in ("and", "or", "with"):
            break
        start -= 1
    if keys[end] in _PLACING:
        while end < min(finding.end + AFTER, finding.sentence.end) and keys[end].isalpha() and keys[end] != "with":
            end += 1
    return keys[start:end]
