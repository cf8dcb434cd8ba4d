"""`afternote serve`: runs `server.app` until it is stopped."""

import asyncio

import click

from afternote import logs
from afternote.server import app
from afternote.settings import load_settings


@click.command()
def serve() -> None:
    """Run the MLLP listener, and the web server for the hook, the console, /metrics and /health.

    Both listen on loopback, unless mllp_host and http_host say otherwise.
    """
    settings = load_settings()
    logs.configure(settings.log_level, settings.log_format)
    asyncio.run(app.serve(settings))
