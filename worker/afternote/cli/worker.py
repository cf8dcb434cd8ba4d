"""`afternote worker`: runs `runtime.supervisor` until it is stopped."""

import click

from afternote import logs
from afternote.settings import load_settings


@click.command()
@click.option("--processes", type=click.IntRange(min=1), help="Analysis processes. [default: one a core, up to 8]")
def worker(processes: int | None) -> None:
    """Analyse and deliver the notes in the inbox, and keep the schedules. Run as many as you like."""
    from afternote.runtime.supervisor import Supervisor

    settings = load_settings()
    logs.configure(settings.log_level, settings.log_format)
    Supervisor(settings.model_copy(update={"analysis_processes": processes}) if processes else settings).run()
