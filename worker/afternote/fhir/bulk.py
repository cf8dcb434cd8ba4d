"""FHIR Bulk Data export of notes for `afternote export`, to files that `submit --backfill` reads.

A file appears only once it is whole. However the export ends, the server is told to delete its copy.
"""

import os
import time
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlencode

import msgspec

from afternote.errors import AfternoteError, PermanentError
from afternote.fhir.client import FHIR_JSON, FhirClient
from afternote.http import with_retries
from afternote.logs import log

KINDS = ("DocumentReference", "DiagnosticReport")
POLL_SECONDS = 10
RETRY_WAITS = (1, 2, 4, 8, 16)


class _File(msgspec.Struct):
    type: str
    url: str


class _Manifest(msgspec.Struct, rename="camel"):
    output: list[_File]
    requires_access_token: bool
    error: list[_File] = []


def export(server: FhirClient, folder: Path, since: datetime | None, group: str | None) -> Iterator[Path]:
    """Each file, once it is whole."""
    level = f"Group/{quote(group, safe='')}" if group else "Patient"
    query = urlencode({"_type": ",".join(KINDS)} | ({"_since": since.isoformat()} if since else {}))
    started = server.ask(f"{level}/$export?{query}", {"Accept": FHIR_JSON, "Prefer": "respond-async"})
    if started.status != 202 or not started.location:
        raise PermanentError("the FHIR server did not start a bulk export")
    try:
        manifest = _finished(server, started.location)
        for number, file in enumerate((file for file in manifest.output if file.type in KINDS), 1):
            path = folder / f"{file.type}.{number:04}.ndjson"
            with_retries(partial(_download, server, file.url, path, manifest.requires_access_token), RETRY_WAITS)
            yield path
    finally:
        _close(server, started.location)
    if manifest.error:
        raise PermanentError("the FHIR server reports errors in the export, so some notes may be missing")


def _close(server: FhirClient, status_url: str) -> None:
    """Stop the export, or let the server delete its files, which some keep for a month."""
    try:
        with_retries(partial(server.ask, status_url, {"Accept": FHIR_JSON}, "DELETE"), RETRY_WAITS[:1], POLL_SECONDS)
    except AfternoteError as error:
        log.warning("the FHIR server may keep the exported files until they expire", cause=str(error))


def _finished(server: FhirClient, status_url: str) -> _Manifest:
    poll = partial(server.ask, status_url, {"Accept": "application/json"})
    while (reply := with_retries(poll, RETRY_WAITS)).status == 202:
        time.sleep(POLL_SECONDS if reply.retry_after is None else max(reply.retry_after, 0.1))
    try:
        return msgspec.json.decode(reply.body, type=_Manifest)
    except msgspec.DecodeError:
        raise PermanentError("the FHIR server's list of exported files is malformed") from None


def _download(server: FhirClient, url: str, path: Path, with_login: bool) -> None:
    part = path.with_suffix(".part")
    try:
        with open(part, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            server.download(url, file, with_login)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
