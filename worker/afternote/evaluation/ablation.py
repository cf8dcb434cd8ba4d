"""The ablation study of `afternote evaluate`: the figures without each rule, and without each group of features."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from afternote.evaluation.product_study import figures
from afternote.evaluation.report import Table
from afternote.language.findings import EXCLUDING, Finding, ParsedNote
from afternote.language.lexicon import Lexicon
from afternote.language.parser import Parser
from afternote.language.templates import Counts
from afternote.library.store import Library
from afternote.linking.features.extractor import FEATURES
from afternote.linking.features.relative import RELATIVE_FEATURES
from afternote.linking.linker import Linker
from afternote.linking.model import Model, line_weights
from afternote.settings import Settings
from afternote.training.corpus import LabelledNote
from afternote.training.trainer import Trainer
from afternote.training.wikipedia import Article


def _without_rules(
    settings: Settings, library: Library, model: Model, notes: Sequence[LabelledNote]
) -> dict[str, dict[str, float]]:
    """Takes one part's work out of each note as it is read. The ranker is not refitted."""
    changes: dict[str, Callable[[Finding], Finding | None]] = {
        "without cues that rule out": lambda f: replace(
            f, modifiers={k: m for k, m in f.modifiers.items() if k not in EXCLUDING}
        ),
        "without abbreviations": lambda f: None if f.abbreviated else f,
        "without NLM's terms": lambda f: None if f.origin else f,
        "without queries and MeSH's fall-back": lambda f: None if f.concept.searched else f,
    }
    rows = {}
    for name, change in changes.items():
        linker = Linker(settings, library, model, name)
        linker.parser = _ChangedParser(linker.lexicon, model, change)
        rows[name] = figures(linker, notes)
    return rows


class _ChangedParser(Parser):
    def __init__(self, lexicon: Lexicon, model: Model, change: Callable[[Finding], Finding | None]) -> None:
        super().__init__(lexicon, line_weights(model), frozenset(model.real_words))
        self._change = change

    def parse_all(self, texts: Sequence[str], counts: Counts | None = None) -> list[ParsedNote]:
        notes = super().parse_all(texts, counts)
        return [replace(note, findings=list(filter(None, map(self._change, note.findings)))) for note in notes]


def study_ablation(
    linker: Linker,
    trainer: Trainer,
    training: Sequence[LabelledNote],
    articles: Sequence[Article],
    notes: Sequence[LabelledNote],
) -> Table:
    """Refits the ranker without each group of its features."""
    parts, featured = trainer.cross_fit(training, articles)
    groups = dict.fromkeys(name.split(":")[0] for name in FEATURES + RELATIVE_FEATURES)
    runs = {"all parts": (), **{f"without {group}": (group,) for group in groups}}
    runs |= {f"{group} alone": tuple(groups.keys() - {group}) for group in ("crf", "df")}
    rows = {}
    for name, without in runs.items():
        trainer.report(f"Fitting the ranker: {name}")
        model = trainer.assemble(parts, featured, without)
        rows[name] = figures(Linker(linker.settings, linker.library, model, name), notes)
        if not without:
            rows |= _without_rules(linker.settings, linker.library, model, notes)
    return Table.of("ablation", f"Ablation, fitted on {parts.labelled} notes", rows, ("nDCG",))
