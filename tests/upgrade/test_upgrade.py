"""A site that ran 0.1.0 against a FHIR server carries on.

The fixture is that site's Redis and chart as 0.1.0 itself left them, and is never written again. Each note has the name
of its patient. "drafts" and "dropped" have a draft, "unregistered" and "test" failed, and "waiting" is in the inbox.
"""

import base64
import gzip
import json
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from afternote.store import keys
from afternote.store.frequencies.refresh import refresh
from afternote.store.ledger.archiving import archive_old_records
from afternote.store.removals import list_removals
from afternote.store.status import resume
from tests.messages import document_reference, mdm
from tests.runtime.site import ASTHMA, GOUT, Site, charts

LATER = "20260302120000"
# The fixture ages, and what it holds must not expire.
KEPT = dict.fromkeys(("history_days", "frequency_days", "repeat_days", "failure_days"), 9000)


@contextmanager
def upgraded(name, folder, fhir, **settings):
    stored = json.loads(gzip.decompress((Path(__file__).parent / "site-0.1.0.json.gz").read_bytes()))[name]
    fhir.put_all(stored["fhir"])
    sources = {"default": {"allow_test_messages": True}}
    with Site(folder, fhir_url=fhir.url, sources=sources, **KEPT, **settings) as site:
        for key, value in stored["redis"].items():
            site.redis.restore(key, 0, base64.b64decode(value))
        assert (site.status().waiting, site.status().failed, site.status().paused) == (1, 2, True)
        site.start_worker(1)
        resume(site.redis)
        fhir.add_patient("unregistered", "unregistered")
        assert site.replay() == 2
        site.send(
            mdm(ASTHMA, document="resent", patient="resent"),
            mdm(GOUT, event="T08", document="edited", patient="edited", time=LATER),
            mdm(ASTHMA, event="T08", document="moved", patient="other", time=LATER),
            *(mdm(None, event="T11", document=each, patient=each, time=LATER) for each in ("cancelled", "dropped")),
            document_reference(
                id="fhir", patient="Patient/fhir", status="entered-in-error", updated="2026-03-02T12:00:00Z"
            ),
        )
        assert (site.status().failed, list_removals(site.redis)) == (0, [])
        assert site.history("resent")[-1] == ("processed", "a repeat of an earlier message")
        yield site


def test_old_requests_and_drafts_follow_their_notes(tmp_path, fhir):
    with upgraded("requests", tmp_path, fhir):
        assert charts(fhir) == {
            "edited": [("active", ["gout"])],
            "resent": [("active", ["asthma"])],
            "other": [("active", ["asthma"])],
            "drafts": [("active", ["asthma"]), ("draft", ["hiv"])],
            "unregistered": [("active", ["asthma"])],
            "test": [("active", ["gout"])],
            "waiting": [("active", ["migraine"])],
        }


def test_old_records_are_archived_and_still_cancelled_under_a_new_name_of_their_source(tmp_path, fhir):
    with upgraded("requests", tmp_path, fhir) as site:
        site.redis.delete(*site.redis.keys(keys.CONTENTS + "*"))
        assert archive_old_records(site.redis, site.settings) >= 10
        report = refresh(site.redis, site.settings)
        assert (report.documents, report.drift_attributes, site.redis.get(keys.FORMAT)) == (7, 0, b"2")
        site.send(mdm(None, event="T11", document="drafts", patient="drafts", time=LATER), source="renamed")
        assert charts(fhir)["drafts"] == []


def test_old_handouts_follow_their_notes(tmp_path, fhir):
    with upgraded("handouts", tmp_path, fhir, fhir_resource="DocumentReference", fhir_writes="create-and-update"):
        current = [each for each in fhir.all("DocumentReference") if each["status"] == "current"]
        patients = Counter(each["subject"]["reference"].removeprefix("Patient/") for each in current)
        assert patients == Counter(["edited", "resent", "other", "drafts", "unregistered", "test", "waiting"])
