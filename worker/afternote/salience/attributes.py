"""Flattens findings into attributes, such as `asthma` and `asthma|degree=severe`, for the counters to count."""

from collections import Counter

from afternote.language.findings import Finding, ParsedNote
from afternote.links import SemanticType

SEPARATOR = "|"
_KINDS = {
    "certainty": ("denied", "possible", "probable", "hypothetical", "conditional", "screened"),
    "experiencer": ("family",),
    "status": ("history", "resolved", "new", "started", "changed", "stopped", "allergy"),
}
_FIXED = {value: f"{SEPARATOR}{kind}={value}" for kind, values in _KINDS.items() for value in values}
_WORDED = frozenset(("location", "region", "degree", "course", "duration"))


def attributes_of(finding: Finding, keys: list[str]) -> list[str]:
    """Every part comes from the lexicon or the cue files, so an attribute holds none of the note's own words."""
    name = finding.concept.name
    found = [name, f"{name}{SEPARATOR}section={finding.sentence.section.name}"]
    for kind, modifier in finding.modifiers.items():
        if kind in _FIXED:
            found.append(name + _FIXED[kind])
        elif kind in _WORDED:
            found.append(f"{name}{SEPARATOR}{kind}={' '.join(keys[modifier.start : modifier.end])}")
    return found


def is_clinical(finding: Finding) -> bool:
    """False for a phrase that only looks like a concept."""
    return finding.concept.type is not SemanticType.OTHER or bool(finding.concept.pages)


def term_frequencies(note: ParsedNote) -> Counter[str]:
    keys = note.keys
    return Counter([name for finding in note.findings if is_clinical(finding) for name in attributes_of(finding, keys)])
