"""The `--site` option of the commands that link a file, with which they give the links that the worker would."""

import click

from afternote.salience.frequencies import Snapshot
from afternote.salience.lines import FEWEST_COUNTED
from afternote.settings import Settings

site_option = click.option("--site", is_flag=True, help="Use this site's published counts from Redis, as workers do.")


def published_counts(settings: Settings) -> Snapshot | None:
    # Imported here, so that a command with no `--site` starts without the Redis client.
    from afternote.store.connection import connect
    from afternote.store.frequencies.counters import PublishedSnapshot

    snapshot = PublishedSnapshot(connect(settings)).current()
    if not snapshot or not snapshot.lines:
        click.echo(
            f"This site has published no counts of lines. Run `afternote stats refresh` once the worker has read the "
            f"notes of {FEWEST_COUNTED} patients.",
            err=True,
        )
    return snapshot
