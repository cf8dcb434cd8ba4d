import time

import pytest

from afternote.errors import TransientError
from afternote.fhir.errors import NotYet
from tests.delivery.support import (
    ASTHMA,
    DEPRESSION,
    GOUT,
    HIV,
    Courier,
    Killed,
    change,
    summary,
    until_settled,
    writes,
)


def open_courier(ward, writes="create-only", **settings):
    ward.configure(writes=writes)
    return Courier(ward, fhir_writes=writes, **settings)


def references(ward):
    return [f"CommunicationRequest/{one['id']}" for one in ward.all()]


def test_each_resource_is_created_once(ward):
    courier = open_courier(ward)
    assert courier.send(ASTHMA, HIV).drafts == 1
    ward.validate(*ward.all(), *ward.all("Provenance"))
    assert summary(ward) == [("p1", "active", ["Asthma"]), ("p1", "draft", ["HIV"])]
    assert [one["target"][0]["reference"] for one in ward.all("Provenance")] == references(ward)
    ward.requests()
    courier.send(ASTHMA, HIV)
    assert writes(ward) == []


def test_what_is_outdated_or_withdrawn_is_listed_once_for_removal_by_hand(ward):
    courier = open_courier(ward)
    for links in ((ASTHMA,), (GOUT,), (ASTHMA,)):
        courier.send(*links)
    assert courier.by_hand == references(ward)[:2]
    courier.withdraw("replaced")
    courier.withdraw("cancelled")
    assert courier.by_hand == references(ward)
    assert len({one["identifier"][0]["value"] for one in ward.all()}) == 3


@pytest.mark.parametrize("lost", ["^POST Comm", "^POST Prov"])
def test_a_lost_response_causes_no_duplicate(ward, lost):
    courier = open_courier(ward, fhir_settle_seconds=60)
    ward.lose_response(on=lost)
    with pytest.raises(TransientError):
        courier.send(ASTHMA)
    courier.send(ASTHMA)
    assert (len(ward.all()), len(ward.all("Provenance"))) == (1, 1)


def test_a_create_that_lands_late_is_not_sent_again(ward):
    courier = open_courier(ward, fhir_settle_seconds=60)
    ward.commit_late(0.3)
    with pytest.raises(TransientError):
        courier.send(ASTHMA)
    until_settled(lambda: courier.send(ASTHMA))
    assert len([request for request in writes(ward) if request["path"] == "CommunicationRequest"]) == 1
    assert len(ward.all()) == 1


def test_a_create_that_never_landed_is_sent_again_after_the_wait(ward, monkeypatch):
    courier = open_courier(ward, fhir_settle_seconds=60)
    ward.fail(504, on="^POST")
    with pytest.raises(TransientError):
        courier.send(ASTHMA)
    with pytest.raises(NotYet):
        courier.send(ASTHMA)
    later = time.time() + 62
    monkeypatch.setattr(time, "time", lambda: later)
    courier.send(ASTHMA)
    assert summary(ward) == [("p1", "active", ["Asthma"])]


@pytest.mark.parametrize("then", [lambda c: c.withdraw(), lambda c: c.send(ASTHMA, patient="1002")])
def test_an_unrecorded_create_is_listed_when_the_note_is_cancelled_or_moved(ward, then):
    courier = open_courier(ward)
    ward.lose_response()
    with pytest.raises(TransientError):
        courier.send(ASTHMA)
    then(courier)
    assert courier.by_hand == references(ward)[:1]


def test_a_listing_survives_a_kill(ward):
    courier = open_courier(ward)
    courier.send(ASTHMA)
    courier.dies_before_storing = True
    with pytest.raises(Killed):
        courier.send(GOUT)
    courier.send(GOUT)
    assert (len(ward.all()), courier.by_hand) == (2, references(ward)[:1])


def test_a_server_that_cannot_search_gets_no_second_copy_and_a_person_is_asked(ward):
    courier = open_courier(ward)
    ward.configure(searches=False)
    ward.lose_response()
    with pytest.raises(TransientError):
        courier.send(ASTHMA)
    [entry] = courier.send(ASTHMA).by_hand
    [request] = ward.all()
    assert request["identifier"][0]["value"] in entry
    assert "not confirmed" in entry


def test_a_server_that_cannot_search_gets_what_it_turned_away(ward):
    courier = open_courier(ward, fhir_settle_seconds=60)
    ward.configure(searches=False)
    ward.throttle(on="^POST")
    with pytest.raises(TransientError):
        courier.send(ASTHMA)
    assert courier.send(ASTHMA).by_hand == ()
    assert len(ward.all()) == 1


def test_a_server_that_takes_no_provenance_still_gets_the_handout(ward):
    courier = open_courier(ward, fhir_resource="DocumentReference")
    ward.fail(404, on="Provenance", times=None)
    assert courier.send(ASTHMA, HIV).changed
    assert len(ward.all("DocumentReference")) == 1


def test_a_server_with_plain_updates_needs_no_hands(ward):
    courier = open_courier(ward, "create-and-update")
    courier.send(ASTHMA, HIV)
    change(ward, "draft", status="completed")
    courier.send(GOUT, DEPRESSION)
    assert summary(ward) == [("p1", "active", ["Gout"]), ("p1", "completed", ["HIV"]), ("p1", "revoked", [])]
    assert ["clinician" in entry for entry in courier.by_hand] == [True]
    courier.by_hand.clear()
    courier.withdraw()
    assert summary(ward) == [("p1", "entered-in-error", [])] * 2 + [("p1", "revoked", [])]
    assert courier.by_hand == []


def test_a_note_that_changes_back_after_an_unanswered_withdrawal_has_its_links(ward):
    courier = open_courier(ward, "create-and-update")
    courier.send(ASTHMA)
    ward.lose_response(on="^PUT")
    with pytest.raises(TransientError):
        courier.send(GOUT)
    courier.send(ASTHMA)
    assert summary(ward) == [("p1", "active", ["Asthma"]), ("p1", "revoked", [])]
