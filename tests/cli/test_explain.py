import pytest
from click.testing import CliRunner

from afternote.cli import main

TYPED = (
    '58-year-old man. "I feel awful," he says; “can’t walk” — at all.\n'
    "ALLERGIES: Penicillin (hives)\n\n"
    "Symptom\tYes\tNo\nFever\t\tX\nCough\tX\t\n"
    "   Mother  had gout.  " + "A long line. " * 20 + "\n"
    "Assessment: Acute gout & <b>CHF</b>."
)


@pytest.fixture
def explain(tmp_path):
    (tmp_path / "note.txt").write_text(TYPED, encoding="utf-8")
    return lambda *options: CliRunner().invoke(main, ["explain", str(tmp_path / "note.txt"), *options]).output


@pytest.fixture
def shown(explain, page, tmp_path):
    explain("--html", str(tmp_path / "why.html"))
    page.goto((tmp_path / "why.html").as_uri())
    return page


def test_the_note_is_shown_exactly_as_typed(explain, shown):
    assert TYPED in explain()
    assert shown.locator(".note").text_content() == TYPED


def test_each_mention_gives_its_own_reason(shown):
    def reason(words, nth=0):
        shown.locator(".note a", has_text=words).nth(nth).dispatch_event("click")
        return shown.locator(".reason:target").inner_text()

    assert "the patient must not take it" in reason("Penicillin")
    assert "a reaction, in an allergy entry" in reason("hives")
    assert "someone else's" in reason("gout")
    assert "Linked to “Gout”" in reason("gout", 1)
    assert "someone else's" not in reason("gout", 1)


def test_a_phone_shows_the_links_first_and_scores_are_folded_away(explain, shown):
    shown.set_viewport_size({"width": 360, "height": 700})
    assert shown.locator(".links").bounding_box()["y"] < shown.locator(".note").bounding_box()["y"]
    assert shown.evaluate("document.documentElement.scrollWidth") <= 360
    assert not shown.locator(".scores table").is_visible()
    assert ("TF*IDF" in explain(), "TF*IDF" in explain("--scores")) == (False, True)


def test_the_page_never_replaces_the_note(explain, tmp_path):
    assert "would replace the note itself" in explain("--html", str(tmp_path / "note.txt"))
    assert (tmp_path / "note.txt").read_text(encoding="utf-8") == TYPED
