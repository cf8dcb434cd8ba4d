"""A note whose record is archived is still known, edited, cancelled, counted and erased."""

import random
import time
from io import BytesIO

import msgspec
import pytest

from afternote.lifecycle.transitions import DISPUTED, EDIT_EXPIRED
from afternote.store import failures, keys
from afternote.store.erasure import erase
from afternote.store.frequencies.refresh import refresh
from afternote.store.ledger.archiving import archive_old_records
from afternote.store.ledger.documents import Ledger
from afternote.store.ledger.shapes import join, split
from afternote.store.removals import list_removals
from afternote.store.reviews import audit
from afternote.store.reviews.audit_storage import compress_audit
from afternote.store.transaction import Transaction, writing
from tests.messages import MRN_SYSTEM, document_reference, mdm
from tests.runtime.site import ASTHMA, GOUT, MIGRAINE, Site, charts
from tests.runtime.test_note_life import Case, active, play, stored_bytes
from tests.servers.hl7 import field

IDENTIFYING = [("PID", 3), ("PID", 5), ("PID", 7), ("PV1", 19), ("TXA", 12)]


def a_month_passes(site):
    for prefix in (keys.CONTENTS, keys.ACTIVE_PAGES, keys.VISITS, keys.HISTORY):
        for name in site.redis.keys(prefix + "*"):
            site.redis.delete(name)
    moved = archive_old_records(site.redis, site.settings)
    assert not site.redis.keys(keys.RECORD + "*")
    return moved


def test_any_value_comes_back_as_it_was_and_its_shape_names_nobody():
    dice = random.Random(1)
    texts = [
        "",
        "\0",
        "a\0t",
        "Patient/",
        "Patient/1",
        "Patient/00ff00ff",
        "DOC1",
        "abcd\n",
        "é234",
        "A" * 20,
        "0" * 40,
    ]
    texts += ["6e58c465-d673-31dd-922c-1a7f0bb4151e", "6E58C465-D673-31DD-922C-1A7F0BB4151E", "1234567", "-_-_"]
    texts += ["PID|1||12345^^^A&2.9&ISO^MR~12345^^^B||DOE^12345||19700101|F", "PV1||I|||12345^^^A", "PID|", "PID|\0t"]
    for _ in range(500):
        value = [dice.choice([*texts, None, True, 5, -3, 200, 2**40, 2**62, b"", b"\0"]) for _ in range(6)]
        value.append({"system": dice.choice(texts), "value": "12345"})
        own, rest = bytearray(), []
        shape = split(value, own, rest)
        assert join(msgspec.msgpack.decode(msgspec.msgpack.encode(shape)), BytesIO(own), iter(rest)) == value
        assert "12345" not in str(shape).replace("1234567", "")


def test_archived_notes_live_on(site, server):
    cancelled, edited, resent, dead, moved, by_alias = cases = [Case(server) for _ in range(6)]
    identifier = {"system": "urn:example:notes", "value": by_alias.name}
    common = {"patient": f"Patient/{by_alias.a}", "identifier": [identifier]}
    play(
        site,
        [*([case.message(1, ASTHMA)] for case in cases[:5]), [document_reference(ASTHMA, id=by_alias.name, **common)]],
    )
    site.send(dead.message(2, event="T11"))
    key = next(name.decode().removeprefix(keys.RECORD) for name in site.redis.keys(keys.RECORD + "*"))
    before = Ledger(Transaction(site.redis), site.settings).record(key)
    assert a_month_passes(site) == 7
    after = Ledger(Transaction(site.redis), site.settings).record(key)
    assert (after.written, after.summary, after.patients) == (before.written, before.summary, before.patients)

    replaces = [{"code": "replaces", "target": {"identifier": identifier}}]
    site.put(cancelled.message(0, event="T11"), edited.message(2, GOUT, "T08"), resent.message(1, ASTHMA))
    site.put(dead.message(1, ASTHMA), moved.message(2, ASTHMA, "T08", patient="b"))
    site.send(
        document_reference(GOUT, id=f"{by_alias.name}-2", updated="2026-03-02T12:00:00Z", relatesTo=replaces, **common)
    )
    found = charts(server)
    assert [found[case.a] for case in cases] == [[], active("gout"), active("asthma"), [], [], active("gout")]
    assert found[moved.b] == active("asthma")

    a_month_passes(site)
    site.send(edited.message(3, event="T11"))
    assert charts(server)[edited.a] == []


