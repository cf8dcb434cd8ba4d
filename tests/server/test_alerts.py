"""What is worth an operator's attention, and how the charts scale."""

import re
import time
from datetime import timedelta

import pytest
from msgspec.structs import replace

from afternote.links import Versions
from afternote.operations.alerts import Level, alerts
from afternote.operations.words import duration, latency
from afternote.server.console.charts import SPANS, read_charts
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.status import LaneStatus, read_status
from afternote.store.workers import Heartbeat

HOUR = timedelta(hours=1)


@pytest.fixture
def well(redis_client):
    status = read_status(redis_client)
    worker = Heartbeat("host:1", status.at, status.at, 1, {"analysis": 0}, 0, Versions("1", "m", "l", "f"))
    return replace(status, workers=(worker,), first_start=status.at - HOUR)


def found(status, settings=None, **changes):
    return [(each.name, each.level) for each in alerts(replace(status, **changes), settings or Settings())]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"workers": (), "failed": 1}, [("no-workers", Level.CRITICAL), ("failures", Level.WARNING)]),
        ({"remove_by_hand": 1}, [("remove-by-hand", Level.WARNING)]),
        ({"obstacles": {"delivery": "the FHIR server is down"}}, [("obstacle", Level.WARNING)]),
        ({"redis_bytes": 81, "redis_limit_bytes": 100}, [("redis-memory", Level.WARNING)]),
        ({"redis_bytes": 79, "redis_limit_bytes": 100}, []),
    ],
)
def test_each_trouble_has_its_level(well, changes, expected):
    assert found(well, **changes) == expected


@pytest.mark.parametrize(("lane", "names"), [("live", ["backlog"]), ("delivery", ["backlog"]), ("backfill", [])])
def test_only_a_live_note_that_waits_unpaused_is_a_backlog(well, lane, names):
    lanes = well.lanes | {lane: LaneStatus(5, 0, 301)}
    assert found(well, lanes=lanes) == [(name, Level.CRITICAL) for name in names]
    assert found(well, lanes=lanes, paused=True) == [("paused", Level.WARNING)]


def test_a_worker_that_lives_but_takes_no_tasks_is_critical(well):
    assert found(well, workers=(replace(well.workers[0], silence={"analysis": 120}),)) == [("stalled", Level.CRITICAL)]


def test_a_named_source_may_not_fall_silent_but_a_stray_sender_may(well):
    settings = Settings(sources={"Radiology": {}, "old": {"excluded": True}, "default": {}})
    long_ago = well.at - 5 * HOUR
    status = replace(well, sources={"ehr": well.at, "radiology": long_ago, "stray": long_ago, "old": long_ago})
    assert [each.what for each in alerts(status, settings)] == ["No message from radiology for 5 h"]
    assert found(status) == []
    assert found(well, first_start=long_ago) == [("silent-feed", Level.WARNING)]


def test_a_site_that_never_refreshed_is_late_only_after_its_first_night(well):
    status = replace(well, sources={"ehr": well.at})
    assert found(status, first_start=well.at - 25 * HOUR) == []
    assert found(status, first_start=well.at - 27 * HOUR) == [("missed-refresh", Level.WARNING)]


def test_charts_draw_each_minutes_figures_to_scale(redis_client):
    minute = int(time.time()) // 60 - 5
    counts = {"delivered": 30, "outcome:unsigned": 6, "failed": 2, "latency:0.05": 27, "latency:inf": 3}
    redis_client.hset(f"{keys.MINUTE}{minute}", mapping=counts)
    redis_client.set(f"{keys.DEPTH}{minute}", 1500)
    notes, latencies, waiting = charts = read_charts(redis_client, SPANS["30m"])
    [busy], [slow], [deep] = ([column for column in chart.columns if column.bars] for chart in charts)
    assert [label for _, label in notes.ticks] == ["0", "20", "40"]
    assert [(bar.bottom, bar.height) for bar in busy.bars] == [(0, 75), (75, 15), (90, 5)]
    assert slow.tip.endswith("95% > 30 min, median ≤ 50 ms")
    assert (latencies.ticks[-1], slow.bars[0].height) == ((100, "> 30 min"), 100)
    assert (waiting.ticks[-1], deep.bars[0].height) == ((100, "2,000"), 75)
    [day] = (column for column in read_charts(redis_client, SPANS["24h"])[0].columns if column.bars)
    start = minute - minute % 30
    elapsed = min(int(time.time()) // 60 + 1 - start, 30)
    assert day.tip.startswith(f"{time.strftime('%H:%M', time.gmtime(start * 60))}–")
    assert float(re.search(r"delivered ([\d.]+)", day.tip)[1]) == pytest.approx(30 / elapsed, rel=0.2)


@pytest.mark.parametrize(
    ("seconds", "words"), [(0, "0 s"), (0.25, "250 ms"), (2.5, "2.5 s"), (59.9, "59 s"), (90, "1 min"), (3e5, "3 days")]
)
def test_durations_read_well(seconds, words):
    assert duration(seconds) == words
    assert latency(seconds) == f"≤ {words}"
