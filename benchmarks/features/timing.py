"""Runs a scenario at three sizes, and times its steps.

Commands and the worker are timed by CPU, with Redis's, since that varies less than the clock. Pages go by the clock.
"""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks.bench import Bench, BenchSite
from benchmarks.figures import Growth
from tests.runtime.site import descendants

Timings = Iterator[tuple[str, float]]  # each feature, and its seconds

_BLOCKED, _MOST_BLOCKED_SECONDS = "Redis's longest command", 0.1


@dataclass(frozen=True)
class Scenario:
    run: Callable[[Bench, int], Timings]
    input: str  # with {} for the size
    small: int
    usual: int

    def __call__(self, bench: Bench) -> Iterator[Growth]:
        usual = max(bench.scaled(self.usual), self.small)
        runs = [dict(self.run(bench, size)) for size in (self.small, usual, 10 * usual)]
        linear = (10 * usual - self.small) / max(usual - self.small, 1)
        for feature in runs[0]:
            at_most = _MOST_BLOCKED_SECONDS if feature.startswith(_BLOCKED) else math.inf
            yield Growth(feature, self.input.format(f"{usual:,}"), *(run[feature] for run in runs), linear, at_most)


def cpu(work: Callable[[], object]) -> float:
    """The CPU seconds that the benchmark's commands and servers use during `work`."""
    before = _used_by_running()
    ended = _used_by_ended()
    work()
    return _used_by_ended() - ended + _used_by_running() - before


def command(site: BenchSite, words: str, *more: object, expect: str = "", exit_code: int = 0) -> tuple[str, float]:
    """`words` name the feature, and `more` are its other arguments. Its output must have `expect` in it."""

    def run() -> None:
        done = site.run(*words.split(), *more)
        assert done.returncode == exit_code, done.stderr or done.stdout
        assert expect in done.stdout, done.stdout[-500:]

    return f"`{words}`", cpu(run)


def page(client: httpx.Client, path: str, loads: int = 3) -> float:
    """The slowest load, since a cache may serve all but the first."""
    return max(client.get(path).raise_for_status().elapsed.total_seconds() for _ in range(loads))


def longest_in_redis(site: BenchSite, during: str) -> tuple[str, float]:
    """Redis answers nobody else for that long. Its slow log has the commands that took over 10 ms."""
    slow = site.redis.slowlog_get(128)
    return f"{_BLOCKED}, {during}", max((each["duration"] for each in slow), default=0) / 1e6


def _used_by_ended() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _used_by_running() -> float:
    ticks = 0
    for pid in descendants(os.getpid()):
        with suppress(OSError):  # it has just ended
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))  # utime to cstime, in proc(5)
    return ticks / os.sysconf("SC_CLK_TCK")
