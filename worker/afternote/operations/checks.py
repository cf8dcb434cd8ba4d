"""Tests each setting and connection for `afternote check`. It stores no note and writes to no chart."""

import errno
import ipaddress
import os
import socket
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from afternote.delivery.destinations import open_destination
from afternote.delivery.fhir.server import FhirServer
from afternote.errors import AfternoteError, PermanentError, TransientError
from afternote.http import HttpTransport
from afternote.linking.linker import Linker
from afternote.logs import cause_of
from afternote.operations.alerts import stale_settings
from afternote.operations.words import count, size
from afternote.runtime.reminders import mail_server
from afternote.settings import Settings, load_settings
from afternote.settings.hl7_output import host_and_port
from afternote.settings.intake import DEFAULT_SOURCE
from afternote.store.connection import check_redis, connect
from afternote.store.queues.inbox import Inbox
from afternote.store.status import read_status
from afternote.tls import server_context

Result = tuple[Literal["ok", "off", "warn", "FIX"], str]
Results = Iterator[Result]

_PREFIX = "AFTERNOTE_"
_SAMPLE = "Assessment: Asthma, poorly controlled. Plan: start albuterol inhaler."


def run_checks(only: Mapping[str, Callable[[Settings], Results]] | None = None) -> Iterator[tuple[str, Result]]:
    """One fault does not hide the next, unless the settings cannot be read at all."""
    yield from (("settings", result) for result in _misspelt_variables())
    try:
        settings = load_settings()
    except AfternoteError as error:
        yield "settings", ("FIX", str(error))
        return
    for subject, check in (only or _CHECKS).items():
        try:
            yield from ((subject, result) for result in check(settings))
        except Exception as error:  # whatever breaks one check, the others still run
            yield subject, ("FIX", cause_of(error))


def _misspelt_variables() -> Results:
    known = [f"{_PREFIX}{name.upper()}" for name in (*Settings.model_fields, "config")]
    for name in sorted(os.environ):
        if name.upper().startswith(_PREFIX) and name.upper().partition("__")[0] not in known:
            meant = "".join(f"; did you mean {near}?" for near in get_close_matches(name.upper(), known, 1, 0.8))
            yield "FIX" if meant else "warn", f"{name} is no setting, so it is ignored{meant}"


def _files(settings: Settings) -> Results:
    file = os.environ.get("AFTERNOTE_CONFIG") or (Path("afternote.toml").exists() and "afternote.toml")
    yield "ok", f"read from {file} and the environment" if file else "read from the environment; no afternote.toml here"
    for name, path in settings:
        if name.endswith("_file") and path and not (os.access(path, os.R_OK) and path.is_file()):
            yield "FIX", f"{name} names {path}, which this user cannot read"


def _sources(settings: Settings) -> Results:
    for name in dict.fromkeys([DEFAULT_SOURCE, *map(str.lower, settings.sources)]):
        source = settings.source(name)
        yield "ok", f"{name}: {'excluded' if source.excluded else source.mode}"
        if (
            source.allow_test_messages
            and source.mode == "live"
            and settings.destination != "outbox"
            and not source.excluded
        ):
            yield "warn", f"{name} writes links for test messages too: unset allow_test_messages in production"


def _library(settings: Settings) -> Results:
    # On the embedded index, so that an outage of OpenSearch is reported once, under its own name.
    linker = Linker.open(settings.model_copy(update={"opensearch_url": None}))
    if not linker.link(_SAMPLE, age=40).links:
        raise PermanentError("a plain sample note got no links: build the library again, and remove a site model")
    more = "; `afternote library sync` adds the rest of MedlinePlus" if linker.library.built_in else ""
    yield "ok", f"{linker.library.version} with model {linker.versions().model} links a sample note{more}"
    if not os.access(next(folder for folder in (settings.home, *settings.home.parents) if folder.exists()), os.W_OK):
        yield "FIX" if settings.library_sync_days else "warn", f"no library can be built: cannot write {settings.home}"


def _redis(settings: Settings) -> Results:
    redis = connect(settings)
    warnings = check_redis(redis, settings.replicas)
    Inbox(settings).put_many([])
    status = read_status(redis)
    yield "ok", f"takes our login and evicts nothing; {size(status.redis_bytes)} in use"
    yield from (("warn", warning) for warning in warnings)
    if not status.redis_limit_bytes:
        yield "warn", "no `maxmemory` is set: set it, so that senders are refused before the machine runs out"
    yield from _warn_without_tls("redis_url", settings.redis_url.get_secret_value())


def _workers(settings: Settings) -> Results:
    try:
        status = read_status(connect(settings))
    except TransientError:
        yield "warn", "not known until Redis answers"
        return
    if not status.workers:
        yield "warn", "none is running: start one with `afternote worker`"
    elif len({worker.versions for worker in status.workers}) > 1:
        yield "warn", "they differ in release, model or library, and so in their links: see `afternote status`"
    else:
        yield "ok", f"{len(status.workers)} running"
    for alert in stale_settings(status, settings):
        yield "warn", f"{alert.what}. {alert.advice}"
    if status.paused:
        yield "warn", "work is paused: `afternote resume`"


