import pytest

from afternote.intake.attachments.page_breaks import without_page_breaks


def test_a_denied_list_runs_on_past_a_rule_and_the_hospitals_name():
    text = "No appendicitis,\nPage 3/4\n________\nNorth General Hospital    Emergency\nPatient: Doe\nCrohn's or stones."
    assert without_page_breaks(text) == "No appendicitis, Crohn's or stones."


@pytest.mark.parametrize("line", ["Brief Hospital Course", "Admit to hospital", "Gout"])
def test_the_notes_own_first_line_on_a_page_stays(line):
    assert without_page_breaks(f"No fever\nPage 1 of 2\n{line}") == f"No fever\n{line}"
