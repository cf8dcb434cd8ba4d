"""`afternote shadow`: exports a sample of shadow results as a sheet for clinicians to mark."""

from pathlib import Path

import click

from afternote.cli.private_files import create_private
from afternote.evaluation.sheet import make_sheet
from afternote.operations.words import count
from afternote.settings import load_settings
from afternote.store.connection import connect
from afternote.store.ledger.shadow import sample_shadow


@click.group()
def shadow() -> None:
    """Export shadow results for clinicians to mark."""


@shadow.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--notes", type=click.IntRange(min=1), default=50, show_default=True, help="How many notes to sample.")
@click.option("--source", help="Only this source's notes.")
@click.option("--seed", type=int, help="Makes the sample repeatable.")
def export(file: Path, notes: int, source: str | None, seed: int | None) -> None:
    """Write a random sample of what sources in shadow would have written to a new CSV FILE, a row a link."""
    settings = load_settings()
    results = sample_shadow(connect(settings), settings, notes, source, seed)
    if not results:
        whose = " from that source" if source else ""
        raise click.ClickException(f'no shadow results{whose}: set a source\'s mode to "shadow", and send it notes')
    create_private(file, make_sheet([(result.note, result.analysis) for result in results], settings))
    click.echo(f"Wrote {count(len(results), 'note')} to {file}. It names patients and their diagnoses: guard it.")
    click.echo("A clinician reads each note in the record system, and fills in the verdict and missed columns.")
    click.echo(f"Save it as CSV, then run: afternote evaluate {file}")
