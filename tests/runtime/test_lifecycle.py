"""The life cycle alone, where many more orders can be tried than through a worker."""

import random

import pytest
from msgspec.structs import replace

from afternote.lifecycle import UNDATED, Document, Event, PublishLevel, TextSummary
from afternote.lifecycle.transitions import DISPUTED, advance, withdraw
from afternote.links import Analysis, Versions
from afternote.notes import DocumentId, Identity, NoteEvent, Outcome

KINDS = {
    "signed": {"outcome": Outcome.PROCESSED, "signed": True},
    "draft": {"outcome": Outcome.UNSIGNED},
    "unreadable": {"outcome": Outcome.NO_TEXT, "signed": True},
    "signature": {"outcome": Outcome.NO_TEXT, "signed": True, "status_only": True},
    "status": {"outcome": Outcome.UNSIGNED, "status_only": True},
}
NOW = 1_800_000_000_000  # milliseconds
HOUR = 3_600_000_000
PAST = NOW * 1000 - 1000 * HOUR
SOON, FAR = NOW * 1000 + 3 * HOUR, NOW * 1000 + 400_000 * HOUR
BAD_DATES = [UNDATED, SOON, FAR]


def date(number):
    """A small number stands for an ordinary date."""
    return number if number in BAD_DATES else PAST + number * HOUR


def event(kind, version, arrival, patient="a", may_move=False, **marks):
    analysis = Analysis(links=(), attributes=(str(arrival),), versions=Versions("", "", "", ""))
    note = NoteEvent(document=DocumentId("ehr", "1"), patient=Identity(value=patient), **KINDS[kind], **marks)
    analysis = analysis if kind in ("signed", "draft") else None
    return Event(date(version), (NOW, arrival), str(arrival), note, analysis, may_move=may_move)


def cancellation(version, arrival, kind="cancelled"):
    return date(version), kind, (NOW, arrival), str(arrival)


def resent(message, arrival):
    if isinstance(message, Event):
        return replace(message, arrival=(NOW, arrival))
    return *message[:2], (NOW, arrival), message[3]


def after(*messages, document=None):
    document = document or Document()
    for each in messages:
        is_event = isinstance(each, Event)
        document = advance(document, each, PublishLevel.CHART)[0] if is_event else withdraw(document, *each)
    return document


def shown(document):
    state = document.desired_state
    if not isinstance(state, Event):
        return state
    return state.fingerprint, state.note.patient, state.note.restricted, state.note.unavailable, state.analysis


def random_life(generator, dates=(2, 3, 4, 5, 6, *BAD_DATES)):
    life = []
    for arrival in range(generator.randint(1, 8)):
        version = generator.choice(dates)
        if generator.random() < 0.12:
            life.append(cancellation(min(version, SOON), arrival, generator.choice(["cancelled", "replaced"])))
        else:
            marks = {name: generator.random() < 0.2 for name in ("restricted", "unavailable")}
            marks["may_move"] = generator.random() < 0.5
            life.append(event(generator.choice(list(KINDS)), version, arrival, generator.choice("aaab"), **marks))
    return life


def lives(**options):
    generator = random.Random(1)
    return ((generator, random_life(generator, **options)) for _ in range(1500))


def test_the_order_in_which_workers_take_events_does_not_matter():
    for generator, life in lives():
        for _ in range(3):
            again = life + generator.choices(life, k=3)
            assert shown(after(*generator.sample(again, len(again)))) == shown(after(*life)), life


def test_sending_everything_again_changes_nothing():
    for _, life in lives(dates=(2, 3, 4, 5, 6, SOON)):
        again = [resent(message, 100 + at) for at, message in enumerate(life)]
        assert shown(after(*life, *again)) == shown(after(*life)), life


@pytest.mark.parametrize("version", [UNDATED, 0, 4, 9])
def test_a_cancellation_withdraws_whatever_its_date_and_no_copy_brings_the_note_back(version):
    for generator, life in lives():
        again = [resent(message, 100 + at) for at, message in enumerate(generator.sample(life, len(life)))]
        assert after(*life, cancellation(version, 50), *again).desired_state == "cancelled", life


