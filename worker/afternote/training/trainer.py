"""Fits a whole model, for `afternote train` and the ablation.

The ranker learns from scores that each part gave to notes it was not fitted on, as it will meet them in use.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.language.compiler import load_lexicon
from afternote.language.findings import ParsedNote
from afternote.language.line_kinds import NO_WEIGHTS, LineWeights
from afternote.language.lines import BOILERPLATE, WRITTEN, LineKind
from afternote.language.parser import Parser
from afternote.library.store import Library
from afternote.linking.candidates import Candidate, gather
from afternote.linking.features.extractor import FeatureExtractor
from afternote.linking.features.relative import RelativeFeatures
from afternote.linking.model import FORMAT, Evidence, Model, line_weights
from afternote.linking.pages import PageFinder
from afternote.links import SemanticType
from afternote.parallel import in_parallel
from afternote.salience.attributes import term_frequencies
from afternote.salience.frequencies import ALL_NOTES, Frequencies, Snapshot, count
from afternote.training.adaptation import Regime, fit_crf
from afternote.training.corpus import LabelledNote
from afternote.training.evidence import TrainingExample, fit_context_words, fit_priors, fit_vectors
from afternote.training.folds import FOLDS, Fold, ReadNote, make_folds
from afternote.training.line_model import LineChains, fit_lines, kinds_by_section
from afternote.training.network import FeaturedExample, fit_ranker
from afternote.training.public_words import PublicWords, public_words
from afternote.training.sites import Handout
from afternote.training.tagging import Instance, article_instances, note_instances, paper_articles, title_phrases
from afternote.training.wikipedia import Article

Item = TypeVar("Item")

FEWEST_NOTES = 20
_ALARMING = (SemanticType.CONDITION, SemanticType.MEDICINE)


class TooFewNotesError(PermanentError):
    pass


class Recipe(Struct, frozen=True):
    regime: Regime
    articles: int
    spread_links: bool
    by_titles: bool


def train_model(
    library: Library,
    notes: Sequence[LabelledNote],
    articles: Sequence[Article],
    recipe: Recipe,
    report: Callable[[str], None],
) -> Model:
    report("Reading the notes")
    trainer = Trainer(library, public_words(library, articles), report, recipe.by_titles)
    used = paper_articles(articles, recipe.articles) if recipe.regime != "baseline" else []
    parts, featured = trainer.cross_fit(notes, articles, recipe.regime, trainer.source(used, recipe.spread_links))
    report("Fitting the ranker")
    return trainer.assemble(parts, featured)


class FittedParts(Struct, frozen=True):
    """All that is fitted before the ranker."""

    evidence: Evidence
    lines: LineWeights | None
    labelled: int


class Trainer:
    def __init__(
        self, library: Library, words: PublicWords, report: Callable[[str], None], by_titles: bool = False
    ) -> None:
        self._library, self._by_titles = library, by_titles
        self.lexicon = load_lexicon(library)
        self._words = words
        self.parser = self._parser(NO_WEIGHTS)
        self._pages = PageFinder(library, self.lexicon)
        self.report = report

    def example(self, labels: LabelledNote, parsed: ParsedNote | None = None) -> TrainingExample:
        note = parsed or self.parser.parse(labels.text)
        candidates = self._pages.eligible(gather(note), note)
        return TrainingExample(labels, note, candidates, [_grade(candidate, labels) for candidate in candidates])

    def instances(self, example: TrainingExample) -> list[Instance]:
        phrases = [] if self._by_titles else [phrase for need in example.labels.needs for phrase in need.phrases]
        return note_instances(example.note, phrases or title_phrases(example.labels, self.lexicon.pages), self.parser)

    def source(self, articles: Sequence[Article], spread: bool) -> list[Instance]:
        return [instance for article in articles for instance in article_instances(article, self.parser, spread)]

    def cross_fit(
        self,
        notes: Sequence[LabelledNote],
        articles: Sequence[Article] = (),
        regime: Regime = "baseline",
        source: Sequence[Instance] = (),
    ) -> tuple[FittedParts, list[FeaturedExample]]:
        """The parts fitted on all the notes, and each example with its features from the parts of the other folds."""
        examples = [self.example(note) for note in notes if note.is_labelled and not note.line_kinds]
        _check(examples)
        unlabelled = [note for note in notes if not note.is_labelled and not note.line_kinds]
        evidence = self.fit_evidence(examples, unlabelled, articles, regime, source)
        plain = [replace(one.labels, line_kinds=kinds_by_section(one.note)) for one in examples]
        folds = make_folds(plain, notes, self.summaries())
        lines = self.fit_lines(folds) if any(note.line_kinds for note in notes) else [None] * (FOLDS + 1)
        featured = []
        for fold, fitted, weights in zip(folds, evidence, lines, strict=False):
            featured += self.featured(fold.ranked, fitted, weights or line_weights())
        return FittedParts(evidence[-1], lines[-1], sum(note.is_labelled for note in notes)), featured

    def fit_evidence(
        self,
        examples: Sequence[TrainingExample],
        unlabelled: Sequence[LabelledNote],
        articles: Sequence[Article],
        regime: Regime,
        source: Sequence[Instance],
    ) -> list[Evidence]:
        """Without each fold in turn, and last from all."""
        tagged = [self.instances(example) for example in examples]
        parsed = [*(example.note for example in examples), *self.parser.parse_all([note.text for note in unlabelled])]
        counted = [("", list(term_frequencies(note))) for note in parsed]
        prose = [
            *map(". ".join, self.summaries()),
            *("\n".join(part.text for part in one.paragraphs[:8]) for one in articles),
        ]
        concepts = [_concepts(note) for note in (*parsed, *self.parser.parse_all(prose))]

        def without(fold: int) -> Evidence:
            left_out = range(fold, len(examples), FOLDS) if fold < FOLDS else range(0)
            some = _except(examples, left_out)
            usable = self._words.usable([example.note for example in some])
            crf = fit_crf(regime, [instance for note in _except(tagged, left_out) for instance in note], source)
            return Evidence(
                self._words.screen(crf.weights(), usable),
                fit_context_words(some, usable),
                fit_priors(some),
                _trimmed(count(_except(counted, left_out), "shipped")),
                fit_vectors(_except(concepts, left_out)),
            )

        self.report("Fitting the key-concept CRF and the other evidence")
        return list(in_parallel(without, FOLDS + 1))

    def fit_lines(self, folds: Sequence[Fold]) -> Sequence[LineWeights | None]:
        """Without each fold in turn, and last from all."""
        encoder = LineChains(self.lexicon, self._words.keys)
        chains = [[encoder.of(reading.note, reading.counts) for reading in fold.tagged] for fold in folds]
        self.report("Fitting the CRF over lines")
        return list(
            in_parallel(lambda fold: fit_lines(list(chain(*_except(chains, range(fold, fold + 1))))), FOLDS + 1)
        )

    def featured(self, readings: Sequence[ReadNote], evidence: Evidence, lines: LineWeights) -> list[FeaturedExample]:
        parser, extractor, relative = (
            self._parser(lines),
            FeatureExtractor(evidence),
            RelativeFeatures(evidence.vectors),
        )
        examples, judged = [], []
        for counts in dict.fromkeys(reading.counts for reading in readings):
            some = [reading for reading in readings if reading.counts is counts]
            for reading, note in zip(some, parser.parse_all([one.note.text for one in some], counts), strict=True):
                examples.append(example := self.example(reading.note, note))
                judged.append([not (reading.wrapped and _only_listed(one, reading.note)) for one in example.candidates])
        eligible, frequencies = (
            [one.candidates for one in examples],
            [Frequencies(evidence.frequencies)] * len(examples),
        )
        rows = extractor.describe([one.note for one in examples], eligible, frequencies)
        by_note = np.split(rows, np.cumsum(list(map(len, eligible)))[:-1])
        return [FeaturedExample(*each, relative) for each in zip(examples, judged, by_note, strict=False)]

    def assemble(self, parts: FittedParts, featured: Sequence[FeaturedExample], without: Sequence[str] = ()) -> Model:
        networks, about = fit_ranker(featured, without), f"{parts.labelled} labelled notes"
        return Model(FORMAT, parts.evidence, networks, self._words.lookalikes, about, parts.lines)

    def _parser(self, lines: LineWeights) -> Parser:
        return Parser(self.lexicon, lines, frozenset(self._words.lookalikes))

    def summaries(self) -> list[Handout]:
        return [(entry.title, entry.summary) for entry in self._library.records() if entry.summary]


def _grade(candidate: Candidate, labels: LabelledNote) -> int:
    """A disease or medicine that only boilerplate names misleads, whether or not the labels list it."""
    grade, kinds = labels.grade(candidate.url), labels.line_kinds
    if grade or not labels.site or not kinds or candidate.concept.type not in _ALARMING:
        return grade
    return -all(kinds[finding.line] in BOILERPLATE for finding in candidate.live)


def _only_listed(candidate: Candidate, labels: LabelledNote) -> bool:
    kinds = {labels.line_kinds[finding.line] for finding in candidate.live}
    return kinds.isdisjoint((LineKind.ASSESSMENT, LineKind.NARRATIVE)) and not kinds.isdisjoint(WRITTEN)


def _except(items: Sequence[Item], rows: range) -> list[Item]:
    return [item for row, item in enumerate(items) if row not in rows]


def _concepts(note: ParsedNote) -> set[str]:
    return {finding.concept.name for finding in note.findings if not finding.excluded}


def _check(examples: Sequence[TrainingExample]) -> None:
    useful = sum(max(example.grades, default=0) > 0 for example in examples)
    if useful < FEWEST_NOTES:
        raise TooFewNotesError(f"training takes {FEWEST_NOTES} notes with a need that the library serves, not {useful}")


def _trimmed(snapshot: Snapshot) -> Snapshot:
    """Without the attributes seen once, which weigh the same as those never seen."""
    counts = snapshot.counts[ALL_NOTES]
    kept = {attribute: found for attribute, found in counts.frequency.items() if found > 1}
    return replace(snapshot, counts={ALL_NOTES: replace(counts, frequency=kept)})
