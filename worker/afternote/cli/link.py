"""`afternote link`: prints the links for files, in their order. It needs no Redis without `--site`."""

import gc
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import click
import msgspec

from afternote.cli.link_output import LinkOutput, describe, explain_notes
from afternote.cli.site_counts import published_counts, site_option
from afternote.cli.terminal import printable
from afternote.intake.files import read_file
from afternote.linking.linker import BATCH, Linker
from afternote.parallel import in_parallel
from afternote.settings import load_settings

_SMALL_BYTES = 2**20


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each document.")
@click.option("--with-text", is_flag=True, help="Print the note's text too.")
@click.option("--source", metavar="NAME", help="Read the files with this source's settings.")
@site_option
def link(files: tuple[Path, ...], as_json: bool, with_text: bool, source: str | None, site: bool) -> None:
    """Print the links for text, HL7, FHIR JSON and NDJSON files, with no server.

    A text file is taken as a signed note. A bad file gets its line, and the rest go on. Many files use several cores.
    """
    linker = Linker.open(load_settings())
    snapshot = published_counts(linker.settings) if site else None

    def lines(some: Sequence[Path]) -> Iterator[bytes | str]:
        notes = (
            (click.format_filename(file), note) for file in some for note in read_file(file, linker.settings, source)
        )
        for name, note, explanation in explain_notes(linker, notes, snapshot):
            output = describe(name, note, linker, explanation, with_text)
            yield msgspec.json.encode(output) if as_json else _readable(output)

    batches = [files[start : start + BATCH] for start in range(0, len(files), BATCH)]
    if len(batches) > 2 and all(map(_is_small, files)):
        gc.freeze()  # so that the forked processes go on sharing the library
        printed: Iterator[bytes | str] = chain.from_iterable(
            in_parallel(lambda at: list(lines(batches[at])), len(batches))
        )
    else:
        printed = lines(files)
    for line in printed:
        click.echo(line)


def _is_small(file: Path) -> bool:
    """A parallel batch's output is held in memory, so a large file or a pipe is never part of one."""
    try:
        return file.is_file() and file.stat().st_size < _SMALL_BYTES
    except OSError:
        return False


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
