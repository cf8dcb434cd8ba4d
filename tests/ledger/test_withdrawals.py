"""A cancellation, move or restriction takes effect whatever its date or its source's name, or a person is told."""

import pytest

from afternote.intake.reader import read_message
from afternote.intake.screening import UNLISTED
from afternote.lifecycle.transitions import DISPUTED_AND_WITHDRAWN
from afternote.links import Analysis, Versions
from afternote.operations.alerts import alerts
from afternote.operations.standing import look_up
from afternote.settings import Settings
from afternote.store import failures
from afternote.store.frequencies.counters import AttributeNumbers
from afternote.store.keys import document_key
from afternote.store.ledger.documents import Ledger
from afternote.store.ledger.recording import AnalysedEntry, Recording
from afternote.store.queues.claims import InboxEntry
from afternote.store.queues.inbox import Inbox, Lane, Message
from afternote.store.removals import list_removals
from afternote.store.transaction import Transaction, writing
from tests.messages import adt, document_reference, mdm
from tests.runtime.site import ASTHMA, GOUT, MIGRAINE, Site, charts, topics, until
from tests.runtime.test_note_life import Case, active, held, play


def dated(case, time, text=None, event="T08", **fields):
    return mdm(text, event=event, document=case.name, patient=fields.pop("patient", case.a), time=time, **fields)


def test_a_cancellation_withdraws_whatever_its_date_and_only_later_text_brings_the_note_back(site, server):
    times = ["20260301", "19000101000000", "20260301115500", "20260301010000", "20720101000000", ""]
    cases = {Case(server, "a"): time for time in times}
    original = [dated(case, "20260301120000", ASTHMA, "T02") for case in cases]
    cancelled = [dated(case, time, event="T11") for case, time in cases.items()]
    play(site, zip(original, cancelled, original, strict=True))
    found = charts(server)
    assert [found[case.a] for case in cases] == [[]] * 6
    play(
        site, [[dated(case, "20260302120000", GOUT), again] for case, again in zip(cases, cancelled[:4], strict=False)]
    )
    found = charts(server)
    assert [found[case.a] for case in cases] == [active("gout")] * 4 + [[]] * 2


def test_a_note_dated_in_the_future_is_still_edited_and_cancelled(site, server):
    hl7, fhir = Case(server, "a"), Case(server, "a")

    def version(text, updated, **elements):
        return document_reference(text, id=fhir.name, patient=f"Patient/{fhir.a}", updated=updated, **elements)

    originals = [dated(hl7, "20720301120000", ASTHMA), version(ASTHMA, "2072-03-01T12:00:00Z")]
    edits = [dated(hl7, "20260301120000", GOUT), version(GOUT, "2026-03-01T12:00:00Z")]
    play(site, zip(originals, edits, originals, strict=True))
    assert charts(server)[hl7.a] == charts(server)[fhir.a] == active("gout")
    ends = [dated(hl7, "20260302120000", event="T11"), version(GOUT, "2026-03-02T12:00:00Z", status="entered-in-error")]
    play(site, zip(ends, originals, strict=True))
    assert charts(server)[hl7.a] == charts(server)[fhir.a] == []


def test_a_restriction_from_a_slower_clock_applies(site, server, case):
    site.send(case.message(2, ASTHMA), case.message(1, event="T03", confidentiality="R"), case.message(2, ASTHMA))
    assert charts(server)[case.a] == held("asthma")


@pytest.mark.parametrize(("event", "text"), [("T03", None), ("T04", ASTHMA), ("T08", ASTHMA)])
def test_a_move_with_an_earlier_date_withdraws_the_links_and_is_put_to_a_person(site, server, case, event, text):
    site.send(case.message(2, ASTHMA), case.message(1, text, event, patient="b"))
    assert (charts(server)[case.a], charts(server)[case.b]) == ([], [])
    assert [each.document for each in failures.list_failures(site.redis, DISPUTED_AND_WITHDRAWN)] == [f"{case.name}-1"]
    [found] = look_up(site.redis, site.settings, f"{case.name}-1")
    assert found.sentence.startswith("Failed: two messages name different patients")
    assert "stays as it was" not in found.sentence
    site.replay(cause=DISPUTED_AND_WITHDRAWN)
    site.send(case.message(2, ASTHMA))
    assert (charts(server)[case.a], failures.list_failures(site.redis, DISPUTED_AND_WITHDRAWN)) == ([], [])
    site.send(case.message(3, ASTHMA, "T08", patient="b"))
    assert (charts(server)[case.a], charts(server)[case.b]) == ([], active("asthma"))


