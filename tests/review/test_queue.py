"""Held links, from a message to the chart and back, through a real worker and a real FHIR server."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from afternote.errors import PermanentError
from afternote.operations.reviewing import Reviewer
from afternote.operations.standing import look_up
from afternote.policy.review import Verdict
from afternote.store import keys
from afternote.store.erasure import erase
from afternote.store.ledger.documents import patient_key
from afternote.store.reviews.audit import read_audit
from afternote.store.reviews.deciding import settle_due
from afternote.store.status import pause, resume
from tests.delivery.support import ANEMIA, DEPRESSION
from tests.messages import adt, document_reference, mdm
from tests.review.support import HIV, Ward, all_stored
from tests.runtime.site import ASTHMA, GOUT, Site, until
from tests.servers.fhir import patient


def test_a_held_link_reaches_the_chart_only_on_release(ward):
    ward.send(HIV + " Asthma, poorly controlled.")
    assert ward.chart() == ["asthma"]
    [row] = map(json.loads, ward.site.run("review", "list", "--json", "--patient", ward.a).stdout.splitlines())
    assert (row["patient"], row["title"], row["url"]) == (ward.a, "HIV", "https://medlineplus.gov/hiv.html")

    assert ward.site.run("review", "release", row["id"]).stdout == f"Released HIV for {ward.a}.\n"
    ward.site.settle()
    assert (ward.chart(), ward.waiting()) == (["asthma", "hiv"], [])
    again = ward.site.run("review", "decline", row["id"])
    assert again.returncode == 1
    assert "no longer waiting" in again.stderr


@pytest.mark.parametrize(("verdict", "chart"), [(Verdict.RELEASED, ["hiv"]), (Verdict.NOT_BY_PORTAL, [])])
def test_daily_notes_ask_once_and_the_answer_is_remembered(ward, verdict, chart):
    for document in "123":
        ward.send(HIV, document=document)
    ward.decide(verdict)
    ward.send(HIV, document="4")
    assert (ward.chart(), ward.waiting()) == (chart, [])


ENDINGS = {
    "edit": {"text": "Assessment: Feeling well.", "event": "T08"},
    "cancellation": {"text": None, "event": "T11"},
    "death": {"text": HIV, "event": "T08", "pid_fields": {30: "Y"}},
}


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_waiting_or_released_link_ends_with_its_note(ward, ending, released):
    ward.send(HIV)
    if released:
        ward.decide(Verdict.RELEASED)
    ward.send(**ENDINGS[ending])
    assert (ward.chart(), ward.waiting()) == ([], [])


def test_a_release_does_not_move_to_another_patient_or_stay_with_the_wrong_one(ward):
    ward.send(HIV)
    ward.decide(Verdict.RELEASED)
    ward.send(HIV, event="T08", patient=ward.b)
    assert (ward.chart(), ward.chart(ward.b), ward.titles(ward.b)) == ([], [], ["HIV"])
    ward.send(HIV, document="2")
    assert (ward.chart(), ward.titles()) == ([], ["HIV"])


def test_a_release_survives_the_replacement_of_its_note_but_not_a_restriction(ward):
    ward.send(HIV)
    ward.decide(Verdict.RELEASED)
    ward.send(HIV, event="T10", document="2", parent="1")
    assert (ward.chart(), ward.waiting()) == (["hiv"], [])
    ward.send(None, event="T03", document="2", confidentiality="R")
    assert (ward.chart(), ward.titles()) == ([], ["HIV"])
    ward.decide(Verdict.RELEASED)
    assert ward.chart() == ["hiv"]


def test_a_release_does_not_cover_a_reason_that_only_a_later_note_gives(ward):
    ward.send("Assessment: Acne.\nPlan: Start doxycycline.", availability="UN")
    ward.reviewer.decide(
        next(each.id for each in ward.waiting() if "Doxy" in each.question.page.title), Verdict.RELEASED
    )
    ward.send("Assessment: Sexual assault.\nPlan: Start doxycycline.", document="2", time="20260501120000")
    assert "Doxycycline" in ward.titles()


def test_a_link_waits_for_as_long_as_any_note_calls_for_it(ward):
    ward.send(HIV)
    ward.send(HIV, document="2")
    ward.send(None, event="T11")
    ward.decide(Verdict.RELEASED)
    assert ward.chart() == ["hiv"]


def test_a_release_that_races_a_cancellation_sends_nothing(ward):
    ward.send(HIV)
    [link] = ward.waiting()
    ward.site.redis.set(keys.FHIR_HOLD_OFF, 1)
    try:
        ward.site.put(ward.message(None, event="T11"))
        until(lambda: ward.site.history(f"{ward.a}-1")[-1][0] == "retracted")
        ward.reviewer.decide(link.id, Verdict.RELEASED)
    finally:
        ward.site.redis.delete(keys.FHIR_HOLD_OFF)
    ward.site.settle()
    assert (ward.chart(), ward.waiting()) == ([], [])


def test_of_reviewers_at_once_exactly_one_decides(ward):
    ward.send(HIV)
    [link] = ward.waiting()

    def decide(verdict):
        try:
            return Reviewer(ward.site.redis, ward.site.settings, verdict).decide(link.id, verdict) and verdict
        except PermanentError:
            return None

    with ThreadPoolExecutor(4) as pool:
        [winner] = filter(None, pool.map(decide, [Verdict.UNTRUE, Verdict.RELEASED] * 2))
    ward.site.settle()
    assert ward.chart() == (["hiv"] if winner is Verdict.RELEASED else [])
    assert [entry.action for entry in read_audit(ward.site.redis) if entry.key == link.key] == [winner]


def test_a_decision_can_be_undone_before_and_after_it_takes_effect(ward):
    ward.send(HIV)
    [link] = ward.waiting()
    slow = Reviewer(ward.site.redis, ward.site.settings, "ana", undo_seconds=600)
    slow.decide(link.id, Verdict.RELEASED)
    assert not slow.undo(link.id)
    assert (ward.chart(), ward.waiting()) == ([], [link])

    Reviewer(ward.site.redis, ward.site.settings, "ana", undo_seconds=0.01).decide(link.id, Verdict.RELEASED)
    until(lambda: ward.chart() == ["hiv"])
    assert slow.undo(link.id)
    ward.site.settle()
    assert (ward.chart(), ward.titles()) == ([], ["HIV"])
    with pytest.raises(PermanentError, match="no decision"):
        slow.undo(link.id)


def test_a_release_that_is_on_its_way_does_not_cover_a_restriction_that_overtakes_it(ward):
    ward.send(HIV)
    [link] = ward.waiting()
    Reviewer(ward.site.redis, ward.site.settings, "ana", undo_seconds=600).decide(link.id, Verdict.RELEASED)
    ward.send(None, event="T03", confidentiality="R")
    assert ward.titles() == ["HIV"]
    with pytest.raises(PermanentError, match="look at it again"):
        ward.reviewer.decide(link.id, Verdict.RELEASED, version=link.question.version)


def test_a_withdrawn_link_does_not_come_back_from_another_note(ward):
    ward.send(ASTHMA)
    ward.send(ASTHMA, document="2")
    [giver] = [each for each in ward.reviewer.patient(patient_key(ward.a)) if each.sent]
    ward.reviewer.withdraw(giver.key, giver.sent[0].page.url, Verdict.UNTRUE)
    ward.site.settle()
    ward.send(ASTHMA, document="3")
    assert ward.chart() == []


def test_a_link_that_came_from_a_later_note_of_the_visit_can_be_withdrawn(ward):
    ward.send(ASTHMA, visit="V1")
    ward.send(GOUT, visit="V1", document="2")
    [carrier] = [each for each in ward.reviewer.patient(patient_key(ward.a)) if each.sent]
    ward.reviewer.withdraw(carrier.key, "https://medlineplus.gov/gout.html", Verdict.NOT_NEEDED)
    ward.site.settle()
    assert ward.chart() == ["asthma"]


def test_the_patient_of_a_fhir_note_is_shown_by_name_and_found_by_number(ward):
    ward.server.put(patient(ward.a, "N" + ward.a) | {"name": [{"family": "Okafor", "given": ["Ada"]}]})
    ward.site.send(document_reference(HIV, id=ward.a, patient=f"Patient/{ward.a}"))
    [found] = ward.reviewer.patient(*ward.reviewer.find("N" + ward.a))
    [question] = found.reviews.questions.values()
    assert (question.latest.name.family, question.latest.patient.as_sent) == ("Okafor", f"Patient/{ward.a}")


def test_a_death_in_any_message_ends_the_waiting_links(ward):
    ward.send(HIV)
    ward.site.send(adt("A08", patient=ward.a, pid_fields={30: "Y"}))
    assert ward.waiting() == []


def test_a_decision_is_carried_over_a_merge(ward):
    ward.send(HIV)
    ward.decide(Verdict.NOT_BY_PORTAL)
    ward.site.send(adt("A40", patient=ward.b, prior=ward.a))
    ward.send(HIV, patient=ward.b, document="2")
    assert (ward.waiting(ward.b), ward.chart(ward.b)) == ([], [])


def test_swapped_and_added_pages_follow_their_note(ward):
    ward.send(HIV + " Asthma, poorly controlled.")
    [waiting] = ward.waiting()
    ward.reviewer.decide(waiting.id, Verdict.SWAPPED, instead=ANEMIA)
    ward.reviewer.add(next(iter(waiting.question.requests)), DEPRESSION)
    ward.site.settle()
    assert ward.chart() == ["anemia", "asthma", "depression"]
    ward.send(ASTHMA, event="T08")
    assert ward.chart() == ["asthma", "depression"]
    ward.send(None, event="T03", confidentiality="R")
    assert (ward.chart(), sorted(ward.titles())) == ([], ["Asthma", "Depression"])
    ward.send(ASTHMA, event="T08", patient=ward.b)
    assert (ward.waiting(), ward.chart(), ward.chart(ward.b)) == ([], [], ["asthma"])


def test_the_name_and_sentence_are_kept_only_while_a_link_waits(ward):
    ward.send(ASTHMA, name="QUILLFEATHER^ODA")
    assert b"QUILLFEATHER" not in all_stored(ward.site.redis).upper()
    ward.send(HIV.replace(".", " by Quillfeather."), document="2", name="QUILLFEATHER^ODA", status="IP")
    ward.send(None, document="2", event="T03", name="")
    [link] = ward.waiting()
    assert link.question.latest.name.family.upper() == "QUILLFEATHER"
    assert "newly diagnosed" in link.question.latest.excerpt.text
    pause(ward.site.redis)
    try:
        ward.reviewer.decide(link.id, Verdict.UNTRUE)
        assert b"QUILLFEATHER" not in all_stored(ward.site.redis).upper()
    finally:
        resume(ward.site.redis)


@pytest.mark.parametrize("verdict", [None, Verdict.NOT_BY_PORTAL])
def test_erasure_leaves_nothing_of_review(ward, verdict):
    ward.send(HIV)
    [link] = ward.waiting()
    ward.reviewer.saw([link])
    if verdict:
        ward.decide(verdict)
        ward.send(None, event="T11")
    erase(ward.site.redis, ward.site.settings, ward.a)
    stored = all_stored(ward.site.redis)
    assert [name for name in (link.id, link.key, ward.a) if name.encode() in stored] == []


def test_a_link_expires_unsent_and_only_a_new_note_asks_again(ward):
    ward.send(HIV)
    impatient = ward.site.settings.model_copy(update={"review_days": 1e-9})
    until(lambda: settle_due(ward.site.redis, impatient) and not ward.waiting())
    assert [each.pages[0].title for each in read_audit(ward.site.redis) if each.action == "expired"][-1:] == ["HIV"]
    ward.send(HIV, event="T08")
    assert (ward.chart(), ward.waiting()) == ([], [])
    ward.send(HIV, document="2")
    assert ward.titles() == ["HIV"]


def test_a_release_leaves_nothing_to_remove_by_hand_where_handouts_cannot_be_changed(tmp_path, ward):
    settings = {"fhir_resource": "DocumentReference", "fhir_writes": "create-only"}
    with Site(tmp_path, fhir_url=ward.server.url, **settings) as site:
        ward = Ward(site, ward.server)
        site.start_worker(1)
        ward.send(HIV + " Asthma, poorly controlled.")
        ward.decide(Verdict.RELEASED)
        assert (len(ward.server.all("DocumentReference")), site.status().remove_by_hand) == (2, 0)
        ward.send(None, event="T11")
        assert site.status().remove_by_hand == 2


def test_the_outbox_gets_nothing_before_release_and_an_old_draft_follows_its_note(tmp_path):
    def resources(site):
        found = (entry["resource"] for bundle in site.bundles() for entry in bundle["entry"])
        pages = {each["identifier"][0]["value"]: each for each in found if "status" in each}
        return sorted(
            (each["status"], [part["contentAttachment"]["title"] for part in each.get("payload", ())])
            for each in pages.values()
        )

    with Site(tmp_path, fhir_drafts=True) as site:
        worker = site.start_worker(1)
        site.send(mdm(HIV))
        worker.terminate()
        worker.wait()
        assert resources(site) == [("draft", ["HIV"])]

        del site.environment["AFTERNOTE_FHIR_DRAFTS"]
        site.start_worker(1)
        site.send(mdm(HIV + " Major depression.", event="T08", time="20260302120000"))
        assert resources(site) == [("draft", ["HIV"])]
        rows = {row["title"]: row for row in map(json.loads, site.run("review", "list", "--json").stdout.splitlines())}
        site.run("review", "release", rows["Depression"]["id"])
        site.settle()
        assert resources(site) == [("active", ["Depression"]), ("draft", ["HIV"])]
        site.send(mdm(None, event="T11", time="20260303120000"))
        assert resources(site) == [("entered-in-error", [])] * 2


def test_a_look_up_says_whether_held_links_still_wait(ward):
    def standing(document):
        [found] = look_up(ward.site.redis, ward.site.settings, f"{ward.a}-{document}")
        return found.sentence

    ward.send(HIV)
    assert standing(1) == "The patient has no links from this note yet: 1 waits for a clinician's review."
    ward.decide(Verdict.UNTRUE)
    assert standing(1).endswith("its links were declined, or expired unreviewed.")
    ward.send(HIV, event="T11")
    assert standing(1) == "The patient has no links from this note, because the note was cancelled."

    ward.send("Assessment: Gout, worse. Major depression.", document="2")
    assert standing(2) == "1 link went to the patient's chart, and 1 waits for a clinician's review."
    ward.decide(Verdict.NOT_NEEDED)
    assert standing(2) == "The note is done: 1 link went to the patient's chart, and 1 was not released."


def test_a_stale_id_is_named_and_does_not_stop_the_others(ward):
    ward.send(HIV)
    done = ward.site.run("review", "release", "stale", ward.waiting()[0].id)
    assert (done.returncode, done.stdout) == (1, f"Released HIV for {ward.a}.\n")
    assert "stale: that link is no longer waiting" in done.stderr
