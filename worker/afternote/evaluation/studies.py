"""Runs the studies of `afternote evaluate` on one set of notes, and writes their report."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from afternote.errors import PermanentError
from afternote.evaluation.ablation import study_ablation
from afternote.evaluation.adaptation_study import study_as_in_paper, study_on_all
from afternote.evaluation.frequency_study import FrequencyStudy, study_frequencies
from afternote.evaluation.product_study import study_product, study_strategies
from afternote.evaluation.report import Table, draw_bars, draw_roc
from afternote.linking.linker import Linker
from afternote.salience.attributes import term_frequencies
from afternote.salience.frequencies import Frequencies, count
from afternote.settings import Settings
from afternote.training.corpus import LabelledNote
from afternote.training.public_words import public_words
from afternote.training.trainer import TooFewNotesError, Trainer
from afternote.training.wikipedia import Article


class Evaluation:
    def __init__(
        self,
        settings: Settings,
        notes: Sequence[LabelledNote],
        others: Sequence[LabelledNote],
        articles: Sequence[Article],
        report: Callable[[str], None],
    ) -> None:
        self.notes = [note for note in notes if note.is_labelled]
        if not self.notes:
            raise PermanentError("the file holds no labelled note: each needs a `needs` field")
        scored = {note.text for note in self.notes}
        self.unlabelled = [note for note in notes if not note.is_labelled]
        self.marked = [note for note in others if note.line_kinds and note.text not in scored]
        others = [note for note in others if not note.line_kinds and note.text not in scored]
        self.others, self.held_out = (others, self.notes) if others else (self.notes[1::2], self.notes[::2])
        self.training = [note for note in self.others if note.is_labelled]
        self.articles, self.report = articles, report
        self.linker = Linker.open(settings)
        self.trainer = Trainer(self.linker.library, public_words(self.linker.library, articles), report)

    def run(self, study: str) -> Table | FrequencyStudy:
        linker, trainer = self.linker, self.trainer
        if study == "links":
            return study_product(linker, self.notes, self.others, self.unlabelled)
        if study == "strategies":
            return study_strategies(linker, self.notes)
        if len(self.others) < 2 or not any(note.needs for note in self.held_out):
            raise TooFewNotesError("it takes notes with needs to score, and others to count")
        if study == "frequency":
            counted = (("", term_frequencies(linker.parser.parse(note.text)).keys()) for note in self.others)
            return study_frequencies(self.held_out, linker.parser, Frequencies(count(counted, "others")))
        if study == "paper":
            return study_as_in_paper(trainer, linker.library, self.notes, self.articles)
        if study == "regimes":
            return study_on_all(trainer, linker.library, self.training, self.held_out, self.articles)
        return study_ablation(linker, trainer, [*self.others, *self.marked], self.articles, self.held_out)


def write_report(evaluation: Evaluation, studies: Sequence[str], out: Path) -> Iterator[Table]:
    """Yields each study's main table as it is ready, and adds it to `report.md`."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        report = (out / "report.md").open("w", encoding="utf-8")
    except OSError as error:
        raise PermanentError(f"cannot write to {out}: {error.strerror}") from None
    with report:
        print("# Evaluation\n", file=report)
        for study in studies:
            try:
                result = evaluation.run(study)
            except TooFewNotesError as error:
                evaluation.report(f"Left out the {study} study: {error}")
                continue
            if isinstance(result, FrequencyStudy):
                draw_roc(result.curves, out / "frequency.png")
                text = f"{result.summary.markdown()}\n![](frequency.png)\n\n{result.points.markdown()}"
            elif result.plot:
                draw_bars(result, out / f"{result.name}.png")
                text = f"{result.markdown()}\n![]({result.name}.png)\n"
            else:
                text = result.markdown()
            print(text, file=report, flush=True)
            yield result.summary if isinstance(result, FrequencyStudy) else result
