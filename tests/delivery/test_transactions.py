import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from afternote.errors import PermanentError, TransientError
from afternote.fhir.errors import NotYet
from afternote.notes import Coding, DocumentId, Identity
from tests.delivery.support import (
    ANEMIA,
    ASTHMA,
    DEPRESSION,
    DOCUMENT,
    GOUT,
    HIV,
    Courier,
    Killed,
    change,
    handout,
    link,
    summary,
    titles,
    until_settled,
    writes,
)


def labels(resource):
    return {label["code"] for label in resource["meta"].get("security", ())}


def test_a_note_gives_one_valid_request_and_its_provenance(ward, courier):
    visit = {"system": "urn:oid:2.999.2", "value": "V1"}
    encounter = {"resourceType": "Encounter", "id": "e1", "status": "finished", "class": {"code": "AMB"}}
    ward.put(encounter | {"identifier": [visit], "subject": {"reference": "Patient/p1"}})
    courier.send(ASTHMA, GOUT, encounter=Identity(**visit), written=datetime(2026, 3, 1, tzinfo=UTC))

    [request], [provenance] = ward.all(), ward.all("Provenance")
    ward.validate(request, provenance)
    assert (request["status"], titles(request)) == ("active", ["Asthma", "Gout"])
    assert request["subject"] == request["recipient"][0] == {"reference": "Patient/p1"}
    assert request["encounter"] == {"reference": "Encounter/e1"}
    assert request["about"][0]["identifier"]["value"] == "D1"
    assert provenance["target"] == [{"reference": f"CommunicationRequest/{request['id']}"}]
    assert provenance["entity"][0]["what"] == request["about"][0]
    assert all(
        name in json.dumps(provenance) for name in ("software/0.1.0", "model/m1", "library/l1", "frequencies/f1")
    )
    assert "Your note mentions" not in json.dumps(request)


def test_changed_links_bear_the_date_of_the_version_that_brought_them(ward, courier):
    courier.send(ASTHMA, written=datetime(2026, 3, 1, tzinfo=UTC))
    courier.send(GOUT, written=datetime(2026, 3, 2, tzinfo=UTC))
    assert [(titles(one), one["authoredOn"][:10]) for one in ward.all()] == [(["Gout"], "2026-03-02")]


def test_a_held_link_is_in_a_labelled_draft_and_changes_nothing_active(ward, courier):
    def visible():
        [request] = [one for one in ward.all() if one["status"] == "active"]
        [provenance] = [one for one in ward.all("Provenance") if request["id"] in one["target"][0]["reference"]]
        varying = {"id": "", "recorded": "", "target": len(provenance["target"])}
        return [one | varying | {"meta": (one["meta"]["tag"], labels(one))} for one in (request, provenance)]

    assert courier.send(HIV, ASTHMA).drafts == 1
    [draft] = [one for one in ward.all() if one["status"] == "draft"]
    assert (titles(draft), labels(draft)) == (["HIV"], {"R", "HIV"})
    assert "HIV" not in json.dumps(ward.all("Provenance"))
    ward.validate(*ward.all(), *ward.all("Provenance"))
    beside_a_draft = visible()

    ward.reset()
    ward.add_patient()
    Courier(ward).send(ASTHMA)
    assert visible() == beside_a_draft


def test_the_same_note_again_makes_no_write_even_with_the_ledger_lost(ward, courier):
    courier.send(ASTHMA, HIV)
    ward.requests()
    again = courier.send(ASTHMA, HIV)
    assert (again.changed, again.drafts) == (False, 0)
    Courier(ward).send(ASTHMA, HIV)
    assert writes(ward) == []


def test_the_record_is_small(courier):
    courier.send(ASTHMA, GOUT, ANEMIA)
    assert len(courier.ledger[DOCUMENT]) < 200
    courier.withdraw()
    assert len(courier.ledger[DOCUMENT]) < 30


def test_an_edit_updates_in_place_and_only_what_changed(ward, courier):
    courier.send(ASTHMA, HIV)
    active, _ = ward.all()
    courier.send(ASTHMA, DEPRESSION)
    assert summary(ward) == [("p1", "active", ["Asthma"]), ("p1", "draft", ["Depression"])]
    assert ward.all()[0] == active
    assert labels(ward.all()[1]) == {"R", "PSY"}
    assert len(ward.all("Provenance")) == 2


