from datetime import date

import pytest

from afternote.notes import Demographics, Identity
from afternote.policy.plan import Subject, needs_subject, plan_delivery
from afternote.settings import Settings
from tests.delivery.support import ASTHMA, GOUT, HIV, analysis, link, note

ADULT = Demographics(birth_date=date(1970, 1, 1))


def wanted(*links, event=None, patient=ADULT, already=(), review=False, **settings):
    subject = Subject(Identity(reference="Patient/p1"), demographics=patient)
    settings = Settings(**{"fhir_drafts": True} | settings)
    return plan_delivery(event or note(), analysis(*links), subject, already, settings, review=review)


def titles(result):
    return [page.title for page in result.active], [page.title for page in result.held]


def test_only_the_sensitive_link_is_held():
    result = wanted(GOUT, HIV, ASTHMA)
    assert titles(result) == (["Gout", "Asthma"], ["HIV"])
    assert result.holds == ("a sensitive topic: HIV",)
    assert result.active_urls == (GOUT.page.url, ASTHMA.page.url)


def test_a_page_held_for_one_concept_is_not_active_for_another():
    assert titles(wanted(link("Neuropathy"), link("Neuropathy", concept="HIV neuropathy"))) == ([], ["Neuropathy"])


@pytest.mark.parametrize(
    ("resource", "message", "title"),
    [("es", None, "Asma"), (None, "es", "Asma"), ("en", "es", "Asthma"), ("fr", None, "Asthma")],
)
def test_a_page_is_in_spanish_where_it_is_preferred_and_there_is_one(resource, message, title):
    event = note(demographics=Demographics(language=message))
    result = wanted(ASTHMA, GOUT, event=event, patient=Demographics(ADULT.birth_date, language=resource))
    assert titles(result) == ([title, "Gout"], [])
    assert result.active_urls[0] == ASTHMA.page.url


def test_a_page_that_is_active_from_another_note_is_left_out():
    result = wanted(ASTHMA, GOUT, already={ASTHMA.page.url})
    assert (titles(result), result.repeats) == ((["Gout"], []), (ASTHMA.page.url,))
    assert wanted(ASTHMA, already={ASTHMA.page.url}).reason == "the patient has every page already"


@pytest.mark.parametrize(
    "how", [{"sources": {"ehr": {"mode": "review"}}}, {"review": True}, {"held_terms": ["asthma"]}]
)
def test_a_site_or_a_sender_can_hold_an_everyday_link(how):
    assert titles(wanted(ASTHMA, **how)) == ([], ["Asthma"])


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({"sources": {"ehr": {"mode": "shadow"}}}, "the source is in shadow"),
        ({"sources": {"ehr": {"excluded": True}}}, "the note calls for no links"),
        ({"patient": Demographics(deceased=True)}, "the note calls for no links"),
        ({"event": note(psychotherapy=True)}, "the note calls for no links"),
        ({"fhir_drafts": False}, "its links wait for a clinician's review"),
    ],
)
def test_nothing_is_wanted_and_the_reason_is_given(how, reason):
    result = wanted(HIV, **how)
    assert (titles(result), result.reason) == (([], []), reason)


def test_the_patient_is_looked_up_only_if_something_may_be_written():
    assert needs_subject(note(), analysis(ASTHMA), Settings())
    assert not needs_subject(note(), analysis(), Settings())
    assert not needs_subject(note(), analysis(ASTHMA, deceased=True), Settings())
