"""From the inbox through a real worker: how many notes a second, and how long one waits."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec

from afternote.store import keys
from afternote.store.history import HistoryEntry
from afternote.store.queues.claims import arrival_of
from afternote.store.queues.inbox import Inbox, Lane
from afternote.store.status import pause, resume
from benchmarks.bench import Bench, BenchSite
from benchmarks.figures import Figure, number, percentile
from benchmarks.workload import FORMATS, Workload, as_fhir, as_hl7, fhir_id, record_number, visit_number
from tests.messages import MRN_SYSTEM
from tests.runtime.site import until
from tests.servers.fhir import FhirServer, patient
from tests.servers.opensearch import OpenSearchServer

_LIVE_RATE = 50


def outbox(bench: Bench) -> Iterator[Figure]:
    yield from _to_outbox(bench, "embedded index", at_least=40)


def opensearch(bench: Bench) -> Iterator[Figure]:
    with OpenSearchServer() as server:
        yield from _to_outbox(bench, "OpenSearch", at_least=None, opensearch_url=server.url)


def fhir_server(bench: Bench) -> Iterator[Figure]:
    for (hospital, workload), (name, form) in zip(bench.hospitals.items(), FORMATS.items(), strict=True):
        notes = range(len(workload.timed))
        with site_with_server(bench, workload, notes) as site:
            rate = drain_rate(site, workload.messages(form, notes))
        yield Figure(f"Inbox to a FHIR server that takes 50 ms, {hospital} as {name}", rate, " notes/s", at_least=500)


@contextmanager
def site_with_server(bench: Bench, workload: Workload, patients: range) -> Iterator[BenchSite]:
    with FhirServer() as server:
        server.validate_writes(False)
        server.put_all([resource for each in patients for resource in _registration(each)])
        server.configure(latency=0.05)
        sources = {"default": {}, "fhir": {"is_fhir_server": True}}
        with bench.working_site(workload, fhir_url=server.url, sources=sources) as site:
            yield site
            assert len(server.all()) >= site.status().totals.delivered


def latency(bench: Bench) -> Iterator[Figure]:
    live, old = bench.scaled(500), bench.scaled(15_000) + 5000
    export = bench.folder / "export.ndjson"
    export.write_bytes(b"\n".join(bench.workload.messages(as_fhir, range(2 * live, 2 * live + old))))
    with bench.working_site() as site:
        yield _waits("", site, bench.workload.messages(as_hl7, range(live)))
        site.start("submit", "--backfill", "--write", str(export))
        until(lambda: site.redis.xlen(Lane.BACKFILL.value))
        yield _waits(", during a backfill", site, bench.workload.messages(as_hl7, range(live, 2 * live)))
        assert site.redis.xlen(Lane.BACKFILL.value), "the backfill ended before the live notes did"


def _registration(number: int) -> list[dict[str, object]]:
    person = patient(fhir_id("patient", number), record_number(number))
    visit = {
        "resourceType": "Encounter",
        "id": fhir_id("encounter", number),
        "identifier": [{"system": MRN_SYSTEM, "value": visit_number(number)}],
        "status": "finished",
        "class": {"system": "http://terminology.hl7.org/CodeSystem/v3-ActCode", "code": "AMB"},
        "subject": {"reference": f"Patient/{person['id']}"},
    }
    return [person, visit]


def _to_outbox(bench: Bench, index: str, at_least: float | None, **settings: str) -> Iterator[Figure]:
    for (hospital, workload), (name, form) in zip(bench.hospitals.items(), FORMATS.items(), strict=True):
        peer = bench.rates(hospital).peer
        with bench.working_site(workload, **settings) as site:
            rate = drain_rate(site, workload.messages(form, range(len(workload.timed))))
            assert site.redis.xlen(keys.OUTBOX) == site.status().totals.delivered
        path = f"Inbox to outbox, {hospital} as {name}, {index}"
        yield Figure(path, rate / peer, "× the peer", at_least, detail=f"{number(rate)} notes/s")


def drain_rate(site: BenchSite, messages: Iterable[bytes]) -> float:
    """From resuming a paused worker with a full inbox until the last note is finished."""
    pause(site.redis)
    time.sleep(0.5)
    site.load(messages)
    notes, earlier = site.redis.xlen(Lane.LIVE.value), site.status().totals
    started = time.perf_counter()
    resume(site.redis)
    site.drain()
    seconds = time.perf_counter() - started
    site.assert_finished(earlier.delivered + earlier.skipped + notes)
    return notes / seconds


def _waits(when: str, site: BenchSite, messages: Iterable[bytes]) -> Figure:
    inbox, started, entries = Inbox(site.settings), time.monotonic(), set()
    for count, message in enumerate(messages):
        time.sleep(max(0, started + count / _LIVE_RATE - time.monotonic()))
        entries.add(inbox.put(message))
    until(lambda: not site.redis.xlen(Lane.LIVE.value) and not site.redis.exists(keys.DELIVERY_SINCE))
    waits = list(_milliseconds_to_outbox(site, entries))
    assert len(waits) == len(entries)
    path = f"Inbox to outbox at {_LIVE_RATE} notes/s{when}, p95"
    return Figure(path, percentile(waits, 0.95), " ms", at_most=250, detail=f"median {percentile(waits, 0.5)} ms")


def _milliseconds_to_outbox(site: BenchSite, entries: set[str]) -> Iterator[int]:
    """By Redis's own clock: a note's last line of history is stored in the same step as its Bundle."""
    for line_id, fields in site.redis.xrange(keys.HISTORY):
        line = msgspec.msgpack.decode(fields[b"line"], type=HistoryEntry)
        if line.entry in entries and line.outcome in ("delivered", "skipped"):
            yield arrival_of(line_id.decode())[0] - arrival_of(line.entry)[0]
