"""The shadow sheet, out to a spreadsheet and back."""

import csv
import io

import pytest

from afternote.errors import PermanentError
from afternote.evaluation.sheet import make_sheet, score_sheet
from afternote.links import Analysis, Link, Page, SemanticType, Versions
from afternote.notes import DocumentId, Identity, NoteEvent, Outcome
from afternote.settings import Settings

VERDICT, MISSED = 11, 12
SCORES = {"notes": 3, "links marked": 4, "links not marked": 2, "precision": 0.5, "misleading": 0.25}
SCORES |= {"first": 0.5, "clean": 2 / 3, "missed": 1 / 3}


def result(*titles, source="ehr", age=50, deceased=False):
    document, patient = DocumentId(source, "0042"), Identity(value="1234567890123456789")
    note = NoteEvent(outcome=Outcome.PROCESSED, document=document, patient=patient, signed=True)
    common = {"concept": "", "semantic_type": SemanticType.CONDITION, "mention": "", "why": "It is, in fact, named."}
    links = tuple(Link(page=Page("https://example.org/page", title), score=1, **common) for title in titles)
    return note, Analysis(links=links, attributes=(), versions=Versions("", "", "", ""), age=age, deceased=deceased)


def rows_of(*results):
    return list(csv.reader(io.StringIO(make_sheet(results, Settings()).decode("utf-8-sig"))))


@pytest.fixture
def marked():
    rows = rows_of(result("Gout", "Ménière", "Acne"), result("Flu", "Mumps"), result(), result("Not reviewed"))
    for row, verdict in zip(rows[1:], ["central", " Useful ", "", "UNNEEDED.", "-1"], strict=False):
        row[VERDICT] = verdict
    rows[1][MISSED], rows[6][MISSED] = "None", "Sjögren; dry eye"
    return rows


def saved(tmp_path, rows, encoding="utf-8-sig", **dialect):
    with (tmp_path / "sheet.csv").open("w", encoding=encoding, newline="") as out:
        csv.writer(out, **dialect).writerows(rows)
    return tmp_path / "sheet.csv"


@pytest.mark.parametrize(
    "options", [{}, {"encoding": "cp1252", "delimiter": ";"}, {"delimiter": "\t"}, {"lineterminator": "\r"}]
)
def test_a_sheet_scores_the_same_however_excel_saves_it(tmp_path, marked, options):
    assert score_sheet(saved(tmp_path, marked, **options)) == SCORES


def test_sorting_titles_empty_rows_and_added_columns_change_nothing(tmp_path, marked):
    header, *rows = ([*reversed(row), "initials"] for row in marked)
    assert score_sheet(saved(tmp_path, [["Review, March"], [], header, *rows[::-1], ["", ""], rows[0]])) == SCORES


@pytest.mark.parametrize(
    ("column", "value", "complaint"),
    [(VERDICT, "yes", "line 3: the verdict must be central"), (0, "", "line 3: `note`"), (6, "1", "marked otherwise")],
)
def test_a_doubtful_row_is_named_and_never_guessed(tmp_path, marked, column, value, complaint):
    marked[2][column] = value
    with pytest.raises(PermanentError, match=complaint):
        score_sheet(saved(tmp_path, marked))


def test_an_unmarked_or_binary_file_gets_advice(tmp_path, marked):
    with pytest.raises(PermanentError, match="no link has a verdict"):
        score_sheet(saved(tmp_path, rows_of(result("Gout"))))
    with pytest.raises(PermanentError, match="CSV UTF-8"):
        score_sheet(saved(tmp_path, marked, encoding="utf-16"))


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1+1", "'-1+1"),
        ("@SUM(1)", "'@SUM(1)"),
        ("\t=1", "' =1"),
        ("\uff1d1", "'\uff1d1"),
        ("a;=1", "a;'=1"),
        ("a\r\n=1", "a  =1"),
        ("Low-salt diet", "Low-salt diet"),
    ],
)
def test_no_text_can_act_as_a_formula(text, cell):
    _, row = rows_of(result(text, source=text))
    assert (row[1], row[7]) == (cell, cell)


def test_rows_keep_ids_whole_and_show_what_would_be_held_or_not_written():
    _, adolescent, deceased = rows_of(result("Acne", age=15), result("Gout", deceased=True))
    assert adolescent[2:4] == ["id 0042", "id 1234567890123456789"]
    assert adolescent[10] == "the patient is aged 12 to 17"
    assert deceased[6:8] == ["", "(no links: the patient has died)"]