@pytest.mark.parametrize("seen", [True, False])
def test_history_that_is_resent_or_backfilled_leaves_a_moved_note_with_its_patient(site, server, case, seen):
    signed, moved = case.message(1, ASTHMA, "T04"), case.message(2, ASTHMA, "T08", patient="b")
    site.send(*[signed] * seen, moved)
    site.send(signed, lane=Lane.BACKFILL)
    site.send(signed, moved)
    assert (charts(server)[case.a], charts(server)[case.b]) == ([], active("asthma"))


def test_a_cancellation_from_another_sender_is_put_to_a_person(site, server, case):
    site.send(case.message(1, ASTHMA), case.message(2, event="T11", sender="HIM|GENERAL", patient="b"))
    assert not list_removals(site.redis)
    site.send(case.message(3, event="T11", sender="RECORDS|GENERAL"))
    [removal] = list_removals(site.redis)
    assert (removal.document, charts(server)[case.a]) == (f"{case.name}-1", active("asthma"))
    assert removal.resource.startswith("CommunicationRequest/")


def test_a_stuck_note_frees_its_pages_and_a_refused_edit_keeps_those_in_the_chart(site, server):
    stuck, refused = Case(server, "a"), Case(server, "a")
    site.send(refused.message(1, ASTHMA))
    try:
        server.fail(400, on="^POST", times=None)
        site.send(refused.message(2, GOUT, "T08"))
        server.heal()
        server.fail(403, on="^POST", times=1)
        site.put(stuck.message(1, ASTHMA))
        until(lambda: "delivery" in site.status().obstacles or charts(server)[stuck.a])
    finally:
        server.heal()
    site.send(stuck.message(1, ASTHMA, document="2"))
    site.send(refused.message(1, ASTHMA, document="2"), refused.message(1, GOUT, document="3"))
    assert (charts(server)[stuck.a], charts(server)[refused.a]) == (active("asthma"), active("asthma", "gout"))


def standing(site):
    """Each patient's active pages, once the outbox is applied."""
    resources = (entry["resource"] for bundle in site.bundles() for entry in bundle["entry"])
    latest = {each["identifier"][0]["value"]: each for each in resources if "subject" in each}
    found = [(each["subject"]["identifier"]["value"], each) for each in latest.values() if each["status"] == "active"]
    return sorted((patient, topic) for patient, each in found for topic in topics(each))


def test_an_edit_in_a_visit_of_two_notes_leaves_no_untrue_reason_in_the_outbox(tmp_path):
    visit = {"visit": "V1", "patient_class": "O"}
    with Site(tmp_path) as site:
        site.start_worker(1)
        site.send(mdm(ASTHMA, document="2", **visit), mdm("Assessment: gout.", **visit))
        before = len(site.bundles())
        site.send(mdm("Assessment: possible gout.", event="T08", time="20260302120000", **visit))
        assert "revoked" in str(site.bundles()[before:])
        assert standing(site) == [("1001", "asthma"), ("1001", "gout")]


def restarted(site, sources):
    for worker in site.processes:
        worker.terminate()
        worker.wait()
    site.configure(sources=sources)
    site.start_worker(1)


