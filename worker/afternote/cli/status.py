"""`afternote status`: prints the alerts and the system's figures. Its exit code is the worst alert's level."""

import socket
import time
from collections.abc import Iterator
from contextlib import suppress

import click
import msgspec

from afternote.cli.tables import columns
from afternote.cli.terminal import printable
from afternote.errors import AfternoteError, TransientError
from afternote.operations.alerts import Level, is_stalled, level_of, unreadable
from afternote.operations.health import HealthMonitor, HealthReport
from afternote.operations.words import ago, count, duration, latency, size
from afternote.settings import Settings, load_settings
from afternote.store.connection import Redis
from afternote.store.status import SystemStatus
from afternote.store.workers import live_workers

_WATCH_SECONDS = 2
_COLOURS = {Level.OK: "green", Level.WARNING: "yellow", Level.CRITICAL: "red"}


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, or with --watch one a line.")
@click.option("--watch", is_flag=True, help="Print it again every two seconds, until Ctrl-C.")
@click.option("--worker", is_flag=True, help="Only judge this host's worker, for a container's health check.")
def status(as_json: bool, watch: bool, worker: bool) -> None:
    """Show queues, rates, outcomes and workers.

    The exit code is 0 when all is well, 1 when something needs attention, and 2 when notes are not getting through.
    """
    if worker and (as_json or watch):
        raise click.UsageError("--worker goes with no other option")
    try:
        settings = load_settings()
        monitor = HealthMonitor(settings)
    except AfternoteError as error:
        raise SystemExit(_show(HealthReport(None, [unreadable(error)], ""), as_json)) from None
    if worker:
        raise SystemExit(_check_worker(monitor.redis, settings))
    if not watch:
        raise SystemExit(_show(monitor.look(), as_json))
    with suppress(KeyboardInterrupt):
        while True:
            report = monitor.look()
            if not as_json:
                click.clear()
            _show(report, as_json)
            time.sleep(_WATCH_SECONDS)


def _check_worker(redis: Redis, settings: Settings) -> int:
    try:
        here = [worker for worker in live_workers(redis) if worker.name.rpartition(":")[0] == socket.gethostname()]
    except TransientError as error:
        click.echo(f"Not known, and restarting the worker would not help: {error}")
        return 0
    working = bool(here) and not any(is_stalled(worker, settings) for worker in here)
    click.echo("This host's worker is taking tasks." if working else "This host has no worker that takes tasks.")
    return int(not working)


def _show(report: HealthReport, as_json: bool) -> int:
    now, found = report.status, report.alerts
    level = level_of(found)
    if as_json:
        listed = [msgspec.structs.asdict(alert) | {"level": alert.level.name.lower()} for alert in found]
        figures = msgspec.to_builtins(now) if now else {}
        click.echo(msgspec.json.encode({"health": level.name.lower(), "concerns": listed} | figures).decode())
        return level.value
    for alert in found:
        _print_alert(alert.level, f"{alert.what}. {alert.advice}")
    if not found:
        _print_alert(level, "All is well.")
    if report.mode:
        click.echo(printable(report.mode))
    for section in _sections(now) if now else ():
        click.echo(f"\n{section}")
    return level.value


def _print_alert(level: Level, words: str) -> None:
    click.echo(f"{click.style(level.name, fg=_COLOURS[level], bold=True)}: {printable(words)}")


def _sections(now: SystemStatus) -> Iterator[str]:
    lanes = [
        (name, lane.waiting, lane.in_progress, duration(lane.oldest_seconds) if lane.oldest_seconds else "–")
        for name, lane in now.lanes.items()
    ]
    yield columns([("LANE", "WAITING", "IN PROGRESS", "OLDEST"), *lanes], "<>>>")
    read = [(name.replace("_", " "), now.recent.outcomes[name], total) for name, total in now.totals.outcomes.items()]
    names = {"delivered": "delivered", "drafts": "drafts written", "withdrawn": "withdrawn"}
    names |= {"skipped": "nothing to write", "failed": "failed"}
    settled = [(label, getattr(now.recent, name), getattr(now.totals, name)) for name, label in names.items()]
    yield columns([("OUTCOME", "LAST 5 MIN", "IN ALL"), *read, *settled], "<>>")
    if now.workers:
        workers = [
            (w.name, ago(w.started), w.restarts, w.versions.software, w.versions.model, w.versions.library)
            for w in now.workers
        ]
        yield columns([("WORKER", "STARTED", "RESTARTS", "RELEASE", "MODEL", "LIBRARY"), *workers], "<<>")
    if now.sources:
        yield columns([("SOURCE", "LAST MESSAGE"), *((name, ago(at)) for name, at in sorted(now.sources.items()))])
    yield columns(_facts(now))


def _facts(now: SystemStatus) -> Iterator[tuple[str, object]]:
    yield "Rate", f"{now.rate * 60:,.0f} messages a minute"
    median, most = now.recent.latency(0.5), now.recent.latency(0.95)
    yield "Latency", f"median {latency(median)}, 95% {latency(most)}" if most else "no live note in the last 5 min"
    for source, latest in now.patient_matches.items():
        yield "Patients matched", f"{latest.rate:.0%} of the last {count(latest.notes, 'note')} from {source}"
    yield "To replay", now.failed
    yield "To review", count(now.review_waiting, "link")
    if now.outbox:
        yield "Outbox", count(now.outbox, "Bundle")
    yield "Counted", count(now.documents_counted, "note")
    if refresh := now.last_refresh:
        yield "Last refresh", f"{ago(refresh.started)}, {count(refresh.drift_attributes, 'count')} corrected"
    else:
        yield "Last refresh", "none yet"
    yield "Redis", size(now.redis_bytes) + (f" of {size(now.redis_limit_bytes)}" if now.redis_limit_bytes else "")
