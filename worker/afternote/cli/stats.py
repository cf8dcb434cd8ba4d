"""`afternote stats`: shows the site's document frequencies, or recounts and publishes them."""

import click
import msgspec
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from afternote.cli.terminal import printable
from afternote.errors import PermanentError
from afternote.salience.frequencies import ALL_NOTES
from afternote.salience.lines import FEWEST_COUNTED
from afternote.salience.summary import FrequencySummary, summarise
from afternote.settings import load_settings
from afternote.store.connection import check_redis, connect
from afternote.store.frequencies.counters import running_counts
from afternote.store.frequencies.refresh import Refresh, last_refresh, refresh
from afternote.store.reviews.doubted import hold_doubted_pages

_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group()
def stats() -> None:
    """Show or refresh the document frequencies of this site's notes."""


@stats.command("show")
@click.option("--type", "note_type", default=ALL_NOTES, help="Only notes of this type. [default: all]")
@click.option("--top", default=10, show_default=True, type=click.IntRange(min=1), help="How many rarest and commonest.")
@_json
def show_command(note_type: str, top: int, as_json: bool) -> None:
    """Show the distribution of the running counts, and the rarest and commonest attributes."""
    redis = connect(load_settings())
    counts = running_counts(redis)
    types = {name: each.documents for name, each in sorted(counts.counts.items()) if name != ALL_NOTES}
    if note_type not in counts.counts:
        raise PermanentError(f"no note of that type is counted; there are: {', '.join(map(repr, types)) or 'none'}")
    summary, last = summarise(counts, note_type, top), last_refresh(redis)
    if as_json:
        click.echo(msgspec.json.encode(msgspec.structs.asdict(summary) | {"note_types": types, "last_refresh": last}))
        return
    click.echo(f"Notes counted: {summary.documents:,}. Distinct attributes: {summary.attributes:,}.")
    if summary.documents:
        click.echo(f"Document frequency: mean {summary.mean:,.1f}, standard deviation {summary.deviation:,.1f}.")
        _print_tables(summary, types)
    if last:
        click.echo(_lines(last))
    ranking = f"the snapshot {last.snapshot}, with the shipped counts" if last else "the shipped counts until a refresh"
    click.echo(f"Ranking reads {ranking}.")


@stats.command("refresh")
@_json
def refresh_command(as_json: bool) -> None:
    """Recount from the ledger and publish a new snapshot, as the workers do each night. Safe to interrupt."""
    settings, console = load_settings(), Console(stderr=True)
    redis = connect(settings)
    check_redis(redis)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Recounting", total=1)
        report = refresh(redis, settings, lambda share: bar.update(task, completed=share))
    click.echo(msgspec.json.encode(report) if as_json else _described(report))
    for doubt in hold_doubted_pages(redis):
        why = f"clinicians found it untrue in {doubt.untrue:,} of {doubt.decided:,} decisions"
        click.echo(printable(f"Now holding {doubt.title}: {why}."), err=as_json)


def _described(report: Refresh) -> str:
    drift = f"{report.drift_documents:,} notes and {report.drift_attributes:,} frequencies, now corrected"
    return (
        f"Recounted in {report.seconds:.1f} s. Notes: {report.documents:,}. Attributes: {report.attributes:,}. "
        f"Expired: {report.expired:,}.\n"
        f"Drift: {drift if report.drift_documents or report.drift_attributes else 'none'}.\n"
        f"{_lines(report)}\n"
        f"Ranking now reads the snapshot {report.snapshot}."
    )


def _lines(report: Refresh) -> str:
    if not report.patients_sampled:
        return f"Template lines: none yet. Learning them takes the notes of {FEWEST_COUNTED} patients."
    return f"Frequent lines: {report.frequent_lines:,}, in a sample of {report.patients_sampled:,} patients."


def _print_tables(summary: FrequencySummary, types: dict[str, int]) -> None:
    def of_notes(rows: tuple[tuple[str, int], ...]) -> list[tuple[str, int, float]]:
        return [(name, count, count / summary.documents) for name, count in rows]

    tables = {
        ("In at most", "Attributes"): [
            (f"{share:.0%} of notes", n, n / max(summary.attributes, 1)) for share, n in summary.below
        ],
        ("Commonest", "Notes"): of_notes(summary.commonest),
        ("Rarest", "Notes"): of_notes(summary.rarest),
        ("Note type", "Notes"): [(name or "(none)", n, n / sum(types.values())) for name, n in types.items()],
    }
    console = Console(highlight=False)
    for (heading, unit), rows in tables.items():
        table = Table(heading, box=None)
        table.add_column(unit, justify="right")
        table.add_column("Share", justify="right")
        for name, count, share in rows:
            table.add_row(Text(name), f"{count:,}", f"{share:.1%}")
        console.print("", table)
    console.print()
