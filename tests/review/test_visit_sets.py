"""Review across the notes of a visit: a release joins the one set, and a stand-in for a summary shows its sentence."""

import pytest

from afternote.operations.reviewing import Reviewer
from afternote.policy.review import Verdict
from afternote.store.reviews.deciding import settle_due
from afternote.store.reviews.queue import waiting_ids
from tests.messages import adt, mdm
from tests.review.support import HIV, all_stored
from tests.runtime.site import ASTHMA, GOUT, Site, charts

STAY = {"patient_class": "I", "visit": "V1"}


def sets(ward):
    return [topics for _, topics in charts(ward.server)[ward.a]]


def applied(site):
    """The status and number of pages with which each of the outbox's resources ends."""
    written = [entry["resource"] for bundle in site.bundles() for entry in bundle["entry"]]
    latest = {str(each["identifier"]): each for each in written if each["resourceType"] == "CommunicationRequest"}
    return [(each["status"], len(each.get("payload", ()))) for each in latest.values()]


def test_a_link_released_from_a_later_note_joins_the_visits_set_and_leaves_with_its_note(ward):
    ward.send(ASTHMA, visit="V1")
    ward.send(HIV, document="2", visit="V1")
    [link] = ward.waiting()
    ward.decide(Verdict.RELEASED)
    assert (sets(ward), ward.waiting()) == ([["asthma", "hiv"]], [])

    ward.reviewer.undo(link.id)
    ward.site.settle()
    assert (sets(ward), ward.titles()) == ([["asthma"]], ["HIV"])

    ward.decide(Verdict.RELEASED)
    ward.send(None, document="2", event="T11", visit="V1")
    assert sets(ward) == [["asthma"]]
    ward.send(HIV, document="3", visit="V1")
    assert (sets(ward), ward.titles()) == ([["asthma"]], ["HIV"])


@pytest.mark.parametrize("signed_later", [False, True])
def test_the_stand_in_for_a_summary_shows_its_sentence_and_the_patients_name(ward, signed_later):
    ward.send("Assessment: Acute gout, left hallux.", status="PA" if signed_later else "AU", **STAY)
    if signed_later:
        ward.send(None, event="T03", **STAY)
    ward.site.send(adt("A03", ward.a, time="20260303120000", pv1_fields={2: "I", 19: "V1"}))
    [link] = ward.waiting()
    assert link.question.latest.name.family == "DOE"
    assert "left hallux" in link.question.latest.excerpt.text
    ward.decide(Verdict.RELEASED)
    assert sets(ward) == [["gout"]]
    assert b"left hallux" not in all_stored(ward.site.redis)


@pytest.mark.parametrize("ending", [{"document": "ds", "note_type": "DS"}, {"document": "x", "pid_fields": {30: "Y"}}])
def test_a_stay_keeps_the_sentences_of_its_last_assessments_only_until_it_ends(ward, ending):
    for day in range(6):
        ward.send(f"Assessment: Acute gout, pedal day{day}.", document=str(day), **STAY)
    stored = all_stored(ward.site.redis)
    assert [day for day in range(6) if f"pedal day{day}".encode() in stored] == [2, 3, 4, 5]
    ward.send(ASTHMA, **ending, **STAY)
    assert b"pedal day" not in all_stored(ward.site.redis)


def test_after_a_merge_one_decision_answers_for_both_numbers(ward):
    ward.send(HIV)
    ward.send(HIV, document="2", patient=ward.b)
    ward.site.send(adt("A40", ward.a, prior=ward.b))
    ward.decide(Verdict.RELEASED)
    assert (ward.chart() + ward.chart(ward.b), ward.waiting(ward.b)) == (["hiv"], [])


def test_in_the_outbox_a_visits_later_note_sends_only_what_it_adds(tmp_path):
    with Site(tmp_path) as site:
        site.start_worker(1)
        site.send(mdm(ASTHMA, visit="V1"))
        site.send(mdm(GOUT, document="2", visit="V1"))
        assert applied(site) == [("active", 1), ("active", 1)]


def test_in_the_outbox_a_release_sends_no_earlier_link_again(tmp_path):
    with Site(tmp_path) as site:
        site.start_worker(1)
        site.send(mdm(f"{ASTHMA} Acute gout.", confidentiality="R"))
        for link_id in waiting_ids(site.redis):
            Reviewer(site.redis, site.settings, "dr-test").decide(link_id, Verdict.RELEASED)
            site.settle()
        assert applied(site) == [("active", 1), ("active", 1)]


def test_a_run_of_decisions_for_one_patient_takes_effect_together(ward):
    ward.send(f"{ASTHMA} Acute gout.", confidentiality="R")
    redis, settings = ward.site.redis, ward.site.settings
    first, second = ward.waiting()
    Reviewer(redis, settings, "dr-test", undo_seconds=600).decide(second.id, Verdict.RELEASED)
    Reviewer(redis, settings, "dr-test", undo_seconds=-1).decide(first.id, Verdict.RELEASED)
    settle_due(redis, settings)
    ward.site.settle()
    assert sets(ward) == []
    ward.reviewer.undo(second.id)
    settle_due(redis, settings)
    ward.site.settle()
    assert sets(ward) == [[first.question.page.title.lower()]]
