"""`afternote evaluate`: runs the studies on labelled notes, or scores a sheet that clinicians have marked."""

from pathlib import Path

import click

from afternote.cli.train import FILE, progress, wikipedia_option
from afternote.settings import load_settings

STUDIES = ("links", "strategies", "frequency", "paper", "regimes", "ablation")


@click.command()
@click.argument("file", metavar="NOTES.jsonl|SHEET.csv", type=FILE)
@click.option("--train", "training", multiple=True, type=FILE, help="Other notes, to fit and count on. Repeatable.")
@wikipedia_option
@click.option("--only", multiple=True, type=click.Choice(STUDIES), help="Run just this study. Repeatable.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="evaluation", show_default=True)
def evaluate(file: Path, training: tuple[Path, ...], wikipedia: Path | None, only: tuple[str, ...], out: Path) -> None:
    """Judge the links and the papers' methods on labelled notes, or score a marked shadow sheet.

    With no --train, the studies that fit or count use half of the notes and score the other half.

    \b
    A sheet's figures are each a share of:
      precision   marked links that are central or useful
      misleading  marked links that are misleading
      first       marked first links that are central
      clean       marked notes with no misleading link
      missed      marked notes with a missed topic
    """
    if file.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        from afternote.evaluation.report import Table
        from afternote.evaluation.sheet import score_sheet

        click.echo(Table.of("sheet", "The marked sheet", {"Afternote": score_sheet(file)}).markdown())
        return

    from afternote.evaluation.studies import Evaluation, write_report
    from afternote.training.corpus import read_notes
    from afternote.training.wikipedia import read_articles

    articles = list(read_articles(wikipedia)) if wikipedia else []
    evaluation = Evaluation(load_settings(), read_notes([file]), read_notes(training), articles, progress)
    for table in write_report(evaluation, only or STUDIES, out):
        click.echo(table.markdown())
    click.echo(f"Tables and plots are in {out}.")
