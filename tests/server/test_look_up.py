"""What `trace` and the console say of where a note stands."""

import pytest

from afternote.notes import DocumentId
from afternote.operations.standing import look_up
from afternote.store import keys
from afternote.store.status import pause, resume
from tests.messages import document_reference, mdm
from tests.runtime.site import ASTHMA, GOUT, Site, until
from tests.server.served import ask_to_remove

LATER = "20260302120000"
DONE = ("ok", "The note is done: 1 link went to the patient's chart.")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.start_worker(1)
        yield site


def note(name, text=ASTHMA, **fields):
    return mdm(text, **{"document": name, "patient": f"P{name}", "message_id": f"M-{name}"} | fields)


def standing(site, name):
    return [(each.tone, each.sentence) for each in look_up(site.redis, site.settings, name)]


@pytest.mark.parametrize(("event", "why"), [("T11", "cancelled"), ("T10", "replaced")])
def test_the_first_message_of_a_withdrawn_note_says_so(site, event, why):
    site.send(note(why))
    assert standing(site, f"M-{why}") == [DONE]
    names = {"document": "successor", "parent": why} if event == "T10" else {}
    site.send(note(why, GOUT, event=event, time=LATER, message_id="later", **names))
    assert standing(site, f"M-{why}") == [("quiet", f"Its links were withdrawn, because the note was {why}.")]


def test_a_refused_note_is_found_by_its_document_id_and_not_by_its_patient(site):
    site.send(note("refused", processing="T"))
    [(tone, sentence)] = standing(site, "refused")
    assert (tone, sentence.startswith("Failed: the note could not be read")) == ("critical", True)
    assert standing(site, "Prefused") == []


def test_a_message_that_waits_while_paused_is_found(site):
    site.send(note("sent"))
    pause(site.redis)
    until(lambda: not site.redis.keys(keys.LEASE + "*"))
    site.put(note("new"), document_reference(id="resource"), note("sent", None, event="T11", message_id="later"))
    try:
        waits = ("warning", "The message has arrived, and is waiting to be read, because work is paused.")
        assert [standing(site, name) for name in ("new", "M-new", "resource")] == [[waits]] * 3
        assert standing(site, "M-sent")[0][1].startswith("A later message about this note has arrived")
    finally:
        resume(site.redis)
        site.settle()


def test_a_draft_is_said_to_be_unsigned_in_plain_words(site):
    site.send(note("draft", status="IP"))
    assert standing(site, "draft") == [
        ("quiet", "The patient has no links from this note, because it is not signed yet.")
    ]


def test_two_senders_equal_ids_are_kept_apart(site):
    site.send(note("same"), note("same", status="IP", sender="LAB|GENERAL"))
    found = {
        each.note.source: (each.tone, len(each.note.history)) for each in look_up(site.redis, site.settings, "same")
    }
    assert found == {"ehr|general": ("ok", 2), "lab|general": ("quiet", 1)}


def test_links_that_could_not_be_withdrawn_are_said_to_be_in_the_chart(site):
    site.send(note("stays"), note("stays", None, event="T11", time=LATER))
    ask_to_remove(site, "DocumentReference/1", DocumentId("ehr|general", "stays"))
    [(tone, sentence)] = standing(site, "stays")
    assert (tone, "still in the chart" in sentence) == ("critical", True)


def test_a_note_that_is_stuck_says_why(tmp_path, fhir):
    fhir.down()
    with Site(tmp_path, fhir_url=fhir.url) as site:
        site.start_worker(1)
        site.put(note("stuck"))
        until(lambda: site.status().obstacles)
        waits = "The note has been read, and is waiting to be written: cannot connect to the FHIR server."
        assert standing(site, "stuck") == [("warning", waits)]
