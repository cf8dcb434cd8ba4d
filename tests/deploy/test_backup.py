"""The runbook's backup and restore, step by step."""

import shutil
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from pydantic import SecretStr

from afternote import programs
from afternote.operations.alerts import alerts
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.connection import connect
from afternote.store.erasure import erase
from afternote.store.removals import list_removals
from afternote.store.restores import RestoreWatch
from afternote.store.status import read_status
from afternote.store.subscription import read_poll_state, record_notification
from tests.messages import mdm
from tests.runtime.site import GOUT, MIGRAINE, Site, charts, until

LATER = "20260302120000"


@contextmanager
def forgotten_by_a_restore(site):
    """Back Redis up, run the block, and restore the backup under a new worker."""
    client, backup = programs.install(programs.REDIS) / "bin/redis-cli", site.folder / "afternote.rdb"
    login = ["-p", str(site.server.port), "-a", site.redis.get_connection_kwargs()["password"]]
    site.redis.config_set("repl-diskless-sync-delay", 0)
    subprocess.run([client, *login, "--rdb", backup], check=True, capture_output=True)
    yield
    site.processes[-1].terminate()
    site.processes[-1].wait()
    site.server.stop()
    shutil.rmtree(site.server.folder / "appendonlydir")
    shutil.copy(backup, site.server.folder / "appendonly.aof")
    site.server.start()
    site.start_worker(1)
    until(lambda: site.status().restored)


def alert_names(site):
    return {each.name for each in alerts(site.status(), site.settings)}


def test_a_restored_backup_and_a_resend_leave_chart_and_counters_as_they_were(tmp_path, fhir):
    fhir.add_patient()
    fhir.add_patient(id="p2", value="1002")
    since = [mdm(GOUT, document="D2", patient="1002"), mdm(None, event="T11", time=LATER)]
    with Site(tmp_path, fhir_url=fhir.url, lease_seconds=1) as site:
        site.start_worker(1)
        site.send(mdm())
        with forgotten_by_a_restore(site):
            site.send(*since)
            before = charts(fhir), len(fhir.all()), site.counts()
        assert (site.status().documents_counted, site.history("D2")) == (1, [])
        site.send(*since)
        assert (charts(fhir), len(fhir.all()), site.counts()) == before
        assert before[0] == {"p2": [("active", ["gout"])]}


def test_a_fhir_server_loses_the_links_of_forgotten_notes_that_are_restricted_or_cancelled(tmp_path, fhir):
    fhir.add_patient()
    with Site(tmp_path, fhir_url=fhir.url, lease_seconds=1) as site:
        site.start_worker(1)
        site.send(mdm(MIGRAINE, document="draft", status="IP"))
        with forgotten_by_a_restore(site):
            site.send(mdm(document="cosigned"), mdm(GOUT, document="new"), mdm(None, event="T03", document="draft"))
            assert len(charts(fhir)["p1"]) == 3
        site.put(mdm(None, event="T03", document="new", confidentiality="R", time=LATER))
        site.put(mdm(None, event="T03", document="cosigned", time=LATER))
        site.send(mdm(None, event="T11", document="draft", time=LATER))
        [(_, topics)] = charts(fhir)["p1"]
        assert ("asthma" in topics, list_removals(site.redis)) == (True, [])


def test_where_the_chart_cannot_be_asked_a_person_is_told_of_changes_to_forgotten_notes(tmp_path, receiver):
    def send(text=None, *, documents, **fields):
        site.put(*(mdm(text, document=name, patient=name, **fields) for name in documents.split()))
        site.settle()

    sources = {"default": {"ignored_note_types": ["IGNORED"]}}
    with Site(tmp_path, hl7_destination=receiver.address, lease_seconds=1, sources=sources) as site:
        site.start_worker(1)
        send(GOUT, documents="old")
        send(event="T11", documents="never-seen")
        with forgotten_by_a_restore(site):
            send(GOUT, documents="cancelled restricted edited resent cosigned")
            send(MIGRAINE, event="T08", documents="old", time=LATER)
            assert "restored" not in alert_names(site)
        send(GOUT, documents="resent new")
        now = time.strftime("%Y%m%d%H%M%S+0000", time.gmtime(time.time() + 5))
        send(event="T11", documents="old cancelled resent new never-seen", time=now)
        send(event="T11", documents="ignored", note_type="IGNORED", time=now)
        send(event="T03", documents="restricted", confidentiality="R", time=now)
        send(event="T03", documents="cosigned", time=now)
        send(MIGRAINE, event="T08", documents="edited", time=LATER)
        asked = {each.document for each in list_removals(site.redis) if each.resource.startswith("Note/")}
        assert asked == {"old", "cancelled", "restricted", "edited"}
        assert {"restored", "remove-by-hand"} <= alert_names(site)
        erase(site.redis, site.settings, "cancelled")
        assert "cancelled" in {each.document for each in list_removals(site.redis)}
    receiver.faults.clear()  # it was sent a handout again, and a T11 for one that had been replaced


def test_an_operator_tells_of_a_restore_that_no_worker_could_notice(tmp_path):
    with Site(tmp_path) as site:
        assert site.run("restored").returncode == 0
        assert "restored" in alert_names(site)


def notices_restore(redis, messages, **settings):
    """Whether a worker finds a restore in a Redis that has read so many messages."""
    redis.hset(keys.TOTALS, "messages", messages)
    watch = RestoreWatch(redis, Settings().model_copy(update=settings))
    for _ in range(3):
        watch.check()
    return bool(read_status(redis).restored)


@pytest.mark.parametrize("messages", [0, 5], ids=["empty", "backup of 0.1.0"])
def test_a_redis_that_lacks_the_sites_name_was_restored_if_it_is_at_the_same_address(redis_client, messages):
    assert not notices_restore(redis_client, 9)
    redis_client.flushdb()
    assert notices_restore(redis_client, messages)


@pytest.mark.parametrize("is_backup", [True, False])
def test_a_redis_at_another_address_is_another_sites_unless_it_has_this_ones_name(redis_client, is_backup):
    notices_restore(redis_client, 9, redis_url=SecretStr("redis://earlier.invalid"))
    if not is_backup:
        redis_client.flushdb()
    assert notices_restore(redis_client, 5) is is_backup


def test_a_failover_that_undoes_work_which_no_replica_had_is_no_restore(redis_client):
    notices_restore(redis_client, 5)
    notices_restore(redis_client, 9, redis_replicas=1)
    assert not notices_restore(redis_client, 5, redis_replicas=1)
    assert notices_restore(redis_client, 4, redis_replicas=1)


def test_a_full_redis_is_watched_and_takes_a_notification_without_multi_which_redis_7_would_refuse(own_redis):
    redis = connect(Settings())
    redis.config_set("maxmemory", 1)
    for replicas in (1, 0):
        RestoreWatch(redis, Settings(redis_replicas=replicas)).check()
    assert "cmdstat_multi" not in redis.info("commandstats")
    record_notification(redis, ["DocumentReference"], datetime.now(UTC))
    assert (read_poll_state(redis).received, "cmdstat_multi" in redis.info("commandstats")) == (1, False)
