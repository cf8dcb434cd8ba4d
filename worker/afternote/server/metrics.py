"""Prometheus metrics. All are read from Redis, so any server gives the figures of every worker."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from afternote.operations.alerts import feed_silences, is_stalled, refresh_age
from afternote.settings import Settings
from afternote.store.reviews.queue import expiring_after
from afternote.store.status import Activity, SystemStatus
from afternote.store.tally import LATENCY_BOUNDS
from afternote.store.workers import STAGES

Values = float | tuple[str, Mapping[str, float]]  # one value, or a label's name and a value for each


def exposition(status: SystemStatus | None, settings: Settings, accepting: bool) -> bytes:
    """With no status, the figures from Redis are left out, since zeros would be taken for real values."""
    registry = CollectorRegistry()
    registry.register(_Figures(status, settings, accepting))
    return generate_latest(registry)


class _Figures(Collector):
    def __init__(self, status: SystemStatus | None, settings: Settings, accepting: bool) -> None:
        self._status = status
        self._settings = settings
        self._accepting = accepting

    def collect(self) -> Iterator[Metric]:
        settings = self._settings
        yield _gauge("redis_up", "Whether Redis answers.", self._status is not None)
        yield _gauge("accepting", "Whether the listeners can store a message.", self._accepting)
        yield _gauge("backlog_limit_seconds", "The setting backlog_alert_seconds.", settings.backlog_alert_seconds)
        yield _gauge("feed_silence_limit_seconds", "The setting silent_feed_hours.", settings.silent_feed_hours * 3600)
        if self._status:
            yield from _queues(self._status)
            yield from _work(self._status.totals)
            yield from _workers(self._status, settings)
            yield from _upkeep(self._status, settings)


def _queues(status: SystemStatus) -> Iterator[Metric]:
    for name, field, description in (
        ("waiting", "waiting", "Notes that wait in each lane."),
        ("in_progress", "in_progress", "Notes in a worker's hands."),
        ("oldest_age_seconds", "oldest_seconds", "The age of each lane's oldest note."),
    ):
        yield _gauge(name, description, ("lane", {key: getattr(lane, field) for key, lane in status.lanes.items()}))
    yield _gauge("outbox", "Bundles in the outbox.", status.outbox)
    yield _gauge("failed", "Failures that wait to be replayed.", status.failed)
    yield _gauge("remove_by_hand", "Resources that a person must remove from the chart.", status.remove_by_hand)
    yield _gauge("paused", "Whether an operator has paused work.", status.paused)
    yield _gauge("retry_after_seconds", "How much longer the server has asked us to wait.", status.retry_after_seconds)
    rates = {source: latest.rate for source, latest in status.patient_matches.items()}
    yield _gauge("patient_match_rate", "The share of the last 100 look-ups that found one patient.", ("source", rates))
    streaks = {step: max(each.bad_in_a_row for each in latest.values()) for step, latest in status.results.items()}
    yield _gauge("bad_in_a_row", "How many of the latest notes all went wrong at a step.", ("step", streaks))
    obstacles: dict[str, float] = {stage: stage in status.obstacles for stage in STAGES}
    yield _gauge("obstructed", "Whether a stage has lately had to wait for a server.", ("stage", obstacles))


def _work(totals: Activity) -> Iterator[Metric]:
    results = {"delivered": totals.delivered, "withdrawn": totals.withdrawn, "skipped": totals.skipped}
    yield _counter("messages", "Messages read.", totals.messages)
    yield _counter("notes", "Notes read, by outcome.", ("outcome", totals.outcomes))
    yield _counter("deliveries", "Changes brought to the chart, by result.", ("result", results))
    yield _counter("failures", "Messages and deliveries that failed.", totals.failed)
    yield _counter("drafts", "Drafts written for a clinician to release.", totals.drafts)
    buckets = list(zip(map(floatToGoString, LATENCY_BOUNDS), accumulate(totals.latency_counts), strict=True))
    yield HistogramMetricFamily(
        "afternote_latency_seconds", "A live note's time from inbox to chart.", buckets, totals.latency_seconds
    )


def _workers(status: SystemStatus, settings: Settings) -> Iterator[Metric]:
    stalled = sum(is_stalled(worker, settings) for worker in status.workers)
    yield _gauge("workers", "Workers that have reported lately.", len(status.workers))
    yield _gauge("workers_stalled", "Those of them that take no tasks.", stalled)
    info = GaugeMetricFamily(
        "afternote_worker_info", "Each worker's versions.", labels=("worker", "software", "model", "library")
    )
    for worker in status.workers:
        info.add_metric((worker.name, worker.versions.software, worker.versions.model, worker.versions.library), 1)
    yield info


def _upkeep(status: SystemStatus, settings: Settings) -> Iterator[Metric]:
    silences = ("source", feed_silences(status, settings))
    yield _gauge("feed_silence_seconds", "Time since a named source's last message, or any source's (*).", silences)
    yield _gauge("review_waiting", "Held links that wait for a clinician.", status.review_waiting)
    expiring = status.review_oldest_seconds > expiring_after(settings)
    yield _gauge("review_expiring", "Whether one of them is in the last quarter of review_days.", expiring)
    yield _gauge("documents_counted", "Notes in the document frequencies.", status.documents_counted)
    yield _gauge("refresh_age_seconds", "Time since the last refresh, or else the first start.", refresh_age(status))
    if refresh := status.last_refresh:
        yield _gauge("refresh_drift", "Frequencies that the last refresh found wrong.", refresh.drift_attributes)
    yield _gauge("redis_used_bytes", "Redis's used_memory.", status.redis_bytes)
    yield _gauge("redis_limit_bytes", "Redis's maxmemory, or 0 for none.", status.redis_limit_bytes)


def _gauge(name: str, description: str, values: Values) -> Metric:
    return _family(GaugeMetricFamily, name, description, values)


def _counter(name: str, description: str, values: Values) -> Metric:
    return _family(CounterMetricFamily, name, description, values)


def _family(kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, description: str, values: Values) -> Metric:
    if not isinstance(values, tuple):
        return kind(f"afternote_{name}", description, value=float(values))
    family = kind(f"afternote_{name}", description, labels=values[:1])
    for label, value in values[1].items():
        family.add_metric([label], float(value))
    return family