def test_archived_counts_stay_for_their_year_and_count_each_note_once(site, server, case):
    site.send(case.message(1, ASTHMA), case.message(1, GOUT, document="2"))
    a_month_passes(site)
    site.send(case.message(2, ASTHMA + " Mild.", "T08"), case.message(1, MIGRAINE, document="3"))
    a_month_passes(site)
    report = refresh(site.redis, site.settings)
    assert (report.drift_documents, report.drift_attributes) == (0, 0)
    assert case.counted(site.counts()) == {"asthma": 1, "gout": 1, "migraine": 1}
    report = refresh(site.redis, site.settings.model_copy(update={"frequency_days": -31}))
    assert (report.documents, report.drift_attributes, site.redis.keys(keys.FOLDED_PERIODS + "*")) == (0, 0, [])
    site.redis.hdel(keys.COUNTING, "cutoff")


def test_a_late_cancellation_takes_down_the_set_that_carried_the_notes_links(site, server, case):
    site.send(case.message(1, ASTHMA, visit="V1"), case.message(2, GOUT, document="2", visit="V1"))
    a_month_passes(site)
    site.send(case.message(3, event="T11", document="2"))
    assert charts(server)[case.a] == []


@pytest.mark.parametrize("changed_since", [False, True])
def test_erasure_reaches_the_archive(site, server, case, changed_since):
    site.send(case.message(1, ASTHMA), case.message(1, "Doing well.", document="2"))
    site.send(case.message(1, GOUT, document="3", patient="b", note_type="PN"))
    a_month_passes(site)
    site.send(*[case.message(2, event="T03")] * changed_since)
    assert [erase(site.redis, site.settings, each).documents for each in (case.a, case.a, case.b)] == [2, 0, 1]
    assert f"{case.name}-" not in stored_bytes(site.redis)


def test_a_record_leaves_the_archive_when_its_time_is_up(site, server, case, monkeypatch):
    site.send(case.message(1, ASTHMA))
    a_month_passes(site)
    now = site.redis.time()[0]
    for night in range(8):
        monkeypatch.setattr(
            "afternote.store.ledger.archiving.expiry_now", lambda _, at=night: now + (3654 + at) * 86_400
        )
        archive_old_records(site.redis, site.settings)
    assert not site.redis.keys(keys.ARCHIVE + "*")


def test_the_audit_record_reads_and_is_erased_the_same_once_it_is_compressed(redis_client):
    with writing(redis_client) as transaction:
        for number in range(2500):
            audit.record(transaction, "someone", "saw", key=f"key {number % 7}", detail=str(number))
    before = list(audit.read_audit(redis_client))
    compress_audit(redis_client, time.time() + 1, 0)
    assert (redis_client.xlen(keys.REVIEW_AUDIT), list(audit.read_audit(redis_client))) == (500, before)
    audit.erase_audit(redis_client, lambda _: False, {"key 3"})
    assert list(audit.read_audit(redis_client)) == [each for each in before if each.key != "key 3"]
    compress_audit(redis_client, 1, time.time() + 1)
    assert len(list(audit.read_audit(redis_client))) < 500


def test_an_archived_note_is_cancelled_over_hl7(tmp_path, receiver):
    with Site(tmp_path, hl7_destination=receiver.address) as site:
        site.start_worker(1)
        site.send(mdm(ASTHMA, visit="V1", pid_fields={11: "1 MAIN ST"}))
        a_month_passes(site)
        assert "MAIN ST" not in stored_bytes(site.redis)
        site.send(mdm(None, event="T11"))
    filed, cancelled = receiver.received
    assert [field(cancelled, *place) for place in IDENTIFYING] == [field(filed, *place) for place in IDENTIFYING]
    assert (receiver.documents, receiver.faults) == ({}, [])


