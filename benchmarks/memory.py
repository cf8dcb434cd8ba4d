"""What a worker's processes and Redis hold after a long run: HL7 notes first, and then as many FHIR ones."""

import subprocess
import time
from collections.abc import Iterator

from afternote.store import keys
from afternote.store.queues.inbox import Lane
from benchmarks.bench import Bench, BenchSite
from benchmarks.figures import MOST_NOTE_BYTES, Figure, number
from benchmarks.workload import FORMATS
from tests.runtime.site import descendants

_WAVE = 1000
_SETTLING_SHARE = 0.1  # of the run, in which caches fill


def memory(bench: Bench) -> Iterator[Figure]:
    notes = bench.scaled(200_000)
    share, sizes, stored = notes // len(FORMATS), [], []
    with bench.working_site() as site:
        started = time.perf_counter()
        for first, (name, form) in zip(range(0, notes, share), FORMATS.items(), strict=True):
            before = site.lasting_bytes()
            for wave in range(first, first + share, _WAVE):
                _make_room(site)
                site.load(bench.workload.messages(form, range(wave, wave + _WAVE)))
                sizes.append(_megabytes(site.processes[0].pid))
            site.drain()
            each = (site.lasting_bytes() - before) / share
            stored.append(
                Figure(f"Redis for a finished note, {name} to outbox", each, " bytes", at_most=MOST_NOTE_BYTES)
            )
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
