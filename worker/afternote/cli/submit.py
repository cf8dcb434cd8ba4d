"""`afternote submit`: splits files into messages for the inbox. An unreadable file does not stop the others."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from rich import progress as bars
from rich.console import Console

from afternote.errors import PermanentError, TransientError
from afternote.hl7.er7 import trimmed
from afternote.intake.files import split_file
from afternote.intake.reader import is_stand_in
from afternote.intake.splitting import is_hl7, is_json
from afternote.operations.submit import Submission
from afternote.operations.words import count
from afternote.settings import Settings, load_settings
from afternote.store.connection import check_redis, connect
from afternote.store.queues.inbox import Lane, Message

_NO_MESSAGE = "is neither HL7 v2 nor FHIR JSON, so it will be listed as failed; `afternote link` reads a bare note"


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--source", help="The source that these messages are from. [default: the sender that each names]")
@click.option("--backfill", is_flag=True, help="Old notes: count them on the slow lane, and write nothing.")
@click.option("--write", is_flag=True, help="With --backfill, also hold their links for review.")
def submit(paths: tuple[Path, ...], source: str | None, backfill: bool, write: bool) -> None:
    """Put HL7, FHIR JSON and NDJSON files, or folders of them, in the inbox. Sending one twice is harmless."""
    if write and not backfill:
        raise click.UsageError("--write goes with --backfill; other notes are always written")
    settings, files = load_settings(), _files(paths)
    for warning in check_redis(connect(settings), settings.replicas):
        click.echo(f"Warning: {warning}", err=True)
    unread: list[Path] = []
    with _progress_bar() as bar:
        unknown = any(file.suffix == ".gz" for file in files)
        task = bar.add_task("", total=None if unknown else sum(file.stat().st_size for file in files))
        lane = Lane.BACKFILL if backfill else Lane.LIVE
        submission = Submission(settings, lane, lambda cause: bar.update(task, description=f"Waiting for {cause}"))
        try:
            for group in submission.send(Message(body, source, write) for body in _bodies(files, settings, unread)):
                bar.update(task, advance=sum(len(each.body) for each in group), description=_count(submission.stored))
        except TransientError as error:
            raise TransientError(
                f"{error} ({_count(submission.stored)} stored; it is safe to submit all again)"
            ) from None
        bar.update(task, total=1, completed=1)
    click.echo(f"Submitted {_count(submission.stored)}{' for backfill' if backfill else ''}.")
    if unread:
        raise SystemExit(1)


def _files(paths: Sequence[Path]) -> list[Path]:
    def within(folder: Path) -> list[Path]:
        shown = (
            file for file in folder.rglob("*") if not any(p.startswith(".") for p in file.relative_to(folder).parts)
        )
        return sorted(file for file in shown if file.is_file())

    return [file for path in paths for file in (within(path) if path.is_dir() else [path])]


def _bodies(files: Sequence[Path], settings: Settings, unread: list[Path]) -> Iterator[bytes]:
    for file in files:
        try:
            for number, body in enumerate(split_file(file, settings)):
                if not number and not (is_hl7(start := trimmed(body)) or is_json(start) or is_stand_in(body)):
                    click.echo(f"Warning: {file} {_NO_MESSAGE}", err=True)
                yield body
        except PermanentError as error:
            click.echo(f"Error: {file}: {error}", err=True)
            unread.append(file)


def _progress_bar() -> bars.Progress:
    console = Console(stderr=True)
    columns = (bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn())
    text = bars.TextColumn("{task.description}", markup=False)
    return bars.Progress(*columns, text, console=console, disable=not console.is_terminal)


def _count(messages: int) -> str:
    return count(messages, "message")
