import gzip
import json

import pytest

from afternote.intake.reader import read_message
from afternote.settings import Settings
from benchmarks.figures import Figure, Growth, percentile, table
from benchmarks.workload import FORMATS, Workload


def test_the_table_says_which_figures_fall_short():
    figures = [
        Figure("Rate", 1234.5, "/s", at_least=1000),
        Figure("Rate", 9.9, "×", at_least=10, detail="810/s"),
        Figure("Wait", 251, " ms", at_most=250),
        Figure("Peer", 82.14, "/s"),
    ]
    assert table(figures).splitlines() == [
        "| Path | Figure       | Required         | Result |",
        "| ---- | ------------ | ---------------- | ------ |",
        "| Rate | 1,234/s      | at least 1,000/s | met    |",
        "| Rate | 9.9× (810/s) | at least 10×     | SHORT  |",
        "| Wait | 251 ms       | at most 250 ms   | SHORT  |",
        "| Peer | 82.1/s       |                  |        |",
    ]


@pytest.mark.parametrize(
    ("seconds", "flagged"),
    [((1, 1.5, 6), False), ((1, 1.5, 51), True), ((1, 0.99, 1.1), False), ((1, 1, 11), True), ((30, 31, 60), False)],
    ids=["linear", "quadratic", "noise", "hidden by the start-up", "a large fixed cost"],
)
def test_growth_is_judged_without_the_fixed_cost(seconds, flagged):
    assert Growth("", "", *seconds).is_short is flagged


def test_a_feature_with_a_limit_is_judged_by_it_too():
    assert [Growth("", "", 0, 0, last, at_most=0.1).cells()[-1] for last in (0.05, 0.3)] == ["met", "OVER 0.1 s"]


def test_a_percentile_is_one_of_the_values():
    assert [percentile(range(100, 0, -1), share) for share in (0.5, 0.95, 1)] == [50, 95, 100]


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_messages_carry_only_timed_notes_and_none_repeats_a_document_or_patient(tmp_path, form):
    short, usual, long = ("asthma " * words + "." for words in (20, 450, 900))
    file = tmp_path / "notes.jsonl.gz"
    file.write_bytes(gzip.compress("\n".join(json.dumps({"text": t}) for t in (short, usual, usual, long)).encode()))
    workload = Workload.read(file)
    assert (workload.timed, workload.warming) == ([usual], [short, long])
    notes = [note for message in workload.messages(form, range(3)) for note in read_message(message, Settings())]
    assert [(note.outcome, note.text) for note in notes] == [("processed", usual)] * 3
    assert len({note.document for note in notes}) == len({note.patient for note in notes}) == 3
