"""The worker as a process, writing to the outbox."""

import os
import signal
import time

import pytest

from afternote.library.build import build
from afternote.linking.linker import prepare
from afternote.notes import DocumentId
from afternote.runtime.analysis import NO_BODY
from afternote.store import failures, keys
from afternote.store.erasure import Erased, erase
from afternote.store.failures import list_failures
from afternote.store.frequencies.refresh import last_refresh
from afternote.store.queues.inbox import Lane
from afternote.store.queues.outbox import trim_outbox
from afternote.store.removals import list_removals
from afternote.store.status import by_minute, pause, resume
from afternote.store.transaction import writing
from tests.messages import mdm
from tests.runtime.saboteur import CRASH, HANG, RAISE
from tests.runtime.site import ASTHMA, GOUT, Site, descendants, is_alive, topics, until


def note(name, text=ASTHMA, **fields):
    return mdm(text, document=name, patient=f"P{name}", **fields)


def written(site, prefix):
    """The patients of the outbox's Bundles, among those whose identifier starts with P and `prefix`."""
    subjects = (bundle["entry"][0]["resource"]["subject"]["identifier"]["value"] for bundle in site.bundles())
    return [subject[1:] for subject in subjects if subject.startswith(f"P{prefix}")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), lease_seconds=1, note_timeout_seconds=1.5) as site:
        site.redis.xadd("afternote:inbox", {"body": note("early")})
        site.worker = site.start_worker(sabotaged=True)
        site.settle()
        yield site


def test_a_note_added_before_any_worker_ran_is_delivered(site):
    request, provenance = (entry["resource"] for entry in site.bundles()[0]["entry"])
    assert (request["status"], topics(request), provenance["resourceType"]) == ("active", ["asthma"], "Provenance")
    assert site.history("early") == [("processed", ""), ("delivered", "1 active, 0 held")]
    assert site.history("early-T02-20260301120000") == site.history("early")


def test_unreadable_entries_are_kept_with_their_cause_and_the_batch_goes_on(site):
    pause(site.redis)
    site.redis.xadd("afternote:inbox", {"message": "no body"})
    site.put(
        note("mixed1"), b"\xff junk", b"\xff junk", note("mixed2", RAISE), note("mixed3"), note("mixed4", status="IP")
    )
    resume(site.redis)
    site.settle()
    causes = {cause.cause: cause.count for cause in failures.by_cause(site.redis)}
    assert (causes.pop(NO_BODY), causes.pop("internal error (ValueError)"), list(causes.values())) == (1, 1, [1])
    assert sorted(written(site, "mixed")) == ["mixed1", "mixed3"]
    assert RAISE not in site.log.read_text()
    assert [line["error"] for line in site.log_lines() if "linked together" in line["event"]] == [
        "internal error (ValueError)"
    ]
    assert site.replay() == 3
    site.settle()
    assert site.status().failed == 3


def test_a_note_that_crashes_or_hangs_its_process_fails_alone(site):
    site.put(*(note(f"mate{n}", {3: CRASH, 6: HANG}.get(n, ASTHMA)) for n in range(10)))
    site.settle()
    assert len(failures.list_failures(site.redis, failures.CRASHES)) == 2
    assert sorted(written(site, "mate")) == [f"mate{n}" for n in range(10) if n not in (3, 6)]


def test_a_paused_worker_takes_nothing_and_then_live_notes_go_before_a_backfill(site):
    pause(site.redis)
    until(lambda: not site.redis.keys(keys.LEASE + "*"))
    site.put(*(note(f"old{n}") for n in range(200)), lane=Lane.BACKFILL)
    [live] = site.put(note("urgent"))
    time.sleep(0.3)
    status = site.status()
    assert (status.paused, status.lanes["backfill"].waiting, status.lanes["live"].waiting) == (True, 200, 1)
    assert status.lanes["live"].oldest_seconds > 0.2
    resume(site.redis)
    site.settle()
    analysed = [line["correlation_id"] for line in site.log_lines() if line["event"] == "analysed"]
    assert analysed[-201:].index(live) < 100
    assert written(site, "old") == []
    assert sum(activity.messages for _, activity in by_minute(site.redis)) == site.status().totals.messages


def test_an_idle_worker_waits_on_redis(site):
    until(lambda: not site.redis.keys(keys.LEASE + "*"))
    until(lambda: any(client["cmd"] == "xread" and "b" in client["flags"] for client in site.redis.client_list()))
    site.send(note("woken"))
    assert written(site, "woken") == ["woken"]


def test_a_retry_that_falls_due_at_a_quiet_site_is_delivered(site):
    until(lambda: not site.redis.keys(keys.LEASE + "*"))
    with writing(site.redis) as transaction:
        transaction.schedule_retry("long-waiting", 4)  # longer than an idle task lasts
    until(lambda: not site.redis.exists(keys.DELIVERY_RETRIES), 30)
    site.settle()


def test_a_full_redis_still_drains(site):
    pause(site.redis)
    site.put(*(note(f"full{n}") for n in range(50)))
    until(lambda: not site.redis.keys(keys.LEASE + "*"))
    site.redis.config_set("maxmemory", 1)
    try:
        site.redis.execute_command("CLIENT", "KILL", "TYPE", "normal")
        resume(site.redis)
        site.settle()
    finally:
        site.redis.config_set("maxmemory", 0)
    assert len(written(site, "full")) == 50


