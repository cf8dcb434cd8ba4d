"""Fits the CRF over lines, for `Trainer`, from notes whose lines have kinds."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np
import sklearn_crfsuite

from afternote.language.findings import ParsedNote
from afternote.language.lexicon import Lexicon
from afternote.language.line_features import contexts, fold, has_words, line_features, outline, parts
from afternote.language.line_kinds import LABELS, LineWeights
from afternote.language.lines import KINDS, LineKind
from afternote.language.templates import Counts
from afternote.training.corpus import LabelledNote

L1, L2, ITERATIONS = 0.05, 3.0, 60
# A site repeats each block, so its words are hidden at random. Otherwise one rare word would be enough to know it by.
HIDDEN_WORDS = 0.35

_SECTIONS = {
    LineKind.ASSESSMENT: "diagnosis provisional assessment plan course procedure differential instructions warnings",
    LineKind.HISTORY: "history operations problems family social allergies",
    LineKind.MEDICINES: "medicines prescriptions stopped",
}
_KIND_OF_SECTION = {section: kind for kind, sections in _SECTIONS.items() for section in sections.split()}

Chain = tuple[list[dict[str, float]], list[str]]


def kinds_by_section(note: ParsedNote) -> tuple[LineKind, ...]:
    """Rough kinds for a note that has none marked. They teach the CRF that a clinician's own prose is no template."""
    lines = note.lines
    found: dict[int, LineKind] = {}
    for sentence in note.sentences:
        kind = _KIND_OF_SECTION.get(sentence.section.name, LineKind.NARRATIVE)
        for line in range(lines.line_of(sentence.start), lines.line_of(sentence.end - 1) + 1):
            if line not in found or kind is LineKind.ASSESSMENT:
                found[line] = kind
    kinds, kind = [], LineKind.NARRATIVE
    for line in reversed(range(len(lines.kinds))):  # a heading goes with what follows it
        kinds.append(kind := found.get(line, kind))
    return tuple(reversed(kinds))


class LineChains:
    """Turns notes into CRFsuite's sequences."""

    def __init__(self, lexicon: Lexicon, words: frozenset[str]) -> None:
        self._lexicon, self._stems = lexicon, {word[:7] for word in words}
        self._features: dict[str, dict[str, float]] = {}

    def of(self, note: LabelledNote, counts: Counts | None) -> Chain:
        dice, lines = Random(note.id), note.text.splitlines()
        encoded = fold(lines)
        folded = [line.decode() for line in encoded]
        worded = np.flatnonzero(list(map(has_words, folded)))
        frequencies = np.frombuffer(counts(encoded) if counts else bytes(len(lines)), np.uint8)[worded]
        outlines = np.array([outline(*parts(folded[number])) for number in worded], np.intp).reshape(-1, 2)
        columns = contexts(np.zeros_like(worded), worded, frequencies, outlines)
        features, labels, previous = [], [], None
        for row, number in enumerate(worded):
            own = {n: v for n, v in self._of_line(folded[number]) if "word=" not in n or dice.random() > HIDDEN_WORDS}
            features.append(own | {f"{name}={values[row]}": 1.0 for name, values in columns.items()})
            kind = note.line_kinds[number]
            labels.append(LABELS[KINDS.index(kind) + len(KINDS) * (kind is previous)])
            previous = kind
        return features, labels

    def _of_line(self, line: str) -> Iterator[tuple[str, float]]:
        """Without the words that are not public, which a model must not store."""
        if line not in self._features:
            found = line_features(line, self._lexicon).items()
            self._features[line] = {n: v for n, v in found if "word=" not in n or n.split("=")[1] in self._stems}
        return iter(self._features[line].items())


def fit_lines(chains: Sequence[Chain]) -> LineWeights:
    crf = sklearn_crfsuite.CRF(c1=L1, c2=L2, max_iterations=ITERATIONS, all_possible_transitions=True)
    crf.fit(*zip(*(chain for chain in chains if chain[1]), strict=True))
    weights = {pair: weight for pair, weight in crf.state_features_.items() if abs(weight) >= 0.01}
    rows = {name: row for row, name in enumerate(sorted({name for name, _ in weights}))}
    states = np.zeros((len(rows), len(LABELS)), "<f2")
    states[:, [label not in crf.classes_ for label in LABELS]] = -1  # a kind that no note had
    for (name, label), weight in weights.items():
        states[rows[name], LABELS.index(label)] = round(weight, 2)
    moves = crf.transition_features_
    transitions = [[round(moves.get((first, second), 0.0), 3) for second in LABELS] for first in LABELS]
    return LineWeights(list(rows), states.tobytes(), transitions)
