"""`afternote train`, which fits a site's model, and `afternote wikipedia`, which fetches articles for it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from afternote.settings import load_settings

if TYPE_CHECKING:
    from afternote.training.adaptation import Regime

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
wikipedia_option = click.option("--wikipedia", type=FILE, help="Articles, as `afternote wikipedia` writes them.")


def progress(step: str) -> None:
    click.echo(step, err=True)


@click.command()
@click.argument("files", metavar="NOTES.jsonl...", nargs=-1, required=True, type=FILE)
@click.option(
    "--regime",
    type=click.Choice(["baseline", "weighting", "pruning", "augmentation"]),
    default="baseline",
    show_default=True,
    help="How the CRF adapts from Wikipedia to notes.",
)
@wikipedia_option
@click.option(
    "--articles", type=click.IntRange(1), default=130, show_default=True, help="How many the CRF learns from."
)
@click.option("--spread-links", is_flag=True, help="Take a linked term's later mentions as key concepts too.")
@click.option("--titles", is_flag=True, help="Mark key concepts by a note's page titles, as when it has no phrases.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="By default, the model that this site uses."
)
def train(
    files: tuple[Path, ...],
    regime: "Regime",
    wikipedia: Path | None,
    articles: int,
    spread_links: bool,
    titles: bool,
    out: Path | None,
) -> None:
    """Fit the CRF, the starting document frequencies and the ranker.

    A note with no `needs` field is unlabelled, and only adds to the frequencies. Restart workers to use the new model.

    \b
    By --regime, the CRF learns from:
      baseline      the notes alone, as the shipped model did
      weighting     notes and articles, each weighted inversely to its size
      pruning       articles' sentences whose links a model of the notes predicts
      augmentation  both, with a general and a domain's copy of each feature
    """
    from afternote.library.store import open_library
    from afternote.linking.model import FILE_NAME, save_model
    from afternote.training.corpus import read_notes
    from afternote.training.trainer import Recipe, train_model
    from afternote.training.wikipedia import read_articles

    settings = load_settings()
    notes = read_notes(files)
    source = list(read_articles(wikipedia)) if wikipedia else []
    model = train_model(open_library(settings), notes, source, Recipe(regime, articles, spread_links, titles), progress)
    save_model(model, out := out or settings.home / FILE_NAME)
    click.echo(f"Wrote {out}, fitted on {model.trained_on}.")


@click.command()
@click.argument("category")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--limit", type=click.IntRange(1), default=130, show_default=True)
@click.option("--api", default="https://en.wikipedia.org/w/api.php", show_default=True)
@click.option("--contact", default="", help="Your address for the User-Agent, as Wikimedia asks.")
def wikipedia(category: str, out: Path, limit: int, api: str, contact: str) -> None:
    """Fetch the articles of a Wikipedia category, for `train --wikipedia`."""
    from afternote.training.wikipedia import fetch_category

    click.echo(f"Wrote {fetch_category(api, category, out, limit, contact)} articles to {out}.")