def test_links_move_between_active_and_draft_as_a_note_is_restricted_and_freed(ward, courier):
    courier.send(ASTHMA)
    courier.send(ASTHMA, restricted=True)
    assert summary(ward) == [("p1", "draft", ["Asthma"]), ("p1", "revoked", [])]
    courier.send(ASTHMA)
    assert summary(ward) == [("p1", "active", ["Asthma"]), ("p1", "revoked", [])]
    assert "statusReason" not in ward.all()[0]


def test_a_senders_malformed_labels_do_not_spoil_the_resource(ward, courier):
    courier.send(ASTHMA, security_labels=(Coding("", " PSY "), Coding("not a uri", "X"), Coding("urn:x", "")))
    ward.validate(*ward.all())
    assert labels(ward.all()[0]) == {"PSY", "X", "R"}


@pytest.mark.parametrize(("why", "status"), [("cancelled", "entered-in-error"), ("replaced", "revoked")])
def test_a_withdrawal_overrules_a_clinician_and_leaves_no_diagnosis(ward, courier, why, status):
    courier.send(ASTHMA, HIV)
    change(ward, "active", payload=[{"contentString": "Read about asthma"}], status="completed")
    change(ward, "draft", status="active")
    courier.withdraw(why)
    assert summary(ward) == [("p1", status, [])] * 2
    assert "HIV" not in json.dumps(ward.all())
    ward.validate(*ward.all())


def test_a_cancellation_outranks_a_replacement_in_either_order(ward, courier):
    courier.send(ASTHMA)
    for why in ("replaced", "cancelled", "replaced"):
        courier.withdraw(why)
    assert summary(ward) == [("p1", "entered-in-error", [])]


def test_a_withdrawal_finds_the_links_with_the_ledger_lost(ward, courier):
    courier.send(ASTHMA)
    Courier(ward).withdraw()
    assert summary(ward) == [("p1", "entered-in-error", [])]


def test_a_withdrawal_finds_a_resource_that_lost_its_identifiers_or_is_of_the_old_kind(ward, courier):
    courier.send(ASTHMA)
    change(ward, "active", identifier=[{"value": "local"}])
    later = Courier(ward, fhir_resource="DocumentReference")
    later.ledger = courier.ledger
    later.withdraw()
    assert summary(ward) == [("p1", "entered-in-error", [])]


def test_an_id_that_now_means_another_resource_is_left_alone(ward, courier):
    courier.send(ASTHMA)
    other = change(ward, "active", identifier=[{"value": "local"}], subject={"reference": "Patient/p2"})
    courier.withdraw()
    assert ward.all() == [other]


@pytest.mark.parametrize("links", [(ASTHMA,), ()])
def test_a_move_clears_the_first_chart_even_of_a_released_draft(ward, courier, links):
    courier.send(HIV)
    change(ward, "draft", status="active")
    courier.send(*links, patient="1002")
    assert summary(ward) == [("p1", "entered-in-error", []), *[("p2", "active", ["Asthma"])] * len(links)]


def test_a_note_moved_back_has_its_links_again(ward, courier):
    for patient in ("1001", "1002", "1001"):
        courier.send(ASTHMA, patient=patient)
    assert summary(ward) == [("p1", "active", ["Asthma"]), ("p2", "entered-in-error", [])]


@pytest.mark.parametrize(
    "edit",
    [
        {"status": "active"},
        {"status": "revoked"},
        {"payload": [{"contentAttachment": {"url": "https://hospital.example/a", "title": "Our own"}}]},
        {"encounter": {"reference": "Encounter/other"}},
    ],
)
def test_a_clinicians_change_outlives_edits_of_the_note(ward, courier, edit):
    courier.send(HIV)
    theirs = change(ward, "draft", **edit)
    for links in ((HIV, DEPRESSION), (), (HIV,)):
        courier.send(*links)
        assert ward.all() == [theirs]


def test_what_a_clinician_adds_is_kept_through_an_update(ward, courier):
    courier.send(HIV)
    meta = ward.all()[0]["meta"]
    change(ward, "draft", note=[{"text": "Ask first"}], meta=meta | {"security": [*meta["security"], {"code": "V"}]})
    courier.send(DEPRESSION)
    [draft] = ward.all()
    assert (titles(draft), draft["note"], labels(draft)) == (["Depression"], [{"text": "Ask first"}], {"R", "V", "PSY"})


