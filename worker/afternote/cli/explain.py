"""`afternote explain`: a note as it was typed, with why each concept was linked or dropped, in a terminal or a page."""

from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from afternote.cli.link_output import describe, explain_notes
from afternote.cli.markup import ConceptRow, Markup, Role, mark_up
from afternote.cli.private_files import replace_private
from afternote.cli.site_counts import published_counts, site_option
from afternote.cli.terminal import printable
from afternote.errors import PermanentError
from afternote.intake.files import read_file
from afternote.linking.linker import Linker
from afternote.settings import load_settings

_STYLES: dict[Role, dict[str, Any]] = {
    "plain": {},
    "linked": {"fg": "green", "bold": True},
    "passed": {"fg": "blue"},
    "excluded": {"fg": "red", "strikethrough": True},
    "cue": {"underline": True},
    "template": {"fg": "bright_black"},
}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--html", metavar="OUT", type=click.Path(dir_okay=False, path_type=Path), help="Write a page instead.")
@click.option("--scores", is_flag=True, help="Print each concept's scores too.")
@click.option("--source", metavar="NAME", help="Read the file with this source's settings.")
@site_option
def explain(file: Path, html: Path | None, scores: bool, source: str | None, site: bool) -> None:
    """Show the note, marked up with why each concept was linked or dropped."""
    linker = Linker.open(load_settings())
    notes, skipped = [], []
    read = ((click.format_filename(file), note) for note in read_file(file, linker.settings, source))
    for name, note, explanation in explain_notes(linker, read, published_counts(linker.settings) if site else None):
        if explanation:
            output = describe(name, note, linker, explanation, with_text=False)
            notes.append(mark_up(explanation, output, linker))
        else:
            skipped.append(note.reason or note.outcome)
    if not notes:
        raise PermanentError(f"there is no note to explain: {'; '.join(dict.fromkeys(skipped))}")
    if html:
        replace_private(html, _page(notes).encode(errors="replace"), made_from=file)
        click.echo(f"Wrote {click.format_filename(html)}")
    else:
        for marked in notes:
            _print(marked, Console(highlight=False), scores)


def _page(notes: list[Markup]) -> str:
    from jinja2 import Environment, PackageLoader

    pages = Environment(loader=PackageLoader("afternote.cli"), autoescape=True)
    return pages.get_template("explain.html").render(notes=notes)


def _print(marked: Markup, console: Console, scores: bool) -> None:
    console.rule(_text(f"{marked.output.file}: {marked.patient}"))
    # Not through Rich, which would wrap lines and turn tabs into spaces.
    typed = (("\t".join(map(printable, run.text.split("\t"))), _STYLES[run.role]) for run in marked.runs)
    click.echo("".join(click.style(text, **style) for text, style in typed))
    headings = ("CRF", "TF*IDF", "Relevant", "Risk", "Score") if scores else ()
    table = Table("Concept and mentions", "Decision and page", *headings, show_lines=True)
    for row in marked.rows:
        figures = [Text(f"{score:.2f}", justify="right") for score in row.scores or ()] if scores else []
        table.add_row(*_cells(row), *figures)
    console.print(table)
    for query in marked.queries:
        console.print(_text(f"Query: {query[:400]}"))
    for rank, link in enumerate(marked.output.links, 1):
        held = f"\n   Held for review: {'; '.join(link.holds)}." if link.held else ""
        console.print(_text(f"{rank}. {link.title}  {link.url}\n   {link.why}") + _text(held, "yellow"), soft_wrap=True)
    console.print(_text(marked.output.reason or marked.versions, "dim"))


def _cells(row: ConceptRow) -> list[Text]:
    concept = _text(row.concept, _STYLES[row.role]["fg"]) + _text(f" ({row.type})")
    for each in row.distinct_mentions:
        concept += _text(f"\n“{each.words}” {each.reason}") + _text(f"\n  {each.details}", "dim")
    return [concept, _text(row.verdict) + _text(f"\n{row.page} ({row.lookup})" if row.page else "", "dim")]


def _text(words: str, style: str = "") -> Text:
    return Text.assemble((printable(words), style))
