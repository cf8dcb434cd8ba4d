"""The first paper's study: key-concept tagging under each regime, and retrieval with the tagged words as the query."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from statistics import fmean

from afternote.evaluation.report import Table
from afternote.evaluation.scoring import average_precision
from afternote.language.crf import KEY
from afternote.library.store import Library
from afternote.linking.strategies import queries_for, retrieve
from afternote.training.adaptation import Regime, fit_crf
from afternote.training.corpus import LabelledNote
from afternote.training.evidence import TrainingExample
from afternote.training.tagging import Instance, note_instances, paper_articles, title_phrases
from afternote.training.trainer import TooFewNotesError, Trainer
from afternote.training.wikipedia import Article

PAPER_NOTES, PAPER_ARTICLES = 20, 130
RESULTS = 1000
_RUNS: tuple[tuple[Regime, bool], ...] = (
    ("baseline", False),
    ("weighting", False),
    ("pruning", False),
    ("augmentation", False),
    ("pruning", True),
)
Split = tuple[Sequence[int], Sequence[int]]  # the examples to fit on, and those to tag


def study_as_in_paper(
    trainer: Trainer, library: Library, notes: Sequence[LabelledNote], articles: Sequence[Article]
) -> Table:
    """Leave-one-out on 20 notes, progress notes first, whose key concepts are the titles of their relevant pages."""
    chosen = sorted((note for note in notes if note.needs), key=lambda note: "progress" not in note.type)
    examples = [trainer.example(note) for note in chosen[:PAPER_NOTES]]
    rows = range(len(examples))
    splits = [([other for other in rows if other != row], [row]) for row in rows]
    few = paper_articles(articles, PAPER_ARTICLES)

    def by_titles(example: TrainingExample) -> list[Instance]:
        return note_instances(example.note, title_phrases(example.labels, trainer.lexicon.pages), trainer.parser)

    title = f"The CRF's regimes, leave-one-out on {len(examples)} notes with {len(few)} articles"
    return Table.of("regimes-as-in-paper", title, _study(trainer, library, examples, by_titles, splits, few), ("F1",))


def study_on_all(
    trainer: Trainer,
    library: Library,
    training: Sequence[LabelledNote],
    notes: Sequence[LabelledNote],
    articles: Sequence[Article],
) -> Table:
    examples = [trainer.example(note) for note in (*training, *notes)]
    split = (range(len(training)), range(len(training), len(examples)))
    title = f"The CRF's regimes, fitted on {len(training)} notes with {len(articles)} articles"
    return Table.of("regimes", title, _study(trainer, library, examples, trainer.instances, [split], articles), ("F1",))


def _study(
    trainer: Trainer,
    library: Library,
    examples: Sequence[TrainingExample],
    label: Callable[[TrainingExample], list[Instance]],
    splits: Sequence[Split],
    articles: Sequence[Article],
) -> dict[str, dict[str, float]]:
    if not splits or not splits[0][0]:
        raise TooFewNotesError("it takes labelled notes to fit on")
    tagged = [label(example) for example in examples]
    results = {}
    for spread, runs in groupby(_RUNS if articles else _RUNS[:1], key=lambda run: run[1]):
        source = trainer.source(articles, spread)
        for regime, _ in runs:
            name = f"{regime}, links spread" if spread else regime
            trainer.report(f"Fitting the CRF: {name}")
            predicted: dict[int, list[list[str]]] = {}
            for fitted_on, held_out in splits:
                crf = fit_crf(regime, [instance for row in fitted_on for instance in tagged[row]], source)
                predicted |= {row: [crf.predict(instance) for instance in tagged[row]] for row in held_out}
            results[name] = _tagging(tagged, predicted) | _retrieval(library, examples, predicted)
    return results


def _tagging(tagged: Sequence[list[Instance]], predicted: dict[int, list[list[str]]]) -> dict[str, float]:
    """A predicted phrase is right only if it has the labelled phrase's exact bounds."""
    true = {(row, *span) for row in predicted for span in _spans([instance.labels for instance in tagged[row]])}
    found = {(row, *span) for row, sentences in predicted.items() for span in _spans(sentences)}
    right = len(true & found)
    return {
        "precision": right / (len(found) or 1),
        "recall": right / (len(true) or 1),
        "F1": 2 * right / (len(true) + len(found) or 1),
    }


def _spans(sentences: Sequence[Sequence[str]]) -> Iterator[tuple[int, ...]]:
    for number, labels in enumerate(sentences):
        for label, run in groupby(range(len(labels)), key=labels.__getitem__):
            if label == KEY:
                yield number, *run


def _retrieval(
    library: Library, examples: Sequence[TrainingExample], predicted: dict[int, list[list[str]]]
) -> dict[str, float]:
    single, two_stage = [], []
    for row, sentences in predicted.items():
        note, labels = examples[row].note, examples[row].labels
        if any(need.pages for need in labels.needs):
            places = (note.sentences[number].start + index for number, *span in _spans(sentences) for index in span)
            queries = queries_for("two-stage", note, [note.tokens[place] for place in places])
            single.append(average_precision(labels, retrieve(library, queries[:1], RESULTS)))
            two_stage.append(average_precision(labels, retrieve(library, queries, RESULTS)))
    return {"MAP": fmean(single or [0]), "two-stage MAP": fmean(two_stage or [0])}
