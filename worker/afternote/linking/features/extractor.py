"""Describes each candidate by its own findings, as a row of numbers for the ranker."""

from collections.abc import Iterator, Sequence
from math import log

import numpy as np
from numpy.typing import NDArray

from afternote.language.crf import Tagger
from afternote.language.findings import EXCLUDING, OPEN_QUESTION, PROBLEMS, Finding, ParsedNote
from afternote.language.lexicon import Origin
from afternote.language.sections import NO_SECTION, SECTIONS
from afternote.library.records import SITE
from afternote.linking.candidates import Candidate
from afternote.linking.features.context_words import ContextWordModel
from afternote.linking.model import Evidence
from afternote.links import SemanticType
from afternote.salience.frequencies import Frequencies, tf_idf

Matrix = NDArray[np.float32]

HIGHEST_IDF = 7.0  # a large site's rarest concepts lie far beyond any that the ranker was fitted on

_MODIFIERS = (
    *("possible", "probable", "conditional", "affirmed", "unchanged", "history", "resolved", "new", "started"),
    *("changed", "continued", "ordered", "done", "presenting", "cause", "as-needed", "degree", "course", "region"),
    *("duration", "route", "location", "result", "treated"),
)
_VALUES = ("slight", "marked", "active", "settled", "recent", "injection", "oral")
_ACTIONS = frozenset(("started", "changed", "ordered"))
_SECTIONS = [section.name for section in (NO_SECTION, *SECTIONS)]
_DECISIVE = frozenset(("diagnosis", "assessment", "plan", "procedure", "prescriptions", "course"))
_DOUBTFUL = EXCLUDING | OPEN_QUESTION
_PAST = frozenset(("history", "resolved"))
_PAGE_KINDS = ("ency/article", "ency/patientinstructions", "druginfo/meds", "genetics/condition")

# A feature's name starts with its group, by which the ablation leaves it out. Counts are given as logarithms.
_MEASURES = (
    *("crf:max", "crf:mean", "wording:least", "wording:most", "df:idf", "df:tf-idf"),
    *("prior:relevant", "prior:central", "prior:misleading", "prior:seen"),
    *("modifier:share-doubtful", "modifier:share-past", "modifier:doubtful-company"),
    *("position:first", "position:last", "position:first-decisive"),
)
_COUNTS = (
    *("count:live", "count:decisive", "count:excluded", "count:words", "position:item", "position:in-sentence"),
    *(
        "position:sentence-length",
        "position:list-length",
        "position:from-end",
        "plan:length",
        "plan:actions",
        "plan:treatments",
        "note:length",
        "note:candidates",
    ),
)
_FLAGS = (
    *(f"type:{kind}" for kind in SemanticType),
    *(f"section:{name}" for name in _SECTIONS),
    *(f"modifier:{name}" for name in (*_MODIFIERS, *sorted(EXCLUDING), *_VALUES, "last-excluded", "dosed")),
    *(f"modifier:decisive-{name}" for name in _MODIFIERS),
    *(f"source:{name}" for name in (*(origin.name.lower() for origin in Origin), "listed", "searched", "broader")),
    *(f"source:{name}" for name in (*_PAGE_KINDS, "spelled-out")),
    *("position:heads-line", "position:heads-item", "position:heads-decisive", "position:whole-sentence"),
    *(f"note:has-{name}" for name in _SECTIONS),
    "note:child",
)
FEATURES = _MEASURES + _COUNTS + _FLAGS
_COUNT_COLUMNS = slice(len(_MEASURES), len(_MEASURES) + len(_COUNTS))
TYPE_COLUMNS = slice(_COUNT_COLUMNS.stop, _COUNT_COLUMNS.stop + len(SemanticType))


def _bits(group: str) -> dict[str, int]:
    """A candidate's flags are gathered as the bits of one number."""
    return {name.removeprefix(group): 1 << place for place, name in enumerate(_FLAGS) if name.startswith(group)}


_TYPE, _SECTION, _MODIFIER, _SOURCE, _POSITION, _HAS = map(
    _bits, ("type:", "section:", "modifier:", "source:", "position:", "note:has-")
)
_DECISIVE_MODIFIER = {name: _MODIFIER[name] | _MODIFIER[f"decisive-{name}"] for name in _MODIFIERS}
_ORIGIN = [_SOURCE[origin.name.lower()] for origin in Origin]
_CHILD = _bits("note:")["child"]
_FLAG_BYTES = (len(_FLAGS) + 7) // 8
_NO_PRIOR = (0.0, 0.0, 0.0, 0.0)


