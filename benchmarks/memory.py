"""What a worker's processes hold after a long run, and what Redis holds after a year."""

import subprocess
import time
from collections import Counter
from collections.abc import Iterator

from afternote.store import keys
from afternote.store.queues.inbox import Lane
from afternote.store.transaction import chunks
from benchmarks.bench import Bench, BenchSite
from benchmarks.figures import MOST_NOTE_BYTES, Figure, number
from benchmarks.pipeline import drain_rate, site_with_server
from benchmarks.workload import FORMATS, as_fhir
from benchmarks.year import Year
from tests.runtime.site import descendants

_WAVE = 1000
_SETTLING_SHARE = 0.1  # of the run, in which caches fill
_YEARS_NOTES = 10_000_000
# These grow with the vocabulary and the days, and not with the notes.
_BOUNDED = {"attributes", "counts", "folded", "lines", "links", "minute", "report", "shapes", "snapshot"}


def memory(bench: Bench) -> Iterator[Figure]:
    notes = bench.scaled(200_000)
    share, sizes, stored = notes // len(FORMATS), [], []
    with bench.working_site() as site:
        started = time.perf_counter()
        for first, (name, form) in zip(range(0, notes, share), FORMATS.items(), strict=True):
            before = _growing_bytes(site)
            for wave in range(first, first + share, _WAVE):
                _make_room(site)
                site.load(bench.workload.messages(form, range(wave, wave + _WAVE)))
                sizes.append(_megabytes(site.processes[0].pid))
            site.drain()
            stored.append(_note_bytes(f"{name} to outbox", (_growing_bytes(site) - before) / share))
        rate = notes / (time.perf_counter() - started)
        site.assert_finished(notes)
    settled, last = sizes[int(len(sizes) * _SETTLING_SHARE)], sizes[-1]
    assert settled.keys() == last.keys(), "a process was replaced, which would hide its growth"
    yield Figure(f"Sustained over {notes:,} notes, with the sender", rate, " notes/s")
    yield Figure("Largest worker process, resident", max(max(each.values()) for each in sizes), " MB", at_most=350)
    growth = max(last[pid] - settled[pid] for pid in last)
    path = f"Its growth from note {number(notes * _SETTLING_SHARE)} to {notes:,}"
    yield Figure(path, growth, " MB", at_most=10)
    yield from stored


def redis_with_a_server(bench: Bench) -> Iterator[Figure]:
    count = bench.scaled(5000)
    with site_with_server(bench, bench.workload, range(2 * count)) as site:
        drain_rate(site, bench.workload.messages(as_fhir, range(count)))
        # By now Redis has all that does not grow with the notes.
        before, earlier = _growing_bytes(site), _bytes_by_kind(site)
        drain_rate(site, bench.workload.messages(as_fhir, range(count, 2 * count)))
        each, parts = (_growing_bytes(site) - before) / count, _bytes_by_kind(site) - earlier
    del parts["lines"]
    yield _note_bytes("FHIR to a server", each, _shares(parts, count))


def redis_after_a_year(bench: Bench) -> Iterator[Figure]:
    notes = bench.scaled(1_000_000)
    with bench.site(redis_config=["appendonly no"], allow_volatile_redis=True) as site:
        empty = site.lasting_bytes()
        Year(site).live_through(notes)
        used, parts = site.lasting_bytes() - empty, _bytes_by_kind(site)
    bounded = sum(parts.pop(kind, 0) for kind in _BOUNDED)
    detail = _shares(parts, notes)
    yield Figure(f"Redis a note, after a year of {notes:,}", (used - bounded) / notes, " bytes", detail=detail)
    total = (bounded + (used - bounded) * _YEARS_NOTES / notes) / 1e9
    yield Figure("Redis after a year of ten million notes, by that measure", total, " GB", at_most=4)


def _note_bytes(route: str, size: float, detail: str = "") -> Figure:
    path = f"Redis for a new note with its held links waiting, {route}"
    return Figure(path, size, " bytes", at_most=MOST_NOTE_BYTES, detail=detail)


def _shares(parts: Counter[str], notes: int) -> str:
    return ", ".join(f"{kind} {size / notes:.0f}" for kind, size in parts.most_common() if size >= notes)


def _growing_bytes(site: BenchSite) -> int:
    """Without the sample of lines, which stops growing at 16,384 notes."""
    return site.lasting_bytes() - int(site.redis.memory_usage(keys.LINES, samples=0))


def _bytes_by_kind(site: BenchSite) -> Counter[str]:
    sizes = Counter[str]()
    for names in chunks(list(set(site.redis.scan_iter(count=5000))), 5000):
        pipeline = site.redis.pipeline(transaction=False)
        for name in names:
            pipeline.memory_usage(name, samples=0)
        for name, size in zip(names, pipeline.execute(), strict=True):
            sizes[name.split(b":")[1].decode()] += size or 0
    return sizes


def _make_room(site: BenchSite) -> None:
    """Keep the worker busy without a long queue, and empty the outbox as its reader would."""
    deadline = time.monotonic() + 60
    while site.redis.xlen(Lane.LIVE.value) + site.redis.zcard(keys.DELIVERY) > _WAVE:
        assert time.monotonic() < deadline, site.status()
        time.sleep(0.1)
    site.redis.xtrim(keys.OUTBOX, 0, approximate=False)


def _megabytes(worker: int) -> dict[int, float]:
    """Each process's resident size, with the pages that it shares with the others."""
    pids = ",".join(map(str, (worker, *descendants(worker))))
    listing = subprocess.run(["ps", "-o", "pid=,rss=", "-p", pids], capture_output=True, text=True, check=True)
    return {int(pid): int(kilobytes) * 1024 / 1e6 for pid, kilobytes in map(str.split, listing.stdout.splitlines())}
