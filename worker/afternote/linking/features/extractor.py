"""The ranker's features of each candidate by itself, as a matrix for a whole batch of notes.

`Linker` and the trainer both call `FeatureExtractor`, so a model is run on the features that it was fitted on. A model
stores its weights by feature name. The part of a name before the colon is its group in the ablation.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from afternote.language.crf import Tagger
from afternote.language.findings import ParsedNote
from afternote.language.lines import BOILERPLATE, KINDS, Frequency, LineKind
from afternote.linking.candidates import Candidate
from afternote.linking.features.context_words import TYPES, ContextWordModel
from afternote.linking.features.flags import FLAGS, flag_matrix
from afternote.linking.features.mentions import Column, Mentions, column, columns
from afternote.linking.model import Evidence
from afternote.links import SemanticType
from afternote.salience.frequencies import Frequencies

Matrix = NDArray[np.float32]

HIGHEST_IDF = 7.0  # a large site's rarest concepts lie far beyond any that the ranker was fitted on
_NO_PRIOR = (0.0, 0.0, 0.0, 0.0)


class FeatureExtractor:
    def __init__(self, evidence: Evidence) -> None:
        self.priors = evidence.priors
        self.tagger = Tagger(evidence.crf)
        self.context_words = ContextWordModel(evidence.wording)

    def describe(
        self, notes: Sequence[ParsedNote], eligible: Sequence[list[Candidate]], frequencies: Sequence[Frequencies]
    ) -> Matrix:
        """A row for each candidate of each note. It also fills in their `crf` and `tf_idf`."""
        if not any(eligible):
            return np.empty((0, len(FEATURES)), np.float32)
        batch = _Batch(self, notes, eligible, frequencies)
        shown = batch.most(batch.crf).tolist(), (batch.tf * batch.idf).tolist()
        for candidate, crf, tf_idf in zip(chain.from_iterable(eligible), *shown, strict=True):
            candidate.crf, candidate.tf_idf = crf, tf_idf
        measures = np.array([measure(batch) for measure in _MEASURES.values()], np.float32)
        counts = np.log1p(np.array([count(batch) for count in _COUNTS.values()], np.float32))
        return np.concatenate(
            (measures.T, counts.T, flag_matrix(notes, eligible, batch.weighed)), axis=1, dtype=np.float32
        )


class _Batch(Mentions):
    """Adds the CRF's and the word model's score for each mention, and the columns that have a row a candidate."""

    def __init__(
        self,
        parts: FeatureExtractor,
        notes: Sequence[ParsedNote],
        eligible: Sequence[list[Candidate]],
        frequencies: Sequence[Frequencies],
    ) -> None:
        super().__init__(notes, eligible)
        by_note = zip(notes, self.by_note, strict=True)
        self.crf = column([parts.tagger.score(note, finding) for note, live in by_note for finding in live])
        self.pitfall = parts.context_words.score([note.keys for note in notes], self.by_note)

        candidates, sizes = list(chain.from_iterable(eligible)), list(map(len, eligible))
        names = [candidate.concept.name for candidate in candidates]
        self.excluded = column(list(map(_excluded, candidates)))
        self.tf = 1 + np.log(self.counts)
        weighed = zip(frequencies, eligible, strict=True)
        self.idf = column([counts.idf(one.concept.name) for counts, some in weighed for one in some])
        priors = columns([parts.priors.get(name, _NO_PRIOR) for name in names], len(_NO_PRIOR))
        self.often_relevant, self.often_central, self.often_misleading, self.seen = priors
        self.note_length = column([len(note.keys) for note in notes]).repeat(sizes)
        self.note_candidates = column(sizes).repeat(sizes)
        kinds = np.array([note.lines.probabilities.sum(axis=0) for note in notes], np.float64).repeat(sizes, axis=0)
        self.note_lines = dict(zip(KINDS, kinds.T, strict=True))  # how many it has of each kind
        self.assessed = self.line_is[LineKind.ASSESSMENT]
        self._note = np.arange(len(notes)).repeat(sizes)
        self._type = np.array([TYPES[candidate.concept.type] for candidate in candidates])
        self.main = self.row_of_most(np.maximum(self.crf, 2 * self.decisive))  # the first decisive, else the likeliest
        self.planned = self.row_of_most(self.plan.tokens * 1e8 + self.plan.actions * 1e4 + self.plan.treatments)

    def passed_over(self, named: Column) -> Column:
        """For a candidate with no such mention, how many others of its type in its note have one."""
        has, group = self.most(named), self._note * len(TYPES) + self._type
        return np.asarray(np.bincount(group, has)[group] * (1 - has))


def _excluded(candidate: Candidate) -> int:
    if len(candidate.findings) == len(candidate.live):
        return 0
    return sum([finding.excluded and not finding.template for finding in candidate.findings])


def _on_line(kind: LineKind) -> Callable[[_Batch], Column]:
    return lambda b: b.most(b.line_is[kind])


_MEASURES: dict[str, Callable[[_Batch], Column]] = {
    "crf:max": lambda b: b.most(b.crf),
    "crf:mean": lambda b: b.mean(b.crf),
    "wording:least": lambda b: b.least(b.pitfall),
    "wording:most": lambda b: b.most(b.pitfall),
    "df:idf": lambda b: np.minimum(b.idf, HIGHEST_IDF),
    "df:tf-idf": lambda b: b.tf * np.minimum(b.idf, HIGHEST_IDF),
    "prior:relevant": lambda b: b.often_relevant,
    "prior:central": lambda b: b.often_central,
    "prior:misleading": lambda b: b.often_misleading,
    "prior:seen": lambda b: b.seen,
    "modifier:share-doubtful": lambda b: b.mean(b.doubtful),
    "modifier:share-past": lambda b: b.mean(b.past),
    "modifier:doubtful-company": lambda b: (b.company.doubtful / b.company.findings)[b.main],
    "position:first": lambda b: b.start[b.first] / b.note_length,
    "position:last": lambda b: b.start[b.last] / b.note_length,
    "position:first-decisive": lambda b: (b.decisive / (1 + b.company.decisive_before))[b.main],
    **{f"line:{kind}": _on_line(kind) for kind in KINDS},
    "line:written": lambda b: b.most(b.assessed + b.line_is[LineKind.NARRATIVE]),
    "line:own-words": lambda b: b.most(b.own_words),
    "line:boilerplate": lambda b: b.least(b.boilerplate),
    "line:asserted": lambda b: b.most(b.assessed * b.decisive * (1 - b.doubtful)),
    "line:rare": lambda b: b.most((b.line_frequency == Frequency.RARE).astype(float)),
    "line:fixed": lambda b: b.least((b.line_frequency >= Frequency.FIXED).astype(float)),
    "line:stock": lambda b: b.least((b.line_frequency == Frequency.STOCK).astype(float)),
    "line:note-assessed": lambda b: np.minimum(b.note_lines[LineKind.ASSESSMENT], 1),
}
# The ranker gets the logarithm of each of these.
_COUNTS: dict[str, Callable[[_Batch], Column | NDArray[np.intp]]] = {
    "count:live": lambda b: b.counts,
    "count:decisive": lambda b: b.total(b.decisive),
    "count:excluded": lambda b: b.excluded,
    "count:words": lambda b: (b.end - b.start)[b.main],
    "position:item": lambda b: b.item_number[b.main],
    "position:in-sentence": lambda b: (b.start - b.sentence_start)[b.main],
    "position:sentence-length": lambda b: (b.sentence_end - b.sentence_start)[b.main],
    "position:list-length": lambda b: b.company.findings[b.main],
    "position:from-end": lambda b: b.note_length - b.start[b.last],
    "plan:length": lambda b: b.plan.tokens[b.planned],
    "plan:actions": lambda b: b.plan.actions[b.planned],
    "plan:treatments": lambda b: b.plan.treatments[b.planned],
    "note:length": lambda b: b.note_length,
    "note:candidates": lambda b: b.note_candidates,
    "note:other-diagnoses": lambda b: b.passed_over(b.final),
    "note:others-decisive": lambda b: b.passed_over(b.decisive),
    "line:assessments": lambda b: b.total(b.assessed),
    "line:note-boilerplate": lambda b: np.sum([b.note_lines[kind] for kind in KINDS if kind in BOILERPLATE], axis=0),
}
FEATURES = (*_MEASURES, *_COUNTS, *FLAGS)
TYPE_COLUMNS = [FEATURES.index(f"type:{kind}") for kind in SemanticType]
