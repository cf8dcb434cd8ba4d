"""`afternote jwks`: prints the public key of the FHIR login."""

import json

import click

from afternote.fhir.keys import ClientKey
from afternote.settings import load_settings


@click.command()
def jwks() -> None:
    """Print the public half of fhir_private_key_file as a JWK Set, to register with the record system.

    `afternote serve` also publishes it, at /.well-known/jwks.json.
    """
    click.echo(json.dumps(ClientKey(load_settings()).jwk_set(), indent=2))
