"""`stats refresh` over a ledger that is written directly, since analysing a million notes would take too long."""

import time
from collections.abc import Iterator

from afternote.linking.linker import Linker
from afternote.store import keys
from afternote.store.frequencies.counters import BUCKETS, AttributeNumbers
from afternote.store.frequencies.refresh import last_refresh
from afternote.store.transaction import DAY
from benchmarks.bench import Bench, BenchSite
from benchmarks.figures import Figure
from tests.runtime.site import until

_NOTE_TYPES = 25
_DAYS = 368  # so that a few days' notes expire


def refresh(bench: Bench) -> Iterator[Figure]:
    notes = bench.scaled(1_000_000)
    with bench.site() as site:
        _fill_ledger(site, bench.workload.timed, notes)
        site.redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
        site.redis.slowlog_reset()
        seconds = site.seconds("stats", "refresh")
        longest = max((command["duration"] / 1000 for command in site.redis.slowlog_get(-1)), default=1)
        report = last_refresh(site.redis)
        assert report
        assert report.documents + report.expired == notes
    yield Figure(f"`stats refresh` over {notes:,} notes", seconds, " s", at_most=120)
    yield Figure("Longest that the refresh blocks Redis", longest, " ms", at_most=100)


def _fill_ledger(site: BenchSite, texts: list[str], notes: int) -> None:
    linker, numbers, today = Linker.open(site.settings), AttributeNumbers(site.redis), int(time.time()) // DAY
    attributes = [linker.link(text).attributes for text in texts]
    numbers.learn(name for names in attributes for name in names)
    pool = [
        numbers.counted(today - at % _DAYS, f"type {at % _NOTE_TYPES}", attributes[at % len(attributes)])
        for at in range(len(attributes) * _NOTE_TYPES)
    ]
    site.redis.config_set("appendonly", "no")
    for bucket in range(BUCKETS):
        ledger = {f"{at:020}": pool[at % len(pool)] for at in range(bucket, notes, BUCKETS)}
        site.redis.hset(f"{keys.COUNTED}{bucket}", mapping=ledger)
    site.redis.config_set("appendonly", "yes")
    until(
        lambda: not any(map(site.redis.info("persistence").get, ("aof_rewrite_in_progress", "aof_rewrite_scheduled")))
    )
