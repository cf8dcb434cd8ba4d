"""`afternote check`."""

from pathlib import Path

import click

from afternote import logs
from afternote.cli.terminal import printable
from afternote.settings import load_settings

_COLOURS = {"ok": "green", "off": None, "warn": "yellow", "FIX": "red"}


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--source", help="With FILE, the source that its messages are from. [default: the sender they name]")
def check(files: tuple[Path, ...], source: str | None) -> None:
    """Test each setting and connection, and say what to fix. It writes no note and no link.

    With FILE, say instead how its messages will be read, and what in them breaks the standard.
    The exit code is 1 if something must be fixed.
    """
    if source and not files:
        raise click.UsageError("--source goes with a FILE")
    logs.configure("error")
    if files:
        from afternote.cli.check_message import check_messages

        raise SystemExit(int(not check_messages(files, load_settings(), source)))
    from afternote.operations.checks import run_checks

    faults = 0
    for subject, (mark, words) in run_checks():
        click.echo(f"{click.style(f'{mark:<4}', fg=_COLOURS[mark])}  {subject:<10}  {printable(words)}")
        faults += mark == "FIX"
    click.echo(f"\n{faults} to fix." if faults else "\nNothing must be fixed.")
    raise SystemExit(int(faults > 0))