def test_a_worker_replaces_processes_that_live_on_but_take_no_tasks(site):
    frozen = [pid for pid, parent in descendants(site.worker.pid).items() if parent == site.worker.pid]
    for pid in frozen:
        os.killpg(pid, signal.SIGSTOP)
    site.send(note("thawed"))
    assert written(site, "thawed") == ["thawed"]
    until(lambda: not any(map(is_alive, frozen)))


def test_a_running_worker_switches_to_a_new_library(site, tmp_path):
    (tmp_path / "pages.csv").write_text("url,title\nhttps://example.org/quorvane,Quorvane fever\n")
    built = build(site.settings, tmp_path, prepare)
    site.send(note("switched"))
    assert built.version in str(site.bundles()[-1])


def test_a_missed_refresh_is_caught_up_once(site):
    site.redis.set(keys.FIRST_START, int(time.time()) - 2 * 86_400)
    report = until(lambda: last_refresh(site.redis))
    assert (report.drift_documents, report.drift_attributes) == (0, 0)
    assert report.documents == site.status().documents_counted > 0


def test_the_outbox_is_trimmed_only_where_every_consumer_has_acknowledged(site):
    site.send(note("t1"), note("t2"), note("t3"))
    ids = [entry for entry, _ in site.redis.xrange(keys.OUTBOX)]

    def left():
        trim_outbox(site.redis)
        return [entry for entry, _ in site.redis.xrange(keys.OUTBOX)]

    assert left() == ids
    site.redis.xgroup_create(keys.OUTBOX, "quick", "$")
    assert left() == ids
    site.redis.xgroup_setid(keys.OUTBOX, "quick", 0)
    site.redis.xgroup_create(keys.OUTBOX, "slow", 0)
    site.redis.xreadgroup("quick", "one", {keys.OUTBOX: ">"})
    site.redis.xack(keys.OUTBOX, "quick", *ids)
    assert left() == ids
    site.redis.xreadgroup("slow", "one", {keys.OUTBOX: ">"}, count=3)
    site.redis.xack(keys.OUTBOX, "slow", ids[0], ids[2])
    assert left() == ids[1:]


def test_a_note_that_redis_holds_damaged_fails_alone(site):
    site.send(note("damaged"))
    key = keys.document_key(DocumentId("ehr|general", "damaged"))
    site.redis.set(keys.CONTENTS + key, b"\xff\xff")
    site.redis.zadd(keys.DELIVERY, {key: 0})
    site.send(note("undamaged"))
    assert (written(site, "undamaged"), site.history("damaged")[-1][0]) == (["undamaged"], "failed")


def test_a_damaged_record_does_not_block_its_outbox_batch(site):
    site.redis.set(keys.RECORD + "garbled", b"\xff\xff")
    site.redis.zadd(keys.DELIVERY, {"garbled": 0})
    site.send(note("beside"))
    assert written(site, "beside") == ["beside"]
    assert "what Redis holds of the note is damaged" in [
        each.cause for each in list_failures(site.redis) if each.id == "garbled"
    ]


def test_erasure_takes_a_patients_bundles_and_waiting_messages(site):
    site.send(note("gone1"), note("gone10"))
    pause(site.redis)
    until(lambda: not site.redis.keys(keys.LEASE + "*"))
    site.put(mdm(GOUT, document="later", patient="Pgone1"), mdm(GOUT, document="Pgone1", patient="Pgone2"))
    assert erase(site.redis, site.settings, "Pgone1") == Erased(1, 1, 1, ())
    resume(site.redis)
    site.settle()
    assert written(site, "gone") == ["gone10", "gone2"]


def test_erasure_leaves_a_withdrawal_that_it_takes_from_the_outbox_to_a_person(site):
    site.send(note("wrong"))
    site.redis.xtrim(keys.OUTBOX, 0, approximate=False)
    site.send(mdm(None, event="T11", document="wrong", patient="Pwrong", time="20990101000000"))
    [withdrawal] = site.bundles()
    identifier = withdrawal["entry"][0]["resource"]["identifier"][0]["value"]
    assert erase(site.redis, site.settings, "Pwrong") == Erased(1, 0, 1, ())
    assert [each.resource for each in list_removals(site.redis)] == [f"CommunicationRequest?identifier={identifier}"]


def test_a_worker_stops_with_all_its_processes_and_loses_nothing(site):
    children = descendants(site.worker.pid)
    site.put(*(note(f"last{n}") for n in range(300)))
    site.worker.terminate()
    assert site.worker.wait(40) == 0
    assert not any(map(is_alive, children))
    assert (site.status().workers, site.status().in_progress) == ((), 0)
    site.worker = site.start_worker()
    site.settle()
    assert len(written(site, "last")) == len(set(written(site, "last"))) == 300
    assert {"event", "level", "timestamp"} <= set.intersection(*map(set, site.log_lines()))


def test_no_process_outlives_a_worker_that_is_killed(site):
    until(lambda: len(descendants(site.worker.pid)) == 6)
    children = descendants(site.worker.pid)
    site.worker.kill()
    until(lambda: not any(map(is_alive, children)), 10)


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        (("CONFIG", "SET", "maxmemory-policy", "allkeys-lru"), "CONFIG SET maxmemory-policy noeviction"),
        (("SET", keys.FORMAT, 3), "format 3"),
    ],
)
def test_a_worker_will_not_start_on_a_redis_that_could_lose_or_misread_data(tmp_path, command, remedy):
    with Site(tmp_path) as site:
        site.redis.execute_command(*command)
        result = site.run("worker")
    assert result.returncode == 1
    assert remedy in result.stderr
