"""A real worker whose only setting is `hl7_destination`."""

import json

import pytest

from afternote.demo.notes import LETTERHEAD
from afternote.notes import DocumentId
from afternote.store import keys
from afternote.store.keys import document_key
from afternote.store.ledger.packing import unpack, unpack_record
from tests.messages import mdm
from tests.runtime.site import ASTHMA, GOUT, Site
from tests.servers.hl7 import Hl7Server, field, pdf_of

LATER = "20260302120000"


@pytest.fixture(scope="module")
def receiver():
    with Hl7Server() as server:
        yield server
    assert server.faults == []


@pytest.fixture(scope="module")
def site(tmp_path_factory, receiver):
    with Site(tmp_path_factory.mktemp("hl7"), hl7_destination=receiver.address) as site:
        site.start_worker(1)
        yield site


def test_a_handout_is_withdrawn_with_its_pid_after_the_notes_text_has_expired(site, receiver):
    site.send(mdm(ASTHMA, document="old", patient="1", name="OLD^NAME"))
    site.redis.delete(keys.CONTENTS + document_key(DocumentId("ehr|general", "old")))
    site.send(mdm(None, document="old", patient="", event="T11", time=LATER))
    assert (receiver.events()[-1], field(receiver.received[-1], "PID", 5)) == ("T11", "OLD^NAME")
    assert "1" not in receiver.charts()


def test_a_refused_withdrawal_is_listed_even_if_the_new_patients_handout_is_refused_too(site, receiver):
    site.send(mdm(GOUT, document="moved", patient="2"))
    first = field(receiver.received[-1], "TXA", 12)
    receiver.answer_next("AE", "AE")
    site.send(mdm(GOUT, document="moved", patient="3", event="T08", time=LATER))
    assert f"MDM/{first}" in site.run("removals", "list").stdout
    assert site.history("moved")[-1] == ("failed", "the HL7 receiver refused the handout (AE): see its log")
    site.run("failed", "replay", "--all")
    site.settle()
    assert "gout.html" in receiver.charts()["3"][0]


def test_erasure_takes_the_pid(site, receiver):
    def stored():
        records = (unpack_record(site.redis.get(key)) for key in site.redis.scan_iter(f"{keys.RECORD}*"))
        events = (unpack(site.redis, site.redis.get(key)) for key in site.redis.scan_iter(f"{keys.CONTENTS}*"))
        return repr([*records, *events])

    site.send(mdm(ASTHMA, document="erased", patient="400400", name="QUILLFEATHER^A"))
    assert "QUILLFEATHER" in stored()
    assert site.run("erase", "400400", "--yes").returncode == 0
    assert "QUILLFEATHER" not in stored()


def test_check_and_status_name_the_receiver(site, receiver):
    assert f"{receiver.address} takes a connection" in (checked := site.run("check").stdout)
    assert "outbox" not in (checked + site.run("status").stdout).lower()


def test_a_held_link_joins_the_handout_only_when_it_is_released(site, receiver):
    site.send(mdm(f"{ASTHMA} Major depression.", document="held", patient="5"))
    assert "depression" not in receiver.charts()["5"][0].lower()
    site.run("review", "release", json.loads(site.run("review", "list", "--json").stdout)["id"])
    site.settle()
    [handout] = receiver.charts()["5"]
    assert (receiver.events()[-1], "depression.html" in handout, "asthma.html" in handout) == ("T10", True, True)


def test_a_worker_sends_a_pdf_with_an_svg_logo(tmp_path):
    settings = {"hl7_handout_type": "application/pdf", **LETTERHEAD}
    with Hl7Server() as receiver, Site(tmp_path, hl7_destination=receiver.address, **settings) as site:
        site.start_worker(1)
        site.send(mdm(ASTHMA))
    assert b"/DCTDecode" in pdf_of(receiver.received[0])
