"""However a message names the note that it withdraws, that note is found, or the outcome says that it was not."""

import json

import pytest

from afternote.fhir.client import FhirClient
from afternote.intake.reader import stand_in_for
from afternote.settings import Settings
from tests.intake.reading import SERVER, one, read, retracted
from tests.messages import bundle, document_reference, mdm, notification, oru

NUMBER = {"system": "urn:notes", "value": "N1"}


def replacing(target, **elements):
    return document_reference(id="D2", relatesTo=[{"code": "replaces", "target": target}], **elements)


def deletion(url, **entry):
    return bundle({"request": {"method": "DELETE", "url": url}, **entry}, type="history")


@pytest.mark.parametrize("parent", [{"masterIdentifier": NUMBER}, {"identifier": [{"value": "local"}, NUMBER]}])
@pytest.mark.parametrize(
    "later",
    [
        replacing({"identifier": NUMBER}),
        replacing({"reference": "DocumentReference?identifier=urn:notes|N1"}),
        replacing({"reference": "#old"}, contained=[json.loads(document_reference(id="old", masterIdentifier=NUMBER))]),
        document_reference(id=None, masterIdentifier=NUMBER, status="entered-in-error"),
        deletion("DocumentReference?identifier=urn:notes%7CN1"),
    ],
    ids=["identifier", "search", "contained", "in error", "deleted"],
)
def test_a_note_that_came_with_an_id_is_also_known_by_its_identifiers(parent, later):
    assert one(later).retracts == one(document_reference(**parent)).aliases != ()


@pytest.mark.parametrize("status", ["final", "preliminary"])
def test_a_replacement_that_shares_its_parents_identifier_does_not_withdraw_itself(status):
    assert one(replacing({"identifier": NUMBER}, identifier=[NUMBER], docStatus=status)).aliases == ()


def test_a_parent_named_with_a_namespace_may_have_come_without_one():
    assert one(mdm(document="D1")).document in one(mdm(event="T10", document="D2", parent="D1^DOCS")).retracts
    assert len(one(mdm(event="T10", document="D2^OTHER", parent="D1^DOCS")).retracts) == 1


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (mdm(event="T10"), "TXA-13"),
        (replacing({"display": "Yesterday's note"}), "relatesTo"),
        (replacing({"reference": "#old"}, contained=[{"resourceType": "DocumentReference", "id": "old"}]), "relatesTo"),
        (replacing({"reference": "https://public.example/fhir/DocumentReference/D1"}), "base_urls"),
    ],
    ids=["no parent", "display", "nameless", "other base"],
)
def test_a_replacement_whose_parent_cannot_be_told_says_so(message, words):
    event = one(message, fhir_url=SERVER)
    assert event.outcome == "processed"
    assert words in event.reason


def test_a_deletion_that_brings_the_deleted_resource_is_a_deletion():
    event = one(deletion("DocumentReference/D1", resource=json.loads(document_reference())))
    assert (event.outcome, event.retracts) == ("retracted", (one(document_reference()).document,))


def test_a_notification_about_a_note_that_the_server_has_deleted_withdraws_it(fhir):
    server = FhirClient(Settings(fhir_url=fhir.url))
    message = notification(focus=["DocumentReference/D1"])

    def outcome():
        return one(message, fhir_url=fhir.url, fetch=lambda url: (server.fetch(url).body, "")).outcome

    fhir.fail(410)
    assert [outcome(), outcome()] == ["retracted", "rejected"]


DAMAGE = {
    "undecodable": lambda body: body.replace(b"|2.5.1", b"|2.5.1||||||UNICODE UTF-8").replace(b"DOE", b"D\xd6E"),
    "unknown character set": lambda body: body.replace(b"|2.5.1", b"|2.5.1||||||KLINGON"),
    "fragment": lambda body: body + b"DSC|1|F\r",
    "damaged OBX": lambda body: body + b"OBY|1|TX|||text||||||F\r",
    "too many segments": lambda body: body + b"OBX|1\r" * 200_001,
    "too large": lambda body: body + b"OBX|1|TX|||" + b"x" * 2**25,
    "not kept": lambda body: stand_in_for(body + b"OBX|1|TX|||x"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_message_still_cancels_moves_and_restricts(damage):
    for cancellation in (
        mdm(None, event="T11"),
        oru(None, report="D1", status="X"),
        mdm(event="T10", document="D2", parent="D1"),
    ):
        assert retracted(read(damage(cancellation))[0]) == ["D1"]
    event = one(damage(mdm(event="T08", patient="2002", confidentiality="R")))
    assert (event.outcome, event.text, event.document.value) == ("rejected", "", "D1")
    assert (event.patient.value, event.restricted) == ("2002", True)


@pytest.mark.parametrize(
    "send",
    [
        lambda **elements: document_reference(content="wrong", **elements),
        lambda **elements: document_reference(description="#", **elements).replace(b"#", b"\xe9"),
        lambda **elements: bundle({"request": "wrong"}, document_reference(**elements)),
    ],
    ids=["wrong type", "not UTF-8", "bad entry"],
)
def test_a_damaged_resource_still_cancels_moves_and_restricts(send):
    assert retracted(read(send(status="entered-in-error"))[-1]) == ["D1"]
    event = read(send(patient="Patient/other", securityLabel=[{"text": "restricted"}]))[-1]
    assert (event.document.value, event.patient.server_id, event.restricted) == ("D1", "other", True)
