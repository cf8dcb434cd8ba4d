import shutil
import tempfile
from functools import partial
from pathlib import Path

import click

from tests.chaos.hl7_output import run_hl7
from tests.chaos.run import run
from tests.servers.fhir import FhirServer
from tests.servers.opensearch import OpenSearchServer


@click.command()
@click.option("--notes", default=20_000, show_default=True, type=click.IntRange(min=700))
@click.option("--seed", default=1, show_default=True, help="Sets the notes and the order of the faults.")
@click.option("--short", is_flag=True, help="Brief outages and time limits, as in the test suite.")
def main(notes, seed, short):
    """Send notes through every fault, and compare the chart and the counters with an undisturbed run's."""
    folder = Path(tempfile.mkdtemp(prefix="afternote-chaos-"))
    click.echo(f"Logs are in {folder} until the run has passed.")
    with FhirServer() as fhir, OpenSearchServer() as opensearch:
        verdict = run(folder, fhir, opensearch, notes, seed, short=short, say=partial(print, flush=True))
    verdict.faults += run_hl7(folder / "hl7", notes // 10, seed)
    searched = ", ".join(f"{place} {size // 1000:,} kB" for place, size in verdict.searched.items())
    click.echo(f"{verdict.notes:,} notes in {verdict.messages:,} messages: {verdict.counted:,} to be counted.")
    click.echo(f"{verdict.resources:,} resources stand in the chart. Searched for patient data: {searched}.")
    if verdict.faults:
        raise click.ClickException("\n".join(verdict.faults))
    shutil.rmtree(folder)
    click.echo("None lost, none doubled, exact counts, and no patient data shown.")


main()
