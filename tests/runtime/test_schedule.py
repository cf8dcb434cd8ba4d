import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest

from afternote.library import sync
from afternote.library.store import open_library
from afternote.runtime.schedule import keep_schedule
from afternote.settings import Settings
from afternote.store import failures, keys
from afternote.store.frequencies.counters import Counted
from afternote.store.frequencies.refresh import last_refresh
from afternote.store.history import trace
from tests.library.test_sync import Site as NlmSite
from tests.servers.web import serve

DAY = 86_400


def test_a_scheduled_sync_runs_when_due_and_a_failed_one_is_tried_again_later(redis_client, home, monkeypatch):
    monkeypatch.setattr(sync, "PAUSE_SECONDS", 0)
    nlm, asked = NlmSite(Path(__file__).parents[1] / "library/nlm"), []
    nlm.first = {"/xml.html": (404, {}, b"")}

    def syncs_after(seconds):
        for marker in home.glob("sync-*"):
            os.utime(marker, (marker.stat().st_mtime - seconds,) * 2)
        asked.clear()
        keep_schedule(redis_client, settings)
        return bool(asked)

    with serve(lambda request: asked.append(request) or nlm(request)) as url:
        settings = Settings(medlineplus_url=url, mesh_url=url + "/mesh", library_sync_days=7)
        assert (syncs_after(0), syncs_after(60), open_library(settings).built_in) == (True, False, True)
        assert (syncs_after(3600), open_library(settings).built_in) == (True, False)
        assert (syncs_after(5 * DAY), syncs_after(2 * DAY)) == (False, True)


def test_old_history_and_failures_go_and_recent_ones_stay(redis_client):
    now = int(time.time())
    for age in (31, 29):
        for number in range(1, 201):
            redis_client.xadd(keys.HISTORY, {"line": b""}, f"{(now - age * DAY) * 1000}-{number}")
    for age in (91, 89):
        failure = failures.Failure(str(age), "analysis", "cause", datetime.now(UTC) - timedelta(age), "1-0")
        redis_client.hset(keys.FAILURES, failure.id, msgspec.msgpack.encode(failure))
        redis_client.hset(keys.FAILED_BODIES, failure.id, b"text")
    redis_client.set(keys.FIRST_START, now - 2 * DAY)
    keep_schedule(redis_client, Settings())
    assert redis_client.xlen(keys.HISTORY) == 200 + 1
    [dropped] = trace(redis_client, Settings(), "1-0")
    assert (dropped.line.outcome, dropped.line.reason) == ("skipped", "nobody replayed it within failure_days")
    assert redis_client.hkeys(keys.FAILURES) == redis_client.hkeys(keys.FAILED_BODIES) == [b"89"]


def test_failures_expire_although_the_recount_fails(redis_client):
    failure = failures.Failure("old", "analysis", "cause", datetime.now(UTC) - timedelta(91), "1-0")
    redis_client.hset(keys.FAILURES, failure.id, msgspec.msgpack.encode(failure))
    redis_client.hset(keys.FAILED_BODIES, failure.id, b"text")
    redis_client.hset(keys.COUNTED + "0", "damaged", b"\xc1")
    redis_client.set(keys.FIRST_START, int(time.time()) - 2 * DAY)
    with pytest.raises(msgspec.DecodeError):
        keep_schedule(redis_client, Settings())
    assert not redis_client.exists(keys.FAILURES, keys.FAILED_BODIES)


def failed_days_ago(redis, days):
    failure = failures.Failure(str(days), "analysis", "cause", datetime.now(UTC) - timedelta(days), "1-0")
    redis.hset(keys.FAILURES, failure.id, msgspec.msgpack.encode(failure))
    for number in range(1, 201):
        redis.xadd(keys.HISTORY, {"line": b""}, f"{int(failure.at.timestamp()) * 1000}-{number}")
    counted = Counted(int(failure.at.timestamp()) // DAY, "PN", [])
    redis.hset(keys.COUNTED + "0", failure.id, msgspec.msgpack.encode(counted))
    redis.set(keys.FIRST_START, int(time.time()) - 2 * DAY)


def kept(redis):
    return redis.hlen(keys.FAILURES), redis.xlen(keys.HISTORY), last_refresh(redis).documents


def test_a_worker_whose_clock_jumps_expires_nothing(redis_client, monkeypatch):
    failed_days_ago(redis_client, 1)
    ahead = time.time() + 400 * DAY
    monkeypatch.setattr(time, "time", lambda: ahead)
    keep_schedule(redis_client, Settings())
    assert kept(redis_client) == (1, 200, 1)


def test_when_the_clock_of_redis_jumps_no_pass_expires_everything(redis_client):
    failed_days_ago(redis_client, 401)
    redis_client.set(keys.EXPIRY_CLOCK, msgspec.msgpack.encode((time.time() - 400 * DAY, 0.0)))
    for _ in range(3):
        keep_schedule(redis_client, Settings())
    assert kept(redis_client) == (1, 200, 1)
