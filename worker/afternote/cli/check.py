"""`afternote check`: tests the settings and connections, a sample message, or a write to a test patient."""

from functools import partial
from pathlib import Path

import click

from afternote import logs
from afternote.cli.terminal import printable
from afternote.settings import load_settings

_COLOURS = {"ok": "green", "off": None, "warn": "yellow", "FIX": "red"}


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--source", help="With FILE, the source that its messages are from. [default: the sender they name]")
@click.option(
    "--write",
    "patient",
    metavar="PATIENT",
    help="File a test handout for this test patient, and withdraw it. Give NUMBER, SYSTEM|NUMBER or Patient/ID.",
)
@click.option("--visit", help="With --write, the visit to file it under. [default: the latest, if one is needed]")
def check(files: tuple[Path, ...], source: str | None, patient: str | None, visit: str | None) -> None:
    """Test each setting and connection, and say what to fix. It writes nothing without --write.

    With FILE, say instead how its messages will be read, and what in them breaks the standard.
    The exit code is 1 if something must be fixed.
    """
    if source and not files:
        raise click.UsageError("--source goes with a FILE")
    if patient is not None and (files or not patient.strip()):
        raise click.UsageError("--write takes a patient, and goes with no FILE")
    if visit and not patient:
        raise click.UsageError("--visit goes with --write")
    logs.configure("error")
    if files:
        from afternote.cli.check_message import check_messages

        raise SystemExit(int(not check_messages(files, load_settings(), source)))
    from afternote.operations.checks import run_checks
    from afternote.operations.trial_write import write_and_withdraw

    faults = 0
    only = {"write": partial(write_and_withdraw, patient=patient, visit=visit)} if patient else None
    for subject, (mark, words) in run_checks(only):
        click.echo(f"{click.style(f'{mark:<4}', fg=_COLOURS[mark])}  {subject:<10}  {printable(words)}")
        faults += mark == "FIX"
    click.echo(f"\n{faults} to fix." if faults else "\nNothing must be fixed.")
    raise SystemExit(int(faults > 0))
