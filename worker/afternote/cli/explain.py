"""`afternote explain`."""

from pathlib import Path

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from afternote.cli.link_output import describe, explain_notes
from afternote.cli.markup import Markup, Row, mark_up
from afternote.cli.site_counts import published_counts, site_option
from afternote.cli.terminal import printable
from afternote.errors import PermanentError
from afternote.intake.files import read_file
from afternote.linking.linker import Linker
from afternote.settings import load_settings

_STYLES = {
    "plain": "",
    "linked": "bold green",
    "passed": "blue",
    "excluded": "red strike",
    "cue": "underline",
    "template": "grey50",
}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--html", metavar="OUT", type=click.Path(dir_okay=False, path_type=Path), help="Write a page instead.")
@click.option("--source", metavar="NAME", help="Read the file with this source's settings.")
@site_option
def explain(file: Path, html: Path | None, source: str | None, site: bool) -> None:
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
        _write_page(notes, html, file)
        click.echo(f"Wrote {click.format_filename(html)}")
    else:
        for marked in notes:
            _print(marked, Console(highlight=False))


def _write_page(notes: list[Markup], out: Path, note_file: Path) -> None:
    from jinja2 import Environment, PackageLoader

    if out.exists() and out.samefile(note_file):
        raise PermanentError("--html names the note itself; give another file")
    template = Environment(loader=PackageLoader("afternote.cli"), autoescape=True).get_template("explain.html")
    try:
        out.touch(mode=0o600)  # it holds the note's text
        out.write_text(template.render(notes=notes), encoding="utf-8")
    except OSError as error:
        raise PermanentError(f"cannot write {out}: {error.strerror}") from None


def _print(marked: Markup, console: Console) -> None:
    console.rule(_text(f"{marked.output.file}: {marked.patient}"))
    console.print(Text.assemble(*(_text(run.text, _STYLES[run.role]) for run in marked.runs)))
    table = Table(
        "Concept and mentions", "Decision and page", "CRF", "TF*IDF", "Relevant", "Risk", "Score", show_lines=True
    )
    for row in marked.rows:
        table.add_row(*_cells(row))
    console.print(table)
    for query in marked.queries:
        console.print(_text(f"Query: {query[:400]}"))
    for rank, link in enumerate(marked.output.links, 1):
        held = f"\n   Held for review: {'; '.join(link.holds)}." if link.held else ""
        console.print(_text(f"{rank}. {link.title}  {link.url}\n   {link.why}") + _text(held, "yellow"), soft_wrap=True)
    console.print(_text(marked.output.reason or marked.versions, "dim"))


def _cells(row: Row) -> list[Text]:
    mentions = "".join(f"\n“{words}” {modifiers}" for words, modifiers in row.mentions)
    return [
        Text.assemble(_text(row.concept, _STYLES[row.role].removesuffix(" strike")), _text(f" ({row.type}){mentions}")),
        _text(row.verdict) + _text(f"\n{row.page} ({row.lookup})" if row.page else "", "dim"),
        *(Text(f"{score:.2f}", justify="right") for score in row.scores or ()),
    ]


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)
