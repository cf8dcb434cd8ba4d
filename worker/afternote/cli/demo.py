"""`afternote demo`: sends the examples through a private installation, and prints what became of each."""

import os
import signal
from pathlib import Path

import click
import msgspec

from afternote.cli.handout import handout_for_file
from afternote.cli.tables import columns
from afternote.delivery.handout.render import render
from afternote.demo.notes import DISCHARGE, EXAMPLES
from afternote.demo.site import Site, private_site
from afternote.demo.tour import Result, save, send_example
from afternote.demo.traffic import send_forever
from afternote.programs import cache_folder


@click.command()
@click.option(
    "--serve", is_flag=True, help="Then keep the console and review page running, with live traffic, until Ctrl-C."
)
@click.option("--port", type=click.IntRange(1, 65535), help="The console's port. [default: any free one]")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="A file for the FHIR; the handout goes beside it."
)
def demo(serve: bool, port: int | None, out: Path | None) -> None:
    """Run the whole system on a private Redis, with example notes. Your own settings and Redis are not touched."""
    # Nothing here or in the processes that it starts may reach a real Redis or record system.
    for name in [name for name in os.environ if name.upper().startswith("AFTERNOTE_")]:
        del os.environ[name]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    click.echo("Starting a private Redis and a worker. The first run downloads Redis from conda-forge.")
    try:
        with private_site() as site:
            _tour(site, out or cache_folder() / "demo-fhir.json")
            if serve:
                _serve(site, port)
    except KeyboardInterrupt:
        click.echo("\nStopped all that the demo started.")
        raise SystemExit(0 if serve else 130) from None
    click.echo("Stopped all that the demo started. To see the console, run: afternote demo --serve")


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _tour(site: Site, out: Path) -> None:
    results = []
    for number, example in enumerate(EXAMPLES, 1):
        results.append(send_example(site, example))
        click.secho(f"\n{number}. {example.title}", bold=True)
        _print(results[-1])
    bundles = [bundle for each in results for bundle in each.bundles]
    save(msgspec.json.format(msgspec.json.encode(bundles)) + b"\n", out)
    handout, _ = handout_for_file(DISCHARGE.path, site.settings)
    pdf = out.with_name("demo-handout.pdf")
    save(render(handout, "application/pdf"), pdf)
    click.echo(f"\nThe notes are in {EXAMPLES[0].path.parent}")
    click.echo(f"With no FHIR server set, {len(bundles)} transaction Bundles went to the stream afternote:outbox.")
    click.echo(f"A copy is in {out}")
    click.echo(f"The first patient's handout is {pdf}\n")


def _print(result: Result) -> None:
    if not result.requests:
        click.echo(f"   Nothing is written: {result.reason}.")
    for request in result.requests:
        meaning = {"active": "for the patient"}
        words = f"CommunicationRequest, {request.status}: {meaning.get(request.status, 'its links are withdrawn')}"
        click.secho(f"   {words}", fg="green" if request.status == "active" else "yellow")
        if request.pages:
            click.echo(columns([(page.title, page.url) for page in request.pages], indent="     "))
    if result.held:
        click.secho("   Held in Afternote until a clinician releases it", fg="yellow")
        click.echo(columns([(page.title, page.url) for page in result.held], indent="     "))


def _serve(site: Site, port: int | None) -> None:
    login = site.serve(port)
    click.echo(
        columns(
            [
                ("Review", f"{login.url}review"),
                ("Console", login.url),
                ("Name", login.name),
                ("Password", login.password),
            ]
        )
    )
    click.echo("\nSending made-up notes. Press Ctrl-C to stop.")
    send_forever(site)
