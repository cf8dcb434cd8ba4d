"""The life cycle alone, where many more orders can be tried than through a worker."""

import random

import pytest

from afternote.lifecycle import Document, Event, PublishLevel, advance, withdraw
from afternote.links import Analysis, Versions
from afternote.notes import Identity, NoteEvent, Outcome

KINDS = {
    "signed": {"outcome": Outcome.PROCESSED, "signed": True},
    "draft": {"outcome": Outcome.UNSIGNED},
    "unreadable": {"outcome": Outcome.NO_TEXT, "signed": True},
    "signature": {"outcome": Outcome.NO_TEXT, "signed": True, "status_only": True},
    "status": {"outcome": Outcome.UNSIGNED, "status_only": True},
}


def step(kind, version, number, patient="a", **marks):
    analysis = Analysis(links=(), attributes=(str(number),), versions=Versions("", "", "", ""))
    note = NoteEvent(patient=Identity(value=patient), **KINDS[kind], **marks)
    return Event(version, (number, 0), str(number), note, analysis if kind in ("signed", "draft") else None)


def random_event(generator, number):
    version = generator.randint(1, 5)
    if generator.random() < 0.12:
        return withdraw, version, generator.choice(["cancelled", "replaced"])
    marks = {name: generator.random() < 0.2 for name in ("restricted", "unavailable")}
    made = step(generator.choice(list(KINDS)), version, number, generator.choice("aaab"), **marks)
    return (lambda *arguments: advance(*arguments)[0]), made, generator.choice(list(PublishLevel))


def state_after(events):
    document = Document()
    for apply, *arguments in events:
        document = apply(document, *arguments)
    return document.desired_state, document.text, document.record.summary, document.record.reach


@pytest.mark.parametrize("seed", range(3))
def test_any_order_and_any_repeats_give_the_same_state(seed):
    generator = random.Random(seed)
    for _ in range(300):
        events = [random_event(generator, number) for number in range(generator.randint(1, 8))]
        expected = state_after(events)
        for _ in range(5):
            again = events + generator.choices(events, k=3)
            assert state_after(generator.sample(again, len(again))) == expected


def test_of_two_texts_with_one_version_the_later_arrival_wins():
    first, second = step("signed", 1, 1), step("signed", 1, 2)
    assert advance(advance(Document(), second, PublishLevel.CHART)[0], first, PublishLevel.CHART)[0].text == second


def test_a_flood_of_drafts_stays_small_and_the_last_is_the_one_signed():
    document, _ = advance(Document(), step("signed", 1, 1), PublishLevel.CHART)
    for version in range(2, 200):
        document, _ = advance(document, step("draft", version, version, restricted=version == 3), PublishLevel.CHART)
    assert (len(document.steps), document.text.version, document.desired_state.note.restricted) == (32, 1, True)
    assert advance(document, step("signature", 200, 200), PublishLevel.CHART)[0].text.version == 199


@pytest.mark.parametrize(("kind", "still_unavailable"), [("signature", False), ("unreadable", True), ("draft", True)])
def test_only_a_status_makes_an_unavailable_text_available(kind, still_unavailable):
    document, _ = advance(Document(), step("signed", 1, 1, unavailable=True), PublishLevel.CHART)
    assert (
        advance(document, step(kind, 2, 2), PublishLevel.CHART)[0].desired_state.note.unavailable is still_unavailable
    )
