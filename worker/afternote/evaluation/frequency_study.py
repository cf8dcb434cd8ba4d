"""The second paper's study: how well DF, IDF and TF*IDF pick out a note's important attributes."""

from collections.abc import Sequence
from math import log

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from afternote.evaluation.report import Table
from afternote.language.parser import Parser
from afternote.salience.attributes import attributes_of, is_clinical, term_frequencies
from afternote.salience.frequencies import Frequencies, tf_idf
from afternote.salience.summary import THRESHOLDS
from afternote.training.corpus import LabelledNote
from afternote.training.tagging import occurrences
from afternote.training.trainer import TooFewNotesError

STANDARDS = {"central": 2, "at least useful": 1}
RESAMPLES = 1000
WEIGHT_THRESHOLDS = 17

Floats = NDArray[np.float64]


class FrequencyStudy(Struct, frozen=True):
    summary: Table
    points: Table
    curves: dict[str, dict[str, list[tuple[float, float]]]]


def a_prime(sensitivity: Floats, specificity: Floats) -> Floats:
    """Pollack and Norman's estimate of the area under a ROC curve from one point on it."""
    hits, alarms = sensitivity, 1 - specificity
    gap = np.abs(hits - alarms)
    room = 4 * np.maximum(hits, alarms) * (1 - np.minimum(hits, alarms))
    return np.asarray(0.5 + np.sign(hits - alarms) * gap * (1 + gap) / np.maximum(room, 1e-12))


def graded_attributes(labels: LabelledNote, parser: Parser) -> dict[str, tuple[int, int]]:
    """Each attribute's grade and term frequency. The grade is its finding's, unless it says denied or another's."""
    note = parser.parse(labels.text)
    spans = {
        grade: occurrences(note, (p for need in labels.needs if need.grade == grade for p in need.phrases), parser)
        for grade in (1, 2)
    }
    grades: dict[str, int] = {}
    for finding in filter(is_clinical, note.findings):
        grade = max(
            (g for g, span in spans.items() if not span.isdisjoint(range(finding.start, finding.end))), default=0
        )
        for attribute in attributes_of(finding, note.keys):
            not_the_patients = attribute.endswith(("certainty=denied", "experiencer=family"))
            grades[attribute] = max(grades.get(attribute, 0), 0 if not_the_patients else grade)
    return {attribute: (grades[attribute], count) for attribute, count in term_frequencies(note).items()}


def study_frequencies(notes: Sequence[LabelledNote], parser: Parser, frequencies: Frequencies) -> FrequencyStudy:
    rows = [
        (
            number,
            grade,
            frequencies.df(attribute),
            frequencies.idf(attribute),
            tf_idf(count, frequencies.idf(attribute)),
        )
        for number, note in enumerate(notes)
        for attribute, (grade, count) in graded_attributes(note, parser).items()
    ]
    if not rows:
        raise TooFewNotesError("the notes to score have no findings")
    note_of, grade, df, idf, weight = np.array(rows).T
    shares = np.array(THRESHOLDS)
    cuts = np.quantile(weight, np.linspace(0, 1, WEIGHT_THRESHOLDS + 2)[1:-1])
    idf_cuts = np.array([log(1 / share) for share in THRESHOLDS])
    measures = {
        "DF": (shares, df[:, None] < shares * frequencies.documents),
        "IDF": (idf_cuts, idf[:, None] > idf_cuts),
        "TF*IDF": (cuts, weight[:, None] > cuts),
    }
    summary = Table(
        "frequency", "A' and ROC area of each measure", ("standard", "measure", "A'", "95% interval", "ROC area"), []
    )
    points = Table(
        "frequency-thresholds",
        "Each threshold",
        ("standard", "measure", "threshold", "sensitivity", "specificity", "PPV", "A'"),
        [],
    )
    curves: dict[str, dict[str, list[tuple[float, float]]]] = {}
    draws = np.random.default_rng(0).multinomial(len(notes), np.full(len(notes), 1 / len(notes)), RESAMPLES)
    for standard, least in STANDARDS.items():
        for measure, (thresholds, positive) in measures.items():
            counts = _counts_by_note(note_of.astype(int), grade >= least, positive, len(notes))
            sensitivity, specificity, ppv = _rates(counts.sum(axis=1))
            low, high = np.quantile(_mean_a_prime(*_rates(draws @ counts)[:2]), (0.025, 0.975))
            mean = float(_mean_a_prime(sensitivity, specificity))
            summary.rows.append((standard, measure, mean, f"{low:.3f} to {high:.3f}", _area(sensitivity, specificity)))
            columns = np.array([thresholds, sensitivity, specificity, ppv, a_prime(sensitivity, specificity)])
            points.rows.extend((standard, measure, *row) for row in columns.T.tolist())
            curves.setdefault(standard, {})[measure] = list(
                zip(sensitivity.tolist(), specificity.tolist(), strict=True)
            )
    return FrequencyStudy(summary, points, curves)


def _counts_by_note(
    note_of: NDArray[np.int_], important: NDArray[np.bool_], positive: NDArray[np.bool_], notes: int
) -> Floats:
    """True positives, false negatives, true negatives and false positives, by note and threshold."""
    truth = important[:, None]
    counts = np.zeros((4, notes, positive.shape[1]))
    for into, cell in zip(
        counts, (positive & truth, ~positive & truth, ~positive & ~truth, positive & ~truth), strict=True
    ):
        np.add.at(into, note_of, cell)
    return counts


def _rates(counts: Floats) -> tuple[Floats, Floats, Floats]:
    hit, missed, passed, alarm = counts
    return hit / np.maximum(hit + missed, 1), passed / np.maximum(passed + alarm, 1), hit / np.maximum(hit + alarm, 1)


def _mean_a_prime(sensitivity: Floats, specificity: Floats) -> Floats:
    """Over the thresholds that pass some attributes and stop others; at the rest A' says nothing."""
    informative = (sensitivity + 1 - specificity > 0) & (specificity + 1 - sensitivity > 0)
    total = (a_prime(sensitivity, specificity) * informative).sum(axis=-1)
    return np.where(informative.any(axis=-1), total / np.maximum(informative.sum(axis=-1), 1), 0.5)


def _area(sensitivity: Floats, specificity: Floats) -> float:
    alarms, hits = zip(*sorted([(0, 0), *zip(1 - specificity, sensitivity, strict=True), (1, 1)]), strict=True)
    return float(np.trapezoid(hits, alarms))
