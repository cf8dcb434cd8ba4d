"""Each release must open what earlier ones stored. A fixture, once committed, is never written again.

To add the fixture of a new format: python -m tests.runtime.test_stored_format
"""

import base64
import gzip
import json
import tempfile
from pathlib import Path

import pytest

from afternote.store import keys
from afternote.store.connection import FORMAT_VERSION
from afternote.store.erasure import erase
from afternote.store.frequencies.counters import PublishedSnapshot
from afternote.store.frequencies.refresh import refresh
from afternote.store.ledger.archiving import archive_old_records
from afternote.store.ledger.shadow import sample_shadow
from afternote.store.status import pause, resume
from tests.messages import mdm
from tests.runtime.site import ASTHMA, GOUT, MIGRAINE, Site, topics, until

FIXTURES = Path(__file__).parent / "stored"
# The fixtures age, and what they hold must not expire.
SETTINGS = {
    **dict.fromkeys(("history_days", "frequency_days", "repeat_days", "failure_days"), 9000),
    "sources": {"trial": {"mode": "shadow"}, "default": {"mode": "live"}},
}
LATER = "20260302120000"


def fill(site):
    site.send(mdm(GOUT, document="archived", patient="7"))
    site.redis.delete(keys.OUTBOX, *site.redis.keys(keys.CONTENTS + "*"))
    archive_old_records(site.redis, site.settings)
    site.send(mdm(ASTHMA, document="first"), mdm(ASTHMA, document="repeat"))
    site.send(mdm(None, event="T11", document="cancelled", patient="2", time=LATER))
    site.send(mdm(GOUT, document="draft", patient="3", status="IP"), mdm(MIGRAINE, document="erased", patient="4"))
    site.send(mdm(GOUT, document="shadow", patient="5"), source="trial")
    site.send(b"unreadable")
    refresh(site.redis, site.settings)
    pause(site.redis)
    until(lambda: not site.redis.keys(keys.LEASE + "*"))
    site.put(mdm(MIGRAINE, document="waiting", patient="6"))


def test_todays_format_has_a_fixture():
    assert (FIXTURES / f"format-{FORMAT_VERSION}.json.gz").exists()


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*.json.gz")), ids=lambda path: path.name)
def test_a_worker_carries_on_from_stored_data(tmp_path, fixture):
    with Site(tmp_path, **SETTINGS) as site:
        for key, value in json.loads(gzip.decompress(fixture.read_bytes())).items():
            site.redis.restore(key, 0, base64.b64decode(value))
        archived = int(site.redis.get(keys.FORMAT) != b"1")
        assert (site.status().waiting, site.status().documents_counted, len(site.bundles())) == (1, 4 + archived, 2)
        assert PublishedSnapshot(site.redis).current().counts["PN"].frequency["asthma"] == 2
        assert site.history("first") == [("processed", ""), ("delivered", "1 active, 0 held")]
        assert [link.page.title for link in sample_shadow(site.redis, site.settings, 1)[0].analysis.links] == ["Gout"]
        assert erase(site.redis, site.settings, "4").documents == 1
        assert site.replay() == 1

        site.redis.delete(keys.OUTBOX)
        site.start_worker(1)
        resume(site.redis)
        site.settle()
        site.send(mdm(None, event="T11", document="first", time=LATER), mdm(GOUT, document="cancelled", patient="2"))
        site.send(mdm(None, event="T03", document="draft", patient="3", time=LATER))
        written = [bundle["entry"][0]["resource"] for bundle in site.bundles()]
        assert [(each["subject"]["identifier"]["value"], each["status"], topics(each)) for each in written] == [
            ("6", "active", ["migraine"]),
            ("1001", "entered-in-error", []),
            ("1001", "active", ["asthma"]),
            ("3", "active", ["gout"]),
        ]
        site.send(mdm(None, event="T11", document="archived", patient="7", time=LATER))
        assert len(site.bundles()) == 4 + archived
        report = refresh(site.redis, site.settings)
        assert (report.documents, report.drift_attributes, site.status().failed) == (4 + archived, 0, 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder), **SETTINGS) as site:
        worker = site.start_worker(1)
        fill(site)
        worker.terminate()
        worker.wait()
        stored = (key for key in site.redis.scan_iter() if not key.decode().startswith(keys.CELERY))
        dump = {key.decode(): base64.b64encode(site.redis.dump(key)).decode() for key in sorted(stored)}
    FIXTURES.mkdir(exist_ok=True)
    with gzip.open(FIXTURES / f"format-{FORMAT_VERSION}.json.gz", "xt") as file:
        json.dump(dump, file, indent=0)
