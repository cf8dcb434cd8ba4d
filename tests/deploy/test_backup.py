"""The runbook's backup and restore, step by step."""

import shutil
import subprocess
import time
from contextlib import contextmanager

from afternote import programs
from afternote.operations.alerts import alerts
from afternote.store.removals import list_removals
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

    with Site(tmp_path, hl7_destination=receiver.address, lease_seconds=1) as site:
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
        send(event="T03", documents="restricted", confidentiality="R", time=now)
        send(event="T03", documents="cosigned", time=now)
        send(MIGRAINE, event="T08", documents="edited", time=LATER)
        asked = {each.document for each in list_removals(site.redis) if each.resource.startswith("Note/")}
        assert asked == {"old", "cancelled", "restricted", "edited"}
        assert {"restored", "remove-by-hand"} <= alert_names(site)
    receiver.faults.clear()  # it was sent a handout again, and a T11 for one that had been replaced


def test_an_operator_tells_of_a_restore_that_no_worker_could_notice(tmp_path):
    with Site(tmp_path) as site:
        assert site.run("restored").returncode == 0
        assert "restored" in alert_names(site)
