import json

import pytest
from msgspec.structs import replace

from afternote.delivery.fhir import outbox
from afternote.delivery.journal import DeliveryState
from afternote.links import Status
from afternote.notes import Identity
from afternote.policy.plan import Subject, plan_delivery, withdrawal
from afternote.settings import Settings
from tests.delivery.support import (
    ANEMIA,
    ASTHMA,
    DEPRESSION,
    DOCUMENT,
    GOUT,
    HIV,
    analysis,
    change,
    note,
    summary,
    titles,
)


class Outbox:
    """With a consumer that applies each Bundle twice, as one that crashed before acknowledging would."""

    def __init__(self, fhir, **settings):
        self.fhir, self.settings, self.written = fhir, Settings(fhir_drafts=True, **settings), DeliveryState()

    def send(self, *links, patient="p1"):
        event = note(Identity(reference=f"Patient/{patient}"))
        plan = plan_delivery(event, analysis(*links, age=50), Subject.as_sent(event), (), self.settings)
        return self.apply(plan)

    def withdraw(self, why):
        return self.apply(withdrawal(DOCUMENT, why))

    def apply(self, wanted):
        result = outbox.Outbox(self.settings).write(wanted, self.written, None)
        self.written = result.written
        for bundle in result.bundles:
            self.fhir.validate(json.loads(bundle))
            self.fhir.request("POST", "", bundle)
            self.fhir.request("POST", "", bundle)
        return result.bundles or None


def test_one_bundle_holds_the_active_and_the_draft_and_may_be_applied_twice(fhir):
    box = Outbox(fhir)
    box.send(ASTHMA, HIV)
    assert summary(fhir) == [("p1", "active", ["Asthma"]), ("p1", "draft", ["HIV"])]
    assert [one["target"][0]["reference"][21:] for one in fhir.all("Provenance")] == [one["id"] for one in fhir.all()]
    assert box.send(ASTHMA, HIV) is None


def test_a_note_with_no_links_and_none_to_withdraw_writes_nothing(fhir):
    box = Outbox(fhir)
    assert (box.send(), box.withdraw("cancelled")) == (None, None)


def test_an_edit_leaves_an_unchanged_draft_as_the_clinician_left_it(fhir):
    box = Outbox(fhir)
    box.send(ASTHMA, HIV)
    change(fhir, "draft", status="active")
    box.send(GOUT, HIV)
    assert summary(fhir) == [("p1", "active", ["Gout"]), ("p1", "active", ["HIV"]), ("p1", "revoked", [])]


@pytest.mark.parametrize("status", ["revoked", "entered-in-error", "on-hold"])
def test_an_edit_brings_back_nothing_that_a_clinician_stopped(fhir, status):
    box = Outbox(fhir)
    box.send(ASTHMA)
    theirs = change(fhir, "active", status=status)
    box.send(GOUT, ASTHMA)
    assert fhir.all()[0] == theirs
    assert [titles(one) for one in fhir.all() if one["status"] == "active"] == [["Gout"]]
    box.send(ANEMIA)
    assert [titles(one) for one in fhir.all() if one["status"] == "active"] == [["Anemia"]]


def test_a_page_with_another_reason_is_sent_again(fhir):
    box = Outbox(fhir)
    box.send(replace(ASTHMA, status=Status.DIAGNOSED))
    box.send(replace(ASTHMA, status=Status.POSSIBLE))
    assert summary(fhir) == [("p1", "active", ["Asthma"]), ("p1", "revoked", [])]


def test_a_move_is_withdrawn_in_a_bundle_of_its_own(fhir):
    box = Outbox(fhir)
    box.send(ASTHMA)
    bundles = box.send(ASTHMA, patient="p2")
    assert [(b"Patient/p1" in each, b"Patient/p2" in each) for each in bundles] == [(True, False), (False, True)]


def test_a_newly_held_link_never_joins_a_draft_that_was_released(fhir):
    box = Outbox(fhir)
    box.send(HIV)
    change(fhir, "draft", status="active")
    box.send(HIV, DEPRESSION)
    assert summary(fhir) == [("p1", "active", ["HIV"]), ("p1", "draft", ["Depression"])]


def test_a_note_is_emptied_moved_and_withdrawn_from_its_record_alone(fhir):
    box = Outbox(fhir)
    box.send(ASTHMA)
    box.send()
    assert summary(fhir) == [("p1", "revoked", [])]
    box.send(ASTHMA)
    assert summary(fhir) == [("p1", "active", ["Asthma"]), ("p1", "revoked", [])]
    box.send(ASTHMA, patient="p2")
    box.withdraw("replaced")
    assert summary(fhir) == [*[("p1", "entered-in-error", [])] * 2, ("p2", "revoked", [])]
    box.withdraw("cancelled")
    assert summary(fhir) == [*[("p1", "entered-in-error", [])] * 2, ("p2", "entered-in-error", [])]
    box.send(ASTHMA)
    assert summary(fhir)[0] == ("p1", "active", ["Asthma"])


def test_a_handout_is_withdrawn_too(fhir):
    box = Outbox(fhir, fhir_resource="DocumentReference")
    box.send(ASTHMA)
    box.withdraw("cancelled")
    assert [one["status"] for one in fhir.all("DocumentReference")] == ["entered-in-error"]


@pytest.mark.parametrize(
    ("patient", "subject"),
    [
        (Identity(reference="Patient/7", value="1"), {"reference": "Patient/7"}),
        (Identity(value="007", system="urn:x", authority="X"), {"identifier": {"system": "urn:x", "value": "007"}}),
        (Identity(value="007", authority="X"), {"identifier": {"value": "007", "assigner": {"display": "X"}}}),
        (Identity(reference="#p", value="1", system="urn:x"), {"identifier": {"system": "urn:x", "value": "1"}}),
    ],
)
def test_the_patient_is_the_notes_own_reference_or_its_identifier(fhir, patient, subject):
    event, box = note(patient), Outbox(fhir)
    box.apply(plan_delivery(event, analysis(ASTHMA, age=50), Subject.as_sent(event), (), box.settings))
    assert fhir.all()[0]["subject"] == subject