@pytest.mark.parametrize(
    ("version", "arrival", "comes_back"),
    [(6, 9, True), (6, 1, False), (5, 9, False), (UNDATED, 9, False), (FAR, 9, False)],
)
def test_only_text_that_arrives_later_and_is_dated_later_brings_a_note_back(version, arrival, comes_back):
    document = after(event("signed", 5, 0), cancellation(2, 2), event("signed", version, arrival))
    assert isinstance(document.desired_state, Event) is comes_back


@pytest.mark.parametrize("version", BAD_DATES)
def test_a_bad_date_neither_shuts_out_later_edits_nor_is_shut_out(version):
    messages = [event("signed", 5, 0), event("signed", version, 1), event("signed", 6, 2)]
    assert [after(*messages[:count]).text.fingerprint for count in (2, 3)] == ["1", "2"]
    assert after(*messages, resent(messages[1], 3)).text.fingerprint == "2"


def test_a_restriction_applies_whatever_its_date():
    for _, life in lives():
        events = [each for each in life if isinstance(each, Event)]
        state = after(*events, event("status", 0, 50, restricted=True)).desired_state
        assert not isinstance(state, Event) or state.note.restricted, life


def test_an_older_version_that_names_another_patient_is_disputed():
    document = after(event("signed", 5, 0))
    assert advance(document, event("signed", 4, 1, "b"), PublishLevel.CHART)[1] == DISPUTED


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_with_an_earlier_date_that_names_another_patient_withdraws_whichever_a_worker_takes_first(kind):
    text, move = event("signed", 5, 0), event(kind, 4, 1, "b", may_move=True)
    assert [after(text, move).desired_state, after(move, text).desired_state] == ["cancelled"] * 2
    in_order = event(kind, 4, 0, "b", may_move=True), event("signed", 5, 1)
    assert after(*in_order, resent(in_order[0], 2)).text.fingerprint == after(*in_order[::-1]).text.fingerprint == "1"


def test_a_change_that_a_flood_of_drafts_pushed_out_is_not_a_move_when_sent_again():
    first = event("signed", 2, 0, may_move=True)
    document = after(first, event("signed", 3, 1, "b"), *(event("draft", at, at, "b") for at in range(4, 50)))
    assert shown(after(resent(first, 50), document=document)) == shown(document) != "cancelled"


@pytest.mark.parametrize("version", [date(5), FAR])
def test_a_note_whose_events_have_expired_is_edited_and_cancelled_whatever_its_date(version):
    record = after(event("signed", 5, 0)).record
    expired = Document(replace(record, summary=TextSummary(version, "0", record.summary.patient)))
    assert after(event("signed", 6, 1), document=expired).text.fingerprint == "1"
    assert after(cancellation(UNDATED, 1), document=expired).desired_state == "cancelled"


def test_of_two_texts_with_one_date_the_later_arrival_wins_and_so_does_one_that_is_restored():
    first, second = event("signed", 2, 1), event("signed", 2, 2)
    assert after(second, first).text == second
    assert after(first, second, resent(first, 3)).text.analysis == first.analysis


def test_a_flood_of_drafts_stays_small_and_the_last_is_the_one_signed():
    drafts = (event("draft", number, number, restricted=number == 4) for number in range(3, 200))
    document = after(event("signed", 2, 2), *drafts)
    assert (len(document.events), document.text.version, document.desired_state.note.restricted) == (32, date(2), True)
    assert after(event("signature", 200, 200), document=document).text.version == date(199)


@pytest.mark.parametrize(("kind", "still_unavailable"), [("signature", False), ("unreadable", True), ("draft", True)])
def test_only_a_status_makes_an_unavailable_text_available(kind, still_unavailable):
    document = after(event("signed", 2, 1, unavailable=True), event(kind, 3, 2))
    assert document.desired_state.note.unavailable is still_unavailable
