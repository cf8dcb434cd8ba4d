"""`afternote library`: the commands that build, sync, show and check the library."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from rich import progress as bars
from rich.console import Console

from afternote.errors import PermanentError
from afternote.library.build import Built, build, install
from afternote.library.progress import Progress
from afternote.library.records import SITE
from afternote.library.sources.files import Material
from afternote.library.store import Library, open_library
from afternote.settings import load_settings

_fresh = click.option("--fresh", is_flag=True, help="Keep nothing from the library in use, not even your own pages.")


@click.group()
def library() -> None:
    """Download, build or check the library. Running workers switch to it by themselves."""


@library.command("build")
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@_fresh
def build_command(folder: Path, fresh: bool) -> None:
    """Build from DIR's health-topics XML, MeSH XML, lists of pages, terms.csv, preferred.csv and blocked.csv.

    Whatever DIR does not replace is kept from the library in use.
    """
    with _progress() as progress:
        built = build(load_settings(), folder, _prepare, progress, fresh=fresh)
    _report(built)


@library.command("sync")
@_fresh
def sync_command(fresh: bool) -> None:
    """Download MedlinePlus and MeSH from NLM, and build. Your own lists of pages are kept."""
    from afternote.library.sync import sync

    with _progress() as progress:
        built = sync(load_settings(), _prepare, progress, fresh=fresh)
    _report(built)


@library.command("show")
@click.argument("term", nargs=-1, required=True)
def show_command(term: tuple[str, ...]) -> None:
    """Show the pages for TERM, whom each is for, and why."""
    from afternote.linking.library_report import pages_for_term
    from afternote.linking.linker import Linker

    text = " ".join(term)
    found = pages_for_term(Linker.open(load_settings()), text)
    if not found:
        raise PermanentError(f"the library knows no term “{text}”; you can add it in terms.csv")
    for shown in found:
        kinds = "".join(f", a kind of {name}" for name in shown.concept.broader[:1])
        click.echo(f"{shown.concept.name} ({shown.concept.type}{kinds}){'' if shown.pages else ': no page'}")
        for each in shown.pages:
            click.echo(f"  {each.page.title}\n    {each.page.url}\n    {each.why}")


@library.command("check")
@click.option("--own", is_flag=True, help="Check only your own pages, and not MedlinePlus's.")
@click.option("--pause", default=0.25, show_default=True, type=click.FloatRange(0), help="Seconds between requests.")
def check_command(own: bool, pause: float) -> None:
    """Ask the web for every page, and list those that have gone or moved. Gone ones stop being sent.

    A page has gone if it answers 404 or 410, leads to a "not found" address, or has moved for good to the home page.
    It obeys robots.txt. MedlinePlus's pages take about an hour. The exit code is 1 if a page could not be checked.
    """
    from afternote.library.dead_links import check_pages, gone_pages

    settings = load_settings()
    in_use = open_library(settings)
    urls = [page.url for entry in in_use.records() for page in (entry.page, entry.spanish) if page]
    chosen = sorted(
        {url for url in urls if not (own and url.startswith(SITE))}, key=lambda url: (url.startswith(SITE), url)
    )
    with _progress() as progress:
        outcomes = check_pages(chosen, settings.medlineplus_url, pause, progress)
        for outcome in outcomes:
            if outcome.state in ("gone", "moved"):
                click.echo(f"{outcome.state.capitalize()} {outcome.url}: {outcome.detail}")
        if gone := gone_pages(outcomes, in_use.vocabulary().overlay):
            built = install(settings, Material([gone]), _prepare, progress)
            click.echo(f"Library {built.version} is in use. Gone pages, which are not sent: {len(gone.rules):,}.")
    unknown = [outcome for outcome in outcomes if outcome.state == "unknown"]
    examples = {outcome.detail: outcome.url for outcome in reversed(unknown)}
    for cause, count in Counter(outcome.detail for outcome in unknown).items():
        click.echo(f"Could not check {examples[cause]}{f' and {count - 1:,} more' * (count > 1)}: {cause}")
    counts = Counter(outcome.state for outcome in outcomes)
    click.echo(", ".join(f"{counts[state]:,} {state}" for state in ("live", "moved", "gone", "unknown")))
    if unknown:
        raise SystemExit(1)


def _prepare(new: Library) -> None:
    from afternote.linking.linker import prepare

    prepare(new)


@contextmanager
def _progress() -> Iterator[Progress]:
    """A bar for each step on a terminal, and a line for each in a log."""
    console = Console(stderr=True)
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TimeElapsedColumn())
    display = bars.Progress(*columns, console=console, disable=not console.is_terminal)
    steps: dict[str, bars.TaskID] = {}

    def finish_steps() -> None:
        for task in steps.values():
            display.update(task, completed=1, total=1)

    def show(step: str, done: int, total: int | None) -> None:
        if step not in steps:
            finish_steps()
            steps[step] = display.add_task(step, total=total)
            if display.disable:
                click.echo(step, err=True)
        display.update(steps[step], completed=done, total=total)

    with display:
        yield show
        finish_steps()


def _report(built: Built) -> None:
    from afternote.language.compiler import load_lexicon
    from afternote.linking.library_report import unreached_pages

    lexicon = load_lexicon(open_library(load_settings()))
    for warning in lexicon.warnings:
        click.echo(warning)
    unreached = unreached_pages(lexicon)
    for each in unreached:
        click.echo(f"No concept reaches “{each.page.title}” ({each.page.url}): {each.why}")
    if own := sum(not url.startswith(SITE) for url in lexicon.pages):
        advice = " Give the others `synonyms`, or a row in preferred.csv." if unreached else ""
        click.echo(f"Concepts reach {own - len(unreached):,} of your {own:,} pages.{advice}")
    for label, names in (("Skipped", built.skipped), ("Kept", built.kept), ("Dropped", built.dropped)):
        for name in names:
            click.echo(f"{label} {name}")
    click.echo(
        f"Library {built.version} is in use: {built.pages:,} pages ({built.spanish_pages:,} with a Spanish version)"
        f" and {built.descriptors:,} MeSH descriptors."
    )
