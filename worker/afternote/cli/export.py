"""`afternote export`: downloads old notes by FHIR Bulk Data, for a backfill."""

from datetime import UTC, datetime
from pathlib import Path

import click

from afternote.fhir import bulk
from afternote.fhir.client import FhirClient
from afternote.settings import load_settings


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), help="Only notes changed on or after this day, in UTC.")
@click.option("--group", help="The id of a Group to export, for a server that will not export all its patients.")
def export(folder: Path, since: datetime | None, group: str | None) -> None:
    """Download notes by FHIR Bulk Data into an empty FOLDER, for `afternote submit --backfill --source fhir`."""
    server = FhirClient(load_settings())
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise click.ClickException(f"{folder} is not empty")
        click.echo("Waiting for the FHIR server to prepare the export.", err=True)
        for path in bulk.export(server, folder, since and since.replace(tzinfo=UTC), group):
            click.echo(path)
    except OSError as error:
        raise click.ClickException(f"cannot write to {folder}: {error.strerror}") from None