def _search(settings: Settings) -> Results:
    if not settings.opensearch_url:
        yield "ok", "the embedded index, as opensearch_url is not set"
        return
    from afternote.library.opensearch import check_connection

    yield "ok", check_connection(settings)
    yield from _warn_without_tls("opensearch_url", settings.opensearch_url)


def _fhir(settings: Settings) -> Results:
    if settings.destination == "hl7":
        yield from _fhir_to_read(settings)
        return
    found = open_destination(settings).check()
    if not settings.fhir_url:
        yield "warn" if settings.ehr else "off", f"fhir_url is not set, so {found}"
        return
    yield "ok", found
    if settings.fhir_writes == "create-only":
        yield "warn", "a changed or cancelled note's handout must be removed by hand; hl7_destination can withdraw it"
    yield from _warn_without_tls("fhir_url", settings.fhir_url)


def _fhir_to_read(settings: Settings) -> Results:
    if not settings.fhir_url:
        yield "off", "fhir_url is not set, so a FHIR note must bring its text and the patient's identifier"
        return
    FhirServer(settings).check_search("Patient")
    yield "ok", f"{settings.fhir_url} takes our login; it is only read from, as hl7_destination is set"
    yield from _warn_without_tls("fhir_url", settings.fhir_url)


def _hl7(settings: Settings) -> Results:
    if not settings.hl7_destination:
        return
    yield "ok", open_destination(settings).check()
    host, port = host_and_port(settings.hl7_destination)
    if _is_loopback(host) and port == settings.mllp_port:
        yield "FIX", "hl7_destination is our own listener, which would drop every handout: name the record system's"
    if not (settings.hl7_uses_tls or _is_loopback(host)):
        yield "warn", "hl7_destination has no TLS: set hl7_tls, unless the network is private"


def _mllp(settings: Settings) -> Results:
    server_context("mllp", settings.mllp_certificate_file, settings.mllp_key_file, settings.mllp_client_ca_file)
    yield _port("mllp", settings.mllp_host, settings.mllp_port)
    if not _is_loopback(settings.mllp_host) and not settings.mllp_client_ca_file:
        yield "warn", "whoever reaches the port can send notes: firewall it, or set mllp_client_ca_file"


def _http(settings: Settings) -> Results:
    tls = server_context("http", settings.http_certificate_file, settings.http_key_file)
    if settings.http_port == settings.mllp_port != 0:
        raise PermanentError("http_port and mllp_port are the same")
    yield _port("http", settings.http_host, settings.http_port)
    if not _is_loopback(settings.http_host) and not tls:
        yield "warn", "logins and notes travel in the clear: set http_certificate_file, or put a TLS proxy in front"


def _console(settings: Settings) -> Results:
    if settings.oidc_issuer:
        discovery = f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration"
        if "token_endpoint" not in HttpTransport("the login provider", 10).send("GET", discovery, {}).json():
            raise PermanentError("oidc_issuer has no /.well-known/openid-configuration: give the provider's issuer")
        yield "ok", f"OpenID Connect, returning to {settings.public_address('oidc-callback')}"
    elif settings.has_logins:
        reviewers = sum(bool(each.password) for each in settings.reviewers.values())
        yield "ok", f"{count(len(settings.console_users), 'operator')} and {count(reviewers, 'reviewer')}"
    else:
        yield "off", "it has no users: set AFTERNOTE_CONSOLE_USERS__NAME to a password"


def _review(settings: Settings) -> Results:
    if settings.writes_drafts:
        yield "off", "fhir_drafts is on, so held links are released in the record system"
    elif settings.oidc_issuer or any(each.password for each in settings.reviewers.values()):
        yield "ok", f"held links wait at /review for {settings.review_days:g} days"
    else:
        yield "off", "no reviewer can log in, so held links need `afternote review`: set oidc_issuer or reviewers"
    if settings.smtp_url:
        with mail_server(settings):
            yield "ok", "the mail server answers"


def _hook(settings: Settings) -> Results:
    yield ("ok", "at /hook, behind hook_token") if settings.hook_token else ("off", "hook_token is not set")


def _port(prefix: str, host: str, port: int) -> Result:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return "warn", f"{host}:{port} is in use: if not by `afternote serve`, change {prefix}_port"
        return "FIX", f"cannot listen on {host}:{port}: change {prefix}_host or {prefix}_port"
    return "ok", f"can listen on {host}:{port}"


def _warn_without_tls(setting: str, url: str) -> Results:
    parts = urlsplit(url)
    if parts.scheme in ("http", "redis") and not _is_loopback(parts.hostname or "localhost"):
        yield "warn", f"{setting} has no TLS: use {parts.scheme}s://, unless the network is private"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


_CHECKS: dict[str, Callable[[Settings], Results]] = {
    "settings": _files,
    "sources": _sources,
    "library": _library,
    "search": _search,
    "Redis": _redis,
    "workers": _workers,
    "FHIR": _fhir,
    "HL7 out": _hl7,
    "MLLP": _mllp,
    "HTTP": _http,
    "console": _console,
    "review": _review,
    "hook": _hook,
}
