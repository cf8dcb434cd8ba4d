"""Many notes at once share requests, and each still ends as it would alone."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from afternote.errors import AfternoteError
from afternote.fhir import batching
from afternote.notes import DocumentId, Identity
from tests.delivery.support import Courier, link, titles, until_settled

NOTES = 40


@pytest.fixture
def courier(ward, monkeypatch):
    monkeypatch.setattr(batching, "_BUSY_THREADS", 1)
    monkeypatch.setattr(batching, "_GATHER_SECONDS", 0.2)
    visit = {"resourceType": "Encounter", "status": "finished", "class": {"code": "AMB"}}
    ward.put_all([visit | {"id": f"e{n}", "subject": {"reference": "Patient/p1"}} for n in range(1, NOTES)])
    return Courier(ward)


def send_all(courier, **fields_of_first):
    """The notes that met an error. The first one's visit is not on the server."""

    def send(n):
        fields = {"document": DocumentId("ehr", str(n)), "encounter": Identity(server_id=f"e{n}")}
        try:
            until_settled(lambda: courier.send(link(f"Page {n}"), **fields | ({} if n else fields_of_first)))
        except AfternoteError:
            return [n]
        return []

    with ThreadPoolExecutor(NOTES) as pool:
        return [n for failed in pool.map(send, range(NOTES)) for n in failed]


def assert_each_has_its_own(ward, courier, numbers):
    found = {one["about"][0]["identifier"]["value"]: one for one in ward.all()}
    assert len(found) == len(ward.all()) == len(ward.all("Provenance")) == len(numbers)
    for n in numbers:
        request = found[str(n)]
        assert (titles(request), request.get("encounter")) == (
            [f"Page {n}"],
            {"reference": f"Encounter/e{n}"} if n else None,
        )
        assert request["id"].encode() in courier.ledger[DocumentId("ehr", str(n))]


def test_notes_share_their_reads_and_their_first_writes(ward, courier):
    ward.requests()
    assert send_all(courier) == []
    assert sum(not request["path"].startswith("Patient") for request in ward.requests()) < NOTES
    assert_each_has_its_own(ward, courier, range(NOTES))


def test_a_server_that_refuses_a_shared_request_is_asked_note_by_note(ward, courier):
    ward.fail(400, on="^POST")
    assert send_all(courier) == []
    assert_each_has_its_own(ward, courier, range(NOTES))


def test_a_note_that_the_server_refuses_fails_alone(ward, courier):
    assert send_all(courier, about=Identity(value=" ")) == [0]
    assert sorted(titles(one)[0] for one in ward.all()) == sorted(f"Page {n}" for n in range(1, NOTES))


def test_lost_answers_to_shared_requests_double_nothing(ward, courier):
    ward.lose_response(times=3, every=3)
    assert send_all(courier)
    ward.heal()
    assert send_all(courier) == []
    assert_each_has_its_own(ward, courier, range(NOTES))
