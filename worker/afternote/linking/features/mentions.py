"""The live findings of a batch's candidates as NumPy columns, from which `FeatureExtractor` calculates its measures.

Rows are grouped by candidate, in the order of its note. Every candidate has at least one.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from afternote.language.findings import EXCLUDING, OPEN_QUESTION, PROBLEMS, Finding, ParsedNote
from afternote.language.lines import BOILERPLATE, KINDS
from afternote.linking.candidates import Candidate
from afternote.linking.features.flags import DECISIVE

Column = NDArray[np.float64]

_ACTIONS = frozenset(("started", "changed", "ordered"))
_DOUBTFUL = EXCLUDING | OPEN_QUESTION
_PAST = frozenset(("history", "resolved"))


class Company(NamedTuple):
    """What shares a mention's sentence."""

    findings: Column
    doubtful: Column
    decisive_before: Column  # the earlier sentences of decisive sections that have a finding


class PlanAfter(NamedTuple):
    """What follows a mention in a decisive section, up to the next problem."""

    tokens: Column
    actions: Column
    treatments: Column


class Mentions:
    def __init__(self, notes: Sequence[ParsedNote], eligible: Sequence[list[Candidate]]) -> None:
        self.weighed = weighed = [[_weighed(one.live) for one in candidates] for candidates in eligible]
        self.by_note = [list(chain.from_iterable(of_note)) for of_note in weighed]
        live = list(chain.from_iterable(self.by_note))
        sentences = [finding.sentence for finding in live]
        self.counts = np.array([len(some) for of_note in weighed for some in of_note], np.intp)
        self.last = self.counts.cumsum() - 1  # each candidate's last row
        self.first = self.last + 1 - self.counts
        self.start = column([finding.start for finding in live])
        self.end = column([finding.end for finding in live])
        self.doubtful = column([not _DOUBTFUL.isdisjoint(finding.modifiers) for finding in live])
        self.past = column([not _PAST.isdisjoint(finding.modifiers) for finding in live])
        self.sentence_start = column([sentence.start for sentence in sentences])
        self.sentence_end = column([sentence.end for sentence in sentences])
        self.item_number = column([sentence.position for sentence in sentences])
        sections = [sentence.section.name for sentence in sentences]
        self.decisive = column(list(map(DECISIVE.__contains__, sections)))
        self.final = column(list(map("diagnosis".__eq__, sections)))
        on_lines = [(note.lines, [one.line for one in some]) for note, some in zip(notes, self.by_note, strict=True)]
        kinds = np.concatenate([lines.probabilities.take(rows, axis=0) for lines, rows in on_lines], dtype=np.float64)
        self.line_is = dict(zip(KINDS, kinds.T, strict=True))
        self.boilerplate: Column = kinds @ column([kind in BOILERPLATE for kind in KINDS])
        self.own_words = np.concatenate([lines.written.take(rows) for lines, rows in on_lines], dtype=np.float64)
        self.line_frequency = np.concatenate([lines.frequencies.take(rows) for lines, rows in on_lines])
        company = zip(map(_company, notes), self.by_note, strict=True)
        self.company = Company(*columns([of[f.sentence.start] for of, some in company for f in some], 3))
        plans = zip(map(_plans, notes), self.by_note, strict=True)
        self.plan = PlanAfter(*columns([of.get(f.start, (0, 0, 0)) for of, some in plans for f in some], 3))

    def total(self, values: Column) -> Column:
        """The sum over each candidate's mentions. The methods below also give one value a candidate."""
        return np.add.reduceat(values, self.first)

    def mean(self, values: Column) -> Column:
        return self.total(values) / self.counts

    def most(self, values: Column) -> Column:
        return np.maximum.reduceat(values, self.first)

    def least(self, values: Column) -> Column:
        return np.minimum.reduceat(values, self.first)

    def row_of_most(self, values: Column) -> NDArray[np.intp]:
        """The first row with the highest value."""
        highest = np.flatnonzero(values == self.most(values).repeat(self.counts))
        return np.asarray(highest[highest.searchsorted(self.first)])


def _weighed(live: list[Finding]) -> list[Finding]:
    """The findings outside boilerplate lines, or all of them if there is none."""
    return live if len(live) == 1 else [one for one in live if one.line_kind not in BOILERPLATE] or live


def column(values: Sequence[float]) -> Column:
    return np.fromiter(values, np.float64, len(values))


def columns(rows: Iterable[Sequence[float]], width: int) -> Column:
    return np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, width).T


def _company(note: ParsedNote) -> dict[int, list[int]]:
    """The fields of `Company`, by a sentence's start."""
    company: dict[int, list[int]] = {}
    decisive = 0
    for finding in note.findings:
        sentence = finding.sentence
        counts = company.get(sentence.start)
        if counts is None:
            counts = company[sentence.start] = [0, 0, decisive]
            decisive += sentence.section.name in DECISIVE
        counts[0] += 1
        counts[1] += not _DOUBTFUL.isdisjoint(finding.modifiers)
    return company


def _plans(note: ParsedNote) -> dict[int, tuple[int, int, int]]:
    """The fields of `PlanAfter`, by a finding's start."""
    plans = {}
    end, actions, treatments = len(note.keys), 0, 0
    for finding in reversed(note.findings):
        sentence = finding.sentence
        if sentence.section.name not in DECISIVE:
            end, actions, treatments = sentence.start, 0, 0
            continue
        plans[finding.start] = (end - finding.start, actions, treatments)
        if finding.concept.type not in PROBLEMS:
            actions += not _ACTIONS.isdisjoint(finding.modifiers)
            treatments += 1
        elif (sentence.opens_line or sentence.item) and finding.start - sentence.start <= 3:
            end, actions, treatments = finding.start, 0, 0
    return plans