def test_a_deleted_resource_is_not_made_again(ward, courier):
    courier.send(ASTHMA)
    ward.request("DELETE", f"CommunicationRequest/{ward.all()[0]['id']}")
    courier.send(ASTHMA, GOUT)
    assert ward.all() == []


@pytest.mark.parametrize("server", ["transaction", "batch"])
def test_a_release_between_our_read_and_our_write_is_kept(ward, courier, monkeypatch, server):
    ward.configure(writes=server)
    courier.send(HIV)
    transact = courier.chart.client.transact

    def race(entries, **options):
        monkeypatch.undo()
        change(ward, "draft", status="active")
        return transact(entries, **options)

    monkeypatch.setattr(courier.chart.client, "transact", race)
    courier.send(DEPRESSION)
    assert summary(ward) == [("p1", "active", ["HIV"])]


def interrupted(ward, courier, how, *links):
    if how == "lost":
        ward.lose_response()
    courier.dies_before_storing = how == "killed"
    with pytest.raises((TransientError, Killed)):
        courier.send(*links)


@pytest.mark.parametrize("how", ["lost", "killed"])
@pytest.mark.parametrize(
    ("then", "expected"),
    [
        (lambda courier: courier.send(ASTHMA), [("p1", "active", ["Asthma"])]),
        (lambda courier: courier.send(GOUT), [("p1", "active", ["Gout"])]),
        (lambda courier: courier.send(), [("p1", "revoked", [])]),
        (lambda courier: courier.withdraw(), [("p1", "entered-in-error", [])]),
        (
            lambda courier: courier.send(GOUT, patient="1002"),
            [("p1", "entered-in-error", []), ("p2", "active", ["Gout"])],
        ),
    ],
    ids=["again", "edited", "emptied", "cancelled", "moved"],
)
def test_a_write_that_was_never_recorded_is_found(ward, courier, how, then, expected):
    interrupted(ward, courier, how, ASTHMA)
    then(courier)
    assert summary(ward) == expected
    assert len(ward.all("Provenance")) == len(expected)


@pytest.mark.parametrize("how", ["lost", "killed"])
def test_a_note_that_changes_back_after_an_unrecorded_update_is_put_right(ward, courier, how):
    courier.send(ASTHMA)
    interrupted(ward, courier, how, GOUT)
    courier.send(ASTHMA)
    assert summary(ward) == [("p1", "active", ["Asthma"])]


def test_a_cancellation_waits_for_a_create_that_may_still_land(ward):
    courier = Courier(ward, fhir_settle_seconds=60)
    ward.commit_late(0.3)
    with pytest.raises(TransientError):
        courier.send(ASTHMA)
    until_settled(courier.withdraw)
    assert summary(ward) == [("p1", "entered-in-error", [])]


def test_a_note_that_changes_back_waits_for_an_update_that_may_still_land(ward):
    courier = Courier(ward, fhir_settle_seconds=60)
    courier.send(ASTHMA)
    ward.commit_late(0.3)
    with pytest.raises(TransientError):
        courier.send(GOUT)
    until_settled(lambda: courier.send(ASTHMA))
    assert summary(ward) == [("p1", "active", ["Asthma"])]
    assert len(ward.request("GET", f"CommunicationRequest/{ward.all()[0]['id']}/_history")["entry"]) == 3


def test_a_cancellation_does_not_wait_for_a_write_that_was_turned_away(ward):
    courier = Courier(ward, fhir_settle_seconds=60)
    ward.throttle(on="^POST")
    with pytest.raises(TransientError):
        courier.send(ASTHMA)
    assert courier.withdraw().written.records == ()


def test_a_duplicate_from_a_servers_race_is_withdrawn(ward, courier):
    courier.send(ASTHMA)
    ward.put(ward.all()[0] | {"id": "twin"})
    courier.send(GOUT)
    assert summary(ward) == [("p1", "active", ["Gout"]), ("p1", "entered-in-error", [])]


def test_two_workers_with_no_lock_still_make_one_resource(ward):
    ward.configure(latency=0.05)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Courier(ward).send(ASTHMA), range(4)))
    assert (len(ward.all()), len(ward.all("Provenance"))) == (1, 1)


