"""`afternote report`: prints `operations.reports` as tables, CSV or JSON."""

from collections.abc import Iterator
from typing import BinaryIO

import click
import msgspec

from afternote.cli.tables import columns
from afternote.operations.reports import Report, as_csv, read_report
from afternote.operations.words import count
from afternote.settings import load_settings
from afternote.store.connection import connect
from afternote.store.tally import REPORT_DAYS

_SHOWN = ("sent", "held", "released", "declined", "untrue", "expired")


@click.command()
@click.option("--days", type=click.IntRange(1, REPORT_DAYS), default=30, show_default=True, help="Ending with today.")
@click.option("--top", type=click.IntRange(min=1), default=10, show_default=True, help="How many pages and needs.")
@click.option("--csv", "sheet", type=click.File("wb"), help="Write every page and need to this file, or to - .")
@click.option("--json", "as_json", is_flag=True, help="Print all of it as JSON.")
def report(days: int, top: int, sheet: BinaryIO | None, as_json: bool) -> None:
    """Show what was sent, held, declined and lacked a page. It names no patient."""
    found = read_report(connect(load_settings()), days)
    if sheet:
        sheet.write(as_csv(found))
    if as_json:
        click.echo(msgspec.json.encode(found))
    elif not sheet:
        click.echo("\n\n".join(_sections(found, top)))


def _sections(found: Report, top: int) -> Iterator[str]:
    yield f"Links in {count(found.days, 'day')}, since {found.since} (UTC)"
    names = {"untrue": "  untrue", "not-needed": "  not needed", "not-by-portal": "  not by portal"}
    totals = [(names.get(name, name.capitalize()), amount) for name, amount in found.totals.items()]
    yield columns([*totals, ("Waiting now", found.waiting)], "<>")
    yield f"Misleading rate: {found.sample.words if found.sample else 'not measured. Set review_sample to measure it'}."
    if found.pages:
        rows = [(page.title, *(page.counts[name] for name in _SHOWN)) for page in found.pages[:top]]
        yield columns([("COMMONEST PAGES", *map(str.upper, _SHOWN)), *rows], "<" + ">" * len(_SHOWN))
    yield (
        columns([("NEEDS WITH NO PAGE", "NOTES"), *found.unmet[:top]], "<>")
        if found.unmet
        else "No need lacked a page."
    )
    if found.doubted:
        doubts = [(doubt.title, f"{doubt.untrue} of {doubt.decided}", url) for url, doubt in found.doubted.items()]
        yield columns([("HELD, AS OFTEN DECLINED", "UNTRUE", "URL"), *doubts])