def test_sources_may_be_named_and_renamed_and_an_unlisted_sender_waits(tmp_path):
    later, lab = "20260302120000", {"sender": "LAB|GENERAL", "patient": "9"}
    with Site(tmp_path) as site:
        site.start_worker(1)
        site.send(mdm(ASTHMA, document="1"), mdm(GOUT, document="2"), mdm(ASTHMA, document="1", **lab))
        site.send(mdm(ASTHMA, document="3", patient="3"), source="port")

        restarted(site, {"main": {"senders": ["EHR|GENERAL"]}, "engine": {"mode": "live"}})
        site.send(mdm(None, event="T11", document="1", time=later), mdm(MIGRAINE, document="2", time=later))
        site.send(mdm(None, event="T11", document="3", patient="3", time=later), source="engine")
        site.send(mdm(ASTHMA, document="4", patient="4"))
        assert standing(site) == [("1001", "migraine"), ("4", "asthma"), ("9", "asthma")]

        site.send(mdm(GOUT, document="2", **lab), mdm(None, event="T11", document="1", time=later, **lab))
        site.send(adt("A40", "4", prior="3", sender="ADT|GENERAL"))
        assert standing(site) == [("1001", "migraine"), ("4", "asthma")]
        assert len(failures.list_failures(site.redis, UNLISTED)) == 2
        [alert] = [each for each in alerts(site.status(), site.settings) if each.name == "unlisted-sender"]
        assert "lab|general" in alert.what

        restarted(site, {"epic": {"senders": ["EHR|GENERAL"]}, "default": {"mode": "live"}})
        site.replay()
        site.send(mdm(None, event="T11", document="4", patient="4", time=later))
        assert (standing(site), site.status().failed) == ([("1001", "migraine"), ("9", "gout")], 0)


@pytest.mark.parametrize(
    "fields", [{"pid_fields": {30: "Y"}}, {"note_type": "PSYCHOTHERAPY"}, {"unit": "PSYCH"}, {"patient_class": "P"}]
)
def test_history_and_logs_do_not_say_why_a_note_is_excluded(site, server, case, fields):
    site.send(case.message(1, ASTHMA, **fields), case.message(1, "Doing well.", document="2", patient="b"))
    assert site.history(f"{case.name}-1") == site.history(f"{case.name}-2")
    assert not any(word in site.log.read_text() for word in ("died", "psychother", "excluded"))
    assert charts(server)[case.a] == []


def recorded(redis_client, bodies, order):
    """The note's text in force, once workers have recorded its messages in this order."""
    settings = Settings()
    names = Inbox(settings).put_many([Message(body) for body in bodies])
    for at in order:
        entry, [event] = InboxEntry(Lane.LIVE, names[at], 1, Message(bodies[at])), read_message(bodies[at], settings)
        analysis = Analysis(links=(), attributes=(), versions=Versions("", "", "", "")) if event.text else None
        with writing(redis_client) as transaction:
            Recording(transaction, settings, AttributeNumbers(redis_client)).record(
                [AnalysedEntry(entry, [(event, analysis)])]
            )
    return Ledger(Transaction(redis_client), settings).text(document_key(event.document))


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize(("event", "text"), [("T03", None), ("T04", ASTHMA), ("T08", ASTHMA)])
def test_a_move_with_an_earlier_date_withdraws_whichever_a_worker_records_first(redis_client, event, text, order):
    bodies = [mdm(ASTHMA, time="20260302120000"), mdm(text, event=event, patient="1002", time="20260301120000")]
    assert recorded(redis_client, bodies, order) is None


def test_a_copy_of_a_cancellation_that_overtakes_it_spares_the_text_signed_in_between(redis_client):
    cancellation, text = mdm(None, event="T11"), mdm(ASTHMA, event="T08", time="20260302120000")
    assert recorded(redis_client, [cancellation, text, cancellation], (2, 1, 0))


def test_a_cancellation_reaches_its_patients_note_though_only_one_of_them_gives_a_namespace(site, server):
    def life(case, first, second, patient=None):
        note = mdm(ASTHMA, document=case.name + first, patient=case.a)
        return [note, mdm(None, event="T11", document=case.name + second, patient=patient or case.a)]

    a, b, c, d = cases = [Case(server) for _ in range(4)]
    play(site, [life(a, "^EHR", ""), life(b, "", "^EHR"), life(c, "^EHR", "^LAB"), life(d, "^EHR", "", d.b)])
    assert [charts(server)[case.a] for case in cases] == [[], [], active("asthma"), active("asthma")]
