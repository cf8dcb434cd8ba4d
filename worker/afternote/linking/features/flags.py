"""The ranker's yes-or-no features, for `FeatureExtractor`. A candidate's flags are the bits of one number."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from afternote.language.findings import EXCLUDING, Finding, ParsedNote
from afternote.language.headings import NO_SECTION, SECTIONS
from afternote.language.lexicon import Origin
from afternote.library.records import SITE
from afternote.linking.candidates import Candidate
from afternote.links import SemanticType

# The sections in which a clinician says what the patient has, and what is to be done.
DECISIVE = frozenset(("diagnosis", "assessment", "plan", "procedure", "prescriptions", "course"))

_MODIFIERS = (
    *("possible", "probable", "conditional", "affirmed", "unchanged", "history", "resolved", "new", "started"),
    *("changed", "continued", "ordered", "done", "presenting", "cause", "as-needed", "degree", "course", "region"),
    *("duration", "route", "location", "result", "treated"),
)
_VALUES = ("slight", "marked", "active", "settled", "recent", "injection", "oral")
_UNITS = frozenset(
    ("mg", "mcg", "g", "ml", "unit", "meq", "%", "tab", "tablet", "capsule", "puff", "bid", "tid", "daily")
)
_SECTIONS = [section.name for section in (NO_SECTION, *SECTIONS)]
_PAGE_KINDS = ("ency/article", "ency/patientinstructions", "druginfo/meds", "genetics/condition")

FLAGS = (
    *(f"type:{kind}" for kind in SemanticType),
    *(f"section:{name}" for name in _SECTIONS),
    *(f"modifier:{name}" for name in (*_MODIFIERS, *sorted(EXCLUDING), *_VALUES, "last-excluded", "dosed", "strength")),
    *(f"modifier:decisive-{name}" for name in _MODIFIERS),
    *(f"source:{name}" for name in (*(origin.name.lower() for origin in Origin), "listed", "searched", "broader")),
    *(f"source:{name}" for name in (*_PAGE_KINDS, "spelled-out")),
    *("position:heads-line", "position:heads-item", "position:heads-decisive", "position:whole-sentence"),
    *(f"note:has-{name}" for name in _SECTIONS),
    "note:child",
)


def _bits(group: str) -> dict[str, int]:
    return {name.removeprefix(group): 1 << place for place, name in enumerate(FLAGS) if name.startswith(group)}


_TYPE, _SECTION, _MODIFIER, _SOURCE, _POSITION, _HAS = map(
    _bits, ("type:", "section:", "modifier:", "source:", "position:", "note:has-")
)
_DECISIVE_MODIFIER = {name: _MODIFIER[name] | _MODIFIER[f"decisive-{name}"] for name in _MODIFIERS}
_ORIGIN = [_SOURCE[origin.name.lower()] for origin in Origin]
_CHILD = _bits("note:")["child"]
_BYTES = (len(FLAGS) + 7) // 8


def flag_matrix(
    notes: Sequence[ParsedNote], eligible: Sequence[list[Candidate]], weighed: Sequence[list[list[Finding]]]
) -> NDArray[np.uint8]:
    """A row for each candidate of each note, and a column for each of `FLAGS`. `weighed` has their mentions."""
    packed = bytearray()
    for note, candidates, findings in zip(notes, eligible, weighed, strict=True):
        shared = _note_flags(note)
        for candidate, live in zip(candidates, findings, strict=True):
            packed += (shared | _candidate_flags(candidate, live, note.keys)).to_bytes(_BYTES, "little")
    return np.unpackbits(np.frombuffer(packed, np.uint8).reshape(-1, _BYTES), 1, len(FLAGS), "little")


def _note_flags(note: ParsedNote) -> int:
    is_child = note.patient.age is not None and note.patient.age < 18
    return sum([_HAS[name] for name in {sentence.section.name for sentence in note.sentences}]) | _CHILD * is_child


def _candidate_flags(candidate: Candidate, live: list[Finding], keys: list[str]) -> int:
    folder = candidate.url[len(SITE) : candidate.url.rfind("/", 0, -1)]
    flags = _TYPE[candidate.concept.type] | _SOURCE.get(candidate.match, 0) | _SOURCE.get(folder, 0)
    for finding in live:
        flags |= _finding_flags(finding, keys)
    if len(candidate.findings) > len(candidate.live):
        written = [finding for finding in candidate.findings if not finding.template]
        for finding in written:
            for name in EXCLUDING.intersection(finding.modifiers):
                flags |= _MODIFIER[name]
        if written and written[-1].excluded:
            flags |= _MODIFIER["last-excluded"]
    return flags


def _finding_flags(finding: Finding, keys: list[str]) -> int:
    sentence = finding.sentence
    decisive = sentence.section.name in DECISIVE
    flags = _SECTION[sentence.section.name] | _ORIGIN[finding.origin]
    for name, modifier in finding.modifiers.items():
        flags |= (_DECISIVE_MODIFIER if decisive else _MODIFIER).get(name, 0) | _MODIFIER.get(modifier.value, 0)
    if not finding.abbreviated:
        flags |= _SOURCE["spelled-out"]
    if keys[finding.end][0].isdigit():
        flags |= _MODIFIER["dosed"]
    if finding.concept.type is SemanticType.MEDICINE and not _UNITS.isdisjoint(
        keys[finding.end : min(finding.end + 6, sentence.end)]
    ):
        flags |= _MODIFIER["strength"]
    if finding.start - sentence.start <= 2:
        if sentence.opens_line or sentence.item:
            flags |= _POSITION["heads-decisive" if decisive else "heads-item" if sentence.item else "heads-line"]
        if sentence.end - finding.end <= 1:
            flags |= _POSITION["whole-sentence"]
    return flags
