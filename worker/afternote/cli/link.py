"""`afternote link`."""

from pathlib import Path

import click
import msgspec

from afternote.cli.link_output import LinkOutput, describe, explain_notes
from afternote.cli.site_counts import published_counts, site_option
from afternote.cli.terminal import printable
from afternote.intake.files import read_file
from afternote.linking.linker import Linker
from afternote.settings import load_settings


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each document.")
@click.option("--with-text", is_flag=True, help="Print the note's text too.")
@click.option("--source", metavar="NAME", help="Read the files with this source's settings.")
@site_option
def link(files: tuple[Path, ...], as_json: bool, with_text: bool, source: str | None, site: bool) -> None:
    """Print the links for text, HL7, FHIR JSON and NDJSON files, with no server.

    A text file is taken as a signed note. A bad file gets its line, and the rest go on.
    """
    linker = Linker.open(load_settings())
    notes = ((click.format_filename(file), note) for file in files for note in read_file(file, linker.settings, source))
    for name, note, explanation in explain_notes(linker, notes, published_counts(linker.settings) if site else None):
        output = describe(name, note, linker, explanation, with_text)
        click.echo(msgspec.json.encode(output) if as_json else _readable(output))


def _readable(output: LinkOutput) -> str:
    about = [f"{name} {value}" for name in ("document", "patient") if (value := getattr(output, name))]
    about += [f"retracts {document}" for document in output.retracts]
    status = output.outcome.replace("_", " ") + (f" ({output.reason})" if output.reason else "")
    lines = [click.style(printable(output.file), bold=True) + printable(f": {', '.join([status, *about])}")]
    if output.text:
        lines += [f"  | {line}" for line in printable(str(output.text)).splitlines()]
    for rank, shown in enumerate(output.links, 1):
        lines += [
            f"  {rank}. {click.style(printable(shown.title), fg='green')}  {printable(shown.url)}",
            f"     {printable(shown.why)}",
        ]
        if shown.held:
            lines.append(click.style(f"     Held for review: {'; '.join(shown.holds)}.", fg="yellow"))
    if output.outcome == "processed" and not output.links and not output.reason:
        lines.append("  No page is called for.")
    return "\n".join(lines)