class FeatureExtractor:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.tagger = Tagger(evidence.crf)
        self._wording = ContextWordModel(evidence.wording)

    def describe(
        self, notes: Sequence[ParsedNote], eligible: Sequence[list[Candidate]], frequencies: Frequencies
    ) -> Matrix:
        """A row for each candidate of each note. It also fills in their `crf` and `tf_idf`."""
        live = [[finding for candidate in candidates for finding in candidate.live] for candidates in eligible]
        tagged = [self.tagger.score(note, f) for note, findings in zip(notes, live, strict=True) for f in findings]
        scores = zip(tagged, self._wording.score([note.keys for note in notes], live), strict=True)
        numbers: list[float] = []
        flags = bytearray()
        for note, candidates in zip(notes, eligible, strict=True):
            company, plans, shared = _company(note), _plans(note), _note_flags(note)
            for candidate in candidates:
                numbers += self._numbers(
                    note, candidate, frequencies.idf(candidate.concept.name), company, plans, scores
                )
                numbers.append(len(candidates))
                flags += (shared | _flags(candidate, note.keys)).to_bytes(_FLAG_BYTES, "little")
        measured = np.fromiter(numbers, np.float32, len(numbers)).reshape(-1, _COUNT_COLUMNS.stop)
        measured[:, _COUNT_COLUMNS] = np.log1p(measured[:, _COUNT_COLUMNS])
        packed = np.frombuffer(flags, np.uint8).reshape(-1, _FLAG_BYTES)
        return np.concatenate((measured, np.unpackbits(packed, 1, len(_FLAGS), "little")), axis=1, dtype=np.float32)

    def _numbers(
        self,
        note: ParsedNote,
        candidate: Candidate,
        idf: float,
        company: "_Company",
        plans: "_Plans",
        scores: Iterator[tuple[float, float]],
    ) -> tuple[float, ...]:
        """In the order of `_MEASURES` and `_COUNTS`."""
        live, length = candidate.live, len(note.keys)
        count = len(live)
        tagged, wording, decisive = [], [], []
        doubtful = past = 0
        for finding in live:
            key_concept, pitfall = next(scores)
            tagged.append(key_concept)
            wording.append(pitfall)
            if finding.sentence.section.name in _DECISIVE:
                decisive.append(finding)
            if finding.modifiers:
                doubtful += not _DOUBTFUL.isdisjoint(finding.modifiers)
                past += not _PAST.isdisjoint(finding.modifiers)
        crf = candidate.crf = max(tagged)
        candidate.tf_idf = tf_idf(count, idf)
        idf = min(idf, HIGHEST_IDF)
        main = decisive[0] if decisive else live[tagged.index(crf)]
        sentence = main.sentence
        peers, doubtful_peers, decisive_before = company[sentence.start]
        plan = max([plans[finding.start] for finding in decisive]) if decisive else (0, 0, 0)
        relevant, central, misleading, seen = self.evidence.priors.get(candidate.concept.name, _NO_PRIOR)
        return (
            crf, sum(tagged) / count, min(wording), max(wording), idf, (1 + log(count)) * idf,
            relevant, central, misleading, seen,
            doubtful / count, past / count, doubtful_peers / peers,
            live[0].start / length, live[-1].start / length, 1 / (1 + decisive_before) if decisive else 0.0,
            count, len(decisive), len(candidate.findings) - count, main.end - main.start, sentence.position,
            main.start - sentence.start, sentence.end - sentence.start, peers, length - live[-1].start, *plan, length,
        )  # fmt: skip


# By a sentence's start: its findings, those of them in doubt, and the decisive sentences with findings before it.
_Company = dict[int, list[int]]


def _company(note: ParsedNote) -> _Company:
    company: _Company = {}
    decisive = 0
    for finding in note.findings:
        sentence = finding.sentence
        counts = company.get(sentence.start)
        if counts is None:
            counts = company[sentence.start] = [0, 0, decisive]
            decisive += sentence.section.name in _DECISIVE
        counts[0] += 1
        counts[1] += not _DOUBTFUL.isdisjoint(finding.modifiers)
    return company


# By a decisive finding's start, what follows it up to the next problem: tokens, new actions, and treatments.
_Plans = dict[int, tuple[int, int, int]]


def _plans(note: ParsedNote) -> _Plans:
    plans: _Plans = {}
    end, actions, treatments = len(note.keys), 0, 0
    for finding in reversed(note.findings):
        sentence = finding.sentence
        if sentence.section.name not in _DECISIVE:
            end, actions, treatments = sentence.start, 0, 0
            continue
        plans[finding.start] = (end - finding.start, actions, treatments)
        if finding.concept.type not in PROBLEMS:
            actions += not _ACTIONS.isdisjoint(finding.modifiers)
            treatments += 1
        elif (sentence.opens_line or sentence.item) and finding.start - sentence.start <= 3:
            end, actions, treatments = finding.start, 0, 0
    return plans


def _note_flags(note: ParsedNote) -> int:
    is_child = note.patient.age is not None and note.patient.age < 18
    return sum([_HAS[name] for name in {sentence.section.name for sentence in note.sentences}]) | _CHILD * is_child


def _flags(candidate: Candidate, keys: list[str]) -> int:
    folder = candidate.url[len(SITE) : candidate.url.rfind("/", 0, -1)]
    flags = _TYPE[candidate.concept.type] | _SOURCE[candidate.match] | _SOURCE.get(folder, 0)
    for finding in candidate.live:
        flags |= _finding_flags(finding, keys)
    if len(candidate.findings) > len(candidate.live):
        for finding in candidate.findings:
            for name in EXCLUDING.intersection(finding.modifiers):
                flags |= _MODIFIER[name]
        if candidate.findings[-1].excluded:
            flags |= _MODIFIER["last-excluded"]
    return flags


def _finding_flags(finding: Finding, keys: list[str]) -> int:
    sentence = finding.sentence
    decisive = sentence.section.name in _DECISIVE
    flags = _SECTION[sentence.section.name] | _ORIGIN[finding.origin]
    for name, modifier in finding.modifiers.items():
        flags |= (_DECISIVE_MODIFIER if decisive else _MODIFIER)[name] | _MODIFIER.get(modifier.value, 0)
    if not finding.abbreviated:
        flags |= _SOURCE["spelled-out"]
    if keys[finding.end][0].isdigit():
        flags |= _MODIFIER["dosed"]
    if finding.start - sentence.start <= 2:
        if sentence.opens_line or sentence.item:
            flags |= _POSITION["heads-decisive" if decisive else "heads-item" if sentence.item else "heads-line"]
        if sentence.end - finding.end <= 1:
            flags |= _POSITION["whole-sentence"]
    return flags
