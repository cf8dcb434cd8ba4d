"""What the rows of one run share: the notes, the full library and the peer's rate."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path

from afternote.store import keys
from afternote.store.queues.inbox import Lane
from benchmarks.rates import Rates, one_core_rates
from benchmarks.workload import HELD_OUT, Workload, as_hl7
from tests.server.served import Served

_WARMING_NUMBERS = 90_000_000
_QUICK_SHARE = 10


class BenchSite(Served):
    command_seconds = 900  # so that a slow command gets a figure

    def load(self, bodies: Iterable[bytes], lane: Lane = Lane.LIVE) -> None:
        bodies = iter(bodies)
        while group := list(islice(bodies, 500)):
            self.put(*group, lane=lane)

    def drain(self) -> None:
        """Asks seldom, since asking takes time from the workers."""
        deadline = time.monotonic() + 300
        while not self.is_idle() and time.monotonic() < deadline:
            time.sleep(0.05)
        self.settle(1)

    def stop(self, process: subprocess.Popen) -> None:
        process.terminate()
        process.wait()

    def seconds(self, *arguments: object, exit_code: int = 0) -> float:
        """How long a command takes, from a cold start."""
        started = time.perf_counter()
        done = self.run(*arguments)
        assert done.returncode == exit_code, done.stderr or done.stdout
        return time.perf_counter() - started

    def lasting_bytes(self) -> int:
        """What Redis holds once the outbox has been read, without its buffers."""
        self.redis.delete(keys.OUTBOX)
        used = self.redis.info("memory")
        return int(used["used_memory"] - used["mem_clients_normal"] - used["mem_aof_buffer"])

    def assert_finished(self, notes: int) -> None:
        totals = self.status().totals
        assert totals.delivered + totals.skipped == notes, totals
        assert totals.delivered > notes / 2, totals  # a note whose links are all held counts as skipped


class Bench:
    def __init__(self, shared: Path, folder: Path, quick: bool) -> None:
        self.shared, self.folder, self.quick = shared, folder, quick
        self.workload = Workload.read(shared / "data/notes/unlabelled.jsonl.gz")
        self.rounds = 1 if quick else 3
        self._rates: dict[str, Rates] = {}
        self.home = folder / "home"
        # For commands that need no server.
        self.shell = BenchSite(folder, home=self.home)
        self.build_seconds = self.shell.seconds("library", "build", shared / "data/library")

    def scaled(self, size: int) -> int:
        return size // _QUICK_SHARE if self.quick else size

    @cached_property
    def hospitals(self) -> dict[str, Workload]:
        return {name: Workload.of_hospital(name, self.scaled(8000)) for name in HELD_OUT}

    def rates(self, name: str) -> Rates:
        """Of a hospital's notes, with its counts published."""
        if name not in self._rates:
            workload = self.hospitals[name]
            with self.working_site(workload) as site:
                site.stop(site.processes[0])
                first = Workload(workload.timed[: self.scaled(1000)], workload.warming)
                self._rates[name] = one_core_rates(self.shared, site, first, self.rounds)
        return self._rates[name]

    @contextmanager
    def site(self, **settings: object) -> Iterator[BenchSite]:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        with BenchSite(folder, **{"home": self.home} | settings) as site:
            yield site
        shutil.rmtree(folder)

    @contextmanager
    def working_site(self, workload: Workload | None = None, **settings: object) -> Iterator[BenchSite]:
        """With a worker that has counted the warming notes, and ranks by a snapshot of them as a site does."""
        with self.site(**settings) as site:
            site.start_worker(2)
            warming = (workload or self.workload).warming
            site.load(map(as_hl7, warming, range(_WARMING_NUMBERS, 2 * _WARMING_NUMBERS)), Lane.BACKFILL)
            site.drain()
            site.run("stats", "refresh")
            yield site
