"""Our own writes are still known for ours when the ledger, or the server, has forgotten them."""

import pytest

from afternote.errors import TransientError
from afternote.notes import Identity
from tests.delivery.support import ANEMIA, ASTHMA, GOUT, HIV, Courier, change, summary, titles
from tests.messages import document_reference
from tests.servers.fhir import WRITES


@pytest.fixture(params=["transaction", "create-and-update"])
def restored(ward, request):
    """A courier whose ledger is from before the note's edit from asthma to gout."""
    ward.configure(writes=request.param)
    courier = Courier(ward, fhir_writes=request.param)
    courier.send(ASTHMA)
    backup = dict(courier.ledger)
    courier.send(GOUT)
    courier.ledger = backup
    return courier


def active(ward):
    return [(one["subject"]["reference"][8:], titles(one)) for one in ward.all() if one["status"] == "active"]


@pytest.mark.parametrize("backup", ["has the note", "lacks the note"])
@pytest.mark.parametrize("links", [(ANEMIA,), (ASTHMA,), (GOUT,), (HIV,)])
def test_an_edit_after_a_restored_backup_takes_effect(ward, restored, links, backup):
    if backup == "lacks the note":
        restored.ledger.clear()
    restored.send(*links)
    assert active(ward) == [("p1", [link.page.title]) for link in links if link is not HIV]
    assert restored.by_hand == []


def test_a_move_or_a_cancellation_after_a_restored_backup_takes_effect(ward, restored):
    backup = dict(restored.ledger)
    restored.send(GOUT, patient="1002")
    assert active(ward) == [("p2", ["Gout"])]
    restored.withdraw()
    restored.ledger = backup
    restored.withdraw()
    assert active(ward) == []


def test_a_clinicians_change_after_the_backup_is_still_theirs(ward, restored):
    theirs = change(ward, "active", status="on-hold")
    assert restored.send(ANEMIA).left
    assert theirs in ward.all()
    assert active(ward) == []


def test_a_note_moved_away_and_back_does_not_revive_what_a_clinician_revoked(ward, courier):
    courier.send(ASTHMA)
    change(ward, "active", status="revoked")
    courier.withdraw()
    courier.send(ASTHMA)
    assert active(ward) == []


@pytest.mark.parametrize("kind", ["CommunicationRequest", "DocumentReference"])
def test_a_server_that_drops_identifiers_gets_no_second_copy_after_a_lost_answer(ward, kind):
    courier = Courier(ward, fhir_writes="create-and-update", fhir_resource=kind)
    ward.lose_response(on=WRITES)
    with pytest.raises(TransientError):
        courier.send(ASTHMA)
    [filed] = ward.all(kind)
    ward.put({name: value for name, value in filed.items() if name not in ("identifier", "meta")})
    courier.send(ASTHMA)
    courier.withdraw()
    assert ([one["status"] for one in ward.all(kind)], courier.by_hand) == (["entered-in-error"], [])


def test_a_person_is_asked_if_the_server_keeps_nothing_to_know_the_handout_by(ward):
    courier = Courier(ward, fhir_writes="create-and-update", fhir_resource="DocumentReference")
    ward.lose_response(on=WRITES)
    with pytest.raises(TransientError):
        courier.send(ASTHMA)
    [filed] = ward.all("DocumentReference")
    kept = {name: filed[name] for name in ("resourceType", "id", "status", "type", "subject")}
    ward.put(kept | {"content": [{"attachment": {"url": "Binary/1"}}]})
    [entry] = courier.send(ASTHMA).by_hand
    assert ("not confirmed" in entry, len(ward.all("DocumentReference"))) == (True, 1)


def test_hapi_keeps_no_topic_label_on_a_withdrawn_draft(ward):
    ward.configure(vendor="hapi")
    courier = Courier(ward, fhir_drafts=True)
    courier.send(HIV)
    courier.send(patient="1002")
    assert summary(ward) == [("p1", "entered-in-error", [])]
    assert "HIV" not in str([ward.all(), ward.all("Provenance")])


@pytest.mark.parametrize("kind", ["CommunicationRequest", "DocumentReference"])
def test_hapi_can_delete_a_note_that_our_resources_name(ward, kind):
    ward.configure(vendor="hapi")
    ward.request("PUT", "DocumentReference/D1", document_reference())
    Courier(ward, fhir_resource=kind).send(ASTHMA, about=Identity("DocumentReference/D1", "D1"))
    [provenance] = ward.all("Provenance")
    ward.validate(provenance, ward.all(kind)[-1])
    assert provenance["entity"][0]["what"]["identifier"]["value"] == "DocumentReference/D1"
    assert ward.through_proxy("DELETE", "DocumentReference/D1") == 200
