"""Fits a whole model, for `afternote train` and the ablation.

The ranker learns from scores that each part gave to notes it was not fitted on, as it will meet them in use.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.language.compiler import load_lexicon
from afternote.language.findings import ParsedNote
from afternote.language.parser import Parser
from afternote.library.store import Library
from afternote.linking.candidates import gather
from afternote.linking.features.extractor import FeatureExtractor
from afternote.linking.features.relative import RelativeFeatures
from afternote.linking.model import FORMAT, Evidence, Model, line_weights
from afternote.linking.pages import PageFinder
from afternote.salience.attributes import term_frequencies
from afternote.salience.frequencies import ALL_NOTES, Frequencies, Snapshot, count
from afternote.training.adaptation import Regime, fit_crf
from afternote.training.corpus import LabelledNote
from afternote.training.evidence import TrainingExample, fit_context_words, fit_priors, fit_vectors
from afternote.training.network import FeaturedExample, fit_ranker
from afternote.training.public_words import PublicWords, public_words
from afternote.training.tagging import Instance, article_instances, note_instances, paper_articles, title_phrases
from afternote.training.wikipedia import Article

Item = TypeVar("Item")

FOLDS = 5
FEWEST_NOTES = 20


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
    examples = [trainer.example(note) for note in notes if note.is_labelled]
    used = paper_articles(articles, recipe.articles) if recipe.regime != "baseline" else []
    unlabelled = [note for note in notes if not note.is_labelled]
    source = trainer.source(used, recipe.spread_links)
    evidence, featured = trainer.cross_fit(examples, unlabelled, articles, recipe.regime, source)
    report("Fitting the ranker")
    return trainer.assemble(evidence, featured)


class Trainer:
    def __init__(
        self, library: Library, words: PublicWords, report: Callable[[str], None], by_titles: bool = False
    ) -> None:
        self._library, self._by_titles = library, by_titles
        self.lexicon = load_lexicon(library)
        self._words = words
        self.parser = Parser(self.lexicon, line_weights(), frozenset(words.lookalikes))
        self._pages = PageFinder(library, self.lexicon)
        self.report = report

    def example(self, labels: LabelledNote) -> TrainingExample:
        note = self.parser.parse(labels.text)
        candidates = self._pages.eligible(gather(note), note.patient)
        return TrainingExample(labels, note, candidates, [labels.grade(candidate.url) for candidate in candidates])

    def instances(self, example: TrainingExample) -> list[Instance]:
        phrases = [] if self._by_titles else [phrase for need in example.labels.needs for phrase in need.phrases]
        return note_instances(example.note, phrases or title_phrases(example.labels, self.lexicon.pages), self.parser)

    def source(self, articles: Sequence[Article], spread: bool) -> list[Instance]:
        return [instance for article in articles for instance in article_instances(article, self.parser, spread)]

    def cross_fit(
        self,
        examples: Sequence[TrainingExample],
        unlabelled: Sequence[LabelledNote],
        articles: Sequence[Article] = (),
        regime: Regime = "baseline",
        source: Sequence[Instance] = (),
    ) -> tuple[Evidence, list[FeaturedExample]]:
        """The evidence from all examples, and each example with its features from the evidence of the other folds."""
        _check(examples)
        tagged = [self.instances(example) for example in examples]
        parsed = [*(example.note for example in examples), *(self.parser.parse(note.text) for note in unlabelled)]
        counted = [("", list(term_frequencies(note))) for note in parsed]
        prose = [*self._summaries(), *("\n".join(part.text for part in one.paragraphs[:8]) for one in articles)]
        concepts = [_concepts(note) for note in (*parsed, *map(self.parser.parse, prose))]

        def evidence_without(left_out: range) -> Evidence:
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

        featured = {}
        for fold in range(FOLDS):
            self.report(f"Fitting the CRF and the other evidence, fold {fold + 1} of {FOLDS}")
            evidence = evidence_without(rows := range(fold, len(examples), FOLDS))
            extractor, relative = FeatureExtractor(evidence), RelativeFeatures(evidence.vectors)
            for row in rows:
                example = examples[row]
                own = extractor.describe([example.note], [example.candidates], [Frequencies(evidence.frequencies)])
                featured[row] = FeaturedExample(example, own, relative)
        self.report("Fitting them on all the notes")
        return evidence_without(range(0)), [featured[row] for row in range(len(examples))]

    def assemble(self, evidence: Evidence, featured: Sequence[FeaturedExample], without: Sequence[str] = ()) -> Model:
        about = f"{len(featured)} labelled notes"
        return Model(FORMAT, evidence, fit_ranker(featured, without), self._words.lookalikes, about)

    def _summaries(self) -> list[str]:
        return [f"{entry.title}. {entry.summary}" for entry in self._library.entries() if entry.summary]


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
