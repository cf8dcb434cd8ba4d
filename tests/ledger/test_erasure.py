import json

import pytest

from afternote.notes import DocumentId
from afternote.operations.actions import Operator
from afternote.operations.standing import look_up
from afternote.store.erasure import erase
from afternote.store.removals import ask_removal, list_removals
from afternote.store.transaction import writing
from tests.messages import adt, document_reference, mdm
from tests.runtime.site import ASTHMA, GOUT
from tests.runtime.test_note_life import Case, stored_bytes
from tests.servers.fhir import patient


@pytest.mark.parametrize("life", ["cancelled", "no links", "none"])
@pytest.mark.parametrize("by_reference", [False, True])
def test_notes_under_a_number_and_under_a_reference_are_one_patients(site, server, case, life, by_reference):
    hl7 = {
        "cancelled": [case.message(1, ASTHMA), case.message(2, event="T11")],
        "no links": [case.message(1, "Doing well.")],
        "none": [],
    }[life]
    site.send(*hl7, document_reference(GOUT, id=f"{case.name}-9", patient=f"Patient/{case.a}"), source="fhir")
    erased = erase(site.redis, site.settings, f"Patient/{case.a}" if by_reference else case.a)
    assert (erased.documents, case.name in stored_bytes(site.redis)) == (1 + bool(hl7), False)


def test_erasure_says_so_when_the_server_cannot_be_asked(site, server, case):
    site.send(case.message(1, ASTHMA))
    server.fail(403, on="Patient", times=None)
    try:
        done = site.run("erase", "--yes", case.a)
    finally:
        server.heal()
    assert (done.returncode, "Erased 1 note" in done.stdout, "erase again" in done.stderr) == (1, True, True)


@pytest.mark.parametrize(("written", "number"), [(r"\T\7", "&7"), (r"\X3738\9", "789"), (r"\E\7", "\\7"), ("é", "é")])
def test_a_failed_message_is_found_however_its_number_is_written(site, case, written, number):
    site.send(mdm(ASTHMA, document="", patient=case.a + written))
    assert erase(site.redis, site.settings, case.a + number).messages == 1
    assert case.name not in stored_bytes(site.redis)


def test_a_parent_that_came_with_or_after_its_replacement_leaves_no_history(site, server):
    for order in (1, -1):
        case = Case(server, "a")
        site.put(*[case.message(1, ASTHMA), case.message(2, GOUT, "T10", "2", "1")][::order])
        site.settle()
        erase(site.redis, site.settings, case.a)
        assert case.name not in stored_bytes(site.redis)


def test_visits_merges_and_a_death_are_erased(site, server, case):
    before = {key for kind in ("person", "visits") for key in site.redis.keys(f"afternote:{kind}:*")}
    stay = {"patient_class": "I", "visit": "V1"}
    site.send(case.message(1, ASTHMA, **stay), case.message(1, GOUT, document="2", patient="b", visit="V2"))
    site.send(adt("A03", case.a, time="20720101", pv1_fields={2: "I", 19: "V1"}), adt("A40", case.b, prior=case.a))
    site.send(adt("A08", case.b, pid_fields={30: "Y"}))
    assert erase(site.redis, site.settings, case.b).documents == 2
    after = {key for kind in ("person", "visits") for key in site.redis.keys(f"afternote:{kind}:*")}
    assert (after, case.name in stored_bytes(site.redis)) == (before, False)


def test_the_history_of_ignored_messages_is_erased(site, case):
    site.put(adt("A08", case.a), mdm(ASTHMA, document=f"{case.name}-1", patient=case.a, note_type="IGNORED"))
    unwanted = {"type": {"coding": [{"code": "IGNORED"}]}, "patient": f"Patient/{case.a}"}
    site.put(document_reference(ASTHMA, id=f"{case.name}-2", **unwanted))
    site.send(json.dumps(patient(case.a, case.a)).encode())
    assert [outcome for name in ("-1", "-2", "a") for outcome, _ in site.history(case.name + name)] == ["ignored"] * 3
    assert erase(site.redis, site.settings, case.a).traces == 4
    assert case.name not in stored_bytes(site.redis)


def test_what_must_be_removed_by_hand_stays_listed_without_its_note(site, server, case):
    site.send(case.message(1, ASTHMA), case.message(1, GOUT, document="2"))
    server.fail(400, on="^POST", times=None)
    try:
        site.send(case.message(2, event="T11"), case.message(2, event="T11", document="2"))
    finally:
        server.heal()
    done, left = (each.resource for each in list_removals(site.redis) if each.document.startswith(case.name))
    Operator(site.redis, site.settings, "ana").removed([done])
    erase(site.redis, site.settings, case.a)
    assert (left, "(erased)") in [(each.resource, each.document) for each in list_removals(site.redis)]
    assert (case.name in stored_bytes(site.redis), done in stored_bytes(site.redis)) == (False, True)


@pytest.mark.parametrize(("erased", "kept"), [("LAB", ""), ("", "LAB")])
def test_another_patients_note_with_the_same_id_keeps_its_removal_and_its_history(site, case, erased, kept):
    for namespace, whose in ((erased, case.a), (kept, case.b)):
        site.send(mdm(ASTHMA, document=f"{case.name}^{namespace}", patient=whose))
    history = site.history(case.name)
    [source] = {each.note.source for each in look_up(site.redis, site.settings, case.name)}
    with writing(site.redis) as transaction:
        ask_removal(transaction, f"CommunicationRequest/{case.b}", DocumentId(source, case.name, kept))
    erase(site.redis, site.settings, case.a)
    assert case.name in [each.document for each in list_removals(site.redis)]
    assert site.history(case.name) == history[len(history) // 2 :]