def test_an_earlier_date_hides_no_restriction_from_an_archived_note_and_a_move_is_put_to_a_person(site, server):
    restricted, with_text, moved, stale = cases = [Case(server) for _ in range(4)]
    play(site, [[case.message(2, ASTHMA)] for case in cases])
    a_month_passes(site)
    site.put(restricted.message(1, event="T03", confidentiality="R"), stale.message(1, GOUT))
    site.put(with_text.message(1, GOUT, "T08", confidentiality="V"))
    site.send(moved.message(1, ASTHMA, "T08", patient="b"), restricted.message(2, ASTHMA))
    assert [charts(server)[case.a] for case in cases] == [[], [], active("asthma"), active("asthma")]
    assert [each.document for each in failures.list_failures(site.redis, DISPUTED)] == [f"{moved.name}-1"]


def test_history_that_is_resent_after_it_has_expired_leaves_a_moved_note_with_its_patient(site, server):
    early, late = cases = Case(server), Case(server)
    signed = [case.message(1, ASTHMA, "T04") for case in cases]
    moved = [case.message(2, ASTHMA, "T08", patient="b") for case in cases]
    site.send(*signed, moved[0])
    a_month_passes(site)
    site.send(moved[1], *signed, *moved)
    found = charts(server)
    assert [found[each] for each in (early.a, late.a, early.b, late.b)] == [[], [], active("asthma"), active("asthma")]


@pytest.mark.parametrize(("addendum", "asked"), [("She does not have asthma.", 1), ("Call in a week.", 0)])
def test_a_person_checks_an_archived_note_whose_addendum_denies_something(site, server, case, addendum, asked):
    site.send(case.message(1, ASTHMA))
    a_month_passes(site)
    site.send(mdm(addendum, event="T06", document=f"{case.name}-2", parent=f"{case.name}-1", patient=case.a))
    assert [each.document for each in list_removals(site.redis)].count(f"{case.name}-1") == asked


def test_with_no_server_to_ask_an_archived_note_leads_erasure_from_a_reference_to_the_number(tmp_path):
    subject = {"reference": "Patient/p1", "identifier": {"system": MRN_SYSTEM, "value": "7700001"}}
    with Site(tmp_path) as site:
        site.start_worker(1)
        site.put(mdm(ASTHMA, patient="7700001"), mdm(GOUT, patient="7700002", document="D2"))
        site.send(document_reference(f"A 56-year-old. {GOUT}", subject=subject), source="fhir")
        a_month_passes(site)
        assert [erase(site.redis, site.settings, each).documents for each in ("Patient/p1", "7700002")] == [2, 1]
        assert "7700001" not in stored_bytes(site.redis)


def test_a_cancellation_with_no_namespace_reaches_its_patients_archived_note(site, server):
    theirs, anothers = cases = Case(server), Case(server)
    play(site, [[mdm(ASTHMA, document=f"{case.name}^EHR", patient=case.a)] for case in cases])
    a_month_passes(site)
    site.put(mdm(None, event="T11", document=theirs.name, patient=theirs.a))
    site.send(mdm(None, event="T11", document=anothers.name, patient=anothers.b))
    assert [charts(server)[case.a] for case in cases] == [[], active("asthma")]


def test_signing_an_edit_whose_text_has_expired_withdraws_the_links_that_it_changed(site, server):
    changed, _, unsigned, drafted_later = cases = [Case(server) for _ in range(4)]
    drafts = zip(cases, (GOUT, f"{ASTHMA} Call us.", GOUT), strict=False)
    play(site, [[case.message(1, ASTHMA)] for case in cases])
    play(site, [[case.message(3, text, "T08", status="IP")] for case, text in drafts])
    a_month_passes(site)
    site.send(drafted_later.message(3, GOUT, "T08", status="IP"))
    a_month_passes(site)
    play(site, [[case.message(2 if case is unsigned else 4, event="T03")] for case in cases])
    assert [charts(server)[case.a] for case in cases] == [[], active("asthma"), active("asthma"), []]
    assert ("no_text", EDIT_EXPIRED) in site.history(f"{changed.name}-1")