def test_many_notes_share_one_client(ward, courier):
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(lambda n: courier.send(link(f"Page {n}"), document=DocumentId("ehr", str(n))), range(100)))
    assert {one["about"][0]["identifier"]["value"]: titles(one) for one in ward.all()} == {
        str(n): [f"Page {n}"] for n in range(100)
    }


@pytest.mark.parametrize(("status", "error"), [("422", PermanentError), ("503", TransientError), ("412", NotYet)])
def test_a_failed_entry_in_a_successful_response_is_an_error(ward, courier, status, error):
    outcome = {"issue": [{"code": "invalid", "diagnostics": "Jane Doe", "expression": ["Provenance.agent[0]"]}]}
    entries = [{"response": {"status": "201 Created"}}, {"response": {"status": status, "outcome": outcome}}]
    ward.fail(200, on="^POST", times=None, body={"resourceType": "Bundle", "entry": entries})
    with pytest.raises(error) as raised:
        courier.send(ASTHMA)
    assert (
        str(raised.value)
        == f"the FHIR server answered {status} (invalid at Provenance.agent[0]) to a write of Provenance"
    )


@pytest.mark.parametrize("provenance", ["put", "post"])
def test_a_half_done_transaction_gets_its_provenance_once(ward, provenance):
    courier = Courier(ward, fhir_provenance=provenance)
    interrupted(ward, courier, "lost", ASTHMA, HIV)
    ward.request("DELETE", f"Provenance/{ward.all('Provenance')[0]['id']}")
    assert courier.send(ASTHMA, HIV).drafts == 1
    targets = sorted(one["target"][0]["reference"] for one in ward.all("Provenance"))
    assert targets == sorted(f"CommunicationRequest/{one['id']}" for one in ward.all())


@pytest.mark.parametrize("status", [403, 405, 422])
def test_a_refused_withdrawal_is_listed_for_removal_by_hand(ward, courier, status):
    courier.send(ASTHMA)
    ward.fail(status, on="^POST", times=None)
    assert courier.withdraw().by_hand == (f"CommunicationRequest/{ward.all()[0]['id']}",)


def test_a_withdrawal_during_a_login_failure_waits(ward, courier):
    courier.send(ASTHMA)
    ward.fail(403, times=None)
    with pytest.raises(TransientError):
        courier.withdraw()
    ward.heal()
    assert courier.withdraw().by_hand == ()
    assert summary(ward) == [("p1", "entered-in-error", [])]


def test_a_handout_is_preliminary_and_leaves_out_held_links(ward):
    courier = Courier(ward, fhir_resource="DocumentReference")
    courier.send(ASTHMA, HIV)
    [document] = ward.all("DocumentReference")
    ward.validate(document, *ward.all("Provenance"))
    assert (document["status"], document["docStatus"]) == ("current", "preliminary")
    assert "Asthma\nhttps://medlineplus.gov/asthma.html" in handout(document)
    assert "HIV" not in handout(document) + json.dumps(document)

    courier.send(GOUT)
    assert ["Gout" in handout(one) for one in ward.all("DocumentReference")] == [True]
    courier.withdraw("replaced")
    [document] = ward.all("DocumentReference")
    ward.validate(document)
    assert document["status"] == "superseded"
    assert "Gout" not in handout(document)


def test_a_server_that_keeps_drafts_gets_a_held_handout_whose_release_is_kept(ward):
    courier = Courier(ward, fhir_resource="DocumentReference", fhir_drafts=True)
    courier.send(ASTHMA, HIV)
    final, draft = ward.all("DocumentReference")
    ward.validate(draft)
    assert (final["docStatus"], draft["docStatus"]) == ("final", "preliminary")
    assert [label["coding"][0]["code"] for label in draft["securityLabel"]] == ["R", "HIV"]
    released = ward.put(draft | {"docStatus": "final"})
    courier.send(ASTHMA, DEPRESSION)
    assert ward.all("DocumentReference") == [final, released]


def test_a_title_stays_text_in_an_html_handout(ward):
    hostile = link("<script>alert(1)</script>", "a'onclick='b")
    Courier(ward, fhir_resource="DocumentReference", fhir_handout_type="text/html").send(hostile)
    page = handout(ward.all("DocumentReference")[0])
    assert '/a&#39;onclick=&#39;b" lang="en" hreflang="en"><bdi>&lt;script&gt;' in page
