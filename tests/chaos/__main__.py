import shutil
import tempfile
from functools import partial
from pathlib import Path

import click

from tests.chaos.run import run
from tests.chaos.scenarios import NAMES, run_scenario
from tests.servers.fhir import FhirServer
from tests.servers.opensearch import OpenSearchServer

OUTAGES = "outages"
say = partial(print, flush=True)


@click.command()
@click.option("--notes", default=20_000, show_default=True, type=click.IntRange(min=700), help="For the outages.")
@click.option("--seed", default=1, show_default=True, help="Sets the notes and the order of the faults.")
@click.option("--short", is_flag=True, help="Small scenarios, brief outages and time limits, as in the test suite.")
@click.option("--only", multiple=True, type=click.Choice([OUTAGES, *NAMES]), help="Run just this. May be repeated.")
def main(notes, seed, short, only):
    """Send notes through every outage and scenario, and judge the chart and the counters at the end of each."""
    folder, faults = Path(tempfile.mkdtemp(prefix="afternote-chaos-")), []
    say(f"Logs are in {folder} until the run has passed.")
    with FhirServer() as fhir:
        for name in only or [OUTAGES, *NAMES]:
            if name == OUTAGES:
                faults += _outages(folder, fhir, notes, seed, short)
            else:
                faults += run_scenario(name, folder, fhir, seed, short=short, say=say)
    if faults:
        raise click.ClickException("\n".join(faults))
    shutil.rmtree(folder)
    say("None lost, none doubled, exact counts, and no patient data shown.")


def _outages(folder, fhir, notes, seed, short):
    with OpenSearchServer() as opensearch:
        verdict = run(folder, fhir, opensearch, notes, seed, short=short, say=say)
    searched = ", ".join(f"{place} {size // 1000:,} kB" for place, size in verdict.searched.items())
    say(f"{verdict.notes:,} notes in {verdict.messages:,} messages: {verdict.counted:,} to be counted.")
    say(f"{verdict.resources:,} resources stand in the chart. Searched for patient data: {searched}.")
    return verdict.faults


main()
